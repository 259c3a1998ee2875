package cli

import (
	"context"
	"errors"
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

const errClosedPipe = windows.ERROR_BROKEN_PIPE

func isClosedPipe(err error) bool {
	return errors.Is(err, errClosedPipe) || errors.Is(err, windows.ERROR_NO_DATA)
}

// stdoutHasNoReader reports whether stdout is a closed pipe, which even an empty write finds.
func stdoutHasNoReader() bool {
	var n uint32
	return isClosedPipe(windows.WriteFile(windows.Stdout, nil, &n, nil))
}

// shell prepares a command line in a process group of its own, which is out of
// reach of a Ctrl-C. The shell is killed when ctx ends.
func shell(ctx context.Context, line string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "cmd.exe")
	// cmd.exe does not follow the quoting rules that Args would apply.
	cmd.SysProcAttr = &syscall.SysProcAttr{
		CmdLine: `cmd.exe /d /s /c "` + line + `"`, CreationFlags: windows.CREATE_NEW_PROCESS_GROUP,
	}
	return cmd
}

// couldNotStart reports whether a shell's exit status means "not found".
func couldNotStart(status int) bool { return status == 9009 }

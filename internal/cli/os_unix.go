//go:build unix

package cli

import (
	"context"
	"errors"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

const errClosedPipe = syscall.EPIPE

func isClosedPipe(err error) bool { return errors.Is(err, errClosedPipe) }

// stdoutHasNoReader reports whether stdout is a closed pipe, without writing to it.
func stdoutHasNoReader() bool {
	fds := []unix.PollFd{{Fd: int32(unix.Stdout), Events: unix.POLLOUT}}
	_, err := unix.Poll(fds, 0)
	return err == nil && fds[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
}

// shell prepares a command line in a process group of its own, which gets
// SIGTERM when ctx ends. A Ctrl-C thus reaches it only through weir, and is never
// taken for the command's own failure.
func shell(ctx context.Context, line string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", line)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	return cmd
}

// couldNotStart reports whether a shell's exit status means "not executable" or "not found".
func couldNotStart(status int) bool { return status == 126 || status == 127 }

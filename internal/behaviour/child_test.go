package behaviour

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

const (
	roleVariable = "WEIR_TEST_CHILD_ROLE"
	dirVariable  = "WEIR_TEST_CHILD_DIR"
)

// roles are what the test binary does in place of testing, when a test starts it.
var roles = map[string]func(dir string) error{
	"busy":     busyChild,
	"poisoned": poisonedChild,
}

func TestMain(m *testing.M) {
	role := roles[os.Getenv(roleVariable)]
	if role == nil {
		os.Exit(m.Run())
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // It ends only if the parent has died.
		os.Exit(1)
	}()
	if err := role(os.Getenv(dirVariable)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// report tells the parent of an event. It is one write, so a kill cannot split it.
func report(words ...string) { fmt.Println(strings.Join(words, " ")) }

// runChild runs a child to its end, and passes on each event that it reports.
func runChild(t *testing.T, role, dir string, onEvent func(child *os.Process, words []string)) (exitCode int) {
	t.Helper()
	h := &harness{t: t}
	self, err := os.Executable()
	h.must(err)
	cmd := exec.CommandContext(t.Context(), self)
	cmd.Env = append(os.Environ(), roleVariable+"="+role, dirVariable+"="+dir)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	h.must(errOf(cmd.StdinPipe()))
	stdout, err := cmd.StdoutPipe()
	h.must(err)
	h.must(cmd.Start())
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		onEvent(cmd.Process, strings.Fields(lines.Text()))
	}
	_ = cmd.Wait() // The exit code tells the same.
	if stderr.Len() > 0 {
		t.Fatalf("the child failed: %s", &stderr)
	}
	return cmd.ProcessState.ExitCode()
}

package cli

import (
	"errors"
	"io"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir"
)

func TestABackupWhoseNameIsNotDurableFails(t *testing.T) {
	_, err := writeNewFile(filepath.Join(t.TempDir(), "b"), func(io.Writer) error { return nil }, func(string) error { return syscall.EIO })
	if !errors.Is(err, syscall.EIO) {
		t.Errorf("got %v", err)
	}
}

func TestAStageThatIsFirstSeenHalfDoneShowsNoRate(t *testing.T) {
	var out strings.Builder
	bar := stageBar{w: &out}
	bar.draw(weir.Progress{Stage: "copying", Done: 1 << 30, Total: 2 << 30})
	if got := out.String(); !strings.Contains(got, "copying (2.0 GiB)  50%") || strings.Contains(got, "/s") || strings.Contains(got, "0s") {
		t.Errorf("got %q", got)
	}
}

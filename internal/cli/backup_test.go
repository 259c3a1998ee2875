package cli

import (
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/disk"
)

func writeWhole(w io.Writer) error {
	_, err := io.WriteString(w, "whole")
	return err
}

func TestAPowerCutLeavesABackupWholeOrAbsent(t *testing.T) {
	mem := disk.NewMem(1 << 20)
	mem.SetHook(func(op disk.Op) error {
		for seed := range uint64(32) {
			if got, err := disk.ReadFile(mem.PowerCut(seed), "b.weir"); string(got) != "whole" && !errors.Is(err, fs.ErrNotExist) {
				t.Fatalf("a cut before %v left %q (%v)", op, got, err)
			}
		}
		return nil
	})
	if size, err := writeNewFile(mem, "b.weir", writeWhole); err != nil || size != int64(len("whole")) {
		t.Fatalf("got %d bytes, %v", size, err)
	}
	if got, err := disk.ReadFile(mem.PowerCut(0), "b.weir"); string(got) != "whole" {
		t.Errorf("a cut afterwards left %q (%v)", got, err)
	}
}

func TestABackupThatIsNotDurableFails(t *testing.T) {
	for failing, want := range map[disk.Kind][]string{disk.OpSync: nil, disk.OpSyncDir: {"b.weir"}} {
		mem := disk.NewMem(1 << 20)
		mem.SetHook(func(op disk.Op) error {
			if op.Kind == failing {
				return syscall.EIO
			}
			return nil
		})
		_, err := writeNewFile(mem, "b.weir", writeWhole)
		if left, _ := mem.List("."); !errors.Is(err, syscall.EIO) || !slices.Equal(left, want) {
			t.Errorf("a failed %s gave %v and left %q", failing, err, left)
		}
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

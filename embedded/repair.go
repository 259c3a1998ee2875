package embedded

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/backup"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/salvage"
)

// Check verifies every file of a directory that is not open, and changes none.
// Damage is no error: it is in the report, with what a [Repair] would lose to it.
//
// It keeps a copy of the index in [os.TempDir] while it runs. progress may be nil.
func Check(ctx context.Context, dir string, progress func(weir.Progress)) (*Report, error) {
	scratch, err := os.MkdirTemp("", "weir-check-")
	if err != nil {
		return nil, err
	}
	report, err := salvage.Check(ctx, workOn(dir, progress), disk.OS, filepath.Join(scratch, "index"))
	return newReport(report, errors.Join(err, os.RemoveAll(scratch)))
}

// Repair makes a damaged directory that is not open sound again, and leaves a sound
// one alone. It loses no intact message, though some may be delivered again, and it
// keeps the original files. If it is cut short, call it again. progress may be nil.
func Repair(ctx context.Context, dir string, progress func(weir.Progress)) (*Report, error) {
	return newReport(salvage.Repair(ctx, workOn(dir, progress)))
}

// Restore makes dir, which must be absent or empty, of what [Backup] or
// [weir.Client.Backup] wrote. Nothing can open dir until all of it is on disk and
// has been verified. progress may be nil.
func Restore(ctx context.Context, dir string, r io.Reader, progress func(weir.Progress)) error {
	return backup.Restore(ctx, workOn(dir, progress), r)
}

func workOn(dir string, progress func(weir.Progress)) salvage.Options {
	o := salvage.Options{FS: disk.OS, Dir: dir}
	if progress != nil {
		o.Progress = func(stage string, done, total int64) {
			progress(weir.Progress{Stage: stage, Done: done, Total: total})
		}
	}
	return o
}

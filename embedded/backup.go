package embedded

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/backup"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
)

// Backup is [weir.Client.Backup] for a directory, of which it changes nothing.
// Another program may have it open and go on working, except on Windows, where
// that is [weir.ErrLocked]. The disk that it frees meanwhile comes back at the end.
//
// The directory of a cluster's node may lack the last that its cluster confirmed.
//
// It holds every segment open, and works in [os.TempDir]. progress may be nil.
func Backup(ctx context.Context, dir string, w io.Writer, progress func(weir.Progress)) error {
	if runtime.GOOS == "windows" { // A broker could not delete or replace a file that is open here.
		lock, err := datadir.Lock(disk.OS, dir)
		if err != nil {
			return err
		}
		defer func() { _ = lock.Close() }()
	}
	scratch, err := os.MkdirTemp(filepath.Clean(os.TempDir()), "weir-backup-")
	if err != nil {
		return err
	}
	if err = backupImage(ctx, dir, scratch, w, progress); errors.Is(err, weir.ErrCorrupt) {
		err = reworded{err, strings.ReplaceAll(err.Error(), scratch, dir)} // The damage is in the original.
	}
	return errors.Join(err, os.RemoveAll(scratch))
}

func backupImage(ctx context.Context, dir, scratch string, w io.Writer, progress func(weir.Progress)) error {
	image, err := backup.Capture(ctx, disk.OS, dir, scratch)
	if err != nil {
		return err
	}
	defer image.Close()
	// What to retain is up to the directory's owner.
	b, err := broker.Open(broker.Options{FS: image, Dir: scratch, DiskFloor: -1, RetainBytes: math.MaxInt64, SegmentBytes: 1 << 20})
	if err != nil {
		return err
	}
	mq := bridge.NewClient(b)
	return cmp.Or(mq.Backup(ctx, w, progress), mq.Close())
}

// reworded is an error in other words.
type reworded struct {
	cause error
	text  string
}

func (e reworded) Error() string { return e.text }
func (e reworded) Unwrap() error { return e.cause }

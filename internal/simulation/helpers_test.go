package simulation

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/disk"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

const (
	dataDir = "var/data"
	logDir  = dataDir + "/log"
	// otherFile belongs to someone else, who fills the disk with it.
	otherFile = "other"
	// recoveredPanic is in the error that the broker makes of a panic.
	recoveredPanic = "internal error"
)

// fillDisk takes all the free space but slack. It may fall short while the broker is writing.
func fillDisk(fs *disk.Mem, slack int64) {
	f, err := fs.Open(otherFile, disk.ReadWrite)
	if err != nil {
		if f, err = fs.Open(otherFile, disk.Create); err != nil {
			return
		}
	}
	size, _ := f.Size()
	space, _ := fs.Space(otherFile)
	_ = f.Allocate(size + space.Free - slack)
	_ = f.Close()
}

func clearDisk(fs *disk.Mem) { _ = fs.Remove(otherFile) } // It may not be there.

func segmentPaths(fs disk.FS) (paths []string) {
	names, _ := fs.List(logDir)
	for _, name := range names {
		if strings.HasSuffix(name, ".seg") {
			paths = append(paths, filepath.Join(logDir, name))
		}
	}
	return paths
}

func segmentsOn(fs disk.FS) (count int, bytes int64) {
	for _, path := range segmentPaths(fs) {
		if info, err := fs.Stat(path); err == nil {
			count, bytes = count+1, bytes+info.Size
		}
	}
	return count, bytes
}

func listMessages(b api.Broker, selector *weirv1.Selector) (all []*weirv1.StoredMessage, err error) {
	for req := (&weirv1.ListMessagesRequest{Selector: selector}); ; {
		page, err := b.Admin().ListMessages(context.Background(), req)
		if all, req.Cursor = append(all, page.GetMessages()...), page.GetCursor(); len(req.Cursor) == 0 {
			return all, err
		}
	}
}

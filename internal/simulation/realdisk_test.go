//go:build smalldisk

package simulation

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/disk"
)

// maxSmallDisk keeps the test from filling a volume that matters.
const maxSmallDisk = 256 << 20

func TestRealDiskDrainsAndResumes(t *testing.T) {
	root, fs := os.Getenv("WEIR_SMALL_DISK"), disk.OS
	if space, err := fs.Space(root); root == "" || err != nil || space.Total > maxSmallDisk {
		t.Fatalf("WEIR_SMALL_DISK is %q (%d bytes, error %v); set it to a directory on a file system of at most %d bytes", root, space.Total, err, maxSmallDisk)
	}
	for _, c := range fullDisks("none", "close") {
		t.Run(c.String(), func(t *testing.T) {
			dir, err := os.MkdirTemp(root, "weir")
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = os.RemoveAll(dir) })
			r := newRig(t, broker.Options{FS: fs, Dir: filepath.Join(dir, "data"), DiskFloor: c.floor})
			c.run(r, func() {
				f, err := os.Create(filepath.Join(dir, otherFile))
				r.must(err)
				for size := 1 << 20; size > 0; {
					if _, err := f.Write(make([]byte, size)); err != nil {
						size /= 2
					}
				}
				r.must(f.Close())
			})
		})
	}
}

package broker

import (
	"errors"
	"path/filepath"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
)

// reserve is a file that only takes up space. It is deleted when the disk fills,
// whoever filled it, so that acks, checkpoints and reclaiming can go on.
type reserve struct {
	fs    disk.FS
	path  string
	bytes int64
	held  bool
}

func newReserve(opts *Options, volume int64) *reserve {
	r := &reserve{fs: opts.FS, path: filepath.Join(opts.Dir, datadir.ReserveName), bytes: min(volume/32, 32<<20)}
	info, err := r.fs.Stat(r.path)
	if r.held = err == nil && info.Size >= r.bytes; err == nil && !r.held {
		r.release() // A power cut left it short.
	}
	return r
}

// adjust takes or gives up the reserve, and returns the free space beyond it.
func (r *reserve) adjust(free int64) int64 {
	switch {
	case r.held && free < r.bytes/2:
		r.release()
		return free
	case r.held:
		return free
	case free >= 2*r.bytes:
		r.take()
	}
	return free - r.bytes
}

// take may fail, and is then tried again with the next reading.
func (r *reserve) take() {
	f, err := r.fs.Open(r.path, disk.Create)
	if err == nil {
		r.held = errors.Join(f.Allocate(r.bytes), f.Close()) == nil
	}
	if !r.held {
		r.release()
	}
}

func (r *reserve) release() {
	r.held = false
	_ = r.fs.Remove(r.path) // It may not be there.
}

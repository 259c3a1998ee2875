package workload

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// rawCacheBytes is how often rawLimit empties the page cache, since a cache that
// is left to grow slows writes down.
const rawCacheBytes = 64 << 20

// rawLimit is what the disk allows: one pwrite and one fdatasync for each group
// of messages, on a fallocated file. Only those two calls are timed.
func rawLimit(t *trial, group int) (_ Metrics, err error) {
	f, err := os.Create(filepath.Join(t.Dir, "raw"))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	fd, l := int(f.Fd()), t.brief(1, group)
	if err := errors.Join(unix.Fallocate(fd, 0, 0, int64(l.count*t.size)), f.Sync()); err != nil {
		return nil, err
	}

	var spent time.Duration
	var joined []byte
	err = t.publish(l, func(first int, bodies [][]byte) error {
		joined = joined[:0]
		for _, b := range bodies {
			joined = append(joined, b...)
		}
		offset := int64(first * t.size)
		if offset%rawCacheBytes == 0 {
			_ = unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED) // It is only advice.
		}
		start := time.Now()
		_, err := f.WriteAt(joined, offset)
		err = errors.Join(err, unix.Fdatasync(fd))
		spent += time.Since(start)
		return err
	})
	if err != nil {
		return nil, err
	}

	r, body := bufio.NewReaderSize(f, 1<<20), make([]byte, t.size)
	for range t.sent {
		if _, err := io.ReadFull(r, body); err != nil {
			return nil, err
		}
		t.receive(body)
	}
	return Metrics{"messages": float64(t.sent), "msg_per_s": float64(t.sent) / spent.Seconds()}, t.checkAllOut(t.sent)
}

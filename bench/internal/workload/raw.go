package workload

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// rawCacheBytes is how often rawLimit empties the page cache, since a cache that
// is left to grow slows writes down.
const rawCacheBytes = 64 << 20

// rawLimit is what the disk allows: one pwrite and one fdatasync for each group
// of messages, on a fallocated file. Only those two calls are timed.
func rawLimit(t *trial, group int) (_ Metrics, err error) {
	l := t.brief(1, group)
	f, err := t.rawFile(l.count)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	fd := int(f.Fd())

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

	return Metrics{"messages": float64(t.sent), "msg_per_s": float64(t.sent) / spent.Seconds()}, t.readBack(f)
}

// rawOpenLoop is the latency that the disk allows: from each message's intended
// time until it is synced, together with all that arrived during the sync before.
func rawOpenLoop(t *trial) (_ Metrics, err error) {
	n, s := t.openLoopSchedule()
	f, err := t.rawFile(n)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	latency, arrivals := make([]time.Duration, n), make(chan int, n)
	var writer sync.WaitGroup
	writer.Go(func() {
		var ids []int
		var joined []byte
		for id := range arrivals {
			for ids = append(ids[:0], id); len(arrivals) > 0; {
				ids = append(ids, <-arrivals)
			}
			joined = joined[:0]
			for _, id := range ids {
				joined = append(joined, t.body(id)...)
			}
			_, err := f.Write(joined)
			t.fail(errors.Join(err, unix.Fdatasync(int(f.Fd()))))
			for _, id := range ids {
				latency[id] = time.Since(s.due(id))
			}
		}
	})
	t.sent = t.pace(s, func(sent int) bool { return sent < n }, func(id int) error {
		arrivals <- id
		return nil
	})
	close(arrivals)
	writer.Wait()
	return throughput(t.sent, s.start).withLatency(latency), errors.Join(t.failure(), t.readBack(f))
}

func (t *trial) rawFile(messages int) (*os.File, error) {
	f, err := os.Create(filepath.Join(t.Dir, "raw"))
	if err != nil {
		return nil, err
	}
	if err := errors.Join(unix.Fallocate(int(f.Fd()), 0, 0, int64(messages*t.size)), f.Sync()); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (t *trial) readBack(f *os.File) error {
	r, body := bufio.NewReaderSize(io.NewSectionReader(f, 0, int64(t.sent*t.size)), 1<<20), make([]byte, t.size)
	for range t.sent {
		if _, err := io.ReadFull(r, body); err != nil {
			return err
		}
		t.receive(body)
	}
	return t.checkAllOut(t.sent)
}

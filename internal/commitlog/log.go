package commitlog

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/weirmq/weir/internal/disk"
)

// Log is an open commit log.
//
// One goroutine, the writer, calls Recover, Append, Sync and Close. Any may call
// the other methods, and those that only read never wait for a sync.
//
// After a write or sync fails, the log refuses every change with that error.
// Nothing is retried, since a later success would prove nothing about the bytes
// that failed. Reading goes on.
type Log struct {
	fs           disk.FS
	dir          string
	segmentBytes int64
	logger       *slog.Logger
	readers      *readers
	failure      atomic.Pointer[error]

	// manifest is replaced, never modified, by whoever holds editing. That is a
	// channel, not a mutex, so that virtual time can pass during a slow sync.
	editing      chan struct{}
	manifest     atomic.Pointer[manifest]
	manifestFile manifestFile

	// These belong to the writer.
	active *segmentWriter // Nil before Recover and after Close.
	spare  chan spare     // Not nil once the next segment has been asked for.
	warm   []uint64       // Sealed segments that are still in the page cache, oldest first.

	mu     sync.Mutex
	refuse error          // Why housekeeping cannot start: not recovered yet, or closed.
	tasks  sync.WaitGroup // Housekeeping calls and background work, which Close waits for.
}

// Segment describes one segment.
type Segment struct {
	Number       uint64
	Bytes        int64 // The size on disk.
	Side, Active bool
}

// StoreID returns the random ID that the log was given when it was created.
func (l *Log) StoreID() [16]byte { return l.manifest.Load().store }

// Trimmed returns the last main segment that has been removed, or 0. Those after it have no gap.
func (l *Log) Trimmed() uint64 { return l.manifest.Load().trimmed.Segment }

// Path returns the name of a segment's file.
func (l *Log) Path(segment uint64) string { return filepath.Join(l.dir, segmentName(segment)) }

// Segments lists the segments by number. A side segment is listed once it is
// committed, and may come after the active one.
func (l *Log) Segments() []Segment {
	entries := l.manifest.Load().entries
	list := make([]Segment, 0, len(entries))
	for _, e := range entries {
		if e.live() {
			list = append(list, Segment{Number: e.number, Bytes: e.size, Side: e.side, Active: e.state == active})
		}
	}
	return list
}

// Close ends the log's background work and closes its files. If clean is true it
// first syncs and leaves a mark for the next Recover, or says why it could not.
// Later calls do nothing.
func (l *Log) Close(clean bool) error {
	if errors.Is(l.setRefusal(errClosed), errClosed) {
		return nil
	}
	l.tasks.Wait()
	l.readers.close()
	w := l.active
	if w == nil {
		return nil
	}
	if s := l.takeSpare(); s.writer != nil {
		l.discard(s.writer)
	}
	var err error
	if clean {
		err = l.markClean()
	}
	l.active = nil
	return errors.Join(err, w.file.Close())
}

func (l *Log) markClean() error {
	if err := l.Sync(); err != nil {
		return err
	}
	return l.commit(func(m *manifest) error {
		m.active().synced, m.clean = l.active.end, true
		return nil
	})
}

// setRefusal sets the error that begin returns, and returns the one before.
func (l *Log) setRefusal(err error) (old error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	old, l.refuse = l.refuse, err
	return old
}

// refusal returns errNotRecovered, errClosed or nil.
func (l *Log) refusal() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.refuse
}

// begin admits a housekeeping call, which must end with l.tasks.Done.
func (l *Log) begin() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.refuse != nil {
		return l.refuse
	}
	if err := l.failed(); err != nil {
		return err
	}
	l.tasks.Add(1)
	return nil
}

// failed returns the error that stopped the log, if any did.
func (l *Log) failed() error {
	if err := l.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// fail stops the log, and returns the error that first stopped it.
func (l *Log) fail(cause error) error {
	err := fmt.Errorf("the log in %s takes no more writes until it is reopened: %w", l.dir, cause)
	l.failure.CompareAndSwap(nil, &err)
	return l.failed()
}

// failUnlessFull stops the log unless err is nil or a lack of space. It is for
// work that can be abandoned, which a full disk may refuse with no harm done.
func (l *Log) failUnlessFull(err error) error {
	if err == nil || errors.Is(err, disk.ErrNoSpace) {
		return err
	}
	return l.fail(err)
}

// commit changes the manifest durably, unless change returns an error.
func (l *Log) commit(change func(*manifest) error) error {
	l.editing <- struct{}{}
	defer func() { <-l.editing }()
	if err := l.failed(); err != nil {
		return err
	}
	m := l.manifest.Load().clone()
	if err := change(m); err != nil {
		return err
	}
	m.generation++
	if f := &l.manifestFile; m.encodedBytes() <= f.slotBytes {
		if err := f.write(m); err != nil {
			return l.fail(err)
		}
	} else if err := f.replace(m); err != nil {
		if f.unreplaced() {
			return l.failUnlessFull(err)
		}
		return l.fail(err)
	}
	l.manifest.Store(m)
	return nil
}

// amend changes the manifest in a way that a crash may undo. The next commit stores it.
func (l *Log) amend(change func(*manifest)) {
	l.editing <- struct{}{}
	defer func() { <-l.editing }()
	m := l.manifest.Load().clone()
	change(m)
	l.manifest.Store(m)
}

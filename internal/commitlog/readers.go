package commitlog

import (
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/weirmq/weir/internal/disk"
)

const maxReadHandles = 64

// handle is a segment that is open for reading.
type handle struct {
	segmentID
	size int64
	file disk.File // Nil while it is being opened.

	// Guarded by readers.mu.
	users    int
	lastUsed int64 // By the readers' clock.
	cached   bool  // It has been read since its pages were last dropped.
}

// readers shares a bounded number of open files among reading goroutines, and
// keeps the old segments that they read from piling up in the page cache.
//
// Its clock counts bytes read. A cold segment that nobody reads for a quarter of
// a segment on that clock has been left behind, however many readers there are
// and whichever segments they skip.
type readers struct {
	log *Log

	mu        sync.Mutex // Never held across a read or an open.
	changed   sync.Cond  // A handle was opened, freed or closed.
	handles   map[uint64]*handle
	clock     int64
	nextSweep int64
	lastCold  uint64 // Main segments after this one are cached for the sake of the log's tail.
	closed    bool
}

func newReaders(l *Log) *readers {
	r := &readers{log: l, handles: make(map[uint64]*handle)}
	r.changed.L = &r.mu
	return r
}

// acquire returns an open handle, which the caller must release.
func (r *readers) acquire(number uint64) (*handle, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		if r.closed {
			return nil, errClosed
		}
		// Looking under the lock means that evict sees every handle it must close.
		e := r.log.manifest.Load().find(number)
		if e == nil || !e.live() {
			return nil, fmt.Errorf("%w: %s", ErrRemoved, r.log.Path(number))
		}
		switch h := r.handles[number]; {
		case h != nil && h.file != nil:
			h.users++
			return h, nil
		case h == nil && (len(r.handles) < maxReadHandles || r.closeIdlest()):
			return r.open(e)
		}
		r.changed.Wait()
	}
}

// open lets go of the lock while it opens the file.
func (r *readers) open(e *entry) (*handle, error) {
	h := &handle{segmentID: e.segmentID, size: e.size, users: 1}
	r.handles[h.number] = h
	r.mu.Unlock()
	path := r.log.Path(h.number)
	file, err := r.log.fs.Open(path, disk.Read)
	r.mu.Lock()
	r.changed.Broadcast()
	if err != nil {
		delete(r.handles, h.number)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, corrupt(path, "is missing")
		}
		return nil, err
	}
	h.file = file
	return h, nil
}

// release ends a read of n bytes.
func (r *readers) release(h *handle, n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clock += int64(n)
	h.lastUsed, h.cached = r.clock, true
	r.unuse(h)
	if r.clock >= r.nextSweep && !r.closed {
		r.sweep()
	}
}

func (r *readers) unuse(h *handle) {
	if h.users--; h.users == 0 {
		r.changed.Broadcast()
	}
}

// sweep drops the pages of segments that readers have left behind. That takes
// milliseconds, so it happens in the background, as a user of the handle.
func (r *readers) sweep() {
	idleBytes := r.log.segmentBytes / 4
	r.nextSweep = r.clock + idleBytes
	for _, h := range r.handles {
		if h.users == 0 && r.needsDrop(h) && r.clock-h.lastUsed >= idleBytes {
			h.users, h.cached = 1, false
			go r.dropAndRelease(h)
		}
	}
}

func (r *readers) needsDrop(h *handle) bool { return h.cached && (h.side || h.number <= r.lastCold) }

func (r *readers) dropAndRelease(h *handle) {
	h.file.DropCache()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unuse(h)
}

// cool drops sealed segments, oldest first, from the page cache.
func (r *readers) cool(segments []uint64) {
	for _, number := range segments {
		r.setLastCold(number)
		if h, err := r.acquire(number); err == nil { // It may well have been removed.
			r.dropAndRelease(h)
		}
	}
}

func (r *readers) setLastCold(number uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastCold = max(r.lastCold, number)
}

// closeIdlest closes the least recently used handle, unless all are in use.
func (r *readers) closeIdlest() bool {
	var idlest *handle
	for _, h := range r.handles {
		if h.users == 0 && (idlest == nil || h.lastUsed < idlest.lastUsed) {
			idlest = h
		}
	}
	if idlest == nil {
		return false
	}
	if r.needsDrop(idlest) {
		idlest.file.DropCache() // Little is cached, or a sweep would have dropped it.
	}
	r.closeHandle(idlest)
	return true
}

func (r *readers) closeHandle(h *handle) {
	_ = h.file.Close() // It was only read.
	delete(r.handles, h.number)
	r.changed.Broadcast()
}

// evict waits for reads of a segment that is no longer live, and closes it.
func (r *readers) evict(number uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.evictLocked(number)
}

func (r *readers) evictLocked(number uint64) {
	for h := r.handles[number]; h != nil; h = r.handles[number] {
		if h.users == 0 {
			r.closeHandle(h)
		} else {
			r.changed.Wait()
		}
	}
}

// close refuses new reads, waits for those under way, and closes every file.
func (r *readers) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	for number := range r.handles {
		r.evictLocked(number)
	}
}

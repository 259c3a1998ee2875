// Package index is the ordered store that holds the queue's state. It is
// Pebble with no write-ahead log, guarded so that no disk fault can exit,
// panic or hang the program.
//
// A write goes through three stages. It is pending, and only in this package's
// memory, until Commit. It is then committed: Pebble may make it durable at any
// time, whole batches in order. It is sure to be durable once a Flush succeeds.
package index

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/disk"
)

const lockName = "LOCK"

// Options configure a Store.
type Options struct {
	Logger *slog.Logger // Gets Pebble's own messages, at debug level. Nil discards them.
}

// Store is an ordered map from keys to values. One goroutine at a time may use it.
//
// Keys are not empty. Ranges are [lo, hi), and a nil hi means no end. Reads see
// pending writes. After a failure or Close, reads find nothing and writes do nothing.
type Store struct {
	db    *pebble.DB
	lock  io.Closer
	fs    *guardFS
	fault *fault
	lag   *lag
	cache *cache

	pending    *pending
	prober     prober
	ranges     keptIter // For Scan and Last.
	gets       keptIter
	probes     keptIter
	key, value []byte // The last result, copied out of Pebble.

	flushed    <-chan struct{} // Closed when the latest Flush ends. Nil if there has been a Commit since.
	closed     chan struct{}
	background sync.WaitGroup
}

// Open opens the store in dir, creating it if need be. Opening an existing
// store needs no free space. Damage gives api.ErrCorrupt, naming the file.
func Open(fs disk.FS, dir string, o Options) (*Store, error) {
	if err := disk.MkdirAll(fs, dir); err != nil {
		return nil, fmt.Errorf("index: %w", err)
	}
	lock, err := fs.Lock(filepath.Join(dir, lockName))
	if errors.Is(err, disk.ErrLocked) {
		return nil, fmt.Errorf("%w: index: %w", api.ErrLocked, err)
	} else if err != nil {
		return nil, fmt.Errorf("index: %w", err)
	}
	done := make(chan struct{})
	close(done)
	s := &Store{
		lock:    lock,
		fault:   newFault(),
		lag:     newLag(),
		cache:   newCache(),
		pending: newPending(),
		probes:  keptIter{options: pebble.IterOptions{UseL6Filters: true}},
		flushed: done,
		closed:  make(chan struct{}),
	}
	s.fs = newGuardFS(fs, dir, s.fault, s.closed)
	if s.fault.set(s.fs.load()); s.fault.get() == nil {
		s.openPebble(dir, o)
	}
	if s.fault.get() != nil {
		return nil, s.Close()
	}
	s.background.Go(s.watch)
	return s, nil
}

func (s *Store) openPebble(dir string, o Options) {
	defer s.fault.catch(dir)
	var err error
	if s.db, err = pebble.Open(pebbleDir, s.pebbleOptions(o)); err != nil {
		// Had the disk failed, that would be the fault already.
		s.fault.set(corrupt(blamedFile(dir, err), err))
	}
}

// watch does what must follow a flush or compaction but cannot be done in
// Pebble's callbacks, which hold its lock.
func (s *Store) watch() {
	for {
		// Metrics waits for the lock, so the new files are in use by the time it returns.
		s.lag.sublevels.Store(s.db.Metrics().Levels[0].Sublevels)
		s.dropIters()
		select {
		case <-s.lag.changed:
		case <-s.closed:
			return
		}
	}
}

// Set stores a copy of key and value.
func (s *Store) Set(key, value []byte) {
	if s.writable(key) {
		s.pending.set(key, value)
		s.prober.add(key)
	}
}

// Delete removes a key.
func (s *Store) Delete(key []byte) {
	if s.writable(key) {
		s.pending.delete(key)
	}
}

// DeleteRange removes the keys in a range. It slows reads until it has been
// compacted away, so it suits thousands of keys at a time and not a few.
func (s *Store) DeleteRange(lo, hi []byte) {
	lo = nonEmpty(lo)
	if hi == nil {
		last, _, ok := s.Last(lo, nil)
		if !ok {
			return
		}
		hi = slices.Concat(last, leastKey)
	}
	if s.usable() && !emptyRange(lo, hi) {
		s.pending.deleteRange(lo, hi)
	}
}

// Pending returns the number of bytes written since the last Commit.
func (s *Store) Pending() int { return s.pending.written }

// Commit hands the pending writes to Pebble as one atomic batch. It does not wait for the disk.
func (s *Store) Commit() {
	defer s.pending.reset()
	if !s.usable() || s.pending.written == 0 {
		return
	}
	batch := s.db.NewBatch(pebble.WithInitialSizeBytes(s.pending.batchBytes()))
	err := s.pending.writeTo(batch)
	if err == nil {
		s.lag.addBatch(batch)
		err = batch.Commit(pebble.NoSync)
	}
	s.fault.set(errors.Join(err, batch.Close()))
	s.dropIters()
	s.flushed = nil
}

// Flush starts to make every committed write durable. The function it returns
// waits for that, may be called from any goroutine, and returns an error if
// the store fails or closes first.
func (s *Store) Flush() (wait func() error) {
	if s.usable() && s.flushed == nil {
		s.lag.addMemtable()
		var err error
		s.flushed, err = s.db.AsyncFlush()
		s.fault.set(err)
	}
	flushed := s.flushed
	return func() error {
		select {
		case <-flushed:
		case <-s.fault.happened:
		case <-s.closed:
		}
		// The order matters: after a fault, Pebble's flushes end without reaching the disk.
		ended := isClosed(flushed)
		if err := s.fault.get(); err != nil || ended {
			return err
		}
		return errClosed
	}
}

// Behind reports whether flushes or compactions lag so far that the caller
// should hold back new work. Nothing else slows the caller down.
func (s *Store) Behind() bool { return s.lag.behind() && s.usable() }

// Err returns the first failure, in the foreground or the background, or else
// api.ErrClosed after Close. To recover, close the store and open it again.
func (s *Store) Err() error {
	if err := s.fault.get(); err != nil || !isClosed(s.closed) {
		return err
	}
	return errClosed
}

func (s *Store) usable() bool { return s.Err() == nil }

// Pebble panics on the empty key, so it is never given one, even as a bound.
var leastKey = []byte{0}

func nonEmpty(lo []byte) []byte {
	if len(lo) == 0 {
		return leastKey
	}
	return lo
}

func (s *Store) writable(key []byte) bool {
	if len(key) == 0 {
		s.fault.set(fmt.Errorf("%w: empty key", api.ErrInvalid))
	}
	return s.usable()
}

// Close drops pending writes and does not flush. It returns the store's
// failure, if it had one, and may be called again.
func (s *Store) Close() error {
	if isClosed(s.closed) {
		return s.fault.get()
	}
	close(s.closed)
	s.background.Wait()
	s.prober = prober{}
	s.pending.reset()
	if s.db != nil {
		s.dropIters()
		s.fault.set(s.db.Close())
	}
	s.fs.closeTables()
	s.cache.close()
	s.fault.set(s.lock.Close())
	return s.fault.get()
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

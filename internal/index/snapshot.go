package index

import (
	"errors"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// Snapshot is all that had been committed at one moment. Any goroutine may use
// it. It ends at Release, or when the store closes.
type Snapshot struct {
	store   *Store
	release func()

	mu       sync.Mutex
	snapshot *pebble.Snapshot // Nil once it has ended.
}

// Snapshot takes one. It copies nothing, but keeps replaced values on disk while it lasts.
func (s *Store) Snapshot() *Snapshot {
	released := make(chan struct{})
	sn := &Snapshot{store: s, release: sync.OnceFunc(func() { close(released) })}
	if !s.usable() {
		return sn
	}
	sn.snapshot = s.db.NewSnapshot()
	s.background.Go(func() {
		select {
		case <-released:
		case <-s.closed:
		}
		sn.mu.Lock()
		defer sn.mu.Unlock()
		s.fault.set(sn.snapshot.Close())
		sn.snapshot = nil
	})
	return sn
}

// Release ends the snapshot, and does not wait. It may be called twice.
func (sn *Snapshot) Release() { sn.release() }

// Scan visits the keys from lo on, in order, until visit returns false. Every
// block is verified as it is read. Visit must not keep its arguments.
func (sn *Snapshot) Scan(lo []byte, visit func(key, value []byte) bool) error {
	sn.mu.Lock()
	defer sn.mu.Unlock()
	if err := sn.store.Err(); err != nil {
		return err
	}
	if sn.snapshot == nil {
		return errClosed
	}
	it, err := sn.snapshot.NewIter(&pebble.IterOptions{LowerBound: lo})
	if err != nil {
		return err
	}
	for more := it.First(); more; more = it.Next() {
		var value []byte
		if value, err = it.ValueAndErr(); err != nil || !visit(it.Key(), value) {
			break
		}
	}
	sn.store.fault.set(errors.Join(err, it.Close()))
	return sn.store.fault.get()
}

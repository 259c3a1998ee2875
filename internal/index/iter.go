package index

import (
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// keptIter keeps an iterator between reads, since making one costs more than
// most seeks. An iterator pins the files and memtables it was made over, so
// another goroutine must be able to drop it, even while the store is idle.
type keptIter struct {
	options pebble.IterOptions
	slot    atomic.Pointer[pebble.Iterator] // Nil, an idle iterator, or inUse.
}

var inUse = new(pebble.Iterator)

// take returns an iterator over all that is committed, to be given to keep.
func (s *Store) take(k *keptIter) *pebble.Iterator {
	it := k.slot.Swap(inUse)
	if it == nil {
		var err error
		it, err = s.db.NewIter(&k.options)
		s.fault.set(err)
	}
	return it
}

// keep takes back an iterator, and closes it if it was dropped meanwhile.
func (s *Store) keep(k *keptIter, it *pebble.Iterator) {
	s.fault.set(it.Error())
	if !k.slot.CompareAndSwap(inUse, it) {
		s.fault.set(it.Close())
	}
}

// dropIters may be called from any goroutine.
func (s *Store) dropIters() {
	for _, k := range []*keptIter{&s.ranges, &s.gets, &s.probes} {
		if it := k.slot.Swap(nil); it != nil && it != inUse {
			s.fault.set(it.Close())
		}
	}
}

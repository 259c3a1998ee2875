package index

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// heavyMisses is how many probes of a family must miss before it earns a filter.
	heavyMisses = 8192
	// A filter cannot forget deleted keys, so it is rebuilt once it has taken
	// this many new ones, or half as many as it began with if that is more.
	filterIntake = 6 << 20
)

// prober answers most probes for absent keys without asking Pebble, which has
// to open a table and read its filter on every level.
type prober struct {
	misses [256]int  // By family, up to heavyMisses.
	heavy  [256]bool // The families that should be filtered.

	ready *filter // Holds every key of its families. Nil at first.
	room  int     // How many more keys ready may take.

	next   *filter  // Takes new keys while a goroutine adds the old. Nil between builds.
	filled chan int // Gets the number of old keys when that goroutine ends.
}

// Probe is Get for random keys that are mostly absent. In heavy use it takes
// up to about 40 MiB more memory, and scans the keys that share a first byte
// with those probed, in the background, to build a filter over them.
func (s *Store) Probe(key []byte) (value []byte, ok bool) {
	if !s.usable() || len(key) == 0 {
		return nil, false
	}
	p := &s.prober
	s.renewFilter(key)
	if p.ready.rulesOut(key) {
		return nil, false
	}
	value, ok = s.lookUp(&s.probes, key)
	if family := key[0]; !ok && !p.heavy[family] {
		p.misses[family]++
		p.heavy[family] = p.misses[family] == heavyMisses
	}
	return value, ok
}

func (p *prober) add(key []byte) {
	if p.ready.covers(key) {
		p.room--
	}
	p.ready.add(key)
	p.next.add(key)
}

// renewFilter adopts a filter that has been built, or starts on one if key needs it.
func (s *Store) renewFilter(key []byte) {
	switch p := &s.prober; {
	case p.next != nil:
		select {
		case keys := <-p.filled:
			p.ready, p.next, p.room = p.next, nil, max(filterIntake, keys/2)
		default:
		}
	case p.heavy[key[0]] && (!p.ready.covers(key) || p.room < 0):
		s.cache.widen()
		s.buildFilter()
	}
}

func (s *Store) buildFilter() {
	committed, err := s.db.NewIter(nil)
	if err != nil {
		s.fault.set(err)
		return
	}
	f, filled := newFilter(s.prober.heavy), make(chan int, 1)
	s.pending.ascend(nil, nil, func(key, _ []byte) bool {
		f.add(key)
		return true
	})
	s.prober.next, s.prober.filled = f, filled
	// Only a store that has failed or closed leaves the filter short of keys.
	s.background.Go(func() { filled <- s.fill(f, committed) })
}

func (s *Store) fill(f *filter, it *pebble.Iterator) (keys int) {
	var err error
	for family, covered := range f.families {
		if !covered {
			continue
		}
		for it.SeekGE([]byte{byte(family)}); it.Valid() && it.Key()[0] == byte(family) && s.usable(); it.Next() {
			f.add(it.Key())
			keys++
		}
		err = errors.Join(err, it.Error())
	}
	s.fault.set(errors.Join(err, it.Close()))
	return keys
}

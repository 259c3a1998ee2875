package index

import (
	"bytes"

	"github.com/cockroachdb/pebble/v2"
)

// Get returns the value of key, which is valid until the next call on s.
func (s *Store) Get(key []byte) (value []byte, ok bool) { return s.lookUp(&s.gets, key) }

func (s *Store) lookUp(k *keptIter, key []byte) (value []byte, ok bool) {
	if !s.usable() || len(key) == 0 {
		return nil, false
	}
	if value, known := s.pending.get(key); known {
		return value, value != nil
	}
	it := s.take(k)
	defer s.keep(k, it)
	if !it.SeekPrefixGE(key) {
		return nil, false
	}
	if value, ok = s.valueAt(it); !ok {
		return nil, false
	}
	s.value = append(s.value[:0], value...)
	return s.value, true
}

func (s *Store) valueAt(it *pebble.Iterator) (value []byte, ok bool) {
	value, err := it.ValueAndErr()
	s.fault.set(err)
	return value, err == nil
}

// Scan visits the keys of a range in order until visit returns false. Visit
// must not call s, nor keep or change its arguments.
func (s *Store) Scan(lo, hi []byte, visit func(key, value []byte) bool) {
	s.merge(lo, hi, forward, visit)
}

// Last returns the greatest key in a range and its value, which are valid
// until the next call on s.
func (s *Store) Last(lo, hi []byte) (key, value []byte, ok bool) {
	s.merge(lo, hi, backward, func(k, v []byte) bool {
		s.key, s.value = append(s.key[:0], k...), append(s.value[:0], v...)
		key, value, ok = s.key, s.value, true
		return false
	})
	return key, value, ok
}

// direction is the sign of bytes.Compare for a later key against an earlier one.
type direction int

const (
	forward  direction = 1
	backward direction = -1
)

// merge visits a range of the committed keys, with the pending writes laid over them.
func (s *Store) merge(lo, hi []byte, dir direction, visit func(key, value []byte) bool) {
	if lo = nonEmpty(lo); !s.usable() || emptyRange(lo, hi) {
		return
	}
	it := s.take(&s.ranges)
	defer s.keep(&s.ranges, it)
	c := cursor{it, s.pending, dir}
	c.start(lo, hi)

	more := true
	visitCommitted := func() {
		value, ok := s.valueAt(it)
		if more = ok && visit(it.Key(), value); more {
			c.step()
		}
	}
	visitPending := func(key, value []byte) bool {
		for more && it.Valid() && bytes.Compare(key, it.Key()) == int(dir) {
			visitCommitted()
		}
		more = more && it.Error() == nil && (value == nil || visit(key, value))
		if more && it.Valid() && bytes.Equal(key, it.Key()) {
			c.step()
		}
		return more
	}
	if dir == forward {
		s.pending.ascend(lo, hi, visitPending)
	} else {
		s.pending.descend(lo, hi, visitPending)
	}
	for more && it.Valid() {
		visitCommitted()
	}
}

// cursor moves over the committed keys, leaping the ranges whose deletion is pending.
type cursor struct {
	it      *pebble.Iterator
	pending *pending
	dir     direction
}

func (c cursor) start(lo, hi []byte) {
	if c.dir == forward {
		// While its bounds stay the same, Pebble seeks onward from where it stands.
		c.it.SetBounds(nil, hi)
		c.it.SeekGE(lo)
	} else {
		c.it.SetBounds(lo, hi)
		c.it.Last()
	}
	c.leap()
}

func (c cursor) step() {
	if c.dir == forward {
		c.it.Next()
	} else {
		c.it.Prev()
	}
	c.leap()
}

func (c cursor) leap() {
	for c.it.Valid() {
		switch r, cleared := c.pending.clearedAround(c.it.Key()); {
		case !cleared:
			return
		case c.dir == forward:
			c.it.SeekGE(r.hi)
		default:
			c.it.SeekLT(r.lo)
		}
	}
}

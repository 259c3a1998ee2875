package cluster

import (
	"cmp"
	"slices"

	"github.com/weirmq/weir/internal/commitlog"
)

const (
	// spanEntries and spanBytes bound what is read and thrown away to reach an entry.
	spanEntries, spanBytes = 64, 1 << 20
	// maxSpans take 8 MiB, and cover 16M entries or 256 GiB.
	maxSpans = 256 << 10
)

// span is consecutive entries of one term, which lie end to end. It stops where the next starts.
type span struct {
	term, first uint64
	at          commitlog.Position
}

// spans says where the entries of a log are, from the one after base to last.
type spans struct {
	base, last lastEntry
	list       []span
	end        commitlog.Position // Of the last frame added.
}

// add takes the next frame that was written, which replaces any entries from its index on.
func (s *spans) add(m commitlog.Mark) {
	follows := m.Index == s.last.index+1 && m.Term == s.last.term && m.At == s.end
	for n := len(s.list); n > 0 && s.list[n-1].first >= m.Index; n-- {
		s.list = s.list[:n-1]
	}
	if n := len(s.list); n == 0 || !follows || m.Index-s.list[n-1].first >= spanEntries || m.At.Offset-s.list[n-1].at.Offset >= spanBytes {
		s.list = append(s.list, span{m.Term, m.Index, m.At})
	}
	s.last, s.end = lastEntry{m.Term, m.Index}, commitlog.Position{Segment: m.At.Segment, Offset: m.At.Offset + m.Bytes}
}

// find returns the place in the list of the span that has an entry.
func (s *spans) find(index uint64) int {
	i, starts := slices.BinarySearchFunc(s.list, index, func(sp span, index uint64) int { return cmp.Compare(sp.first, index) })
	if starts {
		return i
	}
	return i - 1
}

// lastOf returns the index that a span ends with.
func (s *spans) lastOf(i int) uint64 {
	if i+1 < len(s.list) {
		return s.list[i+1].first - 1
	}
	return s.last.index
}

// termOf is for an index from base to last.
func (s *spans) termOf(index uint64) uint64 {
	if index == s.base.index {
		return s.base.term
	}
	return s.list[s.find(index)].term
}

// prepend takes spans that end where one of these does, and reports whether that leaves no gap.
func (s *spans) prepend(older spans) bool {
	if s.base.index > older.last.index {
		return false
	}
	if older.base.index < s.base.index {
		s.base, s.list = older.base, append(older.list, s.list[s.find(older.last.index)+1:]...)
	}
	return true
}

// forget drops the spans that are in segments up to trimmed or past the bound, as far as they have been applied.
func (s *spans) forget(trimmed, applied uint64) {
	n := 0
	for ; n < len(s.list) && s.lastOf(n) <= applied && (s.list[n].at.Segment <= trimmed || len(s.list)-n > maxSpans); n++ {
		s.base = lastEntry{s.list[n].term, s.lastOf(n)}
	}
	s.list = s.list[n:]
}

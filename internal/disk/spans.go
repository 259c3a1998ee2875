package disk

import (
	"iter"
	"slices"
	"sort"
)

// span is the byte range [lo, hi).
type span struct{ lo, hi int64 }

// pieces cuts s at every multiple of unit.
func (s span) pieces(unit int64) iter.Seq[span] {
	return func(yield func(span) bool) {
		for lo := s.lo; lo < s.hi; {
			hi := lo + min(s.hi-lo, unit-lo%unit)
			if !yield(span{lo, hi}) {
				return
			}
			lo = hi
		}
	}
}

// spans is a set of bytes, as sorted ranges that do not touch.
type spans []span

// touching returns the indexes [i, j) of the ranges that overlap or adjoin s.
func (ss spans) touching(s span) (i, j int) {
	i = sort.Search(len(ss), func(k int) bool { return ss[k].hi >= s.lo })
	j = sort.Search(len(ss), func(k int) bool { return ss[k].lo > s.hi })
	return i, j
}

func (ss *spans) add(s span) {
	i, j := ss.touching(s)
	if i < j {
		s = span{min(s.lo, (*ss)[i].lo), max(s.hi, (*ss)[j-1].hi)}
	}
	*ss = slices.Replace(*ss, i, j, s)
}

func (ss *spans) remove(s span) {
	i, j := ss.touching(s)
	if i == j {
		return
	}
	ends := []span{{(*ss)[i].lo, s.lo}, {s.hi, (*ss)[j-1].hi}}
	*ss = slices.Replace(*ss, i, j, slices.DeleteFunc(ends, func(e span) bool { return e.lo >= e.hi })...)
}

// gaps yields the parts of s that are not in the set.
func (ss spans) gaps(s span) iter.Seq[span] {
	return func(yield func(span) bool) {
		if s.lo >= s.hi {
			return
		}
		lo := s.lo
		i, j := ss.touching(s)
		for _, in := range ss[i:j] {
			if lo < in.lo && !yield(span{lo, in.lo}) {
				return
			}
			lo = in.hi
		}
		if lo < s.hi {
			yield(span{lo, s.hi})
		}
	}
}

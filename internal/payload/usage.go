package payload

import (
	"maps"
	"slices"

	"github.com/weirmq/weir/internal/codec"
)

// usage is how much of a segment is still needed.
type usage struct {
	segment         uint64
	live, peak      int64 // Bytes of records.
	firstID, lastID uint64

	dirty     bool
	lastSeen  int64 // live, when victims were last chosen.
	unmovable bool  // Copying from it has failed.
}

func (m *Map) usage(segment uint64) *usage {
	u := m.segments[segment]
	if u == nil {
		u = &usage{segment: segment}
		m.segments[segment] = u
	}
	return u
}

func (u *usage) add(bytes int64) {
	u.live += bytes
	u.peak += bytes
	u.dirty = true
}

func (m *Map) debit(u *usage, bytes int64) {
	u.dirty = true
	if u.live -= bytes; u.live == 0 {
		m.emptied = true
	}
}

func (u *usage) cover(e *extent) {
	if u.firstID == 0 || e.firstID < u.firstID {
		u.firstID = e.firstID
	}
	u.lastID = max(u.lastID, e.lastID())
}

// Needed reports whether a segment has any message that is still stored.
func (m *Map) Needed(segment uint64) bool {
	u := m.segments[segment]
	return u != nil && u.live > 0
}

// NeededSegments lists those that are Needed.
func (m *Map) NeededSegments() []uint64 {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.segments)), func(n uint64) bool { return !m.Needed(n) })
}

// Emptied reports whether any segment has lost its last message since the last Flush.
func (m *Map) Emptied() bool { return m.emptied }

func (m *Map) flushUsage() {
	for number, u := range m.segments {
		switch {
		case !u.dirty:
		case u.live == 0:
			m.store.Delete(key(spaceSegments, number))
			delete(m.segments, number)
		default:
			var w codec.Writer
			w.Int(u.live)
			w.Int(u.peak)
			w.Uint(u.firstID)
			w.Uint(u.lastID)
			m.store.Set(key(spaceSegments, number), w)
		}
		u.dirty = false
	}
	m.emptied = false
}

func (m *Map) loadUsage() {
	ok := true
	m.store.Scan([]byte{spaceSegments}, []byte{spaceSegments + 1}, func(key, value []byte) bool {
		k, r := codec.NewReader(key[1:]), codec.NewReader(value)
		u := m.usage(k.Fixed())
		u.live, u.peak, u.firstID, u.lastID = r.Int(), r.Int(), r.Uint(), r.Uint()
		ok = !k.Failed() && !r.Failed()
		return ok
	})
	if !ok {
		panic(fault("has a malformed record of a segment's use"))
	}
}

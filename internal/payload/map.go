// Package payload knows where on this node each message's bytes are, and which
// are still needed. The queue names a payload only by its ID and its offset in
// an entry, so a node may move live payloads about and delete the rest.
package payload

import (
	"fmt"
	"slices"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/codec"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/queue"
)

// The node-local keys of the index.
const (
	spaceExtents  = 'L' // last ID → extent
	spaceSegments = 'S' // segment number → usage
)

const (
	// cacheWeight bounds the cached extents, in messages: about 2 MiB.
	cacheWeight = 1 << 20
	// prefetchWeight is how much is read along with an extent that was not cached.
	prefetchWeight = 4 << 10
)

// Map locates payloads. It belongs to the goroutine that owns the queue, shares
// its Store, and like it panics with a queue.Fault.
type Map struct {
	store    queue.Store
	segments map[uint64]*usage
	dirty    []*extent
	cached   []*extent // By ID.
	weight   int
	last     *extent
	open     *extent // Of the entry being applied.
	emptied  bool
}

// Open loads the map that the last committed Flush left in store.
func Open(store queue.Store) *Map {
	m := &Map{store: store, segments: map[uint64]*usage{}}
	m.loadUsage()
	return m
}

func fault(format string, args ...any) queue.Fault {
	return queue.Fault{Err: fmt.Errorf("%w: the index %s (run weir repair)", api.ErrCorrupt, fmt.Sprintf(format, args...))}
}

// BeginEntry says where the entry that is about to be applied lies.
func (m *Map) BeginEntry(at commitlog.Position, firstID uint64) {
	if m.open == nil {
		m.open = &extent{}
	}
	m.open.frame, m.open.firstID = at, firstID
}

// EndEntry follows Apply.
func (m *Map) EndEntry() {
	if e := m.open; len(e.holds) > 0 {
		m.open = nil
		e.usage.cover(e)
		m.cache(len(m.cached), e)
		m.changed(e)
	}
	m.trim()
}

// Hold implements queue.Payloads, for a message of the entry being applied.
func (m *Map) Hold(id uint64, size uint32) {
	e := m.open
	if e.usage == nil {
		e.usage = m.usage(e.frame.Segment)
	}
	i := int(id - e.firstID)
	for len(e.holds) <= i {
		e.holds = append(e.holds, 0)
	}
	if e.holds[i]++; e.holds[i] == 1 {
		e.live++
		e.usage.add(int64(size))
	}
}

// Release implements queue.Payloads.
func (m *Map) Release(id uint64, size uint32) {
	e := m.find(id)
	holds := &e.holds[id-e.firstID]
	if *holds--; *holds == 0 {
		e.live--
		m.debit(e.usage, int64(size))
	}
	if e != m.open {
		m.changed(e)
	}
}

// Locate finds a stored message's record, from its slot's ID, offset and size.
func (m *Map) Locate(id uint64, offset, size uint32) Place {
	e := m.find(id)
	at := e.frame
	at.Offset += commitlog.HeaderBytes + int64(offset) - e.shift
	return Place{ID: id, At: at, Size: size}
}

// find returns the extent of a message that is held.
func (m *Map) find(id uint64) *extent {
	if m.last != nil && m.last.holding(id) {
		return m.last
	}
	if m.open != nil && m.open.holding(id) {
		return m.open
	}
	i := m.search(id)
	if i == len(m.cached) || m.cached[i].firstID > id {
		m.trim()
		i = m.search(id)
		m.load(i, id)
	}
	if i == len(m.cached) || !m.cached[i].holding(id) {
		panic(fault("does not say where message %d is", id))
	}
	m.last = m.cached[i]
	return m.last
}

// search returns the index of the first cached extent that ends at or after id.
func (m *Map) search(id uint64) int {
	lo, hi := 0, len(m.cached)
	for lo < hi {
		if mid := (lo + hi) / 2; m.cached[mid].lastID() < id {
			lo = mid + 1
		} else {
			hi = mid
		}
	}
	return lo
}

// load caches the extent of id and some that follow, which all go at index i.
func (m *Map) load(i int, id uint64) {
	var loaded []*extent
	weight := 0
	m.scan(id, func(e *extent) bool {
		if i < len(m.cached) && e.lastID() >= m.cached[i].firstID {
			return false
		}
		loaded = append(loaded, e)
		weight += e.weight()
		return weight < prefetchWeight
	})
	m.cache(i, loaded...)
}

// scan visits the stored extents that end at or after id.
func (m *Map) scan(id uint64, visit func(*extent) bool) {
	ok := true
	m.store.Scan(key(spaceExtents, id), []byte{spaceExtents + 1}, func(_, value []byte) bool {
		e := &extent{stored: true}
		if ok = e.decode(value); !ok {
			return false
		}
		e.usage = m.segments[e.frame.Segment]
		return visit(e)
	})
	if !ok {
		panic(fault("has a malformed record of where messages are"))
	}
}

func (m *Map) cache(i int, extents ...*extent) {
	m.cached = slices.Insert(m.cached, i, extents...)
	for _, e := range extents {
		m.weight += e.weight()
	}
}

func (m *Map) changed(e *extent) {
	if !e.dirty {
		e.dirty = true
		m.dirty = append(m.dirty, e)
	}
}

func (m *Map) trim() {
	if m.weight > cacheWeight {
		m.dropCache()
	}
}

func (m *Map) dropCache() {
	m.flushExtents()
	clear(m.cached)
	m.cached, m.weight, m.last = m.cached[:0], 0, nil
}

// Flush writes all cached changes to the Store.
func (m *Map) Flush() {
	m.flushExtents()
	m.flushUsage()
}

func (m *Map) flushExtents() {
	var w codec.Writer
	for _, e := range m.dirty {
		switch {
		case e.live > 0:
			w = w[:0]
			e.encode(&w)
			m.store.Set(key(spaceExtents, e.lastID()), w)
		case e.stored:
			m.store.Delete(key(spaceExtents, e.lastID()))
		}
		e.dirty, e.stored = false, e.live > 0
	}
	clear(m.dirty)
	m.dirty = m.dirty[:0]
}

func key(space byte, n uint64) []byte {
	w := append(make(codec.Writer, 0, 9), space)
	w.Fixed(n)
	return w
}

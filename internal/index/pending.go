package index

import (
	"bytes"
	"slices"
	"sort"

	"github.com/RaduBerinde/btreemap"
	"github.com/cockroachdb/pebble/v2"
)

const (
	treeDegree = 16
	slabBytes  = 64 << 10
	keptSlabs  = 20
	keptNodes  = 2048

	recordOverheadBytes = 6 // A batch record's kind and two lengths, most of the time.
)

// pending holds the net effect of the writes since the last commit. Unlike
// Pebble's indexed batch it keeps only the last version of a key and yields
// them in order, so Pebble gets less to store and nothing to sort.
type pending struct {
	points  *btreemap.BTreeMap[[]byte, []byte] // A nil value is a deletion.
	cleared []keyRange                         // Sorted, disjoint, and older than every point.
	memory  arena
	written int
}

type keyRange struct{ lo, hi []byte }

func emptyRange(lo, hi []byte) bool { return hi != nil && bytes.Compare(lo, hi) >= 0 }

func newPending() *pending {
	nodes := btreemap.NewFreeList[[]byte, []byte](keptNodes)
	return &pending{points: btreemap.NewWithFreeList(treeDegree, bytes.Compare, nodes)}
}

func (p *pending) set(key, value []byte) {
	p.written += len(key) + len(value) + recordOverheadBytes
	p.points.ReplaceOrInsert(p.memory.clone(key), p.memory.clone(value))
}

func (p *pending) delete(key []byte) {
	p.written += len(key) + recordOverheadBytes
	p.points.ReplaceOrInsert(p.memory.clone(key), nil)
}

func (p *pending) deleteRange(lo, hi []byte) {
	p.written += len(lo) + len(hi) + recordOverheadBytes
	r := keyRange{p.memory.clone(lo), p.memory.clone(hi)}
	var covered [][]byte
	p.ascend(r.lo, r.hi, func(key, _ []byte) bool {
		covered = append(covered, key)
		return true
	})
	for _, key := range covered {
		p.points.Delete(key)
	}
	i := sort.Search(len(p.cleared), func(k int) bool { return bytes.Compare(p.cleared[k].hi, r.lo) >= 0 })
	j := sort.Search(len(p.cleared), func(k int) bool { return bytes.Compare(p.cleared[k].lo, r.hi) > 0 })
	if i < j && bytes.Compare(p.cleared[i].lo, r.lo) < 0 {
		r.lo = p.cleared[i].lo
	}
	if i < j && bytes.Compare(p.cleared[j-1].hi, r.hi) > 0 {
		r.hi = p.cleared[j-1].hi
	}
	p.cleared = slices.Replace(p.cleared, i, j, r)
}

// get returns the value of key, or nil if it was deleted. It reports false if
// no pending write touches the key.
func (p *pending) get(key []byte) (value []byte, known bool) {
	if _, value, known = p.points.Get(key); !known {
		_, known = p.clearedAround(key)
	}
	return value, known
}

// clearedAround returns the deleted range that holds key.
func (p *pending) clearedAround(key []byte) (keyRange, bool) {
	i := sort.Search(len(p.cleared), func(k int) bool { return bytes.Compare(p.cleared[k].hi, key) > 0 })
	if i == len(p.cleared) || bytes.Compare(p.cleared[i].lo, key) > 0 {
		return keyRange{}, false
	}
	return p.cleared[i], true
}

func (p *pending) ascend(lo, hi []byte, visit func(key, value []byte) bool) {
	p.points.AscendFunc(btreemap.GE(lo), below(hi), visit)
}

func (p *pending) descend(lo, hi []byte, visit func(key, value []byte) bool) {
	p.points.DescendFunc(below(hi), btreemap.GE(lo), visit)
}

func below(hi []byte) btreemap.UpperBound[[]byte] {
	if hi == nil {
		return btreemap.Max[[]byte]()
	}
	return btreemap.LT(hi)
}

// batchBytes estimates the size of the batch that writeTo makes.
func (p *pending) batchBytes() int {
	size := 1 << 10
	p.ascend(nil, nil, func(key, value []byte) bool {
		size += len(key) + len(value) + recordOverheadBytes
		return true
	})
	return size
}

func (p *pending) writeTo(b *pebble.Batch) (err error) {
	for _, r := range p.cleared {
		if err := b.DeleteRange(r.lo, r.hi, nil); err != nil {
			return err
		}
	}
	p.ascend(nil, nil, func(key, value []byte) bool {
		if value == nil {
			err = b.Delete(key, nil)
		} else {
			err = b.Set(key, value, nil)
		}
		return err == nil
	})
	return err
}

func (p *pending) reset() {
	p.points.Clear(true)
	p.cleared, p.written = nil, 0
	p.memory.reset()
}

// arena hands out memory that is all taken back at once.
type arena struct {
	slabs [][]byte
	used  int    // How many slabs have been started.
	free  []byte // The rest of the last of them.
}

// clone returns a copy of b, which is never nil.
func (a *arena) clone(b []byte) []byte {
	if len(b) == 0 || len(b) > slabBytes/8 {
		return append([]byte{}, b...)
	}
	if len(b) > len(a.free) {
		if a.used == len(a.slabs) {
			a.slabs = append(a.slabs, make([]byte, slabBytes))
		}
		a.free = a.slabs[a.used]
		a.used++
	}
	n := copy(a.free, b)
	c := a.free[:n:n]
	a.free = a.free[n:]
	return c
}

func (a *arena) reset() {
	a.slabs = slices.Delete(a.slabs, min(keptSlabs, len(a.slabs)), len(a.slabs))
	a.used, a.free = 0, nil
}

package disk

import (
	"maps"
	"math/rand/v2"
	"slices"
)

const sectorBytes = 512

// Clone returns the file system that a killed process would leave: every write
// is there and no more durable than before, and nothing is open or locked. The
// hook is not carried over, and m is unaffected.
func (m *Mem) Clone() *Mem {
	m.mu.Lock()
	defer m.mu.Unlock()
	copies := map[*node]*node{nil: nil}
	var clone func(*node) *node
	clone = func(n *node) *node {
		if c, ok := copies[n]; ok {
			return c
		}
		c := &node{
			content: n.clone(),
			entries: maps.Clone(n.entries),
			synced:  maps.Clone(n.synced),
			edits:   slices.Clone(n.edits),
		}
		copies[n] = c
		for _, entries := range []map[string]*node{c.entries, c.synced} {
			for name, child := range entries {
				entries[name] = clone(child)
			}
		}
		for i, e := range c.edits {
			c.edits[i].node = clone(e.node)
		}
		return c
	}
	return m.successor(clone(m.root))
}

// PowerCut returns the file system that a power cut would leave: all that was
// synced, and a part of the rest that the seed chooses. Each unsynced change
// of length or of a directory is kept or dropped, in any order. Each sector's
// unsynced bytes are kept, dropped or garbled; its other bytes are unharmed.
// Seeds that are 0 modulo 8 keep nothing, and those that are 1 keep everything.
//
// The hook is not carried over, and m is unaffected and may be in use.
func (m *Mem) PowerCut(seed uint64) *Mem {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.successor(newPowerCut(seed).survivor(m.root))
}

// successor returns a file system like m that holds a tree with no references counted yet.
func (m *Mem) successor(root *node) *Mem {
	next := &Mem{root: root, capacity: m.capacity, calls: m.calls}
	var count func(*node)
	count = func(n *node) {
		if n.refs++; n.refs > 1 {
			return
		}
		next.used += n.size
		for _, child := range n.entries {
			count(child)
		}
	}
	count(root)
	return next
}

type powerCut struct {
	rand *rand.Rand
	// The chances that an unsynced change survives, and that a lost sector is garbled.
	keepName, keepSize, keepSector, garble float64

	keptCalls map[uint64]bool
	survivors map[*node]*node
}

func newPowerCut(seed uint64) *powerCut {
	p := &powerCut{
		rand:      rand.New(rand.NewPCG(seed, mix(seed, 0))),
		keptCalls: map[uint64]bool{},
		survivors: map[*node]*node{},
	}
	pick := func(chances ...float64) float64 { return chances[p.rand.IntN(len(chances))] }
	switch seed % 8 {
	case 0:
	case 1:
		p.keepName, p.keepSize, p.keepSector = 1, 1, 1
	default:
		// With even odds alone, a long write would never survive nearly whole.
		p.keepName, p.keepSize = pick(0.5, 0.5, 0.9), pick(0.5, 0.9)
		p.keepSector, p.garble = pick(0.1, 0.5, 0.9, 0.99), pick(0, 0.5, 0.5, 1)
	}
	return p
}

func (p *powerCut) happens(chance float64) bool { return p.rand.Float64() < chance }

func (p *powerCut) survivor(n *node) *node {
	if s, ok := p.survivors[n]; ok {
		return s
	}
	if !n.isDir() {
		p.survivors[n] = &node{content: p.tear(&n.content)}
		return p.survivors[n]
	}
	entries := maps.Clone(n.synced)
	for _, e := range n.edits {
		if _, decided := p.keptCalls[e.call]; !decided {
			p.keptCalls[e.call] = p.happens(p.keepName)
		}
		if p.keptCalls[e.call] {
			e.apply(entries)
		}
	}
	dir := &node{entries: entries}
	p.survivors[n] = dir
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		entries[name] = p.survivor(entries[name])
	}
	dir.synced = maps.Clone(entries)
	return dir
}

func (p *powerCut) tear(c *content) content {
	data, size := c.durable(), c.oldSize
	if c.cut != never && p.happens(p.keepSize) {
		data.truncate(c.cut)
		size = min(size, c.cut)
	}
	if c.size > size {
		if p.happens(p.keepSize) {
			size = c.size
		} else if p.happens(p.keepSector) { // It grew by steps, and only the first ones count.
			size += p.rand.Int64N(c.size - size)
		}
	}
	var sector int64 = -1
	var keep, garble bool
	for _, written := range c.dirty {
		for s := range written.pieces(sectorBytes) {
			if s.lo/sectorBytes != sector {
				sector, keep, garble = s.lo/sectorBytes, p.happens(p.keepSector), p.happens(p.garble)
			}
			if keep {
				data.copyFrom(c.data, s)
			} else if garble {
				junk := data.writable(s)
				for i := range junk {
					junk[i] = byte(p.rand.Uint32())
				}
			}
		}
	}
	data.truncate(size)
	return content{data: data, size: size, oldSize: size, cut: never}
}

// mix turns two numbers into one that looks random.
func mix(a, b uint64) uint64 { return rand.NewPCG(a, b).Uint64() }

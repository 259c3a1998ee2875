package disk

import (
	"math"
	"slices"
)

// never is an offset beyond any file.
const never = math.MaxInt64

// content is one file's bytes, both as the page cache shows them and as the
// disk holds them. The disk's copy is stored only where the two may differ:
// under dirty and stale, and from cut on.
type content struct {
	data chunks
	size int64

	old     chunks
	oldSize int64
	dirty   spans // Written, and waiting for a sync.
	stale   spans // Written, then given up by a failed sync.
	cut     int64 // The least size truncated to since the last sync, or never.
}

// preserve keeps the disk's copy of s, which is about to change.
func (c *content) preserve(s span) {
	s.hi = min(s.hi, c.cut)
	for clean := range c.dirty.gaps(s) {
		for durable := range c.stale.gaps(clean) {
			c.old.copyFrom(c.data, durable)
		}
	}
}

func (c *content) write(p []byte, off int64) {
	if len(p) == 0 {
		return
	}
	s := span{off, off + int64(len(p))}
	c.preserve(s)
	c.stale.remove(s)
	c.dirty.add(s)
	c.data.write(p, off)
	c.size = max(c.size, s.hi)
}

func (c *content) resize(size int64) {
	if size < c.size {
		c.preserve(span{size, c.size})
		c.dirty.remove(span{size, never})
		c.stale.remove(span{size, never})
		c.data.truncate(size)
		c.cut = min(c.cut, size)
	}
	c.size = size
}

func (c *content) sync() {
	if len(c.stale) == 0 {
		c.old = nil
	}
	c.old.truncate(c.cut)
	c.oldSize, c.dirty, c.cut = c.size, c.dirty[:0], never
}

// failSync does what Linux does: it marks the pages clean without writing them.
func (c *content) failSync() {
	for _, s := range c.dirty {
		c.stale.add(s)
	}
	c.dirty = nil
}

func (c *content) dropCache() {
	for _, s := range c.stale {
		c.data.copyFrom(nil, s)
		c.data.copyFrom(c.old, span{s.lo, min(s.hi, c.cut)})
	}
	c.stale = nil
}

// durable returns the bytes that the disk is sure to have held at the last sync.
func (c *content) durable() chunks {
	data := c.data.clone()
	for _, s := range slices.Concat(c.dirty, c.stale, spans{{c.cut, max(c.size, c.oldSize)}}) {
		data.copyFrom(c.old, s)
	}
	return data
}

func (c *content) clone() content {
	d := *c
	d.data, d.old = c.data.clone(), c.old.clone()
	d.dirty, d.stale = slices.Clone(c.dirty), slices.Clone(c.stale)
	return d
}

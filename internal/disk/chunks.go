package disk

import (
	"bytes"
	"slices"
)

const chunkBytes = 32 << 10

var zeros [chunkBytes]byte

// chunks is an endless array of bytes that start as zeros. Only the parts that
// were written take memory, and copies share it until one of them writes.
type chunks []chunk

type chunk struct {
	data   []byte // The rest of the chunk is zeros.
	shared bool
}

// stored returns the bytes of s, which lies within one chunk, less any
// trailing zeros that take no memory.
func (c chunks) stored(s span) []byte {
	i := s.lo / chunkBytes
	if i >= int64(len(c)) {
		return nil
	}
	data, base := c[i].data, i*chunkBytes
	n := int64(len(data))
	return data[min(s.lo-base, n):min(s.hi-base, n)]
}

func (c chunks) read(p []byte, off int64) {
	for s := range (span{off, off + int64(len(p))}).pieces(chunkBytes) {
		part := p[s.lo-off : s.hi-off]
		clear(part[copy(part, c.stored(s)):])
	}
}

func (c *chunks) write(p []byte, off int64) {
	for s := range (span{off, off + int64(len(p))}).pieces(chunkBytes) {
		copy(c.writable(s), p[s.lo-off:])
	}
}

// writable returns the memory for s, which lies within one chunk.
func (c *chunks) writable(s span) []byte {
	i := int(s.lo / chunkBytes)
	if i >= len(*c) {
		*c = append(*c, make([]chunk, i+1-len(*c))...)
	}
	ch, base := &(*c)[i], int64(i)*chunkBytes
	if need := int(s.hi - base); ch.shared || need > len(ch.data) {
		size := chunkBytes
		if i == 0 { // Most files are small.
			size = min(max(2*need, len(ch.data)), chunkBytes)
		}
		data := make([]byte, size)
		copy(data, ch.data)
		*ch = chunk{data: data}
	}
	return ch.data[s.lo-base : s.hi-base]
}

// copyFrom makes the bytes of s equal those of src, spending no memory on zeros.
func (c *chunks) copyFrom(src chunks, s span) {
	for s := range s.pieces(chunkBytes) {
		from := src.stored(s)
		if len(c.stored(s)) > 0 || !bytes.Equal(from, zeros[:len(from)]) {
			to := c.writable(s)
			clear(to[copy(to, from):])
		}
	}
}

// truncate zeroes every byte from size on.
func (c *chunks) truncate(size int64) {
	i := size / chunkBytes
	if i >= int64(len(*c)) {
		return
	}
	*c = slices.Delete(*c, int(i)+1, len(*c))
	(*c)[i].data = c.stored(span{i * chunkBytes, size})
}

func (c chunks) clone() chunks {
	for i := range c {
		c[i].shared = true
	}
	return slices.Clone(c)
}

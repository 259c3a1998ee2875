package index

import (
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
)

const (
	filterWordBits = 21 // 16 MiB, which errs on 1% of absent keys at 10M keys.
	filterBitsSet  = 6
)

// filter is a Bloom filter over the keys of some families, where a family is
// all the keys with the same first byte. Each key's bits lie in one word, so
// that a look-up costs one cache miss. Any goroutine may use it.
type filter struct {
	families [256]bool
	words    []atomic.Uint64
}

func newFilter(families [256]bool) *filter {
	return &filter{families, make([]atomic.Uint64, 1<<filterWordBits)}
}

func (f *filter) covers(key []byte) bool { return f != nil && f.families[key[0]] }

func (f *filter) locate(key []byte) (word *atomic.Uint64, bits uint64) {
	hash := xxhash.Sum64(key)
	for i := range filterBitsSet {
		bits |= 1 << (hash >> (6 * i) & 63)
	}
	return &f.words[hash>>(64-filterWordBits)], bits
}

func (f *filter) add(key []byte) {
	if f.covers(key) {
		word, bits := f.locate(key)
		word.Or(bits)
	}
}

// rulesOut reports whether key is sure never to have been added.
func (f *filter) rulesOut(key []byte) bool {
	if !f.covers(key) {
		return false
	}
	word, bits := f.locate(key)
	return word.Load()&bits != bits
}

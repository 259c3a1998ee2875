package queue

import (
	"iter"
	"math/bits"

	"github.com/weirmq/weir/internal/codec"
)

// Bits is a set of the slots of one page.
type Bits [PageSlots / 64]uint64

var allBits = Bits{^uint64(0), ^uint64(0), ^uint64(0), ^uint64(0)}

// bitsBelow is the first n slots.
func bitsBelow(n int) (b Bits) {
	for w := range b {
		b[w] = uint64(1)<<min(max(n-64*w, 0), 64) - 1
	}
	return b
}

func oneBit(i int) (b Bits) {
	b.add(i)
	return b
}

func (b *Bits) add(i int) { b[i>>6] |= 1 << (i & 63) }

// Has reports whether slot i is in the set.
func (b Bits) Has(i int) bool { return b[i>>6]&(1<<(i&63)) != 0 }

// Empty reports whether the set has no slots.
func (b Bits) Empty() bool { return b[0]|b[1]|b[2]|b[3] == 0 }

func (b Bits) and(o Bits) Bits { return Bits{b[0] & o[0], b[1] & o[1], b[2] & o[2], b[3] & o[3]} }
func (b Bits) or(o Bits) Bits  { return Bits{b[0] | o[0], b[1] | o[1], b[2] | o[2], b[3] | o[3]} }
func (b Bits) xor(o Bits) Bits { return Bits{b[0] ^ o[0], b[1] ^ o[1], b[2] ^ o[2], b[3] ^ o[3]} }

func (b Bits) without(o Bits) Bits {
	return Bits{b[0] &^ o[0], b[1] &^ o[1], b[2] &^ o[2], b[3] &^ o[3]}
}

func (b Bits) count() int64 {
	return int64(bits.OnesCount64(b[0]) + bits.OnesCount64(b[1]) + bits.OnesCount64(b[2]) + bits.OnesCount64(b[3]))
}

// First is the lowest slot of a set that is not empty.
func (b Bits) First() int {
	w := 0
	for b[w] == 0 {
		w++
	}
	return w<<6 + bits.TrailingZeros64(b[w])
}

// DropFirst removes the lowest slot.
func (b *Bits) DropFirst() {
	w := 0
	for b[w] == 0 {
		w++
	}
	b[w] &= b[w] - 1
}

// All yields the slots in rising order.
func (b Bits) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for w, word := range b {
			for ; word != 0; word &= word - 1 {
				if !yield(w<<6 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// encode writes a byte that says of each word whether it is empty, full or
// follows, and then those that follow.
func (b Bits) encode(w *codec.Writer) {
	shape := len(*w)
	w.Byte(0)
	for i, word := range b {
		switch word {
		case 0:
		case ^uint64(0):
			(*w)[shape] |= 1 << (2 * i)
		default:
			(*w)[shape] |= 2 << (2 * i)
			w.Fixed(word)
		}
	}
}

func decodeBits(r *codec.Reader) (b Bits) {
	shape := r.Byte()
	for i := range b {
		switch shape >> (2 * i) & 3 {
		case 1:
			b[i] = ^uint64(0)
		case 2:
			b[i] = r.Fixed()
		}
	}
	return b
}

package payload

import (
	"github.com/weirmq/weir/internal/codec"
	"github.com/weirmq/weir/internal/commitlog"
)

// maxExtentMessages is more than any entry has.
const maxExtentMessages = commitlog.MaxPayloadBytes / 8

// extent is consecutive IDs whose records lie in one frame, spaced as they were published.
type extent struct {
	firstID uint64
	frame   commitlog.Position
	shift   int64    // A record's offset in its original entry, less its offset in this one.
	holds   []uint16 // For each message, how many topics store it.
	live    int      // Messages that any does.

	usage         *usage
	dirty, stored bool
}

func (e *extent) lastID() uint64 { return e.firstID + uint64(len(e.holds)) - 1 }

func (e *extent) weight() int { return len(e.holds) + 64 }

func (e *extent) holding(id uint64) bool {
	return id-e.firstID < uint64(len(e.holds)) && e.holds[id-e.firstID] > 0
}

// encode writes the holds as runs, since messages mostly come and go together.
func (e *extent) encode(w *codec.Writer) {
	w.Uint(e.firstID)
	w.Uint(e.frame.Segment)
	w.Int(e.frame.Offset)
	w.Int(e.shift)
	w.Uint(uint64(len(e.holds)))
	for holds := e.holds; len(holds) > 0; {
		n := 1
		for n < len(holds) && holds[n] == holds[0] {
			n++
		}
		w.Uint(uint64(n))
		w.Uint(uint64(holds[0]))
		holds = holds[n:]
	}
}

func (e *extent) decode(value []byte) bool {
	r := codec.NewReader(value)
	e.firstID, e.frame, e.shift = r.Uint(), commitlog.Position{Segment: r.Uint(), Offset: r.Int()}, r.Int()
	count := r.Uint()
	if count == 0 || count > maxExtentMessages {
		return false
	}
	e.holds = make([]uint16, count)
	for rest := e.holds; len(rest) > 0; {
		n, holds := r.Uint(), uint16(r.Uint())
		if n == 0 || n > uint64(len(rest)) {
			return false
		}
		if holds > 0 {
			e.live += int(n)
			for i := range n {
				rest[i] = holds
			}
		}
		rest = rest[n:]
	}
	return !r.Failed()
}

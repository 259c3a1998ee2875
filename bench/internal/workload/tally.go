package workload

import "sync/atomic"

const (
	maxMessages  = 1 << 27
	pageMessages = 1 << 16
)

// tally is the set of messages that have come out. It lets go of each page of
// bits as it fills, so it stays small however many pass in roughly their order.
type tally struct {
	pages [maxMessages / pageMessages]struct {
		bits  atomic.Pointer[pageBits]
		count atomic.Int64
	}
}

type pageBits [pageMessages / 64]atomic.Uint64

// fullPage stands in for every page that has filled.
var fullPage = func() *pageBits {
	bits := new(pageBits)
	for i := range bits {
		bits[i].Store(^uint64(0))
	}
	return bits
}()

// tick adds a message, and reports whether it is new.
func (t *tally) tick(id int) bool {
	page := &t.pages[id/pageMessages]
	if page.bits.Load() == nil {
		page.bits.CompareAndSwap(nil, new(pageBits))
	}
	if word, bit := page.bits.Load().find(id); word.Or(bit)&bit != 0 {
		return false
	}
	if page.count.Add(1) == pageMessages {
		page.bits.Store(fullPage)
	}
	return true
}

func (t *tally) has(id int) bool {
	bits := t.pages[id/pageMessages].bits.Load()
	if bits == nil {
		return false
	}
	word, bit := bits.find(id)
	return word.Load()&bit != 0
}

func (t *tally) count() (n int) {
	for i := range t.pages {
		n += int(t.pages[i].count.Load())
	}
	return n
}

func (p *pageBits) find(id int) (word *atomic.Uint64, bit uint64) {
	return &p[id%pageMessages/64], 1 << (id % 64)
}

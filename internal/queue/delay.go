package queue

import (
	"cmp"
	"slices"

	"github.com/weirmq/weir/internal/codec"
)

const (
	delayBufferSlots = 32 << 10
	delayChunkSlots  = 256
	fallCost         = 8 // To let one message fall due, and to hand it out.
)

// delayed is a message waiting to fall due. It carries its whole slot, because
// messages fall due in an order that is random with respect to their pages.
type delayed struct {
	topic uint64
	slot  Slot
}

// delayBuffer gathers delayed messages, so that those due in the same
// millisecond share one index write.
type delayBuffer struct {
	waiting  []delayed // The last of meta.delayCount.
	earliest int64
	ready    []delayed // Only its memory is kept.
}

func (q *Queue) delay(t *Topic, lane Lane, slot *Slot, expect int) {
	slot.lane, slot.delayPos = lane, t.tails[DelayLane]
	q.appendSlot(t, DelayLane, slot, expect)
	t.Delayed++
	b := &q.delays
	if len(b.waiting) == 0 || slot.Due < b.earliest {
		b.earliest = slot.Due
	}
	b.waiting = append(b.waiting, delayed{t.Number, *slot})
	q.delayCount++
	q.delayHead = min(q.delayHead, slot.Due)
	if len(b.waiting) == delayBufferSlots {
		q.flushDelays()
	}
}

func (q *Queue) delayKey(due int64, serial uint64) *codec.Writer {
	k := q.key(spaceDelays)
	k.Fixed(uint64(due))
	k.Fixed(serial)
	return k
}

func (q *Queue) flushDelays() {
	type turn struct {
		due   int64
		index int
	}
	waiting := q.delays.waiting
	order := make([]turn, len(waiting))
	for i := range waiting {
		order[i] = turn{waiting[i].slot.Due, i}
	}
	slices.SortFunc(order, func(a, b turn) int { return cmp.Or(cmp.Compare(a.due, b.due), a.index-b.index) })
	firstSerial := q.delayCount - uint64(len(waiting))
	var chunk []delayed
	for len(order) > 0 {
		first := order[0]
		for chunk = chunk[:0]; len(order) > 0 && order[0].due == first.due && len(chunk) < delayChunkSlots; order = order[1:] {
			chunk = append(chunk, waiting[order[0].index])
		}
		q.putDelayChunk(first.due, firstSerial+uint64(first.index), chunk)
	}
	q.delays.waiting = waiting[:0]
}

func (q *Queue) putDelayChunk(due int64, serial uint64, chunk []delayed) {
	w, prev := q.value(), &Slot{}
	for i := range chunk {
		w.Uint(chunk[i].topic)
		chunk[i].slot.encode(w, prev)
		prev = &chunk[i].slot
	}
	q.store.Set(*q.delayKey(due, serial), *w)
}

func appendDelayChunk(to []delayed, r *codec.Reader) []delayed {
	var d delayed
	for r.Len() > 0 {
		prev := d.slot
		d.topic = r.Uint()
		d.slot.decode(r, &prev)
		to = append(to, d)
	}
	return to
}

// releaseDelayed lets messages that are due join their lanes, in order of due
// time and then of publishing. The budget counts messages, never chunks: where
// those end depends on when the buffer was flushed.
func (q *Queue) releaseDelayed(budget *int) {
	now := q.now[Wall]
	if q.delayHead > now {
		return
	}
	if len(q.delays.waiting) > 0 && q.delays.earliest <= now {
		q.flushDelays()
	}
	type chunk struct {
		due    int64
		serial uint64
		end    int
	}
	var chunks []chunk
	ready := q.delays.ready[:0]
	defer func() { q.delays.ready = ready }()
	limit, next := *budget/fallCost, int64(Never)
	q.scan(q.delayKey(q.delayHead, 0), 1, func(key, value *codec.Reader) bool {
		due := int64(key.Fixed())
		if due > now || len(ready) >= limit {
			next = due
			return false
		}
		ready = appendDelayChunk(ready, value)
		chunks = append(chunks, chunk{due, key.Fixed(), len(ready)})
		return true
	})
	if len(q.delays.waiting) > 0 {
		next = min(next, q.delays.earliest)
	}
	done := 0
	for ; done < len(ready) && *budget > 0; done++ {
		*budget -= q.fallDue(&ready[done], len(ready)-done-1)
	}
	start := 0
	for _, c := range chunks {
		switch {
		case c.end <= done:
			q.store.Delete(*q.delayKey(c.due, c.serial))
		case start < done:
			q.putDelayChunk(c.due, c.serial, ready[done:c.end])
		}
		start = c.end
	}
	if q.delayHead = next; done < len(ready) {
		q.delayHead = ready[done].slot.Due
	}
}

// fallDue moves one message to its lane, unless it was removed meanwhile, and returns the cost.
func (q *Queue) fallDue(d *delayed, expect int) int {
	t := q.topicByNumber[d.topic]
	if t == nil || t.Deleted {
		return fallCost
	}
	n, i := d.slot.delayPos.Page(), d.slot.delayPos.Slot()
	m := q.marksOf(&t.track, n)
	if !m.held.Has(i) {
		return fallCost
	}
	m.aside.add(i)
	m.dead.add(i)
	q.setMarks(&t.track, n, m)
	t.Delayed--
	q.topicChanged(t)
	q.join(t, d.slot.lane, &d.slot, min(expect, 16))
	if d.slot.gated {
		return recordCost
	}
	return fallCost
}

package dispatch

import (
	"slices"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/queue"
)

// keyState is a key that is busy, or has messages waiting.
type keyState struct {
	claims  int     // Items that are leased or pinned. More than one only in an ordered run.
	waiting []*item // In line order.
	// stalled says that the key waits for a parked message, such as a retry.
	stalled bool
	run     *run
}

// run is a key's part of the ordered batch that a consumer is being given.
type run struct {
	consumer *Consumer
	batch    uint64
	parked   []queue.Head // The front of the key's line, less those already in the batch.
	more     bool         // The line may go on past those.
}

func (s *sub) keyState(key uint64) *keyState {
	ks := s.keys[key]
	if ks == nil {
		ks = reuse(&s.d.freeKeys)
		s.keys[key] = ks
	}
	return ks
}

// first returns the first waiting item that is not gone, or nil.
func (ks *keyState) first(d *Dispatcher) *item {
	for len(ks.waiting) > 0 {
		if it := ks.waiting[0]; it.state != gone {
			return it
		}
		d.free(ks.takeFirst())
	}
	return nil
}

func (ks *keyState) takeFirst() *item {
	it := ks.waiting[0]
	if ks.waiting[0] = nil; len(ks.waiting) == 1 {
		ks.waiting = ks.waiting[:0] // Most lines are this short, and keep their memory.
	} else {
		ks.waiting = ks.waiting[1:]
	}
	return it
}

// claimKey makes an item's key busy and returns who gets it, or else blocks the item and returns nil.
func (s *sub) claimKey(it *item, c *Consumer) *Consumer {
	ks, rank := s.keyState(it.key), it.lineRank()
	switch first := ks.first(s.d); {
	case first != nil && first.lineRank().Before(rank):
		c = nil
	case ks.claims > 0:
		c = s.runConsumer(ks, it)
	default:
		head, parked := s.d.q.Head(s.Sub, it.key)
		if ks.stalled = parked && head.Pos != it.pos && !rank.Before(head.Rank); ks.stalled {
			c = nil
		}
	}
	if c == nil {
		s.block(ks, it)
		return nil
	}
	ks.claims++
	it.claims = true
	return c
}

func (s *sub) block(ks *keyState, it *item) {
	if it.parked != nil {
		// If it is behind its key in the queue as well, it will be woken in its turn.
		if x, _ := s.d.q.Standing(s.Sub, it.pos); x.Gate == queue.GateKey {
			s.drop(it)
			return
		}
	}
	s.setState(it, blocked)
	s.clog.stalled = s.clog.stalled || ks.stalled
	rank, at := it.lineRank(), len(ks.waiting)
	if at > 0 && rank.Before(ks.waiting[at-1].lineRank()) {
		at, _ = slices.BinarySearchFunc(ks.waiting, rank, func(o *item, r queue.Rank) int { return o.lineRank().Compare(r) })
	}
	ks.waiting = slices.Insert(ks.waiting, at, it)
}

// freeKey is for an item that no longer keeps its key busy, or waits for it.
func (s *sub) freeKey(it *item) {
	if it.key == 0 {
		return
	}
	ks := s.keys[it.key]
	if ks != nil && it.claims {
		ks.claims--
	}
	it.claims = false
	s.reconsider(it.key, ks)
}

// reconsider gives a key's first waiting item its turn again, if the key is not busy.
func (s *sub) reconsider(key uint64, ks *keyState) {
	if ks == nil || ks.claims > 0 {
		return
	}
	if ks.run = nil; ks.first(s.d) != nil {
		s.enqueue(ks.takeFirst())
		return
	}
	delete(s.keys, key)
	if ks.stalled = false; cap(ks.waiting) > 16 {
		ks.waiting = nil
	}
	recycle(&s.d.freeKeys, ks)
}

// runConsumer returns the consumer whose open batch a busy key's next item may join, or nil.
func (s *sub) runConsumer(ks *keyState, it *item) *Consumer {
	r := ks.run
	if r == nil || r.batch != r.consumer.batch || r.consumer.batchRoom == 0 || !r.consumer.hasRoom() || s.repeatSuspect(it) {
		return nil
	}
	if len(r.parked) > 0 && r.parked[0].Pos != it.pos && r.parked[0].Rank.Before(it.lineRank()) {
		return nil
	}
	return r.consumer
}

// addToBatch puts an item in a consumer's open batch, and lines up its key's next one.
func (s *sub) addToBatch(c *Consumer, it *item) {
	if c.batchRoom == 0 {
		s.d.lastBatch++
		c.batch, c.batchRoom, c.batchBytes = s.d.lastBatch, c.RunLength, 0
	}
	it.batch = c.batch
	c.batchRoom--
	// The consumer must not have to cut a batch, since the parts would run side by side.
	if c.batchBytes += int(it.size); c.batchBytes >= api.MaxBatchBytes/2 {
		c.batchRoom = 0
	}
	if it.key == 0 || c.batchRoom == 0 {
		return
	}
	ks := s.keys[it.key]
	if ks.claims == 1 {
		want := min(c.batchRoom+1, wokenBatch)
		line := s.d.q.Line(s.Sub, it.key, want)
		ks.run = &run{c, c.batch, line, len(line) == want}
	}
	r := ks.run
	if r == nil {
		return
	}
	if len(r.parked) > 0 && r.parked[0].Pos == it.pos {
		if r.parked = r.parked[1:]; len(r.parked) == 0 && r.more {
			ks.run = nil
			return
		}
	}
	if len(r.parked) > 0 {
		s.pickUp(r.parked[0].Pos)
	}
	if ks.first(s.d) != nil {
		s.enqueue(ks.takeFirst())
	}
}

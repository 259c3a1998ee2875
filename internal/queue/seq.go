package queue

import (
	"github.com/weirmq/weir/internal/codec"
)

// seqs is what a topic knows of one key's numbers. A number that has arrived
// counts as passed in every subscription where it is not waiting. That covers
// those that finished, died, were cancelled or came before the subscription.
type seqs struct {
	last    uint64 // The highest that has arrived.
	delayed uint64 // The highest that was published with a delay.
	holes   uint64 // Rows of tableHoles: the numbers below last that have not arrived.
	whole   uint64 // Every number up to this has.
	// While any of the key's messages is open, the next ones join in the lowest
	// priority among them. Otherwise priority could undo the producer's order.
	open int64
	lane Lane
}

// hole is the numbers from first to last.
type hole struct{ first, last uint64 }

// LastSeq is the highest Seq published with a key, or 0.
func (q *Queue) LastSeq(t *Topic, key []byte) uint64 {
	s := q.seqsOf(t, key)
	return max(s.last, s.delayed)
}

func (q *Queue) noteDelayedSeq(t *Topic, key []byte, seq uint64) {
	s := q.seqsOf(t, key)
	s.delayed = max(s.delayed, seq)
	q.putSeqs(t, key, &s)
}

func (q *Queue) seqsOf(t *Topic, key []byte) (s seqs) {
	r, ok := q.get(q.namedRow(t.Number, tableSeqs, key))
	if !ok {
		return s
	}
	s = seqs{last: r.Uint(), delayed: r.Uint(), holes: r.Uint(), whole: r.Uint(), open: r.Int(), lane: Lane(r.Byte())}
	mustDecode(&r, "a key's numbers")
	return s
}

func (q *Queue) putSeqs(t *Topic, key []byte, s *seqs) {
	w := q.value()
	writeUints(w, &s.last, &s.delayed, &s.holes, &s.whole)
	w.Int(s.open)
	w.Byte(byte(s.lane))
	q.store.Set(*q.namedRow(t.Number, tableSeqs, key), *w)
}

func (q *Queue) holeRow(t *Topic, key []byte, last uint64) *codec.Writer {
	k := q.namedRow(t.Number, tableHoles, key)
	k.Fixed(last)
	return k
}

// holeFrom returns the first hole that ends at or after a number.
func (q *Queue) holeFrom(t *Topic, key []byte, s *seqs, from uint64) (h hole, ok bool) {
	if s.holes > 0 {
		row := q.holeRow(t, key, max(from, s.whole+1))
		q.scan(row, len(*row)-8, func(key, value *codec.Reader) bool {
			h, ok = hole{value.Uint(), key.Fixed()}, true
			return false
		})
	}
	return h, ok
}

// missing returns the lowest number between two others that has not arrived, or 0.
func (q *Queue) missing(t *Topic, key []byte, s *seqs, above, below uint64) uint64 {
	if h, ok := q.holeFrom(t, key, s, above+1); ok && max(h.first, above+1) < below {
		return max(h.first, above+1)
	}
	return 0
}

// arrive records a number, and reports whether it is new.
func (q *Queue) arrive(t *Topic, g *gateSet) bool {
	s, n := q.seqsOf(t, g.key), g.seq
	h := hole{s.last + 1, n}
	if n <= s.last {
		var ok bool
		if h, ok = q.holeFrom(t, g.key, &s, n); !ok || n < h.first {
			return false
		}
		q.store.Delete(*q.holeRow(t, g.key, h.last))
		s.holes--
	}
	for _, part := range [...]hole{{h.first, n - 1}, {n + 1, h.last}} {
		if part.first <= part.last {
			q.setUints(q.holeRow(t, g.key, part.last), part.first)
			s.holes++
		}
	}
	if s.last = max(s.last, n); n == s.whole+1 {
		s.whole = s.last
		if next, ok := q.holeFrom(t, g.key, &seqs{holes: s.holes}, n+1); ok {
			s.whole = next.first - 1
		}
	}
	q.putSeqs(t, g.key, &s)
	return true
}

// countSeq notes that a gated message has become open in some subscription, or closed in all.
func (q *Queue) countSeq(t *Topic, pos Pos, sign int64) {
	g := q.gatesAt(t, pos)
	if g.seq == 0 {
		return
	}
	s := q.seqsOf(t, g.key)
	if s.open += sign; sign > 0 {
		s.lane = max(s.lane, pos.Lane())
	} else if s.open == 0 {
		s.lane = 0
	}
	q.putSeqs(t, g.key, &s)
}

// gap is one key's messages that wait for their turn in one subscription.
type gap struct {
	waiting  uint64
	from     uint64 // None of them has a number below this.
	skipped  uint64 // GapTimeout has given up on the numbers up to this.
	joinedAt Pos    // The furthest that one has ranked on leaving.
	stored   bool
}

func (q *Queue) gapOf(s *Sub, key []byte) (g gap) {
	if s.gaps == 0 {
		return g
	}
	if r, ok := q.get(q.namedRow(s.Number, tableGapHead, key)); ok {
		g = gap{r.Uint(), r.Uint(), r.Uint(), Pos(r.Uint()), true}
		mustDecode(&r, "a key's gap")
	}
	return g
}

func (q *Queue) putGap(s *Sub, key []byte, g gap) {
	row := q.namedRow(s.Number, tableGapHead, key)
	if g.stored {
		s.gaps--
	}
	if g.waiting == 0 && g.skipped == 0 {
		q.store.Delete(*row)
	} else {
		q.setUints(row, g.waiting, g.from, g.skipped, uint64(g.joinedAt))
		s.gaps++
	}
	q.subChanged(s)
}

func (q *Queue) gapRow(s *Sub, key []byte, seq uint64) *codec.Writer {
	k := q.namedRow(s.Number, tableGap, key)
	k.Fixed(seq)
	return k
}

func (q *Queue) enterGap(s *Sub, x *Parked, g *gateSet) {
	gap := q.gapOf(s, g.key)
	if gap.waiting == 0 {
		gap.joinedAt = 0
	}
	if gap.waiting++; gap.waiting == 1 || g.seq < gap.from {
		gap.from = g.seq
	}
	q.putGap(s, g.key, gap)
	q.setUints(q.gapRow(s, g.key, g.seq), uint64(x.Pos))
	x.inGap, x.Since = true, q.now[Steady]
	q.park(s, x, GateSeq)
}

// leaveGap gives up the turn of a message that will not run. The next ones move
// up in a chore, since the caller may be about to remove them as well.
func (q *Queue) leaveGap(s *Sub, x *Parked) {
	if x.inGap {
		g := q.gatesAt(s.Topic, x.Pos)
		if x.inGap = false; q.removeFromGap(s, g, 0) {
			q.addChore(s, choreSeq, g.key, nil)
		}
	}
}

func (q *Queue) removeFromGap(s *Sub, g *gateSet, joinedAt Pos) (othersWait bool) {
	q.store.Delete(*q.gapRow(s, g.key, g.seq))
	gap := q.gapOf(s, g.key)
	gap.joinedAt = max(gap.joinedAt, joinedAt)
	if gap.waiting--; g.seq == gap.from {
		gap.from++
	}
	q.putGap(s, g.key, gap)
	return gap.waiting > 0
}

func (q *Queue) advanceSeq(s *Sub, key []byte) {
	q.advanceSeqWithin(s, key, new(inlineWakes*recordCost))
}

// advanceSeqWithin lets a key's waiting messages into line, in order, as far as their gates are met.
func (q *Queue) advanceSeqWithin(s *Sub, key []byte, budget *int) {
	for gap := q.gapOf(s, key); gap.waiting > 0; gap = q.gapOf(s, key) {
		if s.restating() || *budget <= 0 {
			q.addChore(s, choreSeq, key, nil)
			return
		}
		*budget -= recordCost
		x := q.firstInGap(s, key, &gap)
		if x.Gate == GateAfter {
			return
		}
		g, seqs := q.gatesAt(s.Topic, x.Pos), q.seqsOf(s.Topic, key)
		if q.missing(s.Topic, key, &seqs, gap.skipped, g.seq) != 0 {
			if s.Settings.GapTimeout < 0 {
				return
			}
			if due := x.Since + int64(s.Settings.GapTimeout); due > q.now[Steady] {
				q.arm(timer{kind: timerGap, owner: s.Number, due: due, name: key})
				return
			}
			gap.skipped = g.seq - 1
		}
		gap.from = g.seq
		q.putGap(s, key, gap)
		if id, waits := q.awaited(s, g); waits {
			q.parkAfter(s, x, id)
			return
		}
		x.inGap = false
		q.passIntoLine(s, x, max(seqs.lane, x.Pos.Lane()), gap.joinedAt)
		q.removeFromGap(s, g, x.Rank.At)
	}
}

func (q *Queue) firstInGap(s *Sub, key []byte, g *gap) (x *Parked) {
	pos, found := Pos(0), false
	from := q.gapRow(s, key, g.from)
	q.scan(from, len(*from)-8, func(_, value *codec.Reader) bool {
		pos, found = Pos(value.Uint()), true
		return false
	})
	if found {
		x = q.parkedAt(s, pos)
	}
	if x == nil {
		panic(fault("lacks a message that waits for its Seq in subscription %q", s.Name))
	}
	return x
}

// AwaitedSeq is the number that a message on GateSeq waits for.
func (q *Queue) AwaitedSeq(s *Sub, pos Pos) uint64 {
	g := q.gatesAt(s.Topic, pos)
	seqs := q.seqsOf(s.Topic, g.key)
	if n := q.missing(s.Topic, g.key, &seqs, q.gapOf(s, g.key).skipped, g.seq); n != 0 {
		return n
	}
	return g.seq - 1
}

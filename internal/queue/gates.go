package queue

import (
	"bytes"
	"fmt"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/codec"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// gateSet is what a message with a Seq or an After must wait for. It holds the
// whole Key: two keys that shared a hash must not share their numbers.
type gateSet struct {
	key    []byte
	seq    uint64
	after  []uint64
	repeat bool // Another message had this Seq first.
}

func (q *Queue) putGates(t *Topic, id uint64, g *gateSet) {
	w := q.value()
	w.Bytes(g.key)
	w.Uint(g.seq)
	w.Bool(g.repeat)
	for _, id := range g.after {
		w.Uint(id)
	}
	q.store.Set(*q.row(t.Number, tableGates, id), *w)
}

func (q *Queue) gatesAt(t *Topic, pos Pos) *gateSet {
	slot := q.slot(t, pos)
	if !slot.gated {
		return &gateSet{}
	}
	r, _ := q.get(q.row(t.Number, tableGates, slot.ID))
	g := &gateSet{key: bytes.Clone(r.Bytes()), seq: r.Uint(), repeat: r.Bool()}
	for r.Len() > 0 {
		g.after = append(g.after, r.Uint())
	}
	mustDecode(&r, "a message's Seq and After")
	return g
}

// checkAfter refuses an After that could never be met.
func (q *Queue) checkAfter(topics [][]byte, f *api.Fields) error {
	for _, id := range f.After() {
		for _, name := range topics {
			t := q.topics[string(name)]
			pos, stored := Pos(0), false
			if t != nil {
				pos, stored = q.Locate(t, id)
			}
			if !stored {
				if t == nil || id == 0 || id > t.lastGoneID {
					return fmt.Errorf("%w: After names ID %d, which is not an earlier message of topic %q", api.ErrInvalid, id, name)
				}
				continue
			}
			if f.Seq == 0 {
				continue
			}
			if later, found := q.needsLaterSeq(t, pos, f, new(maxAfterWalk)); found {
				return fmt.Errorf("%w: Seq %d cannot come After ID %d, which waits for Seq %d of the same key", api.ErrInvalid, f.Seq, id, later)
			}
		}
	}
	return nil
}

// maxAfterWalk is how many messages are looked at for a circle of waiting.
const maxAfterWalk = 64

// needsLaterSeq looks for a higher number of f's key in a message and in those that it comes After.
func (q *Queue) needsLaterSeq(t *Topic, pos Pos, f *api.Fields, budget *int) (seq uint64, found bool) {
	g := q.gatesAt(t, pos)
	if bytes.Equal(g.key, f.Key) && g.seq != 0 {
		return g.seq, g.seq > f.Seq
	}
	for _, id := range g.after {
		if *budget--; *budget < 0 {
			break
		}
		if pos, stored := q.Locate(t, id); stored {
			if seq, found = q.needsLaterSeq(t, pos, f, budget); found {
				break
			}
		}
	}
	return seq, found
}

// joinGated parks a message that has just fallen due wherever it must wait.
func (q *Queue) joinGated(t *Topic, pos Pos) {
	g := q.gatesAt(t, pos)
	if g.seq != 0 {
		if g.repeat = !q.arrive(t, g); g.repeat {
			q.putGates(t, q.slot(t, pos).ID, g)
		}
		q.countSeq(t, pos, +1)
	}
	for _, s := range t.Subs {
		q.meetGates(s, pos, g, true)
	}
}

// meetGates looks at a plain message that is arriving, or that a seek has
// reopened. If nothing holds it up, it stays plain.
func (q *Queue) meetGates(s *Sub, pos Pos, g *gateSet, arriving bool) {
	x := q.record(s, pos)
	if g.seq == 0 {
		if id, waits := q.awaited(s, g); waits {
			q.parkAfter(s, x, id)
		}
		return
	}
	gap := q.gapOf(s, g.key)
	if g.repeat || g.seq <= gap.skipped && arriving {
		x.addFailure(q.now[Wall], fmt.Sprintf("Seq %d of its key had already passed", g.seq))
		q.bury(s, x, weirv1.DeadReason_DEAD_REASON_STALE)
		return
	}
	if gap.waiting == 0 && len(g.after) == 0 && !s.restating() {
		if seqs := q.seqsOf(s.Topic, g.key); seqs.lane == pos.Lane() && q.missing(s.Topic, g.key, &seqs, gap.skipped, g.seq) == 0 {
			return
		}
	}
	q.enterGap(s, x, g)
	q.advanceSeq(s, g.key)
}

// awaited returns the first message of an After that the subscription has not
// finished. While it is being moved that cannot be known, so all count as unfinished.
func (q *Queue) awaited(s *Sub, g *gateSet) (id uint64, waits bool) {
	for _, id := range g.after {
		pos, stored := q.Locate(s.Topic, id)
		if s.restating() || stored && (pos.Lane() == DelayLane || q.marksOf(&s.track, pos.Page()).held.Has(pos.Slot())) {
			return id, true
		}
	}
	return 0, false
}

func (q *Queue) parkAfter(s *Sub, x *Parked, id uint64) {
	q.leaveGate(s, x)
	x.Awaits = id
	q.park(s, x, GateAfter)
	if s.restating() {
		q.addChore(s, choreDependants, idRef(id), nil)
	}
}

// passGates moves a parked message on to the next After that holds it up, or else into line.
func (q *Queue) passGates(s *Sub, x *Parked) {
	g := q.gatesAt(s.Topic, x.Pos)
	switch id, waits := q.awaited(s, g); {
	case waits:
		q.parkAfter(s, x, id)
	case x.inGap:
		q.leaveGate(s, x)
		q.park(s, x, GateSeq)
		q.advanceSeq(s, g.key)
	default:
		q.passIntoLine(s, x, x.Pos.Lane(), 0)
	}
}

// inlineWakes is how many waiters one event wakes at once. A chore does the rest.
const inlineWakes = 16

// wakeDependants lets go of the messages that waited for one that is now finished.
func (q *Queue) wakeDependants(s *Sub, id uint64) {
	if s.Parked[GateAfter] > 0 {
		q.wakeDependantsFrom(s, id, 0, new(inlineWakes*recordCost))
	}
}

func (q *Queue) wakeDependantsFrom(s *Sub, id uint64, from Pos, budget *int) {
	var waiters []Pos
	next, more := from, false
	q.scan(q.row(s.Number, tableAfter, id, uint64(from)), ownedPrefix+8, func(key, _ *codec.Reader) bool {
		if next = Pos(key.Fixed()); s.restating() || *budget <= 0 {
			more = true
			return false
		}
		waiters = append(waiters, next)
		*budget -= recordCost
		return true
	})
	for _, pos := range waiters {
		if x := q.parkedAt(s, pos); x != nil && x.Gate == GateAfter {
			q.passGates(s, x)
		}
	}
	if more {
		q.addChore(s, choreDependants, idRef(id), idRef(uint64(next)))
	}
}

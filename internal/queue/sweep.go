package queue

import (
	"math"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/codec"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// sweep moves a subscription to a Point, in steps. It is how one starts, and how it seeks.
type sweep struct {
	phase  sweepPhase
	cursor uint64 // A position while unparking, and then a page.
	to     Point
	// Positions from these on were taken after the sweep began, and are left as they are.
	ends [DueLanes]Pos
}

type sweepPhase uint8

const (
	sweepIdle    sweepPhase = iota
	sweepUnpark             // Everything parked, but for the dead, becomes plain.
	sweepRestate            // Each stored message is reopened or finished.
	sweepGates              // Those whose Seq and After are already met take their own places again.
)

// restating reports whether it cannot yet be told which messages are finished.
func (s *Sub) restating() bool { return s.Sweeping() && s.sweep.phase != sweepGates }

// passIntoLine lets a message whose gates are met into line, in a lane. It goes behind
// all that are there, unless a seek parked it only to look at its gates, and
// nothing that it must follow is later than from.
func (q *Queue) passIntoLine(s *Sub, x *Parked, lane Lane, from Pos) {
	if s.sweep.phase == sweepGates && !x.Redriven && lane == x.Pos.Lane() && from <= x.Pos {
		q.wake(s, x)
	} else {
		q.wakeLate(s, x, lane)
	}
}

// Point divides a topic's messages into those before it and those from it on.
type Point struct {
	time int64
	id   uint64
}

// PointOf reads a Point.
func PointOf(p *weirv1.Point) Point {
	switch {
	case p.GetEnd():
		return Point{id: math.MaxUint64}
	case p.GetTime() != nil:
		return Point{time: api.UnixNanos(p.GetTime())}
	default:
		return Point{id: p.GetId()}
	}
}

func (q *Queue) startSweep(s *Sub, to Point) {
	s.sweep = sweep{phase: sweepUnpark, to: to, ends: [DueLanes]Pos(s.Topic.tails[:DueLanes])}
	s.Reopened, s.Skipped = 0, 0
	q.observer.SubChanged(s)
	q.continueSweep(s, new(stepBudget))
}

func (q *Queue) continueSweep(s *Sub, budget *int) {
	sw := &s.sweep
	q.subChanged(s)
	defer q.updateBusy(s)
	if sw.phase == sweepUnpark {
		next, more := q.eachParked(s, Pos(sw.cursor), budget, func(x *Parked) {
			if x.Gate == GateDead || x.Pos >= sw.ends[x.Pos.Lane()] {
				return
			}
			q.unpark(s, x)
			q.restate(s, x.Pos.Page(), func(m marks) marks {
				m.aside = m.aside.without(oneBit(x.Pos.Slot()))
				return m
			})
		})
		if sw.cursor = uint64(next); more {
			return
		}
		sw.phase, sw.cursor = sweepRestate, 0
	}
	visit := func(n PageNo, stored marks) { q.sweepPage(s, n, stored.held, budget) }
	if sw.phase == sweepRestate && !q.walk(s.Topic, (*PageNo)(&sw.cursor), DueLanes, budget, visit) {
		return
	}
	sw.phase = sweepGates
	if q.doChores(s, budget); s.chores == 0 {
		*sw = sweep{}
		q.observer.SubChanged(s)
	}
}

// divide sorts a page's stored messages by what moving to a point does with them.
// One that has outlived its TTL is not reopened only to be made a dead letter.
func (q *Queue) divide(s *Sub, n PageNo, stored Bits, to Point, now int64) (reopen, skip Bits) {
	m, slots := q.marksOf(&s.track, n), q.Slots(s.Topic, n)
	for i := range stored.without(m.dead).All() {
		slot := &slots[i]
		switch wanted := slot.ID >= to.id && slot.FellDue() >= to.time; {
		case !wanted && m.held.Has(i):
			skip.add(i)
		case wanted && !m.held.Has(i) && (slot.Expires == 0 || slot.Expires > now):
			reopen.add(i)
		}
	}
	return reopen, skip
}

// PreviewSeek counts what a seek would do to some pages from *cursor on, and
// reports whether those were the last.
func (q *Queue) PreviewSeek(s *Sub, to Point, now int64, cursor *PageNo, reopened, skipped *int64) bool {
	return q.walk(s.Topic, cursor, DueLanes, new(stepBudget), func(n PageNo, stored marks) {
		reopen, skip := q.divide(s, n, stored.held, to, now)
		*reopened += reopen.count()
		*skipped += skip.count()
	})
}

func (q *Queue) sweepPage(s *Sub, n PageNo, stored Bits, budget *int) {
	t := s.Topic
	if end := s.sweep.ends[n.lane()]; n > end.Page() {
		return
	} else if n == end.Page() {
		stored = stored.and(bitsBelow(end.Slot()))
	}
	reopen, skip := q.divide(s, n, stored, s.sweep.to, q.now[Wall])
	s.Reopened += reopen.count()
	s.Skipped += q.finish(s, n, skip, Removed).count()
	q.restate(s, n, func(m marks) marks {
		m.held = m.held.or(reopen)
		return m
	})
	expires := int64(Never)
	for i := range q.marksOf(&s.track, n).plain().and(stored).All() {
		slot := q.slot(t, n.Pos(i))
		if slot.Expires != 0 {
			expires = min(expires, slot.Expires)
		}
		if slot.gated {
			q.meetGates(s, n.Pos(i), q.gatesAt(t, n.Pos(i)), false)
			*budget -= recordCost
		}
	}
	if expires != Never {
		q.armExpiry(t, n, expires)
	}
}

func (sw *sweep) encode(w *codec.Writer) {
	if w.Byte(byte(sw.phase)); sw.phase == sweepIdle {
		return
	}
	writeUints(w, &sw.cursor, &sw.to.id)
	w.Int(sw.to.time)
	for _, end := range sw.ends {
		w.Uint(uint64(end))
	}
}

func (sw *sweep) decode(r *codec.Reader) {
	if sw.phase = sweepPhase(r.Byte()); sw.phase == sweepIdle {
		return
	}
	readUints(r, &sw.cursor, &sw.to.id)
	sw.to.time = r.Int()
	for l := range sw.ends {
		sw.ends[l] = Pos(r.Uint())
	}
}

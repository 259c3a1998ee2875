package dispatch

import (
	"fmt"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/logpb"
	"github.com/weirmq/weir/internal/queue"
)

// pin is an item that nothing may happen to until an entry has been applied.
type pin struct {
	sub     *sub
	item    *item
	index   uint64
	parking bool
}

func (s *sub) pin(it *item) { s.pinAs(it, pinned, false) }

// pinAs also keeps the item's key busy, so that none of it overtakes.
func (s *sub) pinAs(it *item, state itemState, parking bool) {
	if c := it.consumer; c != nil && state == pinned {
		if s.unlink(it); c.RunLength == 0 {
			s.leaveWindow(it)
		}
		s.d.urgent = s.d.urgent || c.RunLength > 0 || it.alone || s.blocked > 0 || s.Settings.MaxInFlight > 0
	}
	if it.key != 0 && !it.claims {
		ks := s.keyState(it.key)
		ks.claims++
		it.claims, ks.run = true, nil
	}
	s.setState(it, state)
	s.d.pins = append(s.d.pins, pin{s, it, s.d.proposer.OpenIndex(), parking})
}

// Pin checks a lease that is about to be settled in the open entry, and keeps
// its message from being handed out until then. The lease need not be current:
// it is stale only if the message has since been handed out again or removed.
func (d *Dispatcher) Pin(l *api.Lease) error {
	if s, it := d.current(l); it != nil {
		s.pin(it)
		return nil
	}
	_, _, err := d.pinLate(l)
	return err
}

// pinLate is Pin for a lease that is not current. It returns the item if it has pinned one.
func (d *Dispatcher) pinLate(l *api.Lease) (*sub, *item, error) {
	qs := d.q.Sub(l.Sub)
	if qs == nil {
		return nil, nil, fmt.Errorf("%w: the subscription of message %d has been deleted", api.ErrLeaseLost, l.ID)
	}
	s, pos := d.state(qs), queue.Pos(l.Pos)
	if s.stale(l) {
		return s, nil, Lost(l)
	}
	switch it := s.items.get(pos); {
	case it == nil:
	case it.consumer != nil && it.token != l.Token:
		return s, nil, Lost(l)
	case it.state == pinned || it.state == starting:
		return s, nil, nil
	default:
		s.drop(it)
	}
	x, unfinished := d.q.Standing(qs, pos)
	if !unfinished {
		return s, nil, nil
	}
	it := s.load(pos, x)
	it.again = true
	s.pin(it)
	return s, it, nil
}

// CheckHeld refuses a lease unless a settle of it would count, or its subscription has been deleted.
func (d *Dispatcher) CheckHeld(l *api.Lease) error {
	qs := d.q.Sub(l.Sub)
	if _, it := d.current(l); it != nil || qs == nil {
		return nil
	}
	s, pos := d.state(qs), queue.Pos(l.Pos)
	if s.stale(l) {
		return Lost(l)
	}
	if it := s.items.get(pos); it != nil && (it.state == pinned || it.consumer != nil && it.token != l.Token) {
		return Lost(l)
	}
	if _, unfinished := d.q.Standing(qs, pos); !unfinished {
		return Lost(l)
	}
	return nil
}

// stale reports whether a lease, which may come from anywhere, is known to be past or names no message.
func (s *sub) stale(l *api.Lease) bool {
	pos := queue.Pos(l.Pos)
	if pos.Lane() >= queue.DueLanes || pos >= s.Topic.Tails()[pos.Lane()] || s.d.Superseded(l) {
		return true
	}
	// A position can be taken twice, if a power cut lost unsynced messages.
	slot, stored := s.d.q.Slot(s.Topic, pos)
	return stored && slot.ID != l.ID
}

// Lost is the error for a stale settle.
func Lost(l *api.Lease) error {
	return fmt.Errorf("%w: message %d has since been handed out again or removed", api.ErrLeaseLost, l.ID)
}

// Superseded reports whether a lease's message is known to have been handed out again or removed.
func (d *Dispatcher) Superseded(l *api.Lease) bool {
	s := d.find(l.Sub)
	if s == nil {
		return true
	}
	// What became of it in an earlier term is not remembered. But had it been acked, it would be retained.
	if l.Token>>tokenTermShift < d.q.Term() && s.Topic.Settings.Retain >= 0 {
		if _, stored := d.q.Slot(s.Topic, queue.Pos(l.Pos)); !stored {
			return true
		}
	}
	return l.Token < max(s.minToken, d.superseded.get(queue.Ref{Sub: l.Sub, Pos: queue.Pos(l.Pos)}))
}

// Applied lets go of what waited for the entries up to index.
func (d *Dispatcher) Applied(index uint64) {
	var delivered []*Consumer
	n := 0
	for ; n < len(d.pins) && d.pins[n].index <= index; n++ {
		s, it := d.pins[n].sub, d.pins[n].item
		if d.pins[n].parking {
			s.clog.parking = max(s.clog.parking-1, 0)
			s.activate()
		}
		if it.state == gone {
			d.free(it)
			continue
		}
		x, unfinished := d.q.Standing(s.Sub, it.pos)
		switch {
		case it.state == starting:
			c := it.consumer
			c.starting--
			it.state = leased
			it.setRecord(x)
			s.deliver(it)
			if len(delivered) == 0 || delivered[len(delivered)-1] != c {
				delivered = append(delivered, c)
			}
		case x != nil && x.Gate == queue.GateReady && x.Excused && s.breaker.IsOpen():
			// An outage has no end of these, so they wait on disk.
			s.rereadFrom(x.Rank)
			it.state = loose
			s.drop(it)
		case unfinished && (x == nil || x.Gate == queue.GateReady):
			s.endLease(it)
			s.endShedding(it)
			it.setRecord(x)
			s.requeue(it)
		default:
			if it.logged && unfinished {
				s.propose(logpb.Change_OP_UNSTART, it)
				s.activate()
			}
			it.state = loose
			s.drop(it)
		}
	}
	d.pins = d.pins[:copy(d.pins, d.pins[n:])]
	for _, c := range delivered {
		c.outlet.Flush()
	}
}

// supersessions remembers, for the messages lately handed out again or removed,
// the token below which their leases are stale. Once one is forgotten, a late
// ack of a finished message reads as a repeat; it changes nothing either way.
type supersessions struct{ young, old map[queue.Ref]uint64 }

const maxSupersessions = 32 << 10

func (m *supersessions) set(ref queue.Ref, token uint64) {
	if m.young == nil || len(m.young) >= maxSupersessions {
		m.young, m.old = map[queue.Ref]uint64{}, m.young
	}
	m.young[ref] = token
}

func (m *supersessions) get(ref queue.Ref) uint64 { return max(m.young[ref], m.old[ref]) }

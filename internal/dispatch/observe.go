package dispatch

import (
	"time"

	"fmt"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/queue"
)

// TopicChanged implements queue.Observer.
func (d *Dispatcher) TopicChanged(t *queue.Topic) {
	d.watchBounds(t)
	for _, s := range d.byTopic[t] {
		if len(s.hungry) > 0 {
			s.activate()
		}
	}
	if len(d.holding) > 0 {
		for _, s := range d.holding[t] {
			s.activate()
		}
	}
}

// Woke implements queue.Observer.
func (d *Dispatcher) Woke(qs *queue.Sub, pos queue.Pos, rank queue.Rank) {
	if s := d.find(qs.Number); s != nil {
		s.noteWoken(pos, rank)
	}
}

// Left implements queue.Observer.
func (d *Dispatcher) Left(qs *queue.Sub, page queue.PageNo, which queue.Bits, how queue.Departure) {
	s := d.find(qs.Number)
	if s == nil || qs.Sweeping() && len(s.items.groups) == 0 {
		return
	}
	if s.breaker.IsOpen() {
		s.activate()
	}
	for i := range which.All() {
		pos, cause := page.Pos(i), api.RevokedLost
		if how == queue.Removed {
			cause = api.RevokedCancelled
			d.superseded.set(queue.Ref{Sub: s.Number, Pos: pos}, d.lastToken+1)
		}
		if it := s.items.get(pos); it != nil {
			s.revoke(it, cause)
			s.drop(it)
			s.activate()
		}
	}
}

// LineMoved implements queue.Observer.
func (d *Dispatcher) LineMoved(qs *queue.Sub, key uint64) {
	if s := d.find(qs.Number); s != nil {
		s.reconsider(key, s.keys[key])
	}
}

// SubChanged implements queue.Observer.
func (d *Dispatcher) SubChanged(qs *queue.Sub) {
	s := d.find(qs.Number)
	if s == nil {
		return
	}
	// A seek changes messages without a word, so nothing picked up before its end is kept.
	if s.Deleted || s.sweeping || s.Sweeping() {
		s.sweeping, s.minToken = s.Sweeping(), d.lastToken+1
		s.revokeAll()
		s.dropAll()
	}
	if s.Deleted {
		s.endConsumers(s.deletedError())
		d.forget(s)
		return
	}
	if s.sticky != s.Settings.Sticky {
		s.unassignAll()
		s.sticky = s.Settings.Sticky
	}
	if s.terms != termsOf(qs) {
		s.terms = termsOf(qs)
		for _, c := range s.consumers {
			c.heard = d.uptime()
			c.outlet.SetTerms(s.terms.lease, s.terms.tuning)
			s.wakeBy(c.silentAt())
		}
	}
	s.pace.retune(d.uptime(), s.Settings.Rate)
	s.activate()
}

func (s *sub) deletedError() error {
	return fmt.Errorf("%w: subscription %q of topic %q has been deleted", api.ErrNotFound, s.Name, s.Topic.Name)
}

// Counts is a subscription's messages in the states that depend on the dispatcher.
type Counts struct{ Ready, InFlight, Blocked, Consumers int64 }

// Counts reads a subscription's counters.
func (d *Dispatcher) Counts(qs *queue.Sub) Counts {
	c := Counts{Ready: qs.Open(), Blocked: qs.Blocked()}
	s := d.find(qs.Number)
	if s == nil {
		return c
	}
	c.InFlight, c.Consumers = int64(s.inFlight), int64(len(s.consumers))
	c.Ready -= int64(s.inFlight + s.blocked)
	c.Blocked += int64(s.blocked)
	if qs.Parked[queue.GateKey] == 0 {
		return c
	}
	// Those that the queue has behind their key, as in an ordered run, were never among the open.
	for it := range s.items.all() {
		if it.parked == nil || it.consumer == nil && it.state != blocked {
			continue
		}
		if x, _ := d.q.Standing(qs, it.pos); x != nil && x.Gate == queue.GateKey {
			c.Ready++
			c.Blocked--
		}
	}
	return c
}

// Backlog is the most messages that any subscription of a topic is working through.
// attended says whether any is: it has a consumer, and is not paused. What waits
// for a time or for another message is left out, and so are the lines of keys while none moves.
func (d *Dispatcher) Backlog(t *queue.Topic) (most int64, attended bool) {
	for _, s := range d.byTopic[t] {
		if s.Settings.Paused || len(s.consumers) == 0 && len(s.pulled) == 0 && s.pulledUntil <= d.uptime() {
			continue
		}
		if attended = true; s.inFlight > 0 || s.Open() > int64(s.blocked) {
			most = max(most, s.Open()+s.Parked[queue.GateKey])
		}
	}
	return most, attended
}

// Consumers lists those attached to a subscription, in the order they came. It is not to be kept.
func (d *Dispatcher) Consumers(qs *queue.Sub) []*Consumer {
	if s := d.find(qs.Number); s != nil {
		return s.consumers
	}
	return nil
}

// Unused is how long a subscription has had no consumer of any kind, as far as this term knows.
func (d *Dispatcher) Unused(qs *queue.Sub) time.Duration {
	switch s := d.find(qs.Number); {
	case s == nil:
		return time.Duration(d.uptime() - d.began)
	case len(s.consumers) > 0:
		return 0
	default:
		return time.Duration(d.uptime() - s.lastUsed)
	}
}

// Whereabouts says which consumer has a message, or that it is behind its key though not parked.
func (d *Dispatcher) Whereabouts(qs *queue.Sub, pos queue.Pos) (consumer *Consumer, behindKey bool) {
	if s := d.find(qs.Number); s != nil {
		if it := s.items.get(pos); it != nil {
			return it.consumer, it.state == blocked
		}
	}
	return nil, false
}

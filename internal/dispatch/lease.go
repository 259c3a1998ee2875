package dispatch

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/breaker"
	"github.com/weirmq/weir/internal/logpb"
	"github.com/weirmq/weir/internal/queue"
)

func (s *sub) leaseOf(it *item) api.Lease {
	return api.Lease{ID: it.id, Pos: uint64(it.pos), Token: it.token, Sub: s.Number}
}

func (s *sub) beginLease(c *Consumer, it *item) {
	s.d.lastToken++
	if it.again {
		s.d.superseded.set(queue.Ref{Sub: s.Number, Pos: it.pos}, s.d.lastToken)
	}
	s.lease(c, it, s.d.lastToken)
}

func (s *sub) lease(c *Consumer, it *item, token uint64) {
	it.token, it.state, it.consumer, it.inWindow = token, leased, c, true
	it.leasedAt = s.d.uptime()
	if it.next = c.first; it.next != nil {
		it.next.prev = it
	}
	c.first = it
	c.messages++
	c.bytes += int(it.size)
	s.inFlight++
	s.inFlightBytes += it.capBytes()
	if it.expires != 0 {
		if s.expiring++; !s.listedExpiring {
			s.listedExpiring = true
			s.d.expiring = append(s.d.expiring, s)
		}
	}
}

func (s *sub) deliver(it *item) {
	c := it.consumer
	h := &s.d.handout
	h.Lease, h.Published, h.Expires, h.Attempt = s.leaseOf(it), it.published, it.expires, it.attempt()
	h.Key, h.Offset, h.Size, h.LastError, h.InDoubt = it.key, it.offset, it.size, "", it.id <= s.doubtfulID
	h.StartsBatch, c.deliveredBatch = it.batch != c.deliveredBatch, it.batch
	if x := it.parked; x != nil && len(x.Failures) > 0 {
		h.LastError = x.Failures[len(x.Failures)-1].Error
	}
	c.outlet.Deliver(h)
	if c.Pull {
		s.setDeadline(it, s.Settings.Lease)
	}
}

// unlink takes an item from its consumer, though it stays in flight.
func (s *sub) unlink(it *item) {
	c := it.consumer
	switch {
	case it.prev != nil:
		it.prev.next = it.next
	case c.first == it:
		c.first = it.next
	default:
		return
	}
	if it.next != nil {
		it.next.prev = it.prev
	}
	it.prev, it.next = nil, nil
	if it.state == starting {
		// If all of a pulled hand-out goes before it is delivered, its stream asks again.
		if c.starting--; c.starting == 0 && c.Pull {
			c.outlet.Flush()
		}
	}
	s.pulled.remove(&it.deadline)
}

func (s *sub) leaveWindow(it *item) {
	if c := it.consumer; it.inWindow {
		it.inWindow = false
		s.settling++
		c.messages--
		c.bytes -= int(it.size)
		c.offer()
	}
}

// endLease takes an item out of flight, if it is in.
func (s *sub) endLease(it *item) {
	if it.consumer == nil {
		return
	}
	s.unlink(it)
	s.leaveWindow(it)
	s.settling--
	if it.alone {
		s.d.endSuspect(it.consumer)
	}
	if it.probe != breaker.NoProbe {
		it.probe = breaker.NoProbe
		s.breaker.Pause(s.d.elapsed())
	}
	it.consumer, it.alone, it.batch = nil, false, 0
	if it.expires != 0 {
		s.expiring--
	}
	s.inFlight--
	s.inFlightBytes -= it.capBytes()
	s.activate()
}

// release gives a leased item back as it was.
func (s *sub) release(it *item) {
	s.endLease(it)
	it.again = true
	if it.state == starting {
		it.state = pinned // It comes back when its entry is applied.
		return
	}
	s.requeue(it)
}

func (s *sub) requeue(it *item) {
	if it.logged {
		s.propose(logpb.Change_OP_UNSTART, it)
		it.logged = false
	}
	s.enqueue(it)
	s.freeKey(it)
}

func (s *sub) releaseAll() {
	for it := range s.items.all() {
		if it.state == leased || it.state == starting {
			s.release(it)
		}
	}
}

func (s *sub) revoke(it *item, cause api.RevokeCause) {
	if it.state == leased && !it.consumer.Pull && !it.consumer.detached {
		it.consumer.outlet.Revoke(api.Revoked{Lease: s.leaseOf(it), Cause: cause})
	}
}

func (s *sub) revokeAll() {
	for it := range s.items.all() {
		s.revoke(it, api.RevokedLost)
	}
}

func (s *sub) setDeadline(it *item, lease time.Duration) {
	s.pulled.set(it, s.d.uptime()+int64(lease))
	s.wakeBy(it.deadline.due)
}

// expirePulled fails the pulled deliveries whose leases have run out, and ends the leases that lingered.
func (s *sub) expirePulled() {
	var failed []api.Settle
	var lingered []*item
	for len(failed) < parkBatch {
		it, ok := s.pulled.popDue(s.d.uptime())
		if !ok {
			break
		}
		if !it.consumer.Pull {
			lingered = append(lingered, it)
			continue
		}
		const why = "the lease ran out"
		s.noteFailure(it, why)
		failed = append(failed, api.Settle{Lease: s.leaseOf(it), Kind: s.fail(it, true), Attempt: it.attempt(), Error: why})
	}
	if len(failed) > 0 {
		slices.SortFunc(failed, func(a, b api.Settle) int { return cmp.Compare(a.Pos, b.Pos) })
		s.d.proposer.ProposeSettles(failed)
	}
	s.reclaim(lingered)
	s.wakeBy(max(s.pulled.next(), s.d.uptime()+1))
}

// current returns the item, if the lease is the one that it is out on.
func (d *Dispatcher) current(l *api.Lease) (*sub, *item) {
	s := d.find(l.Sub)
	if s == nil {
		return nil, nil
	}
	if it := s.items.get(queue.Pos(l.Pos)); it != nil && it.state == leased && it.token == l.Token && it.id == l.ID {
		return s, it
	}
	return s, nil
}

// Release gives a message back, if the lease is still the current one.
func (d *Dispatcher) Release(l *api.Lease) {
	if s, it := d.current(l); it != nil {
		s.release(it)
	}
}

// Extend makes a pulled lease end after this long from now, or the subscription's Lease if 0.
func (d *Dispatcher) Extend(l *api.Lease, lease time.Duration) error {
	s, it := d.current(l)
	if qs := d.q.Sub(l.Sub); it == nil && qs != nil && l.Token>>tokenTermShift < d.q.Term() {
		// The lease ended with its term, through no fault of its holder's.
		holder := &Consumer{Consumer: api.Consumer{Pull: true, Remote: d.q.Remote()}, sub: d.state(qs), retired: true, detached: true}
		holder.sub.adopt(holder, l, map[uint64]bool{})
		s, it = d.current(l)
	}
	if it == nil {
		return fmt.Errorf("%w: the lease on message %d has ended", api.ErrLeaseLost, l.ID)
	}
	if it.consumer.Pull {
		s.setDeadline(it, cmp.Or(lease, s.Settings.Lease))
	}
	return nil
}

// Running lists the messages that are past their TTL but with a consumer.
func (d *Dispatcher) Running() (all []*logpb.Running) {
	d.expiring = slices.DeleteFunc(d.expiring, func(s *sub) bool {
		s.listedExpiring = s.expiring > 0
		return !s.listedExpiring
	})
	for _, s := range d.expiring {
		r := &logpb.Running{Subscription: s.Number}
		for it := range s.items.all() {
			if it.consumer != nil && it.expires != 0 && it.expires <= d.now[queue.Wall] {
				r.Positions = append(r.Positions, uint64(it.pos))
			}
		}
		if len(r.Positions) > 0 {
			all = append(all, r)
		}
	}
	return all
}

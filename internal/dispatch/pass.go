package dispatch

import (
	"github.com/weirmq/weir/internal/logpb"
	"github.com/weirmq/weir/internal/queue"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

const (
	// passSteps bounds one pass, so that a subscription cannot keep the others waiting.
	passSteps = 16 << 10
	// maxSettling stops hand-outs while this many settles are on their way to a slow disk.
	maxSettling = 8 << 10
)

// pass hands out all that it can, in order of rank.
func (s *sub) pass() {
	s.beginPass()
	if s.breaker.IsOpen() {
		s.reviewOutage()
	}
	switch {
	case s.Settings.Paused || s.d.windingDown || s.Sweeping() || s.heldBack() || s.d.q.Index() < s.requeuedIn:
	case s.d.withholding:
		s.wakeBy(s.d.uptime() + withholdPoll)
	case s.breaker.IsOpen():
		s.probe()
	default:
		s.offerSuspects()
		s.feedSticky()
		s.handOutAll()
	}
	if s.Settings.Bounded() && !s.Sweeping() {
		s.shedAll()
	}
	s.slots = nil
	for _, c := range s.served {
		s.dispatch(c)
	}
	clear(s.served)
	s.served = s.served[:0]
	s.flushChanges()
}

func (s *sub) handOutAll() {
	s.measureFlow()
	for steps := 0; s.mayHandOut(); steps++ {
		if steps == passSteps {
			s.wakeBy(s.d.uptime() + 1)
			return
		}
		clogged := s.clogged()
		it := s.next(!clogged)
		if it == nil {
			if clogged {
				s.relieveClog()
			}
			return
		}
		s.place(it)
	}
}

// mayHandOut reports whether the limits allow another message, and some consumer has room for it.
func (s *sub) mayHandOut() bool {
	switch limit := s.Settings.MaxInFlight; {
	case limit > 0 && int64(s.inFlight) >= limit:
		return s.boundBy(weirv1.Limit_LIMIT_MAX_IN_FLIGHT)
	case s.settling >= maxSettling:
		return s.boundBy(weirv1.Limit_LIMIT_DISK)
	case s.nextConsumer() == nil:
		return false
	case s.Settings.Rate > 0 && s.pace.next > s.d.uptime():
		s.wakeBy(s.pace.next)
		return s.boundBy(weirv1.Limit_LIMIT_RATE)
	}
	return true
}

// place hands an item out, or puts it where it must wait.
func (s *sub) place(it *item) {
	if it.marked && s.Settings.SkipMarked {
		s.propose(logpb.Change_OP_PURGE, it)
		s.pin(it)
		return
	}
	if it.expires != 0 && it.expires <= s.d.now[queue.Wall] && !it.instant() {
		s.propose(logpb.Change_OP_EXPIRE, it)
		s.pin(it)
		return
	}
	if s.Settings.MaxAge > 0 && it.fellDue <= s.seenUpTo && s.agesAt(it) <= s.d.now[queue.Wall] {
		s.shed(it, logpb.Change_OP_AGE)
		return
	}
	if it.key != 0 && s.rest(it) || s.condemn(it) {
		return
	}
	c := s.hungry[0]
	if s.sticky {
		c = s.stickyConsumer(it)
		defer s.feed(c)
		if s.assign(c, it) {
			return
		}
	}
	if it.key != 0 {
		if c = s.claimKey(it, c); c == nil {
			return
		}
	}
	if s.repeatSuspect(it) {
		s.setState(it, suspect)
		s.suspects = append(s.suspects, it)
		s.offerSuspects()
		return
	}
	s.handOut(c, it)
}

// handOut leases an item. It is delivered when the pass ends.
func (s *sub) handOut(c *Consumer, it *item) {
	s.noteHandOut(c, it)
	s.beginLease(c, it)
	if s.Settings.Rate > 0 {
		s.pace.take(s.d.uptime(), s.Settings.Rate)
	}
	if len(c.fresh) == 0 {
		s.served = append(s.served, c)
	}
	c.fresh = append(c.fresh, it)
	s.handedOut++
	c.turn--
	if c.RunLength > 0 {
		s.addToBatch(c, it)
	}
}

// dispatch delivers what a consumer was given in this pass. If any of it must be
// logged first, all of it waits, and so does what follows, to keep the order.
func (s *sub) dispatch(c *Consumer) {
	wait := c.starting > 0
	for _, it := range c.fresh {
		it.logged = !c.Remote && s.mustLog(it)
		wait = wait || it.logged
	}
	for _, it := range c.fresh {
		if it.logged {
			s.propose(logpb.Change_OP_START, it)
		}
		if wait {
			c.starting++
			s.pinAs(it, starting, false)
		} else {
			s.deliver(it)
		}
	}
	if wait {
		s.d.proposer.ProposeChange(nil)
	} else {
		c.outlet.Flush()
	}
	clear(c.fresh)
	c.fresh, c.batchRoom = c.fresh[:0], 0
	if c.RunLength > 0 {
		c.turn = 0
	}
	if c.Pull {
		s.retire(c)
	}
}

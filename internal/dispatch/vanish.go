package dispatch

import (
	"slices"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/logpb"
	"github.com/weirmq/weir/internal/queue"
)

// maxBlames bounds the blames that are remembered, in case their processes come back.
const maxBlames = 64 << 10

// absence is what was laid at the door of a process that vanished.
type absence struct{ blamed []queue.Ref }

// absences has two generations, and the old one goes when the young one is full.
type absences struct {
	young, old map[uint64]*absence // By process.
	count      int
}

func (a *absences) of(process uint64) *absence {
	if a.count++; a.young == nil || a.count > maxBlames {
		*a = absences{young: map[uint64]*absence{}, old: a.young}
	}
	if a.young[process] == nil {
		a.young[process] = &absence{}
	}
	return a.young[process]
}

// takeBack ends the leases of a consumer that is gone or silent. Where it may
// still be running a key, or a message has had its last chance unless the process
// comes back, the lease lingers for KeyedWait first.
func (s *sub) takeBack(c *Consumer, mayBeRunning bool) {
	var held []*item
	for it := c.first; it != nil; it = it.next {
		if held = append(held, it); mayBeRunning {
			s.doubtfulID = max(s.doubtfulID, it.id)
		}
	}
	if slices.Reverse(held); c.absence != nil {
		s.blame(c.absence, held)
	}
	s.reclaim(slices.DeleteFunc(held, func(it *item) bool {
		lastChance := c.absence != nil && it.parked != nil && it.parked.Crashes+1 >= queue.FatalBlames
		lingers := mayBeRunning && it.state == leased && (it.key != 0 || lastChance)
		if lingers {
			s.setDeadline(it, api.KeyedWait)
		}
		return lingers
	}))
}

// Undelivered takes back the leases of a detached pull whose answer did not arrive.
// They are suspect, or one that its clients always refuse would come back for ever.
func (d *Dispatcher) Undelivered(c *Consumer) {
	if c.Pull && c.detached && c.first != nil && !c.sub.Deleted {
		c.Pull, c.absence = false, d.absences.of(c.Process) // As a pull's, a lease that lingers would use an attempt.
		c.sub.takeBack(c, true)
	}
}

// blame counts a crash against messages at once, since they may be about to cause the next.
func (s *sub) blame(a *absence, held []*item) {
	for _, it := range held {
		a.blamed = append(a.blamed, queue.Ref{Sub: s.Number, Pos: it.pos})
		s.propose(logpb.Change_OP_BLAME, it)
	}
	s.d.absences.count += len(held)
	s.flushChanges()
}

// reclaim gives back leases that their consumers will not settle.
func (s *sub) reclaim(items []*item) {
	for _, it := range items {
		if it.consumer.absence == nil || it.state != leased {
			s.release(it)
			continue
		}
		// It comes back with its record as the blame, or the pardon, leaves it.
		it.again = true
		s.d.proposer.ProposeChange(nil)
		s.pin(it)
	}
}

// condemn makes a dead letter of a message that has been blamed too often, and reports whether it did.
func (s *sub) condemn(it *item) bool {
	if it.parked == nil || it.parked.Crashes < queue.FatalBlames {
		return false
	}
	s.propose(logpb.Change_OP_START, it) // Which is where crashes are judged.
	s.pin(it)
	return true
}

// welcomeBack takes back the blame for a crash that did not happen.
func (d *Dispatcher) welcomeBack(process uint64) {
	for _, generation := range []map[uint64]*absence{d.absences.young, d.absences.old} {
		a := generation[process]
		if a == nil {
			continue
		}
		delete(generation, process)
		bySub := map[uint64][]uint64{}
		for _, ref := range a.blamed {
			bySub[ref.Sub] = append(bySub[ref.Sub], uint64(ref.Pos))
		}
		for sub, positions := range bySub {
			d.proposer.ProposeChange(&logpb.Change{Op: logpb.Change_OP_PARDON, Target: sub, Positions: positions})
		}
	}
}

// resume gives a consumer that has come back the leases that it still runs. The
// others that it held need linger no more.
func (s *sub) resume(c *Consumer, held []api.Lease) {
	keys := map[uint64]bool{}
	for i := range held {
		if !s.adopt(c, &held[i], keys) {
			c.outlet.Revoke(api.Revoked{Lease: held[i], Cause: api.RevokedLost})
		}
	}
	var stopped []*item
	for _, it := range s.pulled {
		if was := it.consumer; was.detached && !was.Pull && was.Process == c.Process && was.Name == c.Name {
			stopped = append(stopped, it)
		}
	}
	s.reclaim(stopped)
}

// adopt makes a lease a consumer's again, unless its message or its key has gone
// to another. keys are those that the consumer has adopted already.
func (s *sub) adopt(c *Consumer, l *api.Lease, keys map[uint64]bool) bool {
	if l.Sub != s.Number || l.Token > s.d.lastToken {
		return false
	}
	_, it := s.d.current(l)
	if it != nil {
		s.endLease(it)
	} else if it = s.pickUpReleased(l, keys); it == nil {
		return false
	}
	keys[it.key], it.again = true, true
	s.lease(c, it, l.Token)
	return true
}

func (s *sub) pickUpReleased(l *api.Lease, keys map[uint64]bool) *item {
	pos := queue.Pos(l.Pos)
	it := s.items.get(pos)
	if s.stale(l) || it != nil && (it.consumer != nil || it.state == pinned) {
		return nil
	}
	x, unfinished := s.d.q.Standing(s.Sub, pos)
	if !unfinished || x != nil && x.Gate != queue.GateReady && x.Gate != queue.GateKey {
		return nil
	}
	slot, _ := s.d.q.Slot(s.Topic, pos)
	if slot.Key != 0 {
		ks := s.keyState(slot.Key)
		if ks.claims > 0 && !keys[slot.Key] && (it == nil || !it.claims) {
			return nil
		}
		ks.claims++
	}
	if it != nil {
		s.drop(it)
	}
	it = s.load(pos, x)
	it.claims = slot.Key != 0
	return it
}

// awaitRemoteKeys keeps back, for the first KeyedWait of a term, the keyed messages
// of each subscription that remote consumers may still be running some of.
func (d *Dispatcher) awaitRemoteKeys() {
	d.keysWaitUntil, d.unsettled = d.uptime()+int64(api.KeyedWait), map[uint64]bool{}
	for t := range d.q.Topics() {
		for _, s := range t.Subs {
			if s.Open() > 0 {
				d.unsettled[s.Number] = true
			}
		}
	}
}

// rest keeps a keyed item back if it must wait for that, and reports whether it did.
func (s *sub) rest(it *item) bool {
	if s.d.uptime() >= s.d.keysWaitUntil && len(s.resting) == 0 || !s.d.unsettled[s.Number] {
		return false
	}
	s.setState(it, resting)
	s.resting = append(s.resting, it)
	s.wakeBy(s.d.keysWaitUntil)
	return true
}

func (s *sub) endRest() {
	if len(s.resting) == 0 {
		return
	}
	if s.d.uptime() < s.d.keysWaitUntil {
		s.wakeBy(s.d.keysWaitUntil)
		return
	}
	for _, it := range s.resting {
		if it.state == gone {
			s.d.free(it)
		} else {
			s.enqueue(it)
		}
	}
	s.resting = nil
}

// RemoteKeys reports whether a remote consumer may be running a keyed message.
func (d *Dispatcher) RemoteKeys() bool {
	if len(d.unsettled) > 0 && d.uptime() < d.keysWaitUntil {
		return true
	}
	for _, s := range d.subs {
		for it := range s.items.all() {
			if it.key != 0 && it.consumer != nil && it.consumer.Remote {
				return true
			}
		}
	}
	return false
}

package dispatch

import (
	"time"

	"github.com/weirmq/weir/internal/logpb"
	"github.com/weirmq/weir/internal/queue"
)

const (
	// carefulHandOuts is how many of a subscription's hand-outs are logged after
	// an unclean stop: more than can have been running or on their way to the disk.
	carefulHandOuts = 16 << 10
	// idleAfter is how long a subscription with no consumer keeps what it read ahead.
	idleAfter = int64(5 * time.Second)
)

// sub is the dispatcher's state for one subscription.
type sub struct {
	*queue.Sub
	d *Dispatcher

	source
	outage
	bounds
	signals
	items    table
	queue    rankHeap
	keys     map[uint64]*keyState
	suspects []*item
	resting  []*item

	consumers []*Consumer
	hungry    []*Consumer // Those that may have room, in turn.
	served    []*Consumer // Those that were given something in this pass.
	pulled    timeline[*item]
	heldBy    []*queue.Topic
	pace      pacer
	clog      clog

	inFlight, expiring int
	settling           int // In flight, but out of their consumers' windows.
	lookahead, blocked int
	careful            int
	prioritised        int // Consumers whose Priority is not 0.
	sweeping           bool
	minToken           uint64 // Leases from before the last seek are stale.
	doubtfulID         uint64 // Messages up to this one may have been delivered with no record of it.
	handedOut          int64
	terms              terms // As the consumers were last told.
	sticky             bool
	lastUsed           int64
	pulledUntil        int64 // The uptime until which a consumer that pulls is taken to be there, between its calls.

	changes                [logpb.Change_OP_OVERFLOW + 1][]uint64 // To propose, by operation.
	timer                  alarm
	active, listedExpiring bool
}

// terms is the settings that consumers must know.
type terms struct {
	lease  time.Duration
	tuning queue.Tuning
}

func termsOf(qs *queue.Sub) terms { return terms{qs.Settings.Lease, qs.Settings.Tuning} }

func newSub(d *Dispatcher, qs *queue.Sub) *sub {
	s := &sub{
		Sub: qs, d: d, items: table{groups: map[queue.Pos]*group{}}, keys: map[uint64]*keyState{},
		sweeping: qs.Sweeping(), terms: termsOf(qs), sticky: qs.Settings.Sticky, lastUsed: d.uptime(), doubtfulID: d.earlierID,
		careful: carefulHandOuts, outage: restoredOutage(qs), bounds: bounds{seenUpTo: d.q.Now()[queue.Wall]},
	}
	s.rewind()
	return s
}

func (s *sub) alarm() *alarm { return &s.timer }

// activate asks for a pass in the next Run.
func (s *sub) activate() {
	if !s.active {
		s.active = true
		s.d.active = append(s.d.active, s)
	}
}

// wakeBy asks for onTimer no later than an uptime.
func (s *sub) wakeBy(due int64) {
	if due != queue.Never && (s.timer.place == 0 || due < s.timer.due) {
		s.d.timers.set(s, due)
	}
}

func (s *sub) onTimer() {
	s.expirePulled()
	s.expireSilent()
	s.endRest()
	if len(s.consumers) == 0 && len(s.items.groups) > 0 {
		if due := s.lastUsed + idleAfter; due > s.d.uptime() {
			s.wakeBy(due)
		} else {
			s.shrink()
		}
	}
	s.activate()
}

// shrink lets go of what a subscription with no consumer has read ahead. What is
// behind a key is parked first, so that it still shows as blocked.
func (s *sub) shrink() {
	if s.inFlight > 0 || s.clog.parking > 0 || s.park(func(*keyState) bool { return true }) {
		s.wakeBy(s.d.uptime() + idleAfter/50)
		return
	}
	s.dropAll()
}

// dropAll forgets every item, and goes back to the start of the queue.
func (s *sub) dropAll() {
	for it := range s.items.all() {
		s.drop(it)
	}
	s.queue, s.suspects, s.resting, s.keys, s.clog = nil, nil, nil, map[uint64]*keyState{}, clog{}
	for _, c := range s.consumers {
		c.assigned = nil
	}
	s.search = search{}
	s.rewind()
}

func (s *sub) propose(op logpb.Change_Op, it *item) {
	s.changes[op] = append(s.changes[op], uint64(it.pos))
}

// flushChanges ends the record of a hand-out before it logs the next.
func (s *sub) flushChanges() {
	for _, op := range [...]logpb.Change_Op{
		logpb.Change_OP_UNSTART, logpb.Change_OP_BLAME, logpb.Change_OP_EXPIRE, logpb.Change_OP_PURGE,
		logpb.Change_OP_AGE, logpb.Change_OP_OVERFLOW, logpb.Change_OP_PARK, logpb.Change_OP_START,
	} {
		if positions := s.changes[op]; len(positions) > 0 {
			s.d.proposer.ProposeChange(&logpb.Change{Op: op, Target: s.Number, Positions: positions, FirstTerm: s.d.firstTerm})
			s.changes[op] = nil
		}
	}
}

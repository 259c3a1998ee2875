// Package dispatch decides who gets which message next: leases, credit, rates,
// breakers and the keys that are busy.
//
// It is a cache. It reads the queue, changes it only by proposing commands, and
// starts empty with each term. Like the queue it has no lock, clock or goroutine.
package dispatch

import (
	"slices"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/logpb"
	"github.com/weirmq/weir/internal/queue"
)

// Proposer adds commands to the entry that is being built.
type Proposer interface {
	// OpenIndex is the index that the entry will have.
	OpenIndex() uint64
	// ProposeChange of nil only asks for the entry to be committed.
	ProposeChange(*logpb.Change)
	ProposeSettles([]api.Settle)
	// ProposeOutage says that a breaker has been open since an uptime, or with 0 that it has closed.
	ProposeOutage(s *queue.Sub, since int64)
}

// tokenTermShift leaves each term 2^44 hand-outs.
const tokenTermShift = 44

// Dispatcher hands out the messages of every subscription.
type Dispatcher struct {
	q         *queue.Queue
	proposer  Proposer
	now       queue.Clocks
	firstTerm uint64
	began     int64  // An uptime.
	earlierID uint64 // The last of earlier terms.
	roll      roll

	subs    map[uint64]*sub
	last    *sub // Most lookups are of the one just looked up.
	byTopic map[*queue.Topic][]*sub
	holding map[*queue.Topic][]*sub // Subscriptions that wait for room in a topic they forward to.
	active  []*sub
	timers  timeline[*sub]

	lastToken, lastBatch uint64
	pins                 []pin
	superseded           supersessions
	lookahead            int             // Over all subscriptions.
	runningSuspect       map[uint64]bool // By process.
	awaitingProcess      []*sub
	absences             absences
	keysWaitUntil        int64           // An uptime.
	unsettled            map[uint64]bool // The subscriptions whose keys wait until then.
	diskFull             bool
	windingDown          bool
	withholding          bool
	expiring             []*sub // Those that may have messages with a TTL in flight.
	urgent               bool
	handout              Handout

	freeItems  []*item
	freeGroups []*group
	freeKeys   []*keyState
}

// New starts dispatching for the queue's current term. firstTerm is this
// process's first.
func New(q *queue.Queue, p Proposer, firstTerm uint64, now queue.Clocks) *Dispatcher {
	d := &Dispatcher{
		q: q, proposer: p, firstTerm: firstTerm, now: now, lastToken: q.Term() << tokenTermShift,
		subs: map[uint64]*sub{}, byTopic: map[*queue.Topic][]*sub{}, holding: map[*queue.Topic][]*sub{},
		runningSuspect: map[uint64]bool{}, began: now[queue.Uptime], earlierID: q.LastID(),
	}
	if q.Remote() {
		d.awaitRemoteKeys()
	}
	for t := range q.Topics() {
		d.watchBounds(t)
	}
	return d
}

// SetNow tells the time, for all calls until the next.
func (d *Dispatcher) SetNow(now queue.Clocks) { d.now = now }

// Run ends the leases that have run out, and hands out all that can be.
func (d *Dispatcher) Run() {
	for s, ok := d.timers.popDue(d.uptime()); ok; s, ok = d.timers.popDue(d.uptime()) {
		s.onTimer()
	}
	// A pass may activate other subscriptions, or its own again.
	for next := 0; next < len(d.active); {
		s := d.active[next]
		next++
		if s.active = false; !s.Deleted {
			s.pass()
		}
		d.q.Trim()
	}
	clear(d.active)
	d.active = d.active[:0]
}

// NextRun is the uptime at which Run has work even if nothing else happens, or queue.Never.
func (d *Dispatcher) NextRun() int64 { return d.timers.next() }

// TakeUrgent reports whether, since it was last called, a settle was pinned that
// other messages are waiting for.
func (d *Dispatcher) TakeUrgent() bool {
	urgent := d.urgent
	d.urgent = false
	return urgent
}

// Stop ends every consumer with err and gives back every lease. A Run after it
// proposes what that takes.
func (d *Dispatcher) Stop(err error) {
	for _, s := range d.subs {
		s.endConsumers(err)
		s.releaseAll()
	}
}

// withholdPoll is how soon a subscription tries again after Withhold has stopped it.
const withholdPoll = int64(20 * time.Millisecond)

// Withhold stops hand-outs, or lets them go on.
func (d *Dispatcher) Withhold(on bool) { d.withholding = on }

// WindDown hands out nothing more in this term, and reports whether all that was handed out is settled.
func (d *Dispatcher) WindDown() bool {
	d.windingDown = true
	for _, s := range d.subs {
		if s.inFlight > 0 {
			return false
		}
	}
	return true
}

// RevokeAll tells every consumer that its leases end with the term.
func (d *Dispatcher) RevokeAll() {
	for _, s := range d.subs {
		s.revokeAll()
	}
}

func (d *Dispatcher) uptime() int64 { return d.now[queue.Uptime] }

// find returns the state of a subscription, if it has any.
func (d *Dispatcher) find(number uint64) *sub {
	if d.last == nil || d.last.Number != number {
		d.last = d.subs[number]
	}
	return d.last
}

func (d *Dispatcher) state(qs *queue.Sub) *sub {
	s := d.find(qs.Number)
	if s == nil {
		s = newSub(d, qs)
		d.subs[qs.Number] = s
		d.byTopic[qs.Topic] = append(d.byTopic[qs.Topic], s)
	}
	return s
}

func (d *Dispatcher) forget(s *sub) {
	delete(d.subs, s.Number)
	d.last = nil
	d.timers.remove(&s.timer)
	removeFrom(d.byTopic, s.Topic, s)
	for _, t := range s.heldBy {
		removeFrom(d.holding, t, s)
	}
}

func removeFrom(lists map[*queue.Topic][]*sub, t *queue.Topic, s *sub) {
	if lists[t] = slices.DeleteFunc(lists[t], func(o *sub) bool { return o == s }); len(lists[t]) == 0 {
		delete(lists, t)
	}
}

// maxFree bounds each list of spare objects.
const maxFree = 32 << 10

func reuse[T any](free *[]*T) *T {
	n := len(*free)
	if n == 0 {
		return new(T)
	}
	v := (*free)[n-1]
	*free = (*free)[:n-1]
	return v
}

func recycle[T any](free *[]*T, v *T) {
	if len(*free) < maxFree {
		*free = append(*free, v)
	}
}

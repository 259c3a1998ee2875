package broker

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/commit"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/entry"
	"github.com/weirmq/weir/internal/logpb"
	"github.com/weirmq/weir/internal/queue"
)

const (
	// An entry of this size is proposed without waiting for the one before it.
	entryBytes = 256 << 10
	// Publishes wait while this much is on its way to the disk.
	maxUncommittedBytes = 8 << 20
	// Acks that nobody waits for give a publish this long to come along and share their sync.
	linger = int64(time.Millisecond)
	// lingerSettles is the most of them that do.
	lingerSettles = 256
	// A power cut may lose async entries, whose IDs must not be given out again. So
	// they count on from the last synced entry instead of following the clock, by
	// at most this much, and a term after a crash skips as far.
	idLead = entry.IDsPerSecond
)

// pipeline is the entries between admission and Apply.
type pipeline struct {
	term, nextIndex uint64
	lastID          uint64
	idHorizon       uint64 // The last ID of a synced entry, plus idLead.
	unwritten       uint64 // After a failure: entries from this index on were not stored.

	builder     entry.Builder
	open        *group // The entry being built.
	proposed    []*group
	uncommitted int // Bytes.

	lastPublish  int64 // An uptime.
	tickIndex    uint64
	membersIndex uint64 // Of the last entry that changes them.
}

// group is one entry, and who waits for each of its commands.
type group struct {
	commit.Entry
	waiters []waiter
	opened  int64
	settles int
	urgent  bool
}

// waiter is a submission, a control command's callback, or nobody.
type waiter struct {
	submission *submission
	control    func(*queue.Outcome)
}

var groups = sync.Pool{New: func() any { return new(group) }}

// maxPooledBytes keeps one huge entry from holding its memory for ever.
const maxPooledBytes = 4 * entryBytes

// beginTerm proposes the entry whose commit makes the term's dispatcher.
func (e *engine) beginTerm(l *leadership) {
	e.readClock()
	e.term, e.nextIndex, e.lastID = l.term, l.nextIndex, e.q.LastID()
	e.firstTerm = cmp.Or(e.firstTerm, l.term)
	for t := range e.q.Topics() {
		if t.Settings.Async && !e.clean {
			e.lastID = e.q.LastID() + idLead
		}
	}
	e.lastPublish = -linger
	if e.crashed {
		e.propose(&logpb.Control{Command: &logpb.Control_Crashed{Crashed: &logpb.Crashed{}}}, nil)
	} else {
		e.openEntry().Kind = commitlog.Empty
	}
	e.seal()
}

func (e *engine) beginDispatch() {
	e.readClock()
	e.dispatcher = dispatch.New(e.q, e, e.firstTerm, e.now)
	e.q.Observe(e.dispatcher)
	e.crashed = false
	e.beginCounting()
	e.measureSpace()
	for s := range e.streams {
		s.reattach(e)
	}
	if e.replica != nil && !e.closing {
		e.opts.Cluster.Lead(&Broker{e.shared, e.term})
	}
}

// OpenIndex implements dispatch.Proposer.
func (e *engine) OpenIndex() uint64 { return e.nextIndex }

func (e *engine) openEntry() *group { return e.openEntryFor(false) }

func (e *engine) openEntryFor(async bool) *group {
	if e.open == nil {
		g := groups.Get().(*group)
		g.Kind, g.Async, g.opened = commitlog.Commands, true, e.uptime()
		firstID := e.lastID + 1
		if !async {
			firstID = entry.NextID(e.lastID, e.now[queue.Wall])
		}
		e.builder.Begin(append(g.Buf[:0], make([]byte, commitlog.HeaderBytes)...), firstID)
		e.open = g
	}
	return e.open
}

// added notes who waits for the command that was just added to the open entry.
func (e *engine) added(w waiter, urgent, async bool) {
	g := e.open
	g.waiters = append(g.waiters, w)
	g.urgent, g.Async = g.urgent || urgent, g.Async && async
}

// propose adds a control command. done, which may be nil, runs on the engine.
func (e *engine) propose(c *logpb.Control, done func(*queue.Outcome)) {
	e.openEntry()
	if err := e.builder.Control(c); err != nil {
		if done != nil {
			done(&queue.Outcome{Err: fmt.Errorf("%w: %w", api.ErrInvalid, err)})
		}
		return
	}
	e.added(waiter{control: done}, true, false)
}

// ProposeChange implements dispatch.Proposer.
func (e *engine) ProposeChange(c *logpb.Change) {
	if e.openEntry().urgent = true; c != nil {
		e.propose(&logpb.Control{Command: &logpb.Control_Change{Change: c}}, nil)
	}
}

// ProposeSettles implements dispatch.Proposer.
func (e *engine) ProposeSettles(settles []api.Settle) {
	e.openEntry()
	e.builder.Txn(nil, nil, settles)
	e.added(waiter{}, true, false)
}

// ProposeOutage implements dispatch.Proposer.
func (e *engine) ProposeOutage(s *queue.Sub, since int64) {
	log := e.opts.Logger.With("topic", s.Topic.Name, "subscription", s.Name)
	if since != 0 {
		log.Warn("weir opened a breaker: many messages fail and none succeeds, so only probes go out, and they use no attempts")
	} else {
		log.Info("weir closed a breaker")
	}
	e.propose(&logpb.Control{Command: &logpb.Control_Outage{Outage: &logpb.Outage{Subscription: s.Number, Since: since}}}, nil)
}

// barrier returns the index at which all that has been admitted will have been applied.
func (e *engine) barrier() uint64 {
	if e.open == nil {
		return e.nextIndex - 1
	}
	e.open.urgent = true
	return e.nextIndex
}

// flushPipeline proposes the open entry, unless it can still gather more for
// nothing: while the disk is busy, or while no one is waiting for it.
func (e *engine) flushPipeline() {
	tick := e.tickDue() <= e.uptime()
	if tick {
		e.openEntry().urgent = true
	}
	g := e.open
	if g == nil || len(e.proposed) > 0 {
		e.gathering.yielding = false
		return
	}
	g.urgent = e.dispatcher.TakeUrgent() || g.urgent
	if !e.gathering.wait(e.uptime()) && e.lingerUntil(g) <= e.uptime() {
		e.seal()
	}
}

func (e *engine) lingerUntil(g *group) int64 {
	if g.urgent || g.settles >= lingerSettles || g.opened-e.lastPublish >= linger {
		return 0
	}
	return g.opened + linger
}

// tickDue is the uptime at which the queue next needs a tick.
func (e *engine) tickDue() int64 {
	switch {
	case e.closing || e.dispatcher == nil || e.tickIndex > e.q.Index():
		return queue.Never
	case e.q.Busy() || e.q.RetainedBytes() > e.retainLimit:
		return 0
	default:
		return e.after(e.q.NextTick(e.now))
	}
}

func (e *engine) pipelineDue() int64 {
	if len(e.proposed) > 0 {
		return queue.Never // Its commit will wake the engine.
	}
	due := e.tickDue()
	if wait := due - e.uptime(); due != queue.Never && wait > int64(time.Second) {
		// The wall clock may be stepped meanwhile, so look again well before then.
		due = e.uptime() + min(max(wait/64, int64(time.Second)), int64(time.Hour))
	}
	if e.open != nil {
		due = min(due, e.lingerUntil(e.open))
	}
	return due
}

// seal proposes the open entry. A tick goes in last, so that its list of running
// messages is as of the entry's own time.
func (e *engine) seal() {
	if e.tickDue() <= e.uptime() {
		// Going a little under the limit spares the next entries a tick each.
		tick := &logpb.Tick{RetainBytes: e.retainLimit}
		if e.q.RetainedBytes() > e.retainLimit {
			tick.RetainBytes -= e.retainLimit / 128
		}
		if e.q.ExpiryDue(e.now[queue.Wall]) || len(e.proposed) > 0 || len(e.open.waiters) > 0 {
			tick.Running = e.dispatcher.Running()
		}
		e.propose(&logpb.Control{Command: &logpb.Control_Tick{Tick: tick}}, nil)
		e.tickIndex = e.nextIndex
	}
	g := e.open
	e.lastID = e.builder.NextID() - 1
	g.Term, g.Index = e.term, e.nextIndex
	g.Async = g.Async && len(g.waiters) > 0 && !e.mustSync && !e.closing
	if g.Async = g.Async && e.lastID <= e.idHorizon; !g.Async {
		e.idHorizon = e.lastID + idLead
	}
	g.Buf = e.builder.Seal(e.now[queue.Wall], e.uptime(), rand.Uint64())
	e.open, e.gathering.expected = nil, 0
	e.nextIndex++
	e.uncommitted += len(g.Buf)
	e.proposed = append(e.proposed, g)
	e.committer.Propose(&g.Entry)
}

func (e *engine) applyCommitted(committed *commit.Entry) error {
	if f := e.mail.followed; f != nil && committed.Term != e.term {
		e.endTerm(f.unwritten)
	}
	outcomes, err := e.apply(&committed.Frame)
	if err != nil {
		return err
	}
	if e.term == 0 { // It is another leader's.
		e.noteApplied()
		return nil
	}
	g := e.proposed[0]
	if e.dispatcher == nil {
		e.beginDispatch()
	}
	for i, w := range g.waiters {
		if w.submission != nil {
			e.conclude(w.submission, &outcomes[i])
		} else if w.control != nil {
			w.control(&outcomes[i])
		}
		g.waiters[i] = waiter{}
	}
	e.proposed = e.proposed[:copy(e.proposed, e.proposed[1:])]
	e.uncommitted -= len(g.Buf)
	e.dispatcher.Applied(g.Index)
	e.noteApplied()
	if *g = (group{Entry: commit.Entry{Frame: commitlog.Frame{Buf: g.Buf}}, waiters: g.waiters[:0]}); cap(g.Buf) <= maxPooledBytes {
		groups.Put(g)
	}
	return nil
}

// failPipeline answers everyone whose entry will never be applied in this term.
func (e *engine) failPipeline(cause error) {
	unknown := fmt.Errorf("%w: it may or may not have been stored: %v", api.ErrOutcomeUnknown, cause) //nolint:errorlint // The cause may be ErrFull, which promises that nothing was.
	if errors.Is(cause, ErrDeposed) {
		unknown = fmt.Errorf("%w: the next leader may yet store it: %w", api.ErrOutcomeUnknown, cause)
	}
	fail := func(g *group, err error) {
		for _, w := range g.waiters {
			if w.submission != nil {
				w.submission.answer(api.Result{Err: err})
			} else if w.control != nil {
				w.control(&queue.Outcome{Err: err})
			}
		}
	}
	for _, g := range e.proposed {
		if e.unwritten != 0 && g.Index >= e.unwritten {
			fail(g, cause)
		} else {
			fail(g, unknown)
		}
	}
	if e.open != nil {
		fail(e.open, cause)
	}
}

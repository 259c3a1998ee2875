package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/commit"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/queue"
)

// engine is a broker from one opening of its files to the next. All of it belongs to one goroutine.
type engine struct {
	*state
	*shared
	committer commit.Committer
	replica   commit.Replica // The same, in a cluster.
	synced    uint64         // The index up to which the log is durable.

	tenure
	space
	housekeeping
	vitals

	mail    mail
	backlog []request // Taken from the inbox, and not yet handled.
	closing bool
	fault   error // Stops it at the end of the turn.
	// recoverable says that what stopped it left the log whole.
	recoverable bool

	started     time.Time
	startUptime int64
	now         queue.Clocks
	skew        int64 // Of Options.Now from time.Now.
	timer       *time.Timer
	timerDue    int64 // The uptime that timer is set for.
}

// tenure is what lasts for one term. A single node has one term to an engine.
type tenure struct {
	dispatcher *dispatch.Dispatcher // Nil until the term's first entry is applied.
	pipeline
	admission
	meters     meters
	gathering  gathering
	keyFilters keyFilters
	advisors   advisors
	waits      []wait
}

// wait is a call that is waiting for the state to change.
type wait struct {
	ctx  context.Context
	done func() bool
	fail func(error)
}

func openEngine(sh *shared) (*engine, error) {
	st, err := openState(&sh.opts)
	if err != nil {
		return nil, err
	}
	if sh.firstTerm == 0 && sh.opts.Cluster == nil { // No consumer can crash a cluster's node.
		sh.firstTerm, sh.crashed = st.q.Term()+1, !st.clean
	}
	e := &engine{state: st, shared: sh, started: time.Now(), startUptime: st.q.Now()[queue.Uptime], timerDue: queue.Never}
	e.beginAdmitting()
	e.beginHousekeeping()
	sh.inbox.beginTerm()
	if sh.opts.Cluster != nil {
		e.startReplica()
		return e, nil
	}
	e.committer = commit.StartLocal(st.log, st.q.Term(), st.q.Index(), &sh.inbox, &e.writes)
	// The first entry is on disk before Open returns, so the next run knows that this one began.
	err = guard(func() error {
		for e.dispatcher == nil {
			if err := e.turn(); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, e.stop(err)
	}
	return e, nil
}

// run serves until the broker is closed or storage fails.
func (e *engine) run() error {
	return e.stop(guard(func() error {
		for !e.closing || !e.drained() {
			if err := e.turn(); err != nil {
				return err
			}
		}
		return e.lastCheckpoint()
	}))
}

// turn waits for something to happen, and does all that follows from it.
func (e *engine) turn() error {
	e.gathering.sleep(e.inbox.wake)
	m := &e.mail
	e.inbox.take(m)
	e.readClock()
	e.backlog = append(e.backlog, m.requests...)
	e.synced = max(e.synced, m.synced)
	for _, committed := range m.committed {
		if err := e.applyCommitted(committed); err != nil {
			return err
		}
	}
	if m.followed != nil {
		e.endTerm(m.followed.unwritten)
	}
	if m.deposed != nil {
		return m.deposed.cause
	}
	if m.lead != nil && !e.closing {
		e.beginTerm(m.lead)
	}
	switch {
	case e.replica == nil && e.dispatcher == nil:
		return nil
	case e.dispatcher == nil:
		return e.follow()
	case e.replica != nil:
		e.replica.Applied(e.q.Index())
	}
	e.admitWaiting()
	e.handleRequests()
	if m.closing && !e.closing {
		e.beginClose()
	}
	e.dispatcher.Withhold(e.replica != nil && !e.replica.Unrivalled())
	e.dispatcher.Run()
	e.checkWaits()
	e.flushPipeline()
	return e.endTurn()
}

func (e *engine) endTurn() error {
	if e.fault == nil {
		e.keepHouse()
		e.setTimer()
	}
	return cmp.Or(e.fault, e.index.Err())
}

func (e *engine) handleRequests() {
	for i := range e.backlog {
		if r := e.backlog[i]; r.term != 0 && r.term != e.term {
			r.fail(ErrDeposed)
		} else if r.submission != nil {
			if !r.submission.lazy {
				e.gathering.came()
			}
			e.submit(r.submission)
		} else {
			r.call.run(e)
		}
		e.backlog[i] = request{}
	}
	e.backlog = e.backlog[:0]
}

func (e *engine) readClock() {
	now := time.Now()
	uptime := e.startUptime + int64(now.Sub(e.started))
	if ahead := e.q.Now()[queue.Uptime] - uptime; ahead > 0 { // A follower counts on from its leader.
		e.startUptime += ahead
	}
	if e.opts.Now != nil {
		wall := e.opts.Now()
		now, e.skew = wall, wall.UnixNano()-now.UnixNano()
	}
	e.now = e.q.Now().Advance(now.UnixNano(), uptime)
	if e.dispatcher != nil {
		e.dispatcher.SetNow(e.now)
	}
}

func (e *engine) uptime() int64 { return e.now[queue.Uptime] }

// after is the uptime at the end of a wait, or queue.Never.
func (e *engine) after(wait time.Duration) int64 {
	return e.uptime() + min(int64(wait), queue.Never-e.uptime())
}

func (e *engine) setTimer() {
	due := min(e.admissionDue, e.housekeepingDue(), e.meters.due)
	if e.dispatcher != nil {
		due = min(due, e.dispatcher.NextRun(), e.pipelineDue())
	}
	if e.timerDue <= e.uptime() {
		e.timerDue = queue.Never
	}
	// A timer that is set too early costs one idle turn, which is cheaper than moving it.
	if due >= e.timerDue {
		return
	}
	e.timerDue = due
	if wait := time.Duration(due - e.uptime()); e.timer == nil {
		e.timer = time.AfterFunc(wait, e.inbox.poke)
	} else {
		e.timer.Reset(wait)
	}
}

// await calls done now and after every turn until it reports true, or ctx ends.
func (e *engine) await(ctx context.Context, fail func(error), done func() bool) {
	if !done() {
		e.waits = append(e.waits, wait{ctx, done, fail})
	}
}

func (e *engine) checkWaits() {
	if len(e.waits) > 0 {
		e.waits = slices.DeleteFunc(e.waits, func(w wait) bool { return w.ctx.Err() != nil || w.done() })
	}
	e.q.Trim()
}

// beginClose ends all that waits, and proposes a last entry, which records the running time.
func (e *engine) beginClose() {
	e.closing = true
	e.refuseWaiting(e.errClosing())
	if e.q.Remote() && !e.dispatcher.RemoteKeys() {
		e.propose(remoteConsumers(false), nil)
	}
	e.dispatcher.Stop(e.errClosing())
	e.cancelMove()
	e.openEntry().urgent = true
}

func (e *engine) drained() bool { return e.open == nil && len(e.proposed) == 0 }

// judge works out what a failure means for the log. The committer must have stopped.
func (e *engine) judge(cause error) {
	e.recoverable = e.index.Err() != nil && !errors.Is(cause, api.ErrCorrupt) || errors.Is(cause, disk.ErrNoSpace)
	if d := cmp.Or(e.mail.deposed, e.inbox.deposition()); d != nil {
		e.unwritten, e.recoverable = d.unwritten, errors.Is(d.cause, commitlog.ErrNotWritten)
	}
}

// failWaiting answers all that the term had taken on.
func (e *engine) failWaiting(err error) {
	e.failPipeline(err)
	e.refuseWaiting(err)
	for _, w := range e.waits {
		w.fail(err)
	}
}

// stop ends the term, after a failure if cause is not nil, and closes the files.
func (e *engine) stop(cause error) error {
	e.committer.Close()
	e.cancelMove()
	if e.timer != nil {
		e.timer.Stop()
	}
	refusal := api.ErrClosed
	if cause != nil {
		refusal = refusalFor(cause)
		e.judge(cause)
	}
	if e.replica != nil {
		e.endTerm(e.unwritten)
	}
	e.failWaiting(refusal)
	for _, r := range e.backlog {
		r.fail(refusal)
	}
	if e.recoverable && e.dispatcher != nil {
		e.recoverable = guard(func() error { e.dispatcher.RevokeAll(); return nil }) == nil
	}
	if cause == nil {
		e.background.Wait()
		return e.close(e.replica == nil || !e.replica.InDoubt())
	}
	// Closing the index is what ends a wait for its flush.
	_ = e.index.Close()
	e.background.Wait()
	_ = e.log.Close(false)
	return cause
}

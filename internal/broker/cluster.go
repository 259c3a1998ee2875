package broker

import (
	"context"
	"errors"
	"math"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/commit"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/logpb"
	"github.com/weirmq/weir/internal/queue"
)

// Cluster makes a broker one node of several. It holds the directory's lock. No method may block.
type Cluster interface {
	// Replicate starts committing. It is called each time the files are opened.
	Replicate(commit.Opening) commit.Replica
	// Lead gives the broker that serves for one term, and then nil.
	Lead(*Broker)
	// Fail says why the broker has stopped for good. It must still be closed.
	Fail(error)
}

// ErrDeposed ends every call on the broker of a term that is over. It matches api.ErrUnavailable and api.ErrClosed.
var ErrDeposed error = deposedError{}

type deposedError struct{}

func (deposedError) Error() string {
	return api.ErrUnavailable.Error() + ": this node leads its cluster no more; try again"
}
func (deposedError) Unwrap() []error { return []error{api.ErrUnavailable, api.ErrClosed} }

// errClosing refuses a call because of Close. In a cluster, another node takes over.
func (s *shared) errClosing() error {
	if s.opts.Cluster != nil {
		return ErrDeposed
	}
	return api.ErrClosed
}

// Term is the one in which a broker that was given to Lead serves.
func (b *Broker) Term() uint64 { return b.term }

func (e *engine) startReplica() {
	e.replica = e.opts.Cluster.Replicate(commit.Opening{
		Log: e.log, Term: e.q.Term(), Index: e.q.Index(), End: e.applied, Undecided: e.undecided,
		Members: e.q.Members(), Clean: e.clean, Sink: &e.inbox, Timing: &e.writes,
	})
	e.committer, e.undecided = e.replica, nil
	e.readClock()
	e.measureSpace()
}

// follow is the rest of a turn for a node that does not lead.
func (e *engine) follow() error {
	e.handleRequests()
	if e.mail.closing && !e.closing {
		e.closing = true
		e.cancelMove()
	}
	e.checkWaits()
	// A leader spares its index by admitting less, and a follower by applying less.
	if e.admissionDue = queue.Never; e.index.Behind() {
		e.admissionDue = e.after(pollPeriod)
	} else {
		e.replica.Applied(e.q.Index())
	}
	return e.endTurn()
}

// endTerm forgets all that a leader knows and a follower does not. Entries from unwritten on reached no node.
func (e *engine) endTerm(unwritten uint64) {
	if e.term == 0 {
		return
	}
	e.opts.Cluster.Lead(nil)
	e.unwritten = unwritten
	e.failWaiting(ErrDeposed)
	for s := range e.streams {
		s.End(ErrDeposed)
	}
	clear(e.streams)
	e.q.Observe(nil)
	e.tenure = tenure{}
	e.beginAdmitting()
	e.measureAt = 0
}

// keptFrom is the first segment that stays for other nodes' sake.
func (e *engine) keptFrom() uint64 {
	if e.replica == nil {
		return math.MaxUint64
	}
	return e.replica.Kept(e.shortBy() > 0)
}

// yieldsTo stops the engine if err is damage and other nodes can go on without
// this one, which is then rebuilt from them. It reports whether it did.
func (e *engine) yieldsTo(err error) bool {
	if e.replica == nil || !errors.Is(err, api.ErrCorrupt) || len(e.q.Members().Voters()) < 3 {
		return false
	}
	e.fault = err
	return true
}

// offerToYield is yieldsTo for a caller's goroutine. If the engine does stop, the caller must ask the next leader.
func (b *Broker) offerToYield(ctx context.Context, damage error) error {
	if b.opts.Cluster == nil {
		return nil
	}
	yielded, err := ask(ctx, b, func(e *engine, reply func(bool, error)) { reply(e.yieldsTo(damage), nil) })
	if yielded {
		return ErrDeposed
	}
	return err
}

// ChangeMembers commits what change makes of the members, unless that is nil. change
// runs on the engine once every earlier change has been applied, as Raft requires.
func (b *Broker) ChangeMembers(ctx context.Context, change func(*logpb.Members) (*logpb.Members, error)) error {
	var refusal error
	changed, err := ask(ctx, b, func(e *engine, reply func(bool, error)) {
		answer := func(err error) { reply(true, err) }
		e.await(ctx, answer, func() bool {
			if e.q.Index() < e.membersIndex {
				return false
			}
			if next, err := change(e.q.Members()); next == nil || err != nil {
				refusal, e.openEntry().urgent = err, true
				reply(false, nil)
			} else {
				e.proposeMembers(next, answer)
			}
			return true
		})
	})
	if changed || err != nil {
		return err
	}
	// A leader that has been replaced judges by old members, so even this answer waits for an entry to commit.
	_, err = read(ctx, b, func(*engine) (struct{}, error) { return struct{}{}, refusal })
	return err
}

// proposeMembers puts them first in an entry, where a Replica can find them.
func (e *engine) proposeMembers(m *logpb.Members, done func(error)) {
	if e.open != nil {
		e.seal()
	}
	e.propose(&logpb.Control{Command: &logpb.Control_Members{Members: m}}, func(out *queue.Outcome) { done(out.Err) })
	e.open.Kind, e.membersIndex = commitlog.Members, e.nextIndex
	e.seal()
}

// WindDown hands out nothing more in this term, and returns once all that was handed out is settled.
func (b *Broker) WindDown(ctx context.Context) error {
	_, err := ask(ctx, b, func(e *engine, reply func(struct{}, error)) {
		e.await(ctx, func(err error) { reply(struct{}{}, err) }, func() bool {
			settled := e.dispatcher.WindDown()
			if settled {
				reply(struct{}{}, nil)
			}
			return settled
		})
	})
	return err
}

// Copy is a backup for another node, to be read with ReadBackup.
type Copy struct {
	Session     uint64
	Term, Index uint64 // Of its last entry.
}

// BeginCopy begins a backup for a member, which leaves out the segments that it holds. A follower can make one too.
func (b *Broker) BeginCopy(ctx context.Context, member uint64, held []commitlog.Extent) (Copy, error) {
	return ask(ctx, b, func(e *engine, reply func(Copy, error)) {
		e.await(ctx, func(err error) { reply(Copy{}, err) }, func() bool {
			// A checkpoint may be deleting segments.
			if e.checkpointing || e.q.Members().ByID(member) == nil {
				return false
			}
			e.commit() // So that the copy opens at its last entry, with no leader's word for it.
			res, err := e.beginBackup(held)
			reply(Copy{res.GetSession(), e.q.Term(), e.q.Index()}, err)
			return true
		})
	})
}

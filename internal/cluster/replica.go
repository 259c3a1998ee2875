package cluster

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/weirmq/weir/internal/commit"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
)

const (
	messageBytes = 1 << 20
	// What may be on its way to one follower.
	inflightMessages, inflightBytes = 1024, 16 << 20
	// maxUncommittedBytes is a backstop: the broker stops publishes far sooner.
	maxUncommittedBytes = 2 * commitlog.MaxPayloadBytes
	// Packets are dropped while this much waits for the disk.
	maxWaitingBytes = 4 * inflightBytes
)

// replica implements commit.Replica with Raft. One goroutine steps Raft and writes
// the log, so a leader whose disk hangs falls silent and is replaced.
type replica struct {
	node   *Node
	id     uint64
	sink   commit.Sink
	timing *commit.Timing
	opened struct {
		last lastEntry
		end  commitlog.Position
	}
	wake chan struct{}
	done chan struct{}

	applied, turns atomic.Uint64 // The broker's.
	kept, lent     atomic.Uint64 // Segments: for every node, and for those that have just had a copy.
	mandate        mandate
	starved        atomic.Bool // It waits for applied to rise.

	mu    sync.Mutex
	inbox inbox
	term  term

	// These belong to the goroutine.
	raft   *raft.RawNode
	store  *storage
	routes map[uint64]string // Of senders that this node does not yet know as members.
	// probing lets an append with no entries through: Raft may be asking a follower where its log ends.
	probing bool
	// changingTicks is above zero for a while after a change of members, whose commit followers need to hear of at once.
	changingTicks int
	handing
	leadership
	doubt doubt
	watch watch
}

// inbox is all that has come since the goroutine last looked.
type inbox struct {
	messages  []received
	bytes     int
	proposals []commitlog.Frame
	calls     []func()
	closing   bool
}

type received struct {
	*raftpb.Message
	address string
}

func startReplica(n *Node, o commit.Opening) *replica {
	r := &replica{
		node: n, id: n.identity.ID, sink: o.Sink, timing: o.Timing, store: newStorage(&o, n.identity), routes: map[uint64]string{},
		wake: make(chan struct{}, 1), done: make(chan struct{}),
	}
	r.opened.last, r.opened.end, r.handed = lastEntry{o.Term, o.Index}, o.End, o.Index
	r.applied.Store(o.Index)
	r.mandate.epoch = time.Now()
	if !o.Clean {
		r.beginDoubt()
	}
	r.checkMember()
	r.reckonKept()
	r.publish(raft.None, max(n.identity.Term, r.store.last.term))
	go func() {
		defer close(r.done)
		err := datadir.Guard(r.loop)
		r.end(cmp.Or(r.store.fault, err))
	}()
	return r
}

func (r *replica) post(change func(*inbox)) {
	r.mu.Lock()
	change(&r.inbox)
	r.mu.Unlock()
	offer(r.wake, struct{}{})
}

// Propose implements commit.Committer. Raft copies the entry before the broker has it back.
func (r *replica) Propose(e *commit.Entry) {
	f := e.Frame
	r.post(func(in *inbox) {
		if t := &r.term; f.Term == t.number && t.heir == 0 {
			in.proposals, t.next = append(in.proposals, f), f.Index+1
		}
	})
}

// Sync implements commit.Committer. All that is committed is synced already.
func (*replica) Sync() {}

// Close implements commit.Committer.
func (r *replica) Close() {
	r.post(func(in *inbox) { in.closing = true })
	<-r.done
}

// Applied implements commit.Replica.
func (r *replica) Applied(index uint64) {
	if r.turns.Add(1); r.applied.Swap(index) != index && r.starved.Load() {
		offer(r.wake, struct{}{})
	}
}

// Kept implements commit.Replica.
func (r *replica) Kept(diskShort bool) uint64 {
	if diskShort {
		return r.lent.Load()
	}
	return r.kept.Load()
}

// Room implements commit.Replica.
func (r *replica) Room() int64 { return r.node.roster.room() }

func (r *replica) receive(m *raftpb.Message, address string, size int) {
	r.post(func(in *inbox) {
		if in.bytes < maxWaitingBytes {
			in.messages, in.bytes = append(in.messages, received{m, address}), in.bytes+size+256
		}
	})
}

// run calls fn on the goroutine, and reports whether it did. If ctx ends first, it still may.
func (r *replica) run(ctx context.Context, fn func()) bool {
	ran := make(chan struct{})
	r.post(func(in *inbox) { in.calls = append(in.calls, func() { fn(); close(ran) }) })
	select {
	case <-ran:
		return true
	case <-r.done:
	case <-ctx.Done():
	}
	return false
}

// startRaft begins as a follower, from what is stored.
func (r *replica) startRaft() (err error) {
	r.raft, err = raft.NewRawNode(&raft.Config{
		ID: r.id, Storage: r.store, Applied: r.store.committed, Logger: raftLogger{r.node.log},
		ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks,
		PreVote: true, CheckQuorum: true, StepDownOnRemoval: true, DisableProposalForwarding: true,
		// The broker makes one change at a time, and Raft would swap the entry for an empty one where it disagreed.
		DisableConfChangeValidation: true,
		MaxSizePerMsg:               messageBytes, MaxCommittedSizePerReady: handedBytes, MaxUncommittedEntriesSize: maxUncommittedBytes,
		MaxInflightMsgs: inflightMessages, MaxInflightBytes: inflightBytes,
	})
	if err == nil && r.alone() {
		err = r.raft.Campaign()
	}
	return err
}

func (r *replica) alone() bool {
	voters := r.store.members.Voters()
	return len(voters) == 1 && voters[0] == r.id
}

func (r *replica) loop() error {
	if err := r.store.checkWhole(); err != nil {
		return err
	}
	if err := r.startRaft(); err != nil {
		return err
	}
	ticker := time.NewTicker(r.node.opts.Tick)
	defer ticker.Stop()
	var in inbox
	for ticks := 0; !in.closing; {
		if err := r.advance(); err != nil {
			return err
		}
		ticked := false
		select {
		case <-r.wake:
		case <-ticker.C:
			ticked = true
		}
		clear(in.messages)
		clear(in.proposals)
		r.mu.Lock()
		in, r.inbox = r.inbox, inbox{messages: in.messages[:0], proposals: in.proposals[:0]}
		r.mu.Unlock()
		for _, m := range in.messages {
			if err := r.step(m); err != nil {
				return err
			}
		}
		r.propose(in.proposals)
		for _, call := range in.calls {
			call()
		}
		if ticked { // After the messages, which may be from a leader that it would give up on.
			ticks++
			r.tick(ticks)
		}
	}
	return nil
}

func (r *replica) tick(count int) {
	r.raft.Tick()
	r.changingTicks = max(r.changingTicks-1, 0)
	r.renewLapse()
	if count%standingTicks == 0 {
		r.store.forget(r.store.log.Trimmed(), r.applied.Load())
		r.reckonKept()
		r.resolveDoubt()
		r.watchBroker()
	}
}

// step first catches what Raft would panic on, or must not see.
func (r *replica) step(m received) error {
	from, current := m.GetFrom(), r.raft.BasicStatus().GetTerm()
	if r.store.members.ByID(from) == nil {
		if len(r.routes) > maxMembers {
			clear(r.routes)
		}
		r.routes[from] = m.address
	}
	r.noteContact(m.Message, current)
	switch m.GetType() {
	case raftpb.MsgHeartbeat:
		if m.GetTerm() >= current && m.GetCommit() > r.store.last.index {
			return fmt.Errorf("%w: it ends at %d, and not at %d or later", errForgot, r.store.last.index, m.GetCommit())
		}
	case raftpb.MsgSnap:
		if begins := m.GetSnapshot().GetMetadata(); !r.store.has(lastEntry{begins.GetTerm(), begins.GetIndex()}) {
			offer(r.node.behind, struct{}{})
		}
		return nil
	case raftpb.MsgVote, raftpb.MsgPreVote:
		if !r.mayElect(lastEntry{m.GetLogTerm(), m.GetIndex()}) || r.mayOweMandate(m.Message) {
			return nil
		}
	case raftpb.MsgTimeoutNow:
		if !r.mayStand() {
			return nil
		}
	case raftpb.MsgApp:
		if m.GetTerm() >= current && r.store.contradicts(m.Message) {
			return errDiverged
		}
	case raftpb.MsgAppResp, raftpb.MsgHeartbeatResp, raftpb.MsgVoteResp, raftpb.MsgPreVoteResp:
	default:
		return nil
	}
	if m.GetType() == raftpb.MsgHeartbeatResp {
		r.noteAnswer(m.Message)
	}
	r.probing = r.probing || m.GetType() == raftpb.MsgHeartbeatResp || m.GetReject()
	_ = r.raft.Step(m.Message) // It refuses only an answer from a node that is no member.
	return nil
}

// propose gives Raft the entries of the term, whose indexes the broker has counted for itself.
func (r *replica) propose(frames []commitlog.Frame) {
	status := r.raft.BasicStatus()
	var entries []*raftpb.Entry
	for i := range frames {
		if f := &frames[i]; status.RaftState == raft.StateLeader && f.Term == status.GetTerm() && f.Term != r.faltered {
			entries = append(entries, entryOf(f))
		}
	}
	if len(entries) == 0 {
		return
	}
	if err := r.raft.Step(&raftpb.Message{Type: raftpb.MsgProp.Enum(), From: new(r.id), Entries: entries}); err != nil {
		r.faltered = status.GetTerm() // Later ones would take their indexes.
		r.follow()
	}
}

// end tells the broker of a failure.
func (r *replica) end(err error) {
	r.publish(raft.None, r.store.identity.Term)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopLapse()
	if err != nil {
		r.sink.Depose(err, r.term.next)
	}
	r.term = term{}
	r.node.roster.grant(0)
}

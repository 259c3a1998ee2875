package cluster

import (
	"cmp"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/weirmq/weir/internal/cluster/peerpb"
	"github.com/weirmq/weir/internal/commit"
)

// handedBytes bounds what the broker has been handed and has yet to apply.
const handedBytes = 16 << 20

// handing is the committed entries on their way to the broker.
type handing struct {
	handed    uint64
	unapplied []batch
	bytes     int
}

type batch struct {
	last  uint64
	bytes int
}

// advance does all that Raft asks for, and all that follows from it.
func (r *replica) advance() error {
	for more := true; more; more = r.raft.HasReady() {
		if r.raft.HasReady() {
			rd := r.raft.Ready()
			if err := r.handle(&rd); err != nil {
				return err
			}
			r.raft.Advance(rd)
		}
		if err := cmp.Or(r.store.fault, r.handOn(r.store.committed)); err != nil {
			return err
		}
		if err := r.reviewLeadership(); err != nil {
			return err
		}
	}
	r.probing = false
	status := r.raft.BasicStatus()
	r.store.shed(r.unwanted(&status))
	r.publish(status.Lead, status.GetTerm())
	return nil
}

func (r *replica) handle(rd *raft.Ready) error {
	if r.store.fault != nil {
		return r.store.fault
	}
	status := r.raft.BasicStatus()
	r.checkTerm(&status)
	if err := r.store.identity.promise(status.GetTerm(), status.GetVote()); err != nil {
		return err
	}
	// What was committed already need not wait for this sync.
	stored := len(rd.CommittedEntries)
	for len(rd.Entries) > 0 && stored > 0 && rd.CommittedEntries[stored-1].GetIndex() >= rd.Entries[0].GetIndex() {
		stored--
	}
	if err := r.commit(rd.CommittedEntries[:stored]); err != nil {
		return err
	}
	// A leader's entries go to the followers while it writes them itself. All else is a promise, and waits for the disk.
	early := func(m *raftpb.Message) bool {
		return m.GetType() == raftpb.MsgApp || m.GetType() == raftpb.MsgHeartbeat
	}
	for _, m := range rd.Messages {
		if early(m) {
			r.send(m)
		}
	}
	if err := r.write(rd.Entries, status.GetCommit()); err != nil {
		return err
	}
	for _, m := range rd.Messages {
		if !early(m) {
			r.send(m)
		}
	}
	return r.commit(rd.CommittedEntries[stored:])
}

func (r *replica) write(entries []*raftpb.Entry, committed uint64) (err error) {
	if len(entries) == 0 {
		return nil
	}
	r.timing.Begin()
	defer func() { r.timing.End(err == nil) }()
	for _, e := range entries {
		f, err := frameOf(e)
		if err != nil {
			return err
		}
		if e.GetType() != raftpb.EntryNormal {
			r.changingTicks = electionTicks
		}
		if err := r.store.append(&f, committed); err != nil {
			return err
		}
	}
	return r.store.log.Sync()
}

// commit takes entries that are committed and synced here.
func (r *replica) commit(entries []*raftpb.Entry) error {
	for _, e := range entries {
		if r.store.committed = e.GetIndex(); e.GetType() == raftpb.EntryNormal {
			continue
		}
		if err := r.changeMembers(e); err != nil {
			return err
		}
	}
	return r.handOn(r.store.committed)
}

func (r *replica) changeMembers(e *raftpb.Entry) error {
	old := r.store.members
	members, err := membersIn(e)
	if err != nil || members.GetCluster() != old.GetCluster() { // It is from before the directory was detached.
		return err
	}
	if err := r.store.identity.remember(e.GetIndex()); err != nil {
		return err
	}
	r.store.members = members
	for _, change := range changesBetween(old, members) {
		r.raft.ApplyConfChange(&raftpb.ConfChangeV2{Changes: []*raftpb.ConfChangeSingle{change}})
		r.logChange(change, cmp.Or(members.ByID(change.GetNodeId()), old.ByID(change.GetNodeId())).GetAddress())
	}
	r.checkMember()
	r.reckonKept()
	status := r.raft.BasicStatus()
	r.publish(status.Lead, status.GetTerm()) // Before whoever asked for the change hears of it.
	return nil
}

func (r *replica) checkMember() {
	if r.store.members.ByID(r.id) == nil {
		offer(r.node.endings, errRemoved)
	}
}

func (r *replica) logChange(change *raftpb.ConfChangeSingle, address string) {
	what := map[raftpb.ConfChangeType]string{
		raftpb.ConfChangeAddLearnerNode: "weir's cluster has a new node, which is catching up",
		raftpb.ConfChangeAddNode:        "weir's cluster has given a node its vote",
		raftpb.ConfChangeRemoveNode:     "weir's cluster has dropped a node",
	}
	r.node.log.Info(what[change.GetType()], "node", address, "id", hex(change.GetNodeId()))
}

// handOn gives the broker the committed entries that it has room for. The rest wait in the log.
func (r *replica) handOn(committed uint64) error {
	r.starved.Store(true) // Before applied is read, so that no rise goes unseen.
	for applied := r.applied.Load(); len(r.unapplied) > 0 && r.unapplied[0].last <= applied; {
		r.bytes, r.unapplied = r.bytes-r.unapplied[0].bytes, r.unapplied[1:]
	}
	for r.handed < committed && r.bytes < handedBytes {
		frames, err := r.store.frames(r.handed+1, committed+1, messageBytes)
		if err != nil {
			return err
		}
		entries, b := make([]*commit.Entry, len(frames)), batch{last: frames[len(frames)-1].Index}
		for i := range frames {
			entries[i], b.bytes = &commit.Entry{Frame: frames[i]}, b.bytes+weight(&frames[i])
		}
		r.handed, r.bytes, r.unapplied = b.last, r.bytes+b.bytes, append(r.unapplied, b)
		r.sink.Committed(entries, b.last)
	}
	r.starved.Store(r.handed < committed)
	return nil
}

func (r *replica) send(m *raftpb.Message) {
	switch m.GetType() {
	case raftpb.MsgPreVote, raftpb.MsgVote:
		if !r.mayStand() {
			return
		}
	case raftpb.MsgHeartbeat:
		r.mandate.stamp(m)
	case raftpb.MsgApp:
		// One that only tells of a commit would double the packets. The next entry or heartbeat tells of it too.
		if len(m.GetEntries()) == 0 && !r.probing && r.changingTicks == 0 {
			return
		}
	case raftpb.MsgSnap:
		// Raft goes back to probing, and so tells the follower again until it has its copy.
		defer r.raft.ReportSnapshot(m.GetTo(), raft.SnapshotFinish)
	}
	if address := r.addressOf(m.GetTo()); address != "" {
		r.node.send(address, &peerpb.Packet{}, m)
	}
}

// addressOf also knows a node that joined while this one was away, once that has spoken.
func (r *replica) addressOf(id uint64) string {
	return cmp.Or(r.store.members.ByID(id).GetAddress(), r.routes[id])
}

func (r *replica) publish(leader, term uint64) {
	s := r.store
	r.node.roster.setMarks(marks{
		members: s.members, leader: leader, leaderAt: r.addressOf(leader), term: term, last: s.last, commit: s.committed, applied: r.applied.Load(),
	})
}

package cluster

import "go.etcd.io/raft/v3"

// stallTicks is how long a leader's broker may be stuck, or behind, before another node is given the lead.
const stallTicks = 50

// watch is how the broker has fared while this node leads. Raft alone would keep
// a leader whose log is quick to answer, whether or not anybody is served.
type watch struct {
	turns   uint64 // The replica's, at the last look.
	stalled int    // Ticks.
}

// watchBroker is for every standingTicks.
func (r *replica) watchBroker() {
	status, turns := r.raft.BasicStatus(), r.turns.Load()
	if status.RaftState != raft.StateLeader {
		r.watch = watch{turns: turns}
		return
	}
	if r.served == status.GetTerm() && r.applied.Load() >= r.ledFrom && turns != r.watch.turns {
		r.watch = watch{turns: turns}
	} else {
		r.watch.stalled += standingTicks
	}
	r.sink.Committed(nil, r.handed) // So that an idle broker takes a turn.
	if r.watch.stalled < stallTicks {
		return
	}
	f := r.node.roster.read()
	if heir, err := r.node.chooseHeir(&f, ""); err == nil {
		r.node.log.Warn("weir hands over the lead of its cluster, since this node is stuck or far behind; look to its disk", "to", f.members.ByID(heir).GetAddress())
		r.watch.stalled = 0
		r.follow()
		r.raft.TransferLeader(heir)
	}
}

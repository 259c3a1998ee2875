package cluster

import (
	"time"

	"go.etcd.io/raft/v3"
)

// A node in doubt waits the first of these for voters that it has not heard from,
// and the second for one that is there to open its files and be elected.
const absentTicks, doubtTicks = 100, 200

// doubt follows an unclean stop. Damage to the last write looks like a torn tail, and is cut,
// so the log may lack an entry that the node had acknowledged. A vote by Raft's rule alone could
// then elect a leader without it. A node in doubt votes only for a log that no voter's is ahead of.
type doubt struct {
	since time.Time // Zero if there is none.
	// caughtUpAt is the end of a leader's log, as first heard.
	caughtUpAt uint64
}

func (r *replica) mayStand() bool { return !r.node.resigned.Load() && r.mayElect(r.store.last) }

// InDoubt implements commit.Replica.
func (r *replica) InDoubt() bool { return time.Since(r.doubt.since) < r.node.ticks(doubtTicks) }

func (r *replica) mayElect(candidate lastEntry) bool {
	if !r.InDoubt() {
		return true
	}
	awaitsAbsent := time.Since(r.doubt.since) < r.node.ticks(absentTicks)
	for _, id := range r.store.members.Voters() {
		h, reachable := r.node.roster.from(id)
		if id != r.id && (reachable || awaitsAbsent) && (!h.GetHasLog() || candidate.before(lastEntry{h.GetLastTerm(), h.GetLastIndex()})) {
			return false
		}
	}
	return true
}

// resolveDoubt ends it early, once the node has all that a leader had after the stop.
func (r *replica) resolveDoubt() {
	leader := r.raft.BasicStatus().Lead
	if !r.InDoubt() || leader == raft.None {
		return
	}
	if h, _ := r.node.roster.from(leader); r.doubt.caughtUpAt == 0 {
		r.doubt.caughtUpAt = h.GetLastIndex()
	}
	if leader == r.id || r.doubt.caughtUpAt != 0 && r.store.committed >= r.doubt.caughtUpAt {
		r.doubt = doubt{}
	}
}

package cluster

import (
	"slices"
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
	// challenge tells a Standing from since then from one that is late.
	challenge uint64
	// caughtUpAt is the end of a leader's log, as first heard.
	caughtUpAt uint64
}

func (r *replica) beginDoubt() {
	r.doubt = doubt{since: time.Now(), challenge: newID()}
	r.node.challenge.Store(r.doubt.challenge)
}

// freshLast returns the end of a node's log, if it has told that since the doubt began.
func (d *doubt) freshLast(h hearing) (last lastEntry, ok bool) {
	return lastEntry{h.GetLastTerm(), h.GetLastIndex()}, h.GetHasLog() && slices.Contains(h.GetAnswers(), d.challenge)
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
		if last, ok := r.doubt.freshLast(h); id != r.id && (reachable || awaitsAbsent) && (!ok || candidate.before(last)) {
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
	h, _ := r.node.roster.from(leader)
	if last, ok := r.doubt.freshLast(h); ok && r.doubt.caughtUpAt == 0 {
		r.doubt.caughtUpAt = last.index
	}
	if leader == r.id || r.doubt.caughtUpAt != 0 && r.store.committed >= r.doubt.caughtUpAt {
		r.doubt = doubt{}
	}
}

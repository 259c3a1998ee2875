package cluster

import (
	"encoding/binary"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3/raftpb"
)

// mandateTicks is less than a follower waits, after a heartbeat, before it helps to elect another.
const mandateTicks = electionTicks - 2

// A mandate is the time for which a leader knows that there is no other. A hand-out takes no
// commit, so without one a leader that is cut off could deliver what the next has finished.
//
// It runs from when a heartbeat was sent, which the answer repeats, since an answer may be late.
type mandate struct {
	epoch    time.Time
	until    atomic.Int64             // Since the epoch.
	answered map[uint64]time.Duration // When the last heartbeat that each node has answered was sent.
}

// Unrivalled implements commit.Replica.
func (r *replica) Unrivalled() bool { return int64(r.mandate.now()) < r.mandate.until.Load() }

// mayOweMandate reports whether a vote must wait, since this node may have answered a heartbeat just before it
// started. A candidate that the leader itself has named says so in the context.
func (r *replica) mayOweMandate(request *raftpb.Message) bool {
	return len(request.GetContext()) == 0 && r.mandate.now() < r.node.ticks(mandateTicks)
}

func (m *mandate) now() time.Duration { return time.Since(m.epoch) }

func (m *mandate) stamp(heartbeat *raftpb.Message) {
	heartbeat.Context = binary.BigEndian.AppendUint64(nil, uint64(m.now()))
}

// noteAnswer takes the stamp out again, which Raft would take for a read of its own.
func (r *replica) noteAnswer(answer *raftpb.Message) {
	m, from, stamp := &r.mandate, answer.GetFrom(), answer.GetContext()
	if answer.Context = nil; len(stamp) == 8 && m.answered != nil && answer.GetTerm() == r.served && r.store.members.ByID(from) != nil {
		m.answered[from] = max(m.answered[from], time.Duration(binary.BigEndian.Uint64(stamp)))
	}
}

// renewMandate counts the start of the term, and a change of voters, as answers: a majority has just committed those.
func (r *replica) renewMandate() {
	m, voters := &r.mandate, r.store.members.Voters()
	if r.alone() {
		m.until.Store(math.MaxInt64)
		return
	}
	sent := make([]time.Duration, len(voters))
	for i, id := range voters {
		if sent[i] = max(m.answered[id], r.since.Sub(m.epoch)); id == r.id {
			sent[i] = m.now()
		}
	}
	slices.Sort(sent)
	m.until.Store(int64(sent[(len(voters)-1)/2] + r.node.ticks(mandateTicks)))
}

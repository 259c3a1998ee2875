package cluster

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
)

// term is the one in which the broker may propose. The replica's lock guards it.
type term struct {
	number uint64 // Zero if there is none.
	next   uint64 // The index after the last that was taken.
	heir   uint64 // Once set, no more are taken.
	lapse  *time.Timer
}

// leadership is the goroutine's side of that.
type leadership struct {
	served   uint64 // The last term that the broker was given.
	ledFrom  uint64 // Its first entry.
	faltered uint64 // The last in which Raft refused an entry.
	leader   uint64 // As last logged.
	contact  map[uint64]time.Time
	since    time.Time // When the broker was given its term, or the voters last changed.
	voters   int
}

func (r *replica) currentTerm() term {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.term
}

// follow ends the broker's term, if it has one. Any goroutine may call it.
func (r *replica) follow() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.followLocked()
}

func (r *replica) followLocked() {
	if r.term.number != 0 {
		r.stopLapse()
		r.sink.Follow(r.term.next)
		r.term = term{}
		r.node.roster.grant(0) // The broker may be too stuck to say so.
	}
}

// checkTerm must come before the broker is handed another leader's entry.
func (r *replica) checkTerm(status *raft.BasicStatus) {
	if status.RaftState != raft.StateLeader || status.GetTerm() != r.served {
		r.follow()
	}
}

// reviewLeadership keeps the broker's term in step with Raft's.
func (r *replica) reviewLeadership() error {
	status := r.raft.BasicStatus()
	r.checkTerm(&status)
	r.logLeader(&status)
	if status.RaftState != raft.StateLeader || r.raft.HasReady() {
		return nil
	}
	switch t, last := r.currentTerm(), r.store.last; {
	case r.served != status.GetTerm():
		// Once its own first entry is committed, so is all that any leader before it confirmed.
		if r.handed == last.index && last.term == status.GetTerm() {
			r.lead(last)
		}
	case t.number == 0 && status.LeadTransferee == raft.None:
		// The broker has given up this term, and leases are told apart by term, so it needs another.
		r.callElection(status.GetTerm())
		return r.startRaft()
	case t.heir != 0 && r.handed+1 == t.next:
		r.follow()
		r.raft.TransferLeader(t.heir)
	}
	return nil
}

// callElection has the follower that is furthest along stand at once. Those that still hear this node would wait a whole timeout.
func (r *replica) callElection(term uint64) {
	var heir, match uint64
	r.raft.WithProgress(func(id uint64, kind raft.ProgressType, p tracker.Progress) {
		if id != r.id && kind == raft.ProgressTypePeer && p.Match >= match {
			heir, match = id, p.Match
		}
	})
	r.send(&raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: new(r.id), To: &heir, Term: &term})
}

func (r *replica) lead(last lastEntry) {
	r.served, r.ledFrom, r.contact, r.voters = last.term, last.index+1, map[uint64]time.Time{}, 0
	r.mandate.answered = map[uint64]time.Duration{}
	r.mu.Lock()
	r.term.number, r.term.next = last.term, last.index+1
	r.node.roster.grant(last.term)
	r.sink.Lead(last.term, last.index+1)
	r.mu.Unlock()
	r.renewLapse()
}

// handOver takes no more entries, and gives the lead away once those that were taken are committed.
func (r *replica) handOver(heir uint64) {
	r.post(func(in *inbox) {
		if r.term.number != 0 {
			r.term.heir = heir
		} else {
			in.calls = append(in.calls, func() { r.raft.TransferLeader(heir) })
		}
	})
}

func (r *replica) logLeader(status *raft.BasicStatus) {
	switch status.Lead {
	case r.leader:
	case raft.None:
		r.node.log.Info("weir's cluster has lost its leader", "term", status.GetTerm())
	default:
		r.node.log.Info("weir's cluster has a leader", "leader", r.addressOf(status.Lead), "term", status.GetTerm(), "this_node", status.Lead == r.id)
	}
	r.leader = status.Lead
}

func (r *replica) noteContact(m *raftpb.Message, current uint64) {
	if current == r.served && m.GetTerm() == current && r.contact != nil && r.store.members.ByID(m.GetFrom()) != nil {
		r.contact[m.GetFrom()] = time.Now()
	}
}

// renewLapse sets the term to end lapseTicks after a majority was last heard from. Raft's
// own check counts ticks, which stand still while the process is frozen or its disk hangs.
func (r *replica) renewLapse() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.term.number != 0 {
		defer r.renewMandate()
	}
	if r.stopLapse(); r.term.number == 0 || r.alone() {
		r.voters = 0
		return
	}
	voters, now := r.store.members.Voters(), time.Now()
	if len(voters) != r.voters {
		r.voters, r.since = len(voters), now
	}
	silences := make([]time.Duration, len(voters))
	for i, id := range voters {
		if id != r.id {
			silences[i] = min(now.Sub(r.contact[id]), now.Sub(r.since))
		}
	}
	slices.Sort(silences)
	number := r.term.number
	r.term.lapse = time.AfterFunc(r.node.ticks(lapseTicks)-silences[len(voters)/2], func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.term.number == number {
			r.node.log.Warn("weir stops leading its cluster, since it has not heard from a majority", "term", number)
			r.followLocked()
		}
	})
}

// stopLapse needs the lock.
func (r *replica) stopLapse() {
	if r.term.lapse != nil {
		r.term.lapse.Stop()
	}
}

// unwanted returns the last entry that neither the broker nor a follower still needs.
func (r *replica) unwanted(status *raft.BasicStatus) uint64 {
	index := r.handed
	if status.RaftState == raft.StateLeader {
		r.raft.WithProgress(func(_ uint64, _ raft.ProgressType, p tracker.Progress) { index = min(index, p.Match) })
	}
	return index
}

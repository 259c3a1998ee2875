package cluster

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/cluster/peerpb"
	"github.com/weirmq/weir/internal/logpb"
)

// roster is what a node knows of itself and of the others. Any goroutine may use it.
type roster struct {
	tick time.Duration

	mu sync.Mutex
	facts
	role      Role
	changed   chan struct{}
	heard     map[uint64]hearing
	commits   timeline
	ledTerm   uint64      // The last that is known to have had a leader.
	takeovers []time.Time // When each later one was first seen to.
}

// facts is the part of a roster that can be copied.
type facts struct {
	cluster, id uint64
	enlisted    bool // It has been in a cluster, though it may not know which.
	self        string
	// contacts are the members' addresses, as a node with no log was told them.
	contacts []string
	marks
	granted           uint64
	tenure            *tenure
	misplacedAt       time.Time // When a message last came for another member.
	misplacedAs       string
	problem           string // Why it has no log.
	copied, copyTotal int64
}

// marks is how a replica stands. members is nil while there is none.
type marks struct {
	members         *logpb.Members
	leader, term    uint64
	leaderAt        string // Its address, even if members does not have it yet.
	last            lastEntry
	commit, applied uint64
}

// hearing is the last Standing from a node.
type hearing struct {
	*peerpb.Standing
	at     time.Time
	commit uint64 // This node's, at the time.
}

func newRoster(tick time.Duration) *roster {
	r := &roster{tick: tick, changed: make(chan struct{}), heard: map[uint64]hearing{}}
	r.role.Changed, r.problem = r.changed, "this node is starting"
	return r
}

func (r *roster) read() facts {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.facts
}

// update changes the facts, and the role with them.
func (r *roster) update(change func(*facts)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.facts)
	r.noteLeader()
	r.self = cmp.Or(r.members.ByID(r.id).GetAddress(), r.self)
	role := Role{Self: r.self, Leader: r.leaderAt, Changed: r.changed}
	if r.tenure != nil && !r.forming() {
		role.Broker = r.tenure
	}
	if role != r.role {
		close(r.changed)
		r.changed = make(chan struct{})
		r.role, r.role.Changed = role, r.changed
	}
}

// noteLeader needs the lock.
func (r *roster) noteLeader() {
	if r.leader == 0 || r.term == r.ledTerm {
		return
	}
	if r.ledTerm != 0 {
		r.takeovers = append(r.recentTakeovers(), time.Now())
	}
	r.ledTerm = r.term
}

// recentTakeovers needs the lock.
func (r *roster) recentTakeovers() []time.Time {
	r.takeovers = slices.DeleteFunc(r.takeovers, func(at time.Time) bool { return time.Since(at) > 10*time.Minute })
	return r.takeovers
}

func (r *roster) leaderChanges() uint32 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return uint32(len(r.recentTakeovers()))
}

// forming reports whether a new cluster still lacks the voters to serve with.
func (f *facts) forming() bool { return f.members.GetAwaitedVoters() > 0 }

func (r *roster) become(cluster, id uint64, enlisted bool) {
	r.update(func(f *facts) { f.cluster, f.id, f.enlisted = cluster, id, enlisted })
}

// grant says in which term the node may serve, if any.
func (r *roster) grant(term uint64) { r.update(func(f *facts) { f.granted, f.tenure = term, nil }) }

func (r *roster) setTenure(t *tenure) {
	r.update(func(f *facts) {
		if f.tenure = nil; t != nil && t.broker.Term() == f.granted {
			f.tenure = t
		}
	})
}

func (r *roster) setMarks(m marks) { r.update(func(f *facts) { f.marks = m }) }

// setProblem reports whether it is a new one.
func (r *roster) setProblem(problem string) (changed bool) {
	r.update(func(f *facts) { f.problem, changed = problem, problem != f.problem })
	return changed
}

func (r *roster) setProgress(copied, total int64) {
	r.update(func(f *facts) { f.copied, f.copyTotal = copied, total })
}

// addContact is for a node that speaks to this one as a member, which this one may have forgotten that it is.
func (r *roster) addContact(address string) {
	r.update(func(f *facts) {
		if len(f.contacts) < maxMembers && !slices.Contains(f.contacts, address) && CheckAddress(address) == nil {
			f.contacts = append(slices.Clip(f.contacts), address)
		}
	})
}

// loseLog keeps only the addresses of the members.
func (r *roster) loseLog() {
	r.update(func(f *facts) {
		f.contacts, f.marks, f.problem = f.addresses(), marks{}, "this node is reopening its files"
	})
}

func (f *facts) addresses() []string {
	if f.members == nil {
		return f.contacts
	}
	return addressesOf(f.members)
}

func addressesOf(m *logpb.Members) (addresses []string) {
	for _, member := range m.GetMembers() {
		addresses = append(addresses, member.GetAddress())
	}
	return addresses
}

func (r *roster) hear(id uint64, s *peerpb.Standing) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.heard) > 4*maxMembers {
		maps.DeleteFunc(r.heard, func(id uint64, _ hearing) bool { return r.members.ByID(id) == nil })
	}
	r.heard[id] = hearing{s, time.Now(), r.commit}
}

// challenges returns the last that was heard from each node.
func (r *roster) challenges() (all []uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, h := range r.heard {
		if c := h.GetChallenge(); c != 0 {
			all = append(all, c)
		}
	}
	return all
}

// from returns what was last heard from a node, and whether that was lately.
func (r *roster) from(id uint64) (h hearing, reachable bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	h, ok := r.heard[id]
	return h, ok && time.Since(h.at) < silenceTicks*r.tick
}

// lagOf returns how far a node is behind. One that is reachable is judged as of when it spoke.
func (r *roster) lagOf(h hearing, reachable bool) (entries uint64, lag time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !reachable {
		h.at, h.commit = time.Now(), r.commit
	}
	if h.GetAppliedIndex() >= h.commit {
		return 0, 0
	}
	return h.commit - h.GetAppliedIndex(), r.commits.age(h.GetAppliedIndex()+1, h.at)
}

// noteCommit samples the commit index, for lagOf.
func (r *roster) noteCommit() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.commits.add(r.commit, time.Now())
}

// room returns the free disk that enough other voters have to make a majority with this one.
func (r *roster) room() int64 {
	f := r.read()
	voters := f.members.Voters()
	var free []int64
	for _, id := range voters {
		if h, reachable := r.from(id); reachable {
			free = append(free, h.GetDiskFreeBytes())
		}
	}
	others := len(voters) / 2
	if others == 0 || len(free) < others {
		return math.MaxInt64
	}
	slices.Sort(free)
	return free[len(free)-others]
}

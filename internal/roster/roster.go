// Package roster answers the questions that metrics, alerts, the doctor and people
// ask of a cluster's view. A nil view is that of no cluster.
package roster

import (
	"fmt"
	"strings"
	"time"

	"github.com/weirmq/weir/internal/plain"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

const (
	// LongLag is more than load alone puts a replica behind.
	LongLag = 10 * time.Second
	// UsualLeaderChanges is what a rolling restart of five nodes may cause.
	UsualLeaderChanges = 5
)

// Leads reports whether the view is the leader's own.
func Leads(v *weirv1.ClusterView) bool { return v.GetLeader() != "" && v.GetLeader() == v.GetSelf() }

// Serves reports whether clients of the view's node are served.
func Serves(v *weirv1.ClusterView) bool { return v.GetLeader() != "" && v.GetProblem() == "" }

// Problem says why they are not, and is "" if they are or there is no cluster.
func Problem(v *weirv1.ClusterView) string {
	if v != nil && v.GetLeader() == "" && v.GetProblem() == "" {
		return "the cluster has no leader"
	}
	return plain.WithoutKind(v.GetProblem())
}

// Find is nil if no node has the address.
func Find(v *weirv1.ClusterView, address string) *weirv1.Node {
	for _, n := range v.GetNodes() {
		if n.GetAddress() == address {
			return n
		}
	}
	return nil
}

// Member reports whether the view's own node belongs to the cluster, and knows its voters.
func Member(v *weirv1.ClusterView) bool {
	return Joined(Find(v, v.GetSelf())) && Count(v.GetNodes()).Voters > 0
}

// Joined reports whether a node is a member, with a vote or without.
func Joined(n *weirv1.Node) bool { return Votes(n) || n.GetRole() == weirv1.Node_ROLE_LEARNER }

// Votes reports whether a node counts towards a majority.
func Votes(n *weirv1.Node) bool {
	return n.GetRole() == weirv1.Node_ROLE_LEADER || n.GetRole() == weirv1.Node_ROLE_FOLLOWER
}

// Role is "leader", "follower", "learner" or "awaited".
func Role(n *weirv1.Node) string {
	return strings.ToLower(strings.TrimPrefix(n.GetRole().String(), "ROLE_"))
}

// The states of a node.
const (
	Well        = "well"
	Behind      = "behind"
	CatchingUp  = "catching up"
	Copying     = "copying"
	NotJoined   = "not joined"
	Unreachable = "unreachable"
)

// State is how a node fares, in a word or two.
func State(n *weirv1.Node) string {
	switch {
	case !Joined(n):
		return NotJoined
	case !n.GetReachable():
		return Unreachable
	case n.GetCopyTotalBytes() > 0:
		return Copying
	case !Votes(n):
		return CatchingUp
	case n.GetLag().AsDuration() > LongLag:
		return Behind
	}
	return Well
}

// Copied is the share of its copy that a node has.
func Copied(n *weirv1.Node) float64 {
	return min(float64(n.GetCopiedBytes())/float64(max(n.GetCopyTotalBytes(), 1)), 1)
}

// A Tally counts a cluster's voters.
type Tally struct{ Voters, Reachable int64 }

// Count tallies some nodes.
func Count(nodes []*weirv1.Node) (t Tally) {
	for _, n := range nodes {
		if Votes(n) {
			t.Voters++
			if n.GetReachable() {
				t.Reachable++
			}
		}
	}
	return t
}

// Majority is how many it takes to serve.
func (t Tally) Majority() int64 { return t.Voters/2 + 1 }

// Spare is how many more may fail. It is negative once too many have.
func (t Tally) Spare() int64 { return t.Reachable - t.Majority() }

// String is a sentence on how near the cluster is to stopping.
func (t Tally) String() string {
	verb := "are"
	if t.Reachable == 1 {
		verb = "is"
	}
	count := fmt.Sprintf("%d of %s %s reachable", t.Reachable, plain.Counted(t.Voters, "voter"), verb)
	switch spare := t.Spare(); {
	case spare < 0:
		return fmt.Sprintf("%s, and serving takes %d.", count, t.Majority())
	case spare > 0:
		return fmt.Sprintf("%s, so the cluster outlasts %s.", count, plain.Counted(spare, "failure"))
	case t.Reachable < t.Voters:
		return count + ", so one more failure stops the cluster."
	}
	return count + ", so one failure stops the cluster."
}

package alert

import (
	"fmt"

	"github.com/weirmq/weir/internal/history"
	"github.com/weirmq/weir/internal/roster"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// Rules of a cluster.
const (
	// NoLeader is the one rule that each node judges, and announces, for itself.
	NoLeader      Rule = "no_leader"
	NodeDown      Rule = "node_down"
	ReplicaBehind Rule = "replica_behind"
	LeaderChurn   Rule = "leader_churn"
)

// OfCluster reports whether a rule is one that a single server has no use for.
func OfCluster(r Rule) bool {
	return r == NoLeader || r == NodeDown || r == ReplicaBehind || r == LeaderChurn
}

// noLeader leaves alone a node that has yet to join or has been removed, on which nobody depends.
func noLeader(v *weirv1.ClusterView) string {
	if v.GetLeader() != "" || !roster.Member(v) {
		return ""
	}
	return fmt.Sprintf("It knows of no leader, and serves nobody. From there, %v", roster.Count(v.GetNodes()))
}

func nodeDown(v *weirv1.ClusterView, n *weirv1.Node) string {
	if roster.State(n) != roster.Unreachable {
		return ""
	}
	return fmt.Sprintf("The leader does not hear from it. %v", roster.Count(v.GetNodes()))
}

func (t Thresholds) replicaBehind(_ *weirv1.ClusterView, n *weirv1.Node) string {
	switch state, lag := roster.State(n), n.GetLag().AsDuration(); {
	case state == roster.NotJoined || state == roster.Unreachable:
	case state == roster.Copying:
		return fmt.Sprintf("It is copying the leader's data, and has %s of %s.", percent(roster.Copied(n)), size(n.GetCopyTotalBytes()))
	case state == roster.CatchingUp:
		return "It has yet to catch up, and has no vote."
	case lag > t.ReplicaLag:
		return fmt.Sprintf("It is %s behind the leader.", span(lag))
	}
	return ""
}

func (t Thresholds) nodeNearlyFull(_ *weirv1.ClusterView, n *weirv1.Node) string {
	return t.volumeNearlyFull(n.GetDiskFreeBytes(), n.GetDiskTotalBytes())
}

func (t Thresholds) leaderChurn(s *history.Snapshot) string {
	if n := int64(s.Cluster.GetLeaderChanges()); n > t.LeaderChanges {
		return fmt.Sprintf("Its leader has changed %d times in 10 minutes.", n)
	}
	return ""
}

package metrics

import (
	"github.com/weirmq/weir/internal/roster"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

var (
	isLeader        = gauge("cluster_is_leader", "1 while this node leads.")
	hasLeader       = gauge("cluster_has_leader", "1 while this node knows of a leader.")
	isMember        = gauge("cluster_is_member", "1 from when this node joins the cluster until it is removed.")
	term            = gauge("cluster_term", "The term that this node is in. It rises with every election.")
	leaderChanges   = gauge("cluster_recent_leader_changes", "New leaders that this node has seen in the last 10 minutes.")
	commitIndex     = gauge("cluster_commit_index", "The last entry of the log that this node knows to be on a majority.")
	appliedIndex    = gauge("cluster_applied_index", "The last entry of the log that this node has applied.")
	voters          = gauge("cluster_voters", "Nodes that vote.")
	reachableVoters = gauge("cluster_reachable_voters", "Those of them that this node hears from, itself included.")

	replicaReachable  = gauge("replica_reachable", "1 while the leader hears from the node.", "node")
	replicaVotes      = gauge("replica_votes", "1 while the node votes, and 0 while it is a learner.", "node")
	replicaLagEntries = gauge("replica_lag_entries", "Committed entries that the node has yet to apply.", "node")
	replicaLag        = gauge("replica_lag_seconds", "How long ago the oldest of those was committed.", "node")
	replicaCopied     = gauge("replica_copied_bytes", "What the node has of the copy that it is taking.", "node")
	replicaCopySize   = gauge("replica_copy_size_bytes", "The size of that copy, or 0 while it takes none.", "node")
)

func (e emitter) cluster(v *weirv1.ClusterView) {
	self, tally := roster.Find(v, v.GetSelf()), roster.Count(v.GetNodes())
	e.flag(isLeader, roster.Leads(v))
	e.flag(hasLeader, v.GetLeader() != "")
	e.flag(isMember, roster.Member(v))
	e.number(term, float64(v.GetTerm()))
	e.count(leaderChanges, int64(v.GetLeaderChanges()))
	e.number(commitIndex, float64(v.GetCommitIndex()))
	e.number(appliedIndex, float64(self.GetAppliedIndex()))
	e.count(voters, tally.Voters)
	e.count(reachableVoters, tally.Reachable)
	for _, n := range v.GetNodes() {
		if roster.Leads(v) && roster.Joined(n) {
			e.with(n.GetAddress()).replica(n)
		}
	}
}

func (e emitter) replica(n *weirv1.Node) {
	e.flag(replicaReachable, n.GetReachable())
	e.flag(replicaVotes, roster.Votes(n))
	e.number(replicaLagEntries, float64(n.GetLagEntries()))
	e.number(replicaLag, n.GetLag().AsDuration().Seconds())
	e.count(replicaCopied, n.GetCopiedBytes())
	e.count(replicaCopySize, n.GetCopyTotalBytes())
}

// ownDisk is for a node that has no reading of the broker to take that from.
func (e emitter) ownDisk(v *weirv1.ClusterView) {
	if self := roster.Find(v, v.GetSelf()); self.GetDiskTotalBytes() > 0 {
		e.count(diskSize, self.GetDiskTotalBytes())
		e.count(diskFree, self.GetDiskFreeBytes())
	}
}

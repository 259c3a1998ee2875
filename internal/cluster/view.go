package cluster

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weirmq/weir/internal/logpb"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

var _ weirv1.ClusterHandler = (*Node)(nil)

// ClusterStatus implements weirv1.ClusterHandler.
func (n *Node) ClusterStatus(context.Context, *weirv1.ClusterStatusRequest) (*weirv1.ClusterStatusResponse, error) {
	return &weirv1.ClusterStatusResponse{Cluster: n.View()}, nil
}

// View returns the cluster as this node sees it. It does not block.
func (n *Node) View() *weirv1.ClusterView {
	f := n.roster.read()
	v := &weirv1.ClusterView{Id: hex(f.cluster), Self: f.self, Leader: f.leaderAt, Term: f.term, CommitIndex: f.commit}
	for _, m := range f.members.GetMembers() {
		v.Nodes = append(v.Nodes, n.describe(&f, m))
	}
	if f.members == nil && f.self != "" && f.copyTotal > 0 {
		v.Nodes = append(v.Nodes, n.describe(&f, &logpb.Member{Address: f.self, Id: f.id}))
	}
	v.Problem, v.LeaderChanges = cmp.Or(f.problem, n.hindrance(&f)), n.roster.leaderChanges()
	return v
}

func hex(id uint64) string {
	if id == 0 {
		return ""
	}
	return fmt.Sprintf("%016x", id)
}

func (n *Node) describe(f *facts, m *logpb.Member) *weirv1.Node {
	d := &weirv1.Node{Address: m.GetAddress(), Id: hex(m.GetId()), Role: weirv1.Node_ROLE_LEARNER}
	switch {
	case m.GetId() == 0:
		d.Role = weirv1.Node_ROLE_AWAITED
		return d
	case m.GetId() == f.leader:
		d.Role = weirv1.Node_ROLE_LEADER
	case m.GetVoter():
		d.Role = weirv1.Node_ROLE_FOLLOWER
	}
	if m.GetId() == f.id {
		d.Reachable, d.SilentFor, d.AppliedIndex = true, durationpb.New(0), f.applied
		d.CopiedBytes, d.CopyTotalBytes, d.DiskFreeBytes, d.DiskTotalBytes = f.copied, f.copyTotal, n.free.Load(), n.size.Load()
		return d
	}
	h, reachable := n.roster.from(m.GetId())
	if h.Standing == nil {
		return d
	}
	entries, lag := n.roster.lagOf(h, reachable)
	d.Reachable, d.SilentFor, d.AppliedIndex, d.LagEntries, d.Lag = reachable, durationpb.New(time.Since(h.at)), h.GetAppliedIndex(), entries, durationpb.New(lag)
	d.CopiedBytes, d.CopyTotalBytes, d.DiskFreeBytes, d.DiskTotalBytes = h.GetCopiedBytes(), h.GetCopyTotalBytes(), h.GetDiskFreeBytes(), h.GetDiskTotalBytes()
	return d
}

// hindrance says why a node that has a log cannot serve, if it cannot.
func (n *Node) hindrance(f *facts) string {
	voters, present := len(f.members.Voters()), n.presentVoters(f.id, f.members)
	switch {
	case time.Since(f.misplacedAt) < n.ticks(4*electionTicks):
		return fmt.Sprintf("this node has the directory of %s, and the others reach it as %s; give each node its own directory and address", f.self, f.misplacedAs)
	case f.forming():
		return fmt.Sprintf("the cluster is forming: it serves once %d nodes vote, and %d do", f.members.GetAwaitedVoters(), voters)
	case f.leader != 0:
		return ""
	case present <= voters/2:
		return fmt.Sprintf("there is no leader: this node reaches %d of the %d that vote, and %d are needed; start the others, or mend the network", present, voters, voters/2+1)
	}
	return "there is no leader: an election is under way"
}

// presentVoters counts those that have a log and can be reached.
func (n *Node) presentVoters(self uint64, members *logpb.Members) (count int) {
	for _, id := range members.Voters() {
		if h, reachable := n.roster.from(id); id == self || reachable && h.GetHasLog() {
			count++
		}
	}
	return count
}

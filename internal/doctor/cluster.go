package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weirmq/weir/internal/plain"
	"github.com/weirmq/weir/internal/roster"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// cluster is the facts of a cluster, as one node sees it.
type cluster struct {
	*weirv1.ClusterView
	tally roster.Tally
}

// JudgeCluster diagnoses a cluster from any node's view, with a leader or without.
func JudgeCluster(view *weirv1.ClusterView) Diagnosis {
	c := cluster{view, roster.Count(view.GetNodes())}
	var findings []Finding
	add := func(node string, f *Finding) {
		if f != nil {
			f.Node = node
			findings = append(findings, *f)
		}
	}
	if !roster.Serves(view) {
		add(c.GetSelf(), c.stopped())
		headline := cmp.Or(c.GetSelf(), "This node") + " is not part of a working cluster."
		if roster.Member(view) {
			headline = fmt.Sprintf("The cluster cannot serve, as %s sees it.", c.GetSelf())
		}
		return finished(Diagnosis{Cluster: true, Headline: headline, Findings: findings})
	}
	for _, n := range c.GetNodes() {
		add(n.GetAddress(), judgeNode(n))
		add(n.GetAddress(), shortOfDisk(n))
	}
	add("", c.leaderChurn())
	add("", c.voters())
	slices.SortStableFunc(findings, faultsFirst)
	state := "is serving"
	if len(findings) == 0 {
		state, findings = "is healthy", []Finding{{Cause: Healthy, Severity: OK, Summary: "Every node is reachable, and keeps up."}}
	} else if findings[0].Severity == Fault {
		state = "is serving, and needs attention"
	}
	return finished(Diagnosis{Cluster: true, Headline: fmt.Sprintf("The cluster %s. %v", state, c.tally), Findings: findings})
}

func (c cluster) stopped() *Finding {
	if c.GetLeader() != "" || !roster.Member(c.ClusterView) {
		return found(NoLeader, "It serves nobody: %s.", strings.TrimSuffix(roster.Problem(c.ClusterView), "."))
	}
	if c.tally.Spare() >= 0 {
		return found(NoLeader, "A majority is reachable, and has yet to elect a leader.").because("%s", roster.Problem(c.ClusterView)).
			do("An election takes seconds. If this lasts, read each node's log, and check that each can connect to every other.", "weir cluster status")
	}
	f := found(NoMajority, "There is no majority: %v", c.tally)
	for _, n := range c.GetNodes() {
		if roster.Votes(n) && !n.GetReachable() {
			f.because("%s", silence(n))
		}
	}
	return f.do("Start the nodes that are down, or mend the network to them. If they are up, they may be serving without this one.", "").
		do("Only if they are gone for good: stop the node that has applied most, and make it a single server. What it had not received is lost.", "weir cluster detach --data DIR")
}

func silence(n *weirv1.Node) string {
	if n.GetSilentFor() == nil {
		return n.GetAddress() + " has not been heard from."
	}
	return fmt.Sprintf("%s has not been heard from for %s.", n.GetAddress(), span(n.GetSilentFor().AsDuration()))
}

func judgeNode(n *weirv1.Node) *Finding {
	address := n.GetAddress()
	remove := command("cluster remove", []string{address})
	entries := amount(float64(n.GetLagEntries())) + " of the log's entries"
	switch roster.State(n) {
	case roster.NotJoined:
		return found(NodeAwaited, "%s has been added, and has yet to join.", address).faultIf(false).
			do("Start weir serve there, with the cluster's secret, and a --cluster that lists it and a member.", "").
			do("If the address is wrong, take it out.", remove)
	case roster.Unreachable:
		return found(NodeDown, "%s", silence(n)).
			do("Start it, or mend the network to it. It catches up by itself, even with an empty directory.", "").
			do("If it is gone for good, take it out, and add another.", remove)
	case roster.Copying:
		return rebuilding(n, "is copying the leader's data, and has "+percent(roster.Copied(n))+" of "+size(n.GetCopyTotalBytes()))
	case roster.CatchingUp:
		return rebuilding(n, "is catching up, with "+entries+" to apply")
	case roster.Behind:
		return found(ReplicaLag, "%s is %s behind the leader, with %s to apply.", address, span(n.GetLag().AsDuration()), entries).
			because("If another node fails, confirms may have to wait for this one.").
			do("Unless it has just come back, look at its disk, its CPU and its link to the leader. Each node needs as much of them as the leader.", "")
	}
	return nil
}

func rebuilding(n *weirv1.Node, progress string) *Finding {
	f := found(Rebuilding, "%s %s.", n.GetAddress(), progress).faultIf(false)
	if roster.Votes(n) {
		f.because("It was away for longer than the leader's log reaches back.")
	} else {
		f.because("It is new, or its disk was wiped or damaged, which its log tells. It votes once it has caught up.")
	}
	return f.do("Leave the other nodes running until it has done.", "")
}

// shortOfDisk leaves out the floor, which only the leader tells.
func shortOfDisk(n *weirv1.Node) *Finding {
	d := disk{Broker: &weirv1.Broker{DiskFreeBytes: n.GetDiskFreeBytes(), DiskTotalBytes: n.GetDiskTotalBytes()}}
	if !n.GetReachable() || !d.nearlyFull() {
		return nil
	}
	return found(FullDisk, "The disk of %s has %s free of %s.", n.GetAddress(), size(n.GetDiskFreeBytes()), size(n.GetDiskTotalBytes())).
		do("Free some space there, or enlarge the volume. Each node stores every message.", "")
}

func (c cluster) leaderChurn() *Finding {
	if c.GetLeaderChanges() <= roster.UsualLeaderChanges {
		return nil
	}
	return found(LeaderChurn, "The leader has changed %d times in 10 minutes, and clients wait each time.", c.GetLeaderChanges()).
		do("Look in the nodes' logs for restarts, and then for what stalls one for a second: a slow disk, a lack of CPU, or a network that loses packets.", "")
}

// voters is silent while a node is on its way to a vote.
func (c cluster) voters() *Finding {
	const add = "weir cluster add HOST:PORT"
	switch n := c.tally.Voters; {
	case n < int64(len(c.GetNodes())):
	case n < 3:
		return found(FewVoters, "It has only %s, and it takes 3 to outlast a failure.", plain.Counted(n, "voter")).do("Add nodes until there are 3.", add)
	case n%2 == 0:
		return found(EvenVoters, "Its %d voters outlast no more failures than %d would, and a split down the middle stops both halves.", n, n-1).
			faultIf(false).do("Add a node, or remove one.", add)
	}
	return nil
}

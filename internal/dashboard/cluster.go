package dashboard

import (
	"cmp"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/doctor"
	"github.com/weirmq/weir/internal/history"
	"github.com/weirmq/weir/internal/roster"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// errNoLeader keeps the node's own words, which name other nodes, from visitors who may not see them.
var errNoLeader = refuse(api.ErrUnavailable, "This node knows of no leader. The overview works without one.")

type clusterView struct {
	*weirv1.ClusterView
	Exam exam
	Rows []nodeView
}

type nodeView struct {
	*weirv1.Node
	// Here says that it serves this page.
	Here bool
}

// cluster is as this node sees it now or, away from any node, as the leader last did. It is nil if there is none to show.
func (v *visit) cluster(snap *history.Snapshot) *clusterView {
	view := cmp.Or(v.node.View(), snap.Cluster)
	if view == nil || !v.sees("") {
		return nil
	}
	c := &clusterView{ClusterView: view, Exam: exam{Diagnosis: new(doctor.JudgeCluster(view))}}
	for _, n := range view.GetNodes() {
		c.Rows = append(c.Rows, nodeView{n, v.node != nil && n.GetAddress() == view.GetSelf()})
	}
	return c
}

func (c *clusterView) Troubled() bool { return c != nil && c.Exam.Tone() == bad }

func (n nodeView) RoleName() string { return roster.Role(n.Node) }
func (n nodeView) Copied() float64  { return roster.Copied(n.Node) }
func (n nodeView) Entries() int64   { return int64(n.GetLagEntries()) }

func (n nodeView) State() string {
	state := roster.State(n.Node)
	if !n.GetReachable() && n.GetSilentFor() != nil {
		state += " for " + formatSpan(n.GetSilentFor().AsDuration())
	}
	return state
}

func (n nodeView) Tone() tone {
	switch roster.State(n.Node) {
	case roster.Unreachable:
		return bad
	case roster.Behind:
		return warn
	case roster.Well:
		return good
	}
	return note
}

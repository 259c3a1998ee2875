package bridge

import (
	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/api"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

type onNode struct {
	api.Broker
	view func() *weirv1.ClusterView
}

func (n *onNode) View() *weirv1.ClusterView { return n.view() }

// NewNodeClient makes the client for the monitor of a cluster's node. leader reaches
// whichever node leads, and view, which must not block, is the cluster as this node sees it.
func NewNodeClient(leader api.Broker, view func() *weirv1.ClusterView, opts ...weir.Option) *weir.Client {
	return NewClient(&onNode{leader, view}, opts...)
}

// NodeView returns the View method of c's broker, such as [NewNodeClient] gives it, or nil if it has none.
func NodeView(c *weir.Client) func() *weirv1.ClusterView {
	if n, ok := Broker(c).(interface{ View() *weirv1.ClusterView }); ok {
		return n.View
	}
	return nil
}

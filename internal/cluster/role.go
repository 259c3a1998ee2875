package cluster

import (
	"context"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/broker"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// Role says where clients are served.
type Role struct {
	// Self and Leader are addresses, each empty while it is not known.
	Self, Leader string
	// Broker is set while this node leads and may serve. It is good for one term,
	// after which every call on it fails with broker.ErrDeposed. Its Close does nothing.
	Broker api.Broker
	// Changed is closed once any of the above is out of date.
	Changed <-chan struct{}
}

// Role returns the node's present one.
func (n *Node) Role() Role {
	n.roster.mu.Lock()
	defer n.roster.mu.Unlock()
	return n.roster.role
}

// tenure is the broker of one term, as clients get it.
type tenure struct {
	api.Broker
	broker *broker.Broker
	node   *Node
}

// Attach counts every consumer as remote, since even one in this process outlives the term.
func (t *tenure) Attach(ctx context.Context, c api.Consumer) (api.Stream, error) {
	c.Remote = true
	return t.Broker.Attach(ctx, c)
}

func (t *tenure) Admin() weirv1.AdminHandler { return leaderAdmin{t.Broker.Admin(), t.node} }

func (*tenure) Close() error { return nil }

type leaderAdmin struct {
	weirv1.AdminHandler
	node *Node
}

func (a leaderAdmin) Describe(ctx context.Context, req *weirv1.DescribeRequest) (*weirv1.DescribeResponse, error) {
	res, err := a.AdminHandler.Describe(ctx, req)
	if b := res.GetBroker(); b != nil {
		b.Cluster = a.node.View()
	}
	return res, err
}

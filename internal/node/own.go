package node

import (
	"context"
	"fmt"
	"net"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/peer"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
	"github.com/weirmq/weir/server"
)

// ownBroker is the leader's broker, for what runs on every node. A server finds
// the Cluster service in it, and a monitor the node's view and directory.
type ownBroker struct {
	api.Broker
	weirv1.ClusterHandler
	viewer
	dir string
}

type viewer interface{ View() *weirv1.ClusterView }

func (b ownBroker) Dir() string { return b.dir }

// dialLeader is the uplink's Dial. The leader may be this node.
func (n *Node) dialLeader(ctx context.Context, _, _ string) (c net.Conn, err error) {
	found := n.seek(ctx, func(w *way) bool {
		if w.leaderAddress != "" {
			if c, err = n.cfg.Network.Dial(ctx, w.leaderAddress, peer.Own); err != nil {
				err = fmt.Errorf("the leader at %s cannot be reached: %w", w.leaderAddress, err)
			}
		}
		return c != nil
	})
	if !found && err == nil {
		err = n.unavailable()
	}
	return c, err
}

// serverOnClient returns a server that outlasts every term, and so leaves pushing to theirs.
func (n *Node) serverOnClient(name string) (*server.Server, error) {
	cfg := n.cfg.Server
	cfg.Node, cfg.NoPush = name, true
	return server.New(n.client, cfg)
}

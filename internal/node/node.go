// Package node is one server of a cluster, apart from what belongs to its process.
//
// While it leads, it runs a server.Server on the broker of that term. Otherwise it
// relays its clients' requests to the node that does. Either way it is this node
// that admits its own clients, by its own tokens, so what a client may do does not
// change with the leader.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/cluster"
	"github.com/weirmq/weir/internal/guard"
	"github.com/weirmq/weir/internal/peer"
	"github.com/weirmq/weir/internal/uplink"
	"github.com/weirmq/weir/server"
)

// resignWait bounds the handing over, which takes milliseconds unless consumers are slow or the others are away.
const resignWait = 5 * time.Second

// The network carries any packet that the cluster sends.
const _ = uint(peer.MaxPacketBytes - cluster.MaxPacketBytes)

// Config is what a Node is made of.
type Config struct {
	// Network must outlast the Node. The Node's clients come from its Share.
	Network *peer.Network
	// Cluster needs no Network or Logger.
	Cluster cluster.Options
	Server  server.Config
	// Prepare, if set, runs at the start of each term that the node leads, before any client is served.
	Prepare func(context.Context, *weir.Client) error
}

// A Node is the whole API of a cluster, as an http.Handler.
type Node struct {
	cfg    Config
	log    *slog.Logger
	member *cluster.Node
	door   *door
	relay  *relay
	lanes  []*server.Listener

	uplink *uplink.Broker
	client *weir.Client
	local  *server.Server // On client. It answers the Cluster service.
	amqp   amqpFront

	way      atomic.Pointer[way]
	wayMu    sync.Mutex // Of those that replace way.
	stopping atomic.Bool
	running  sync.WaitGroup
}

// Open locks the directory, and waits for no other node. Unless it fails, Close must follow.
func Open(cfg Config) (_ *Node, err error) {
	cfg.Server.Logger = cmp.Or(cfg.Server.Logger, slog.Default())
	cfg.Cluster.Network, cfg.Cluster.Logger = cfg.Network, cfg.Server.Logger
	n := &Node{cfg: cfg, log: cfg.Server.Logger, relay: newRelay(cmp.Or(cfg.Server.Limits.Streams, guard.DefaultStreams))}
	n.way.Store(&way{changed: make(chan struct{})})
	n.amqp.ctx, n.amqp.stop = context.WithCancel(context.Background())
	if n.door, err = newDoor(cfg.Server); err != nil {
		return nil, err
	}
	// What an uplink logs is the coming and going of leaders, which the member logs better.
	if n.uplink, err = uplink.New(uplink.Config{URL: "http://leader", Logger: slog.New(slog.DiscardHandler), Dial: n.dialLeader}); err != nil {
		return nil, err
	}
	if n.member, err = cluster.Open(cfg.Cluster); err != nil {
		return nil, errors.Join(err, n.uplink.Close())
	}
	n.client = bridge.NewClient(ownBroker{n.uplink, n.member, n.member, cfg.Cluster.Dir}, weir.Logger(n.log))
	cfg.Network.Serve(n.member)
	n.running.Go(n.follow)
	if n.local, err = n.serverOnClient(""); err == nil {
		err = n.serveLanes()
	}
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// Client has every right, reaches whichever node leads, and lasts until Close. It suits a monitor.
func (n *Node) Client() *weir.Client { return n.client }

// Member is the node's part in the consensus.
func (n *Node) Member() *cluster.Node { return n.member }

// Ready returns nil if the node should be sent work. It asks no other node.
func (n *Node) Ready(context.Context) error {
	switch w := n.way.Load(); {
	case n.stopping.Load():
		return guard.ErrStopping
	case w.term == nil && w.leader == nil || n.member.View().GetProblem() != "":
		return n.unavailable()
	}
	return nil
}

func (n *Node) unavailable() error {
	return fmt.Errorf("%w: %s", api.ErrUnavailable, cmp.Or(n.member.View().GetProblem(), "the cluster is changing its leader; try again shortly"))
}

// Shutdown hands leadership over, and then drains. If ctx ends first, it cuts off what is left and returns ctx's error.
func (n *Node) Shutdown(ctx context.Context) error {
	n.stopping.Store(true)
	n.resign(ctx)
	var parts sync.WaitGroup
	parts.Go(func() { n.relay.close(ctx) })
	n.amqp.shutdown(ctx) // Before the term, since its consumers settle through that.
	if term := n.way.Load().term; term != nil {
		_ = term.Shutdown(ctx) // It fails only by running out of time.
	}
	parts.Wait()
	n.stopServing(ctx)
	return ctx.Err()
}

func (n *Node) resign(ctx context.Context) {
	wait := resignWait
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	if err := n.member.Resign(ctx); err != nil && n.member.Err() == nil {
		n.log.Warn("weir could not hand over its leadership, and stops all the same", "error", err)
	}
}

// stopServing leaves the last answers a moment to go out.
func (n *Node) stopServing(ctx context.Context) {
	if n.local != nil {
		_ = n.local.Shutdown(ctx) // These fail only by running out of time.
	}
	ctx, cancel := context.WithTimeout(ctx, lastWords)
	defer cancel()
	for _, l := range n.lanes {
		_ = l.Shutdown(ctx)
	}
}

// Close stops the node at once, and lets go of its directory. It may be called twice.
func (n *Node) Close() error {
	n.stopping.Store(true)
	now, cancel := context.WithCancel(context.Background())
	cancel()
	n.relay.close(now)
	n.amqp.shutdown(now)
	n.stopServing(now)
	err := cmp.Or(n.client.Close(), n.member.Close())
	n.running.Wait()
	return err
}

// Package clustertest joins nodes in one process, for tests. It works under testing/synctest.
package clustertest

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/cluster"
)

var errNoRoute = errors.New("no route to that node")

// A Fate says after what delays a packet or call arrives: not at all, once or repeatedly.
// A call takes only the first, and its answer has a fate of its own.
type Fate func(from, to string) []time.Duration

// Network delivers at once and in order, unless it is given a Fate.
type Network struct {
	mu    sync.Mutex
	nodes map[string]*cluster.Node
	fate  Fate
}

// Attach makes a node the one at an address. Nil takes it off.
func (n *Network) Attach(address string, node *cluster.Node) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.nodes == nil {
		n.nodes = map[string]*cluster.Node{}
	}
	n.nodes[address] = node
}

// SetFate applies to all that is sent from now on. It is called under a lock, and may be nil.
func (n *Network) SetFate(fate Fate) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.fate = fate
}

// From returns the network as the node at an address has it.
func (n *Network) From(address string) cluster.Network { return port{n, address} }

func (n *Network) delays(from, to string) []time.Duration {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.fate == nil || from == to {
		return []time.Duration{0}
	}
	return n.fate(from, to)
}

func (n *Network) node(address string) *cluster.Node {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.nodes[address]
}

type port struct {
	*Network
	address string
}

func (p port) Send(to string, packet []byte) {
	deliver := func() {
		if node := p.node(to); node != nil {
			node.Receive(packet)
		}
	}
	for _, delay := range p.delays(p.address, to) {
		if delay == 0 {
			deliver()
		} else {
			time.AfterFunc(delay, deliver)
		}
	}
}

func (p port) Signal(to string, packet []byte) { p.Send(to, packet) }

func (p port) Call(ctx context.Context, to string, request []byte) ([]byte, error) {
	if err := p.travel(ctx, p.address, to); err != nil {
		return nil, err
	}
	node := p.node(to)
	if node == nil {
		return nil, errNoRoute
	}
	answer := node.Answer(ctx, request)
	if p.node(to) != node { // It was taken off meanwhile.
		return nil, errNoRoute
	}
	return answer, p.travel(ctx, to, p.address)
}

func (p port) travel(ctx context.Context, from, to string) error {
	delays := p.delays(from, to)
	if len(delays) == 0 {
		return errNoRoute
	}
	select {
	case <-time.After(delays[0]):
	case <-ctx.Done():
	}
	return ctx.Err()
}

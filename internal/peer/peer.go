// Package peer connects the nodes of a cluster, on the port that their clients use.
//
// A node opens a connection with one byte that no client's protocol begins with.
// Mutual TLS 1.3 follows, in which both ends prove that they hold the key that the
// cluster's secret gives, and ALPN names the lane. The end that accepted then sends
// one byte, since TLS 1.3 does not tell a client whether it has been let in.
package peer

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

// A Lane is one use of connections between nodes. Each has its own, so none can crowd out another.
type Lane string

// The lanes that carry HTTP for the Network's owner.
const (
	Relayed Lane = "weir-relayed/1" // What a node's clients ask of the leader.
	Own     Lane = "weir-own/1"     // What the node itself does.

	packets Lane = "weir-packets/1"
	calls   Lane = "weir-calls/1"
)

// warnEvery keeps a fault that lasts from filling the log.
const warnEvery = time.Minute

// Config needs only its Key.
type Config struct {
	Key *Key
	// Dial is nil for the usual network.
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
	Logger *slog.Logger // Nil means silence.
	// Beat is how often a connection shows that it is there. Zero means 500 ms. Every node needs the same.
	Beat time.Duration
}

// A Receiver takes what other nodes send.
type Receiver interface {
	// Receive must neither block nor keep packet.
	Receive(packet []byte)
	Answer(ctx context.Context, request []byte) []byte
}

// A Network is one node's way to the others, and theirs to it.
type Network struct {
	cfg       Config
	accepting *tls.Config
	lanes     map[Lane]*queue
	caller    *http.Transport
	// Connections that have yet to send a byte, and those that have yet to prove that they are nodes.
	silent, unproven lobby

	ctx   context.Context // Ends with Close.
	close context.CancelFunc

	running sync.WaitGroup
	mu      sync.Mutex // Orders running.Go before running.Wait.

	linksMu sync.Mutex
	links   map[route]*link

	warnedMu sync.Mutex
	warned   map[string]time.Time
}

// New returns a Network that can send. To receive, it needs Share and Serve.
func New(cfg Config) *Network {
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	cfg.Beat = cmp.Or(cfg.Beat, defaultBeat)
	if cfg.Dial == nil {
		cfg.Dial = dialer.DialContext
	}
	n := &Network{cfg: cfg, lanes: map[Lane]*queue{}, links: map[route]*link{}, warned: map[string]time.Time{}}
	n.ctx, n.close = context.WithCancel(context.Background())
	var protocols []string
	for _, lane := range []Lane{Relayed, Own, packets, calls} {
		n.lanes[lane], protocols = newQueue(lane), append(protocols, string(lane))
	}
	n.accepting, n.caller = cfg.Key.tlsConfig(protocols...), n.Transport(calls)
	return n
}

// Serve gives r what other nodes Send and Call, until Close. It may be called once.
func (n *Network) Serve(r Receiver) {
	n.spawn(func() { n.servePackets(r) })
	n.spawn(func() { n.serveCalls(r) })
}

// Listener gives the connections that other nodes Dial on a lane.
func (n *Network) Listener(lane Lane) net.Listener { return n.lanes[lane] }

// Close closes the shared sockets and every connection with another node. It may be called twice.
func (n *Network) Close() {
	n.mu.Lock()
	n.close()
	n.mu.Unlock()
	for _, q := range n.lanes {
		_ = q.Close()
	}
	n.running.Wait()
}

// spawn reports false, and runs nothing, after Close.
func (n *Network) spawn(work func()) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		return false
	}
	n.running.Go(work)
	return true
}

// warn logs a message about one subject at most once in warnEvery.
func (n *Network) warn(subject, message string, args ...any) {
	const maxSubjects = 256
	n.warnedMu.Lock()
	last, seen := n.warned[subject+message]
	due := !seen || time.Since(last) >= warnEvery
	if due {
		if len(n.warned) >= maxSubjects {
			clear(n.warned)
		}
		n.warned[subject+message] = time.Now()
	}
	n.warnedMu.Unlock()
	if due && n.ctx.Err() == nil {
		n.cfg.Logger.Warn(message, args...)
	}
}

// sleep reports whether the Network is still open.
func (n *Network) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-n.ctx.Done():
	}
	return n.ctx.Err() == nil
}

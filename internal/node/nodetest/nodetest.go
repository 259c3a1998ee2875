// Package nodetest runs a whole cluster in one process, on disks and a network in
// memory. It works under testing/synctest.
package nodetest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/faultnet"
	"github.com/weirmq/weir/internal/node"
	"github.com/weirmq/weir/internal/peer"
	"github.com/weirmq/weir/internal/uplink"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
	"github.com/weirmq/weir/server"
)

const (
	diskBytes = 1 << 30
	// patience is how long anything that should happen is waited for.
	patience = time.Minute
)

var key = sync.OnceValues(func() (*peer.Key, error) { return peer.NewKey("the secret of a test's cluster") })

// A Cluster is used from the test's own goroutine, apart from Dial.
type Cluster struct {
	t       testing.TB
	Members []*Member
}

// A Member is a place for a node, with its disk.
type Member struct {
	// Node is nil while it is stopped.
	*node.Node
	Address string
	Disk    *disk.Mem
	// Config is what each Start opens. Start sets its Network.
	Config node.Config

	cluster  *Cluster
	port     faultnet.Memory
	listener *server.Listener

	mu     sync.Mutex
	thawed chan struct{} // Nil unless it is cut off.
}

// New returns a cluster whose members have yet to be started. It is closed with the test.
func New(t testing.TB, size int) *Cluster {
	c := &Cluster{t: t}
	var addresses []string
	for i := range size {
		addresses = append(addresses, fmt.Sprintf("127.0.0.1:%d", i+1)) // Nothing is ever sent there.
	}
	for _, address := range addresses {
		m := &Member{Address: address, Disk: disk.NewMem(diskBytes), cluster: c}
		m.Config.Cluster = cluster.Options{Addresses: addresses, Options: broker.Options{FS: m.Disk, Dir: "data"}}
		m.Config.Server.Logger = slog.New(slog.DiscardHandler)
		c.Members = append(c.Members, m)
	}
	t.Cleanup(func() {
		for _, m := range c.Members {
			m.Mend()
			m.Kill()
		}
	})
	return c
}

// Start starts every member, and returns the leader once all are ready and vote.
func (c *Cluster) Start() *Member {
	for _, m := range c.Members {
		m.Start()
	}
	return c.Settle()
}

// Settle returns the leader, once all the members that run and are not cut off follow it and vote.
func (c *Cluster) Settle() (leader *Member) {
	c.t.Helper()
	tick := c.Members[0].Config.Cluster.Tick
	wait := max(patience, 1000*tick)
	for began := time.Now(); time.Since(began) < wait; time.Sleep(max(10*time.Millisecond, tick/100)) {
		present := slices.DeleteFunc(slices.Clone(c.Members), func(m *Member) bool { return m.Node == nil || m.cutOff() != nil })
		i := slices.IndexFunc(present, func(m *Member) bool { return m.Member().Role().Broker != nil })
		if i >= 0 && !slices.ContainsFunc(present, func(m *Member) bool { return !m.follows(present[i]) }) {
			return present[i]
		}
	}
	c.t.Fatalf("the cluster has not settled in %v", wait)
	return nil
}

// follows also wants the member to know who votes, which it hears later than the leader.
func (m *Member) follows(leader *Member) bool {
	voters := leader.voters()
	return slices.Contains(voters, m.Address) && slices.Equal(m.voters(), voters) &&
		m.Ready(context.Background()) == nil && m.Member().Role().Leader == leader.Address
}

func (m *Member) voters() (addresses []string) {
	for _, n := range m.Member().View().GetNodes() {
		if n.GetRole() == weirv1.Node_ROLE_FOLLOWER || n.GetRole() == weirv1.Node_ROLE_LEADER {
			addresses = append(addresses, n.GetAddress())
		}
	}
	return addresses
}

// Others returns all the members but one.
func (c *Cluster) Others(than *Member) []*Member {
	return slices.DeleteFunc(slices.Clone(c.Members), func(m *Member) bool { return m == than })
}

func (c *Cluster) at(address string) (*Member, error) {
	if i := slices.IndexFunc(c.Members, func(m *Member) bool { return m.Address == address }); i >= 0 {
		return c.Members[i], nil
	}
	return nil, fmt.Errorf("no member is at %s", address)
}

// Dial connects a client to the member at address.
func (c *Cluster) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	m, err := c.at(address)
	if err != nil {
		return nil, err
	}
	return m.port.Dial(ctx, network, address)
}

// Client returns a Go client that knows the given members. It is closed with the test.
func (c *Cluster) Client(token string, members ...*Member) *weir.Client {
	c.t.Helper()
	var urls []string
	for _, m := range members {
		urls = append(urls, m.URL())
	}
	log := slog.New(slog.DiscardHandler)
	b, err := uplink.Dial(c.t.Context(), uplink.Config{URL: strings.Join(urls, ","), Token: token, Logger: log, Dial: c.Dial})
	if err != nil {
		c.t.Fatal(err)
	}
	mq := bridge.NewClient(b, weir.Logger(log))
	c.t.Cleanup(func() { _ = mq.Close() })
	return mq
}

// HTTP returns a client that speaks only the given major version of HTTP.
func (c *Cluster) HTTP(version int) *http.Client {
	transport := &http.Transport{DialContext: c.Dial, Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP1(version == 1)
	transport.Protocols.SetUnencryptedHTTP2(version == 2)
	c.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// URL is for the cluster's own clients.
func (m *Member) URL() string { return "http://" + m.Address }

// Start waits for no other member.
func (m *Member) Start() {
	t := m.cluster.t
	t.Helper()
	k, err := key()
	if err != nil {
		t.Fatal(err)
	}
	m.Config.Network = peer.New(peer.Config{Key: k, Dial: m.dial, Logger: m.Config.Server.Logger, Beat: 10 * m.Config.Cluster.Tick})
	clients := m.Config.Network.Share(m.port.Listen())
	if m.Node, err = node.Open(m.Config); err == nil {
		m.listener, err = server.Serve(clients, nil, m.Node, m.Config.Server)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Stop is what SIGTERM does.
func (m *Member) Stop() {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if err := errors.Join(m.Shutdown(ctx), m.listener.Shutdown(ctx)); err != nil {
		m.cluster.t.Errorf("stopping %s: %v", m.Address, err)
	}
	m.Kill()
}

// Kill closes the member's connections first, so that it hands nothing over. Its disk loses nothing.
func (m *Member) Kill() {
	if m.Node == nil {
		return
	}
	now, cancel := context.WithCancel(context.Background())
	cancel()
	m.Config.Network.Close()
	_ = m.listener.Shutdown(now)
	if err := m.Close(); err != nil {
		m.cluster.t.Errorf("closing %s: %v", m.Address, err)
	}
	m.Node = nil
}

package remote_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/faultnet"
	"github.com/weirmq/weir/internal/wire"
	"github.com/weirmq/weir/remote"
	"github.com/weirmq/weir/server"
)

const token = "a-secret-of-some-length-0123456789"

// A mockCluster is three nodes in front of a rig's one broker, whose elections the
// test decides. Package behaviour has real ones.
type mockCluster struct {
	*rig
	a, b, c *mockNode
	term    atomic.Pointer[mockTerm] // Nil during an election.
	terms   []*mockTerm
	thaw    chan struct{} // Closed as the test ends.

	mu      sync.Mutex
	dialled map[string]bool
}

// A mockNode is in a client's list as "a.test:1", and is "node-a:1" to the cluster.
type mockNode struct {
	letter          string
	front, back     faultnet.Memory
	proxy           *faultnet.Proxy
	listener        *server.Listener
	frozen          atomic.Bool
	alone           atomic.Bool // It answers as a server does that was started with no cluster.
	sessions, calls atomic.Int64
}

func (n *mockNode) name() string { return "node-" + n.letter + ":1" }
func (n *mockNode) host() string { return n.letter + ".test:1" }

func (n *mockNode) dialBack(ctx context.Context) (net.Conn, error) { return n.back.Dial(ctx, "", "") }

// A mockTerm is the broker as one leader has it.
type mockTerm struct {
	api.Broker
	leader *mockNode
	server *server.Server
	// doomed makes it lose its term with the next write, which the next leader then commits.
	doomed atomic.Bool
}

var errDeposed = fmt.Errorf("%w: %w: %w", api.ErrOutcomeUnknown, api.ErrClosed, api.ErrUnavailable)

func (t *mockTerm) Submit(ctx context.Context, txn *api.Txn, done func(api.Result)) {
	t.Broker.Submit(ctx, txn, func(r api.Result) {
		if t.doomed.Load() {
			r = api.Result{Err: errDeposed}
		}
		done(r)
	})
}

// onCluster runs a test with b as the leader.
func onCluster(t *testing.T, test func(*mockCluster)) {
	withRig(t, server.Config{Tokens: []server.Token{{Name: "all", Secret: token, Admin: []string{"*"}}}}, func(r *rig) {
		m := &mockCluster{rig: r, thaw: make(chan struct{}), dialled: map[string]bool{}}
		m.a, m.b, m.c = m.startNode("a"), m.startNode("b"), m.startNode("c")
		defer m.stop()
		m.elect(m.b)
		test(m)
	})
}

func (m *mockCluster) nodes() []*mockNode { return []*mockNode{m.a, m.b, m.c} }

func (m *mockCluster) startNode(letter string) *mockNode {
	n := &mockNode{letter: letter}
	var err error
	n.listener, err = server.Serve(n.back.Listen(), nil, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { m.serve(n, w, r) }), m.config)
	m.must(err)
	n.proxy = faultnet.NewProxy(n.front.Listen(), n.dialBack)
	return n
}

func (m *mockCluster) serve(n *mockNode, w http.ResponseWriter, r *http.Request) {
	term, probe := m.term.Load(), r.URL.Path == wire.ReadyPath
	if n.alone.Load() {
		m.server.ServeHTTP(w, r)
		return
	}
	if n.frozen.Load() || !probe && term != nil && term.leader.frozen.Load() {
		<-m.thaw
		return
	}
	if m.noUpgrade {
		r.Header.Del("Upgrade")
	}
	if w.Header().Set(wire.NodeHeader, n.name()); term == nil {
		http.Error(w, `{"code": "unavailable"}`, http.StatusServiceUnavailable)
		return
	}
	w.Header().Set(wire.LeaderHeader, term.leader.name())
	switch {
	case probe:
		if r.Header.Get("Authorization") != "" {
			m.Error("a question about the leader has the token")
		}
		return
	case strings.HasSuffix(r.URL.Path, "/Session"):
		n.sessions.Add(1)
	default:
		n.calls.Add(1)
	}
	term.server.ServeHTTP(w, r)
}

func (m *mockCluster) elect(n *mockNode) {
	term := &mockTerm{Broker: bridge.Broker(m.direct), leader: n}
	cfg := m.config
	cfg.NoPush = true
	var err error
	term.server, err = server.New(bridge.NewClient(term), cfg)
	m.must(err)
	m.terms = append(m.terms, term)
	m.term.Store(term)
}

// freeze leaves a node's connections open and takes new ones, but answers nothing.
func (n *mockNode) freeze() {
	n.frozen.Store(true)
	n.proxy.Silence(faultnet.Both)
}

func (n *mockNode) kill() { n.proxy.Close() }

func (m *mockCluster) stop() {
	for _, mq := range m.clients {
		_ = mq.Close()
	}
	close(m.thaw)
	ended, cancel := context.WithCancel(m.ctx)
	cancel()
	for _, n := range m.nodes() {
		n.kill()
		_ = n.listener.Shutdown(ended)
	}
	for _, term := range m.terms {
		_ = term.server.Shutdown(ended)
	}
}

func (m *mockCluster) network(ctx context.Context, _, address string) (net.Conn, error) {
	m.mu.Lock()
	m.dialled[address] = true
	m.mu.Unlock()
	for _, n := range m.nodes() {
		if address == n.host() || address == n.name() {
			return n.front.Dial(ctx, "", "")
		}
	}
	<-ctx.Done() // A machine that is switched off.
	return nil, ctx.Err()
}

const allNodes = "http://a.test:1,http://b.test:1,http://c.test:1"

// tryDial makes the rig's client one of the cluster.
func (m *mockCluster) tryDial(list, secret string) error {
	ctx, cancel := context.WithTimeout(m.ctx, 3*time.Second)
	defer cancel()
	mq, err := remote.Dial(ctx, list, remote.Token(secret), over(m.gate.before(m.network)), weir.Logger(quiet))
	if err == nil {
		m.mq, m.clients = mq, append(m.clients, mq)
	}
	return err
}

func (m *mockCluster) dial(list string) {
	m.Helper()
	m.must(m.tryDial(list, token))
}

// wantServedBy wants a publish to be stored, and an admin call to go to one of the nodes.
func (m *mockCluster) wantServedBy(nodes ...*mockNode) {
	m.Helper()
	calls := func() (sum int64) {
		for _, n := range nodes {
			if n.sessions.Load() > 0 {
				sum += n.calls.Load()
			}
		}
		return sum
	}
	before := calls()
	m.must(<-m.beginPublish(m.ctx, weir.Message{}))
	_, err := m.mq.Topics(m.ctx)
	m.must(err)
	want(m.rig, "the admin calls that came beside a session there", calls()-before, 1)
}

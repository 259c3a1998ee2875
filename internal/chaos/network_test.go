//go:build storm && linux

package chaos

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/weirmq/weir/internal/faultnet"
)

// A party is a node, by its number, or the clients.
type party int

const (
	nodes   = 3
	clients = party(nodes)
)

// A network stands before each node, at the address that --cluster lists. It asks /proc which
// of the test's processes made each connection, and passes it through the proxy for that pair.
type network struct {
	proxies [nodes + 1][nodes]*faultnet.Proxy // By caller and callee.
}

// listen uses a loopback address of the node's own. Outgoing connections take
// their ports from 127.0.0.1, so none can take that of a node that is down.
func listen(t *testing.T, p party) net.Listener {
	l, err := net.Listen("tcp", fmt.Sprintf("127.0.0.%d:0", 2+p))
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// front takes the connections to a node.
func (w *network) front(t *testing.T, l net.Listener, to *node, all []*node) {
	var routes [nodes + 1]*route
	for from := range routes {
		routes[from] = &route{Listener: l, conns: make(chan net.Conn), closed: make(chan struct{})}
		w.proxies[from][to.party] = faultnet.NewProxy(routes[from], func(ctx context.Context) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", to.listen)
		})
		t.Cleanup(w.proxies[from][to.party].Close)
	}
	var sorting sync.WaitGroup
	t.Cleanup(func() { _ = l.Close(); sorting.Wait() })
	sorting.Go(func() {
		for {
			c, err := l.Accept()
			if err != nil {
				return
			}
			sorting.Go(func() {
				if to.pid.Load() != 0 {
					if from, ok := caller(c, all); ok {
						routes[from].conns <- c
						return
					}
				}
				_ = c.Close()
			})
		}
	})
}

// caller reports false if the other end has been closed already.
func caller(c net.Conn, all []*node) (party, bool) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, false
	}
	sockets, _ := proc.NetTCP() //nolint:staticcheck // Netlink is faster, which a few connections do not need.
	from, to := c.RemoteAddr().(*net.TCPAddr), c.LocalAddr().(*net.TCPAddr)
	for _, s := range sockets {
		if int(s.LocalPort) != from.Port || int(s.RemPort) != to.Port || !s.RemAddr.Equal(to.IP) {
			continue
		}
		owns := func(pid int) bool {
			p, err := proc.Proc(pid)
			if err != nil {
				return false
			}
			files, _ := p.FileDescriptorTargets()
			return slices.Contains(files, fmt.Sprintf("socket:[%d]", s.Inode))
		}
		if owns(os.Getpid()) { // First, since a child has its parent's sockets until it has started.
			return clients, true
		}
		for _, n := range all {
			if owns(int(n.pid.Load())) {
				return n.party, true
			}
		}
	}
	return 0, false
}

// A route is the connections that one party makes to a listener.
type route struct {
	net.Listener
	conns  chan net.Conn
	closed chan struct{}
}

func (r *route) Accept() (net.Conn, error) {
	select {
	case c := <-r.conns:
		return c, nil
	case <-r.closed:
		return nil, net.ErrClosed
	}
}

func (r *route) Close() error {
	close(r.closed)
	return nil
}

// block stops the connections that one party makes to a node, and not those the other way.
// A node sends its packets only on connections that it has made.
func (w *network) block(from, to party) { w.proxies[from][to].Block(faultnet.Both) }

// sever stops all between two nodes.
func (w *network) sever(a, b party) {
	w.block(a, b)
	w.block(b, a)
}

// heal delivers what was held back, however late.
func (w *network) heal() {
	for _, from := range w.proxies {
		for _, p := range from {
			p.Resume()
		}
	}
}

// reset closes every connection of a node, and loses what is on its way.
func (w *network) reset(p party) {
	for from := range w.proxies {
		for to, proxy := range w.proxies[from] {
			if party(from) == p || party(to) == p {
				proxy.Cut()
			}
		}
	}
}

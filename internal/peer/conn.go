package peer

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"
)

const (
	// knock is neither ASCII, as HTTP is, nor a type of TLS record.
	knock   = 0xF7
	welcome = 0x01

	// dialTimeout covers the handshake too.
	dialTimeout = 3 * time.Second

	maxIdleConns, idleConnLife = 64, 30 * time.Second
)

var (
	dialer = net.Dialer{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 2 * time.Second, Count: 3}}

	errNoNode = errors.New("what answers there is not a weir server that was started with --cluster")
)

// A conn is a connection with another node.
type conn struct {
	net.Conn // TLS.
	socket   *socket
	unhook   func() bool
}

func (n *Network) newConn(raw net.Conn, secure func(net.Conn, *tls.Config) *tls.Conn, cfg *tls.Config) (*conn, *tls.Conn) {
	s := &socket{Conn: raw, in: raw}
	t := secure(s, cfg)
	return &conn{t, s, context.AfterFunc(n.ctx, func() { _ = raw.Close() })}, t
}

// Close sends no TLS alert, which would wait for a node that is frozen. Every lane frames what it carries.
func (c *conn) Close() error {
	c.unhook()
	return c.socket.Close()
}

// SyscallConn lets a server set the socket's options.
func (c *conn) SyscallConn() (syscall.RawConn, error) { return syscallConn(c.socket.Conn) }

func syscallConn(c net.Conn) (syscall.RawConn, error) {
	if s, ok := c.(syscall.Conn); ok {
		return s.SyscallConn()
	}
	return nil, errors.ErrUnsupported
}

// A socket lies beneath TLS, which by itself makes a system call for each 16 KiB.
type socket struct {
	net.Conn
	in io.Reader

	mu  sync.Mutex    // TLS may write an alert while it reads.
	out *bufio.Writer // Nil for none.
}

func (s *socket) Read(p []byte) (int, error) { return s.in.Read(p) }

func (s *socket) Write(p []byte) (int, error) {
	if s.out == nil {
		return s.Conn.Write(p)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.out.Write(p)
}

func (s *socket) flush() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.out.Flush()
}

// Dial returns a connection that the node at address has accepted. ctx covers only the call.
// Its errors leave it to the caller to name the node.
func (n *Network) Dial(ctx context.Context, address string, lane Lane) (net.Conn, error) {
	c, err := n.dial(ctx, address, lane)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (n *Network) dial(caller context.Context, address string, lane Lane) (*conn, error) {
	if n.ctx.Err() != nil {
		return nil, net.ErrClosed
	}
	ctx, cancel := context.WithTimeout(caller, dialTimeout)
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()
	raw, err := n.cfg.Dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c, _ := n.newConn(raw, tls.Client, n.cfg.Key.tlsConfig(string(lane)))
	inTime := context.AfterFunc(ctx, func() { _ = raw.Close() })
	if _, err = raw.Write([]byte{knock}); err == nil {
		_, err = io.ReadFull(c, make([]byte, 1))
	}
	if inTime() && err == nil {
		return c, nil
	}
	_ = c.Close()
	switch _, notTLS := errors.AsType[tls.RecordHeaderError](err); {
	case errors.Is(err, ErrWrongSecret):
		n.warn(address, "weir refuses a node that has a different cluster secret; give every node the same one", "node", address)
		return nil, ErrWrongSecret
	case notTLS:
		return nil, errNoNode
	case ctx.Err() != nil:
		return nil, errors.Join(caller.Err(), errors.New("it did not answer"))
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		return nil, errors.New("it hung up, as a server does that is stopping or was started without --cluster")
	}
	return nil, err
}

// Transport returns one that sends http:// requests to the nodes that they name, on a lane.
func (n *Network) Transport(lane Lane) *http.Transport {
	return &http.Transport{
		DialContext:        func(ctx context.Context, _, address string) (net.Conn, error) { return n.Dial(ctx, address, lane) },
		DisableCompression: true, MaxIdleConnsPerHost: maxIdleConns, IdleConnTimeout: idleConnLife,
	}
}

// admit makes a connection that has knocked prove itself.
func (n *Network) admit(raw net.Conn) {
	c, t := n.newConn(raw, tls.Server, n.accepting)
	leave := n.unproven.enter(raw)
	_, err := c.Write([]byte{welcome}) // After the handshake.
	leave()
	if err == nil && n.lanes[Lane(t.ConnectionState().NegotiatedProtocol)].offer(c) {
		return
	}
	_ = c.Close()
	// A node with another secret finds out first, and says so with an alert.
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" || errors.Is(err, ErrWrongSecret) {
		n.warn("", "weir was called by a node that has a different cluster secret; give every node the same one", "from", raw.RemoteAddr().String())
	} else if err != nil {
		n.cfg.Logger.Debug("weir lost a connection before it proved to be a node's", "from", raw.RemoteAddr().String(), "error", err)
	}
}

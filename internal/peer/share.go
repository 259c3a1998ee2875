package peer

import (
	"container/list"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
	"time"
)

const (
	// How many connections a lobby holds, and for how long.
	lobbySize, lobbyTime = 1024, 10 * time.Second
	// queueSize takes the place of the kernel's backlog, in which nodes would wait behind clients.
	queueSize = 4096
	// acceptRest is the wait after a failure to accept, as when the process has no files left.
	acceptRest = 50 * time.Millisecond
)

// Share takes socket over, keeps the connections of other nodes, and returns a
// listener of the rest. Closing that turns clients away, and leaves nodes their way in.
func (n *Network) Share(socket net.Listener) net.Listener {
	clients := newQueue(socket.Addr())
	context.AfterFunc(n.ctx, func() { _ = socket.Close() })
	n.spawn(func() {
		defer func() { _ = clients.Close() }()
		for {
			switch c, err := socket.Accept(); {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				n.warn("", "weir cannot accept a connection, and will try again", "address", socket.Addr().String(), "error", err)
				if !n.sleep(acceptRest) {
					return
				}
			default:
				leave := n.silent.enter(c)
				if !n.spawn(func() { n.sort(c, leave, clients) }) {
					_ = c.Close()
				}
			}
		}
	})
	return clients
}

// sort tells a node from a client by its first byte.
func (n *Network) sort(c net.Conn, leaveLobby func(), clients *queue) {
	unhook := context.AfterFunc(n.ctx, func() { _ = c.Close() })
	first := make([]byte, 1)
	_, err := io.ReadFull(c, first)
	unhook()
	leaveLobby()
	switch {
	case err != nil:
		_ = c.Close()
	case first[0] == knock:
		n.admit(c)
	case !clients.offer(&clientConn{c, first}):
		_ = c.Close()
	}
}

// A lobby bounds the connections of strangers. When it is full the oldest goes,
// so those that say nothing cannot keep out a node, which speaks at once.
type lobby struct {
	mu    sync.Mutex
	conns list.List
}

func (l *lobby) enter(c net.Conn) (leave func()) {
	_ = c.SetDeadline(time.Now().Add(lobbyTime)) // It fails only if c is closed.
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conns.Len() == lobbySize {
		_ = l.conns.Remove(l.conns.Front()).(net.Conn).Close()
	}
	place := l.conns.PushBack(c)
	return func() {
		_ = c.SetDeadline(time.Time{})
		l.mu.Lock()
		defer l.mu.Unlock()
		l.conns.Remove(place)
	}
}

// A clientConn gives back the byte that it was known by.
type clientConn struct {
	net.Conn
	first []byte
}

func (c *clientConn) Read(p []byte) (int, error) {
	if len(c.first) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.first)
	c.first = c.first[n:]
	return n, nil
}

// CloseWrite is how net/http gets a refusal through to a client that is still sending.
func (c *clientConn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

// SyscallConn lets a server set the socket's options.
func (c *clientConn) SyscallConn() (syscall.RawConn, error) { return syscallConn(c.Conn) }

// A queue is a net.Listener of connections that have been sorted.
type queue struct {
	addr net.Addr

	mu     sync.Mutex
	conns  chan net.Conn
	closed bool
}

func newQueue(addr net.Addr) *queue { return &queue{addr: addr, conns: make(chan net.Conn, queueSize)} }

// offer reports whether the queue took c. A nil one takes nothing.
func (q *queue) offer(c net.Conn) bool {
	if q == nil {
		return false
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed || len(q.conns) == queueSize {
		return false
	}
	q.conns <- c
	return true
}

func (q *queue) Accept() (net.Conn, error) {
	if c, ok := <-q.conns; ok {
		return c, nil
	}
	return nil, net.ErrClosed
}

func (q *queue) Close() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.closed {
		q.closed = true
		close(q.conns)
	}
	for c := range q.conns {
		_ = c.Close()
	}
	return nil
}

func (q *queue) Addr() net.Addr { return q.addr }

// Network makes a Lane the net.Addr of its listener, which no stranger can reach.
func (Lane) Network() string { return "pipe" }

func (l Lane) String() string { return string(l) }

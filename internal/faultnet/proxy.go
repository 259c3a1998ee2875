package faultnet

import (
	"context"
	"net"
	"sync"
)

// Direction is one or both of the ways that bytes go.
type Direction uint8

// The ways.
const (
	Up   Direction = 1 << iota // To the server.
	Down                       // To the client.
	Both = Up | Down
)

// Proxy passes connections on to a server. Its faults, but for Block, act on the
// connections that it has at the time; later ones are whole.
type Proxy struct {
	listener net.Listener
	dial     func(context.Context) (net.Conn, error)
	running  sync.WaitGroup

	mu      sync.Mutex
	links   map[*link]struct{} // Nil once it is closed.
	blocked Direction
}

// NewProxy serves l until Close.
func NewProxy(l net.Listener, dial func(context.Context) (net.Conn, error)) *Proxy {
	p := &Proxy{listener: l, dial: dial, links: map[*link]struct{}{}}
	p.running.Go(func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(client) })
		}
	})
	return p
}

// A link is one connection. What is on its way when it is cut is lost.
type link struct {
	client, server net.Conn

	mu               sync.Mutex
	changed          sync.Cond
	stalled, dropped Direction
	cut              bool
}

func (p *Proxy) serve(client net.Conn) {
	server, err := p.dial(context.Background())
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{client: client, server: server}
	l.changed.L = &l.mu
	p.mu.Lock()
	if p.links == nil {
		l.change(cut)
	} else {
		l.stalled, p.links[l] = p.blocked, struct{}{}
	}
	p.mu.Unlock()

	var both sync.WaitGroup
	both.Go(func() { l.carry(Up, client, server) })
	both.Go(func() { l.carry(Down, server, client) })
	both.Wait()
	l.change(cut)
	p.mu.Lock()
	delete(p.links, l)
	p.mu.Unlock()
}

// buffered is how many reads may be on their way, as in a socket's buffers.
const buffered = 8 << 10

// carry passes on bytes, and then their end.
func (l *link) carry(way Direction, from, to net.Conn) {
	chunks := make(chan []byte, buffered)
	go func() {
		defer close(chunks)
		buf := make([]byte, 32<<10)
		for {
			n, err := from.Read(buf)
			if err != nil {
				return
			}
			chunks <- append([]byte(nil), buf[:n]...)
		}
	}()
	for chunk := range chunks {
		if l.await(way) {
			_, _ = to.Write(chunk) // The other direction finds a connection that has ended.
		}
	}
	if l.await(way) {
		_ = to.Close()
	}
}

// await sits out a stall, and reports whether the way is open.
func (l *link) await(way Direction) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.stalled&way != 0 && !l.cut {
		l.changed.Wait()
	}
	return l.dropped&way == 0 && !l.cut
}

func (l *link) change(fault func(*link)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fault(l)
	l.changed.Broadcast()
}

func cut(l *link) {
	l.cut = true
	_, _ = l.client.Close(), l.server.Close()
}

func (p *Proxy) each(fault func(*link)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.change(fault)
	}
}

// Cut closes both ends.
func (p *Proxy) Cut() { p.each(cut) }

// Stall holds bytes back until Resume.
func (p *Proxy) Stall(way Direction) { p.each(func(l *link) { l.stalled |= way }) }

// Block is Stall for later connections too.
func (p *Proxy) Block(way Direction) {
	p.mu.Lock()
	p.blocked |= way
	p.mu.Unlock()
	p.Stall(way)
}

// Resume delivers what was held back, however late.
func (p *Proxy) Resume() {
	p.mu.Lock()
	p.blocked = 0
	p.mu.Unlock()
	p.each(func(l *link) { l.stalled = 0 })
}

// Silence drops bytes for good, and tells neither end, not even of the other's close.
func (p *Proxy) Silence(way Direction) { p.each(func(l *link) { l.dropped |= way }) }

// Close cuts every connection and takes no more.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.mu.Lock()
	for l := range p.links {
		l.change(cut)
	}
	p.links = nil
	p.mu.Unlock()
	p.running.Wait()
}

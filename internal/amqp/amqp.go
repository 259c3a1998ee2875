// Package amqp serves AMQP 0-9-1, as RabbitMQ's clients speak it. It only
// translates: a queue is a topic with the subscription api.QueueSubscription, and
// all that is durable, the topology too, is behind an api.Broker.
package amqp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/amqp/frame"
	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/budget"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// failureRest is the wait before background work tries the broker again.
const failureRest = time.Second

// Options are all needed, other than VirtualHosts.
type Options struct {
	Broker api.Broker
	Keys   *access.Keyring
	Budget *budget.Budget
	// Node names this server among those that share the broker. The transient queues that are declared
	// through it last until it starts again, or is taken to be gone.
	Node string
	// VirtualHosts are those besides "/". They must have passed CheckVirtualHosts.
	VirtualHosts []string
	// Consumers is how many there may be at once.
	Consumers int
	Log       *slog.Logger
}

// Server serves any number of listeners.
type Server struct {
	Options
	hosts    virtualHosts
	topology mirror
	node     atomic.Pointer[weirv1.Router] // Its present run.
	failing  time.Duration                 // How long follow has been.
	untidy   chan struct{}                 // Wakes sweep.

	ctx        context.Context // Of the background work.
	stop       context.CancelFunc
	background sync.WaitGroup
	serving    sync.WaitGroup
	consumers  atomic.Int64
	quiet      atomic.Bool
	circled    atomic.Int64  // When a circle of dead letters was last logged, in Unix nanoseconds.
	routing    chan struct{} // Held by the one connection that is routing dead letters.

	mu        sync.Mutex
	listeners []net.Listener
	conns     map[uint64]*conn
	closed    bool
	adrift    bool // It takes no connections.
}

// New deletes what its node's last run left that was not durable, and starts
// routing dead letters. Unless it fails, Close must follow.
func New(ctx context.Context, opts Options) (*Server, error) {
	s := &Server{Options: opts, hosts: newVirtualHosts(opts.VirtualHosts), conns: map[uint64]*conn{}}
	s.routing, s.untidy = make(chan struct{}, 1), make(chan struct{}, 1)
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.topology = mirror{admin: opts.Broker.Admin(), expire: s.expire, departed: s.askForSweep, began: time.Now(), timers: map[string]*time.Timer{}}
	err := s.join(ctx)
	if err == nil {
		s.repeat("follow the AMQP topology", s.follow)
		err = errors.Join(s.deleteOrphans(ctx), s.deleteTransientExchanges(ctx))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("weir: starting AMQP: %w", err), s.Close(ctx))
	}
	s.repeat("delete unused AMQP queues", s.sweep)
	s.repeat("route AMQP dead letters", func(ctx context.Context) error { return s.routeDeadLetters(ctx, true) })
	return s, nil
}

// repeat runs a step of background work until the server or its broker closes.
func (s *Server) repeat(what string, step func(context.Context) error) {
	s.background.Go(func() {
		for {
			switch err := step(s.ctx); {
			case s.ctx.Err() != nil || errors.Is(err, api.ErrClosed):
				return
			case err != nil:
				s.Log.Warn("weir cannot "+what+", and will try again", "error", err)
				s.rest()
			}
		}
	})
}

func (s *Server) rest() {
	select {
	case <-time.After(failureRest):
	case <-s.ctx.Done():
	}
}

var errShutdown = frame.ConnectionForced.Errorf("the server is shutting down")

// Serve takes l over, and accepts connections in the background. tlsConfig may be nil.
func (s *Server) Serve(l net.Listener, tlsConfig *tls.Config) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return api.ErrClosed
	}
	s.listeners = append(s.listeners, l)
	s.serving.Go(func() {
		for s.ctx.Err() == nil {
			switch socket, err := l.Accept(); {
			case err == nil:
				s.accept(socket, tlsConfig)
			case errors.Is(err, net.ErrClosed):
				return
			default:
				s.Log.Warn("weir cannot accept an AMQP connection, and will try again", "address", l.Addr().String(), "error", err)
				s.rest()
			}
		}
	})
	return nil
}

func (s *Server) accept(socket net.Conn, tlsConfig *tls.Config) {
	c := newConn(s, socket, tlsConfig)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conns[c.id] = c; s.closed {
		c.interrupt(errShutdown)
	} else if s.adrift {
		c.interrupt(errAdrift)
	}
	s.serving.Go(func() {
		c.serve()
		s.mu.Lock()
		delete(s.conns, c.id)
		s.mu.Unlock()
	})
}

func (s *Server) connected(id uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.conns[id] != nil
}

func (s *Server) eachConn(do func(*conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.conns {
		do(c)
	}
}

// Quiesce stops deliveries. Clients can still publish, and settle what they hold.
func (s *Server) Quiesce() {
	s.quiet.Store(true)
	s.eachConn(func(c *conn) {
		c.later(func() {
			for _, ch := range c.channels {
				ch.sendWindows()
			}
		})
	})
}

// Close answers the writes in progress and closes every connection. If ctx ends
// first, it cuts them off and returns ctx's error. It may be called twice.
func (s *Server) Close(ctx context.Context) error {
	s.quiet.Store(true)
	s.mu.Lock()
	s.closed = true
	for _, l := range s.listeners {
		_ = l.Close() // It may be closed already.
	}
	s.mu.Unlock()
	s.eachConn(func(c *conn) { c.interrupt(errShutdown) })
	inTime := context.AfterFunc(ctx, func() {
		s.stop()
		s.eachConn((*conn).cut)
	})
	s.serving.Wait()
	s.stop()
	s.background.Wait()
	s.topology.close()
	s.leave(ctx)
	if !inTime() {
		return ctx.Err()
	}
	return nil
}

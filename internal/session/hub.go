// Package session serves Link sessions: it carries a remote client's
// transactions and consumers to an api.Broker, and holds no queue rule.
//
// A session has a reader, which submits commands in order; a writer, which sends
// all that has gathered since its last frame; and a pump for each consumer.
package session

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/budget"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// The most consumers of one session, and of all. Each waiting pull is one.
const maxSessionConsumers, maxConsumers = 4 << 10, 16 << 10

var (
	errShutdown = fmt.Errorf("%w: the server is shutting down", api.ErrUnavailable)
	errReplaced = fmt.Errorf("%w: the client has a later session", api.ErrUnavailable)
	errDeposed  = fmt.Errorf("%w: the node no longer leads", api.ErrUnavailable)
)

// absence words a broker's api.ErrClosed for a client, to which that would mean its own Close.
func absence(closed error) error {
	if errors.Is(closed, api.ErrUnavailable) {
		return errDeposed
	}
	return errShutdown
}

// Hub is the sessions of one server.
type Hub struct {
	budget    *budget.Budget
	log       *slog.Logger
	consumers atomic.Int64
	quiet     atomic.Bool

	mu       sync.Mutex
	sessions map[*session]struct{}
	clients  map[uint64]*session
	closed   bool
}

// NewHub returns a Hub with no sessions.
func NewHub(b *budget.Budget, log *slog.Logger) *Hub {
	return &Hub{budget: b, log: log, sessions: map[*session]struct{}{}, clients: map[uint64]*session{}}
}

// Handler serves sessions, each on the broker that its caller may use. Its route must be wrapped in Watch.
func (h *Hub) Handler(brokerFor func(context.Context) api.Broker) weirv1.LinkHandler {
	return handler{h, brokerFor}
}

type handler struct {
	hub       *Hub
	brokerFor func(context.Context) api.Broker
}

func (h handler) Session(ctx context.Context, stream weirv1.LinkSessionServerStream) error {
	s := newSession(ctx, h.hub, h.brokerFor(ctx), stream)
	if err := h.hub.join(s); err != nil {
		return err
	}
	defer h.hub.leave(s)
	return s.run()
}

func (h *Hub) join(s *session) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return errShutdown
	}
	h.sessions[s] = struct{}{}
	return nil
}

func (h *Hub) leave(s *session) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.sessions, s)
	if h.clients[s.client] == s {
		delete(h.clients, s.client)
	}
	close(s.left)
}

// claim makes s its client's one session. Nothing that an earlier one was given is stored after it returns.
func (h *Hub) claim(s *session, hello *weirv1.Hello) error {
	if hello.GetClient() == 0 {
		return nil
	}
	h.mu.Lock()
	old := h.clients[hello.GetClient()]
	if old != nil && old.epoch >= hello.GetEpoch() {
		h.mu.Unlock()
		return errReplaced
	}
	s.client, s.epoch, h.clients[hello.GetClient()] = hello.GetClient(), hello.GetEpoch(), s
	h.mu.Unlock()
	if old != nil {
		old.abort(api.Interrupted, errReplaced)
		<-old.detached
	}
	return nil
}

func (h *Hub) all() (sessions []*session) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for s := range h.sessions {
		sessions = append(sessions, s)
	}
	return sessions
}

// Quiesce ends deliveries for good. Publishes and settles go on.
func (h *Hub) Quiesce() {
	h.quiet.Store(true)
	for _, s := range h.all() {
		for _, c := range s.allConsumers() {
			c.control(api.Control{})
		}
	}
}

// Close ends every session once what it is writing has been answered, or at once
// when ctx ends. It refuses new ones.
func (h *Hub) Close(ctx context.Context) error {
	h.mu.Lock()
	h.closed = true
	h.mu.Unlock()
	sessions := h.all()
	for _, s := range sessions {
		s.end(api.Interrupted, errShutdown)
	}
	var err error
	for _, s := range sessions {
		select {
		case <-s.left:
		case <-ctx.Done():
			s.abort(api.Interrupted, errShutdown)
			<-s.left
			err = ctx.Err()
		}
	}
	return err
}

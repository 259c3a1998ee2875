package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/amqp"
	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/budget"
	"github.com/weirmq/weir/internal/drain"
	"github.com/weirmq/weir/internal/guard"
	"github.com/weirmq/weir/internal/httpapi"
	"github.com/weirmq/weir/internal/push"
	"github.com/weirmq/weir/internal/session"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// A Server is the API of one broker, as an http.Handler.
type Server struct {
	broker api.Broker
	door   *guard.Door
	budget *budget.Budget
	bounds *guard.Bounds
	drain  *drain.Drain
	hub    *session.Hub
	config Config
	amqp   amqpFront
	// apis has the API as each token sees it, or else the whole of it under nil.
	apis    map[*access.Grants]http.Handler
	vouched vouchedAPIs
	// The broker as single calls and sessions see it, before any token.
	calls, sessions api.Broker

	stopPushes context.CancelFunc
	pushesDone chan struct{}
}

// New returns a server of mq, and starts pushing to the subscriptions that have
// a URL. [Server.Shutdown] stops it.
func New(mq *weir.Client, cfg Config) (*Server, error) {
	if mq == nil {
		return nil, fmt.Errorf("%w: the server has no client to serve", weir.ErrInvalid)
	}
	set, err := cfg.check()
	if err != nil {
		return nil, err
	}
	memory := set.limits.MemoryBytes / 2 // A message on its way is held twice: encoded and decoded.
	s := &Server{
		broker: bridge.Broker(mq), config: cfg, door: set.door, budget: budget.New(memory),
		apis: map[*access.Grants]http.Handler{}, pushesDone: make(chan struct{}),
	}
	s.bounds = guard.NewBounds(s.budget, guard.Limits{Streams: set.limits.Streams, MemoryBytes: memory, RequestBytes: set.limits.RequestBytes})
	s.drain = drain.New(s.broker, guard.ErrStopping)
	s.hub = session.NewHub(s.budget, set.log)

	s.calls, s.sessions = s.bounds.Calls(s.drain.Calls()), s.bounds.Sessions(s.drain.Sessions())
	s.amqp.options = amqp.Options{
		Broker: s.sessions, Keys: set.keys, Budget: s.budget, Node: cmp.Or(cfg.Node, "local"), VirtualHosts: cfg.VirtualHosts,
		Consumers: set.limits.Streams, Log: set.log,
	}
	if set.keys.Empty() {
		s.apis[nil] = s.routes(nil)
	}
	for _, grants := range set.keys.All() {
		s.apis[grants] = s.routes(grants)
	}

	ctx, cancel := context.WithCancel(context.Background())
	s.stopPushes = cancel
	go func() {
		defer close(s.pushesDone)
		if cfg.NoPush {
			return
		}
		if err := push.Run(ctx, mq, set.log); err != nil && ctx.Err() == nil && !errors.Is(err, weir.ErrClosed) {
			set.log.Error("weir has stopped pushing to URLs", "error", err)
		}
	}()
	return s, nil
}

// ServeHTTP implements http.Handler.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if guard.IsProbe(r) {
		guard.ServeProbe(w, r, s.Ready)
	} else if h, err := s.apiFor(r); err != nil {
		httpapi.Refuse(w, r, err)
	} else {
		h.ServeHTTP(w, r)
	}
}

func (s *Server) apiFor(r *http.Request) (http.Handler, error) {
	if voucher, ok := access.Vouched(r.Context()); ok {
		return s.vouchedAPI(voucher)
	}
	grants, err := s.door.Admit(r)
	return s.apis[grants], err
}

// Ready returns nil if the server should be sent work. It fails once Shutdown
// has been called, after a storage fault, and once the client is closed.
func (s *Server) Ready(ctx context.Context) error {
	if err := s.drain.Err(); err != nil {
		return err
	}
	// Any read will do: a broker that has stopped writing refuses them all.
	_, err := s.broker.Admin().LastSeq(ctx, &weirv1.LastSeqRequest{Topic: "readyz"})
	if errors.Is(err, weir.ErrNotFound) {
		return nil
	}
	return err
}

// Shutdown drains the server, and leaves its client open.
//
// Deliveries and pushes stop at once, and long polls and tails end with
// [weir.ErrUnavailable]. Remote consumers get up to 10 seconds, or half of ctx's
// time, to settle what they hold, and can still publish. Then writes in progress
// are answered, and all else is refused with [weir.ErrUnavailable].
//
// If ctx ends first, Shutdown cuts off what is left and returns ctx's error. It may be called twice.
func (s *Server) Shutdown(ctx context.Context) error {
	s.hub.Quiesce()
	s.amqp.quiesce()
	s.stopPushes()
	s.drain.Run(ctx)
	var closing errgroup.Group // Together, since the bounds cut off sessions whose clients do not read.
	closing.Go(func() error { return s.hub.Close(ctx) })
	closing.Go(func() error { return s.amqp.close(ctx) })
	closing.Go(func() error { return s.bounds.Close(ctx) })
	if err := closing.Wait(); err != nil {
		return err
	}
	select {
	case <-s.pushesDone:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weirmq/weir/internal/api"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// credit keeps a client's publishes to one topic from crowding out its others.
var credit = &weirv1.Credit{Txns: 4 << 10, Bytes: 4 << 20}

// A session is one call of Link.Session.
type session struct {
	hub    *Hub
	broker api.Broker
	stream weirv1.LinkSessionServerStream
	watch  *watch

	ctx    context.Context // Ends when the session begins to.
	cancel context.CancelFunc

	client, epoch uint64 // The hub's lock guards these, and the reader sets them.
	process       uint64
	heartbeat     atomic.Bool

	wake     chan struct{} // The writer.
	detached chan struct{} // Closed once it submits no more and its consumers are gone.
	left     chan struct{}

	mu        sync.Mutex
	outbox    outbox
	txns      map[uint64]*txn
	bounced   map[string]uint64 // By topic: the number of the Txn that could not wait.
	consumers map[uint64]*consumer
	ending    bool
	parting   api.Parting // 0 if the client ended it in good order.
	cause     error
}

func newSession(ctx context.Context, hub *Hub, broker api.Broker, stream weirv1.LinkSessionServerStream) *session {
	s := &session{
		hub: hub, broker: broker, stream: stream, watch: watchOf(ctx),
		wake: make(chan struct{}, 1), detached: make(chan struct{}), left: make(chan struct{}),
		txns: map[uint64]*txn{}, consumers: map[uint64]*consumer{},
	}
	s.ctx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return s
}

func (s *session) run() error {
	go func() {
		err := s.read()
		if errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			s.end(0, nil)
		} else {
			s.end(api.Vanished, err)
		}
		s.withdrawWaiting()
		for _, c := range s.allConsumers() {
			c.detach(s.parting, c.pulledWereSent)
		}
		close(s.detached)
	}()
	if err := s.write(); err != nil {
		s.abort(api.Vanished, err)
	}
	<-s.detached
	if s.parting == api.Vanished {
		s.hub.log.Debug("weir lost a client", "peer", s.watch.peer, "error", s.cause)
	}
	return s.cause
}

// end begins the end of the session, unless that has begun. What is being written is still answered.
func (s *session) end(parting api.Parting, cause error) {
	s.mu.Lock()
	first := !s.ending
	if first {
		s.ending, s.parting, s.cause = true, parting, cause
	}
	s.mu.Unlock()
	if first {
		s.cancel()
		s.poke()
	}
}

// abort is end for a client that is not listening.
func (s *session) abort(parting api.Parting, cause error) {
	s.end(parting, cause)
	s.watch.stopReading()
	s.watch.stopWriting()
}

func (s *session) read() error {
	for first := true; ; first = false {
		req, err := s.stream.Receive()
		if err == nil && first {
			err = s.greet(req.GetHello())
		}
		for _, cmd := range req.GetCommands() {
			if err = cmp.Or(err, s.ctx.Err()); err == nil {
				err = s.do(cmd)
			}
		}
		if err == nil && req.GetLast() {
			return io.EOF
		}
		if err = cmp.Or(err, s.awaitOutbox()); err != nil {
			return err
		}
	}
}

// greet makes sure that the broker is no older leader than any that the client has had.
// That one would not know what had been stored since, and would deny it.
func (s *session) greet(hello *weirv1.Hello) error {
	answer := make(chan error, 1)
	s.broker.Submit(s.ctx, &api.Txn{Proves: true}, func(r api.Result) { answer <- r.Err })
	if err := <-answer; errors.Is(err, api.ErrClosed) {
		return absence(err)
	}
	if err := s.hub.claim(s, hello); err != nil {
		return err
	}
	s.process = cmp.Or(s.client, rand.Uint64())
	s.heartbeat.Store(hello.GetHeartbeat())
	s.post(func(o *outbox) { o.Credit = credit })
	return nil
}

func (s *session) do(cmd *weirv1.Command) error {
	switch cmd := cmd.GetKind().(type) {
	case *weirv1.Command_Txn:
		return s.submit(cmd.Txn)
	case *weirv1.Command_Withdraw:
		s.withdraw(cmd.Withdraw)
	case *weirv1.Command_Attach:
		return s.attach(cmd.Attach)
	case *weirv1.Command_Control:
		return s.control(cmd.Control)
	case *weirv1.Command_Detach:
		if c := s.consumer(cmd.Detach.GetConsumer()); c != nil {
			c.detach(0, cmd.Detach.GetKeep)
		}
	default:
		return fmt.Errorf("%w: a command is empty, or of a kind that this server does not know", api.ErrInvalid)
	}
	return nil
}

func (s *session) consumer(id uint64) *consumer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.consumers[id]
}

func (s *session) allConsumers() []*consumer {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.consumers))
}

package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync"

	"github.com/weirmq/weir/internal/amqp"
)

// amqpFront is started by its first listener.
type amqpFront struct {
	options amqp.Options

	mu     sync.Mutex
	server *amqp.Server
}

// ServeAMQP serves RabbitMQ's clients on l, in the background, until [Server.Shutdown].
// It has the rules of [Serve] for an address that other machines can reach, and
// unless it fails, it takes l over. ctx covers only the call.
//
// The first call deletes what an earlier run of this [Config.Node] left that was not
// durable. It fails with [weir.ErrLocked] if another Server of the broker has that name.
func (s *Server) ServeAMQP(ctx context.Context, l net.Listener, tlsConfig *tls.Config) error {
	set, err := s.config.checkListener(l.Addr(), tlsConfig)
	if err != nil {
		return err
	}
	f := &s.amqp
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := s.drain.Err(); err != nil {
		return fmt.Errorf("weir: serving AMQP: %w", err)
	}
	if f.server == nil {
		if f.server, err = amqp.New(ctx, f.options); err != nil {
			return err
		}
	}
	return f.server.Serve(newLimitListener(l, set.limits.Connections, set.log), tlsConfig)
}

func (f *amqpFront) started() *amqp.Server {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.server
}

func (f *amqpFront) quiesce() {
	if s := f.started(); s != nil {
		s.Quiesce()
	}
}

func (f *amqpFront) close(ctx context.Context) error {
	if s := f.started(); s != nil {
		return s.Close(ctx)
	}
	return nil
}

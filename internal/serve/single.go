package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/server"
)

// single is the backend of a server that is in no cluster.
type single struct {
	*server.Server
	mq  *weir.Client
	log *slog.Logger
}

func (p *process) openSingle(ctx context.Context, cfg server.Config) (_ backend, err error) {
	c, s := p.cfg, &single{log: p.log}
	opts := []weir.Option{
		weir.Logger(p.log), embedded.DiskFloor(c.DiskFloor), embedded.RetainBytes(c.RetainBytes),
		embedded.LockWait(c.LockWait), embedded.MemorySize(c.MemorySize),
	}
	if c.Memory {
		s.mq, err = embedded.OpenMemory(opts...)
	} else {
		s.mq, err = embedded.Open(c.Data, opts...)
	}
	if err != nil {
		return nil, err
	}
	if err = c.Apply(ctx, s.mq); err == nil {
		s.Server, err = server.New(s.mq, cfg)
	}
	if err != nil {
		return nil, errors.Join(err, s.mq.Close())
	}
	return s, nil
}

func (s *single) Client() *weir.Client { return s.mq }

func (s *single) start(ctx context.Context, amqp []net.Listener, tlsConfig *tls.Config) error {
	for _, socket := range amqp {
		if err := s.ServeAMQP(ctx, socket, tlsConfig); err != nil {
			return err
		}
		s.log.Info("weir is listening for AMQP", "address", socket.Addr().String(), "tls", tlsConfig != nil)
	}
	return nil
}

func (s *single) watch(ctx context.Context, ready func()) error {
	ready()
	return watch(ctx, s.Ready, s.log)
}

func (s *single) Close() error { return s.mq.Close() }

package behaviour

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/faultnet"
	"github.com/weirmq/weir/internal/uplink"
	"github.com/weirmq/weir/server"
)

// remoteSite is a server on a simulated disk, and a client of it over HTTP/2 in memory.
type remoteSite struct {
	memory
	process *clientProcess
}

func (s *remoteSite) open(o broker.Options, opts ...weir.Option) (*weir.Client, error) {
	log := bridge.Logger(opts)
	mq, err := s.memory.open(o, weir.Logger(log))
	if err != nil {
		return nil, err
	}
	network, cfg := new(faultnet.Memory), server.Config{Logger: log}
	srv, err := server.New(mq, cfg)
	if err != nil {
		return nil, err
	}
	l, err := server.Serve(network.Listen(), nil, srv, cfg)
	if err != nil {
		return nil, err
	}
	ctx := context.Background()
	stop := func() error { return errors.Join(srv.Shutdown(ctx), l.Shutdown(ctx), mq.Close()) }
	if s.process, err = dialAsProcess(ctx, faultnet.URL, network.Dial, log); err != nil {
		return nil, errors.Join(err, stop())
	}
	s.process.afterClose = stop
	return bridge.NewClient(s.process, opts...), nil
}

// remains kills the client's process first, and the server's once it has seen that.
func (s *remoteSite) remains(t *testing.T, how stop) site {
	s.process.kill()
	synctest.Wait()
	return &remoteSite{memory: s.memory.remains(t, how).(memory)}
}

func (*remoteSite) on(fs *disk.Mem) site { return &remoteSite{memory: memory{fs}} }

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// A clientProcess is one start of a program that uses a server.
type clientProcess struct {
	*uplink.Broker
	id         uint64
	network    dialFunc
	afterClose func() error

	mu    sync.Mutex
	conns []net.Conn
	dead  bool
}

func dialAsProcess(ctx context.Context, urls string, network dialFunc, log *slog.Logger) (p *clientProcess, err error) {
	p = &clientProcess{id: rand.Uint64(), network: network, afterClose: func() error { return nil }}
	p.Broker, err = uplink.Dial(ctx, uplink.Config{URL: urls, Logger: log, Dial: p.dial})
	return p, err
}

func (p *clientProcess) dial(ctx context.Context, network, address string) (net.Conn, error) {
	c, err := p.network(ctx, network, address)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil && p.dead {
		return nil, errors.Join(net.ErrClosed, c.Close())
	} else if err == nil {
		p.conns = append(p.conns, c)
	}
	return c, err
}

func (p *clientProcess) kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dead = true
	for _, c := range p.conns {
		_ = c.Close()
	}
}

func (p *clientProcess) Attach(ctx context.Context, c api.Consumer) (api.Stream, error) {
	c.Process = p.id
	return p.Broker.Attach(ctx, c)
}

func (p *clientProcess) ended() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.dead
}

func (p *clientProcess) Close() error {
	defer p.kill()
	return errors.Join(p.Broker.Close(), p.afterClose())
}

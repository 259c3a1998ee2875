// Package serve is the life of a server process: it listens, opens the broker or
// its node of a cluster, serves it, and drains.
package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/weirmq/weir/internal/config"
	"github.com/weirmq/weir/internal/peer"
	"github.com/weirmq/weir/server"
)

// closeWait bounds the closing of the broker, which follows the drain.
const closeWait = 10 * time.Second

// Access is what a client needs to reach a server. The files are "" where it needs none.
type Access struct {
	URL, TokenFile, CAFile string
	NeedsToken             bool
}

// Run serves until ctx ends, and then drains and returns nil. It calls ready once
// clients are served.
func Run(ctx context.Context, cfg *config.Config, log *slog.Logger, ready func(Access)) error {
	defer tuneGC(cfg)()
	sockets, err := bind("--listen", cfg.Listen) // First, so that a taken port leaves no file behind.
	if err != nil {
		return err
	}
	amqpSockets, err := bind("--amqp", cfg.AMQP)
	if err != nil {
		closeAll(sockets)
		return err
	}
	return run(ctx, cfg, append(sockets, amqpSockets...), log, ready)
}

// A process has whichever of its parts have been started.
type process struct {
	cfg *config.Config
	log *slog.Logger

	gate      *gate
	network   *peer.Network // Nil unless it is a node of a cluster.
	listeners []*server.Listener
	backend   backend
}

// run takes the sockets of cfg.Listen, and then those of cfg.AMQP.
func run(ctx context.Context, cfg *config.Config, sockets []net.Listener, log *slog.Logger, ready func(Access)) (err error) {
	defer closeAll(sockets)
	p := &process{cfg: cfg, log: log, gate: newGate()}
	var key *peer.Key
	if len(cfg.Cluster) > 0 {
		if key, err = peer.NewKey(cfg.ClusterSecret); err != nil {
			return err
		}
		p.network = peer.New(peer.Config{Key: key, Logger: log})
		defer p.network.Close()
	}
	sec, err := secure(cfg, sockets, key, log)
	if sec.scratch != "" {
		defer func() { _ = os.RemoveAll(sec.scratch) }() // What is in it opens nothing any more.
	}
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if err = p.start(ctx, sockets, sec); err == nil {
		for _, l := range p.listeners {
			go func() { <-l.Done(); stop() }() // Its Shutdown says why.
		}
		err = p.backend.watch(ctx, func() {
			log.Info("weir is ready", "url", sec.access.URL)
			ready(sec.access)
		})
	} else if ctx.Err() != nil {
		err = nil
	}
	if err = cmp.Or(err, p.stop()); err == nil {
		log.Info("weir has stopped")
	}
	return err
}

func (p *process) start(ctx context.Context, sockets []net.Listener, sec security) (err error) {
	cfg := server.Config{Tokens: sec.tokens, Hosts: p.cfg.Hosts, Plaintext: p.cfg.Plaintext, Limits: p.cfg.Limits, Logger: p.log}
	cfg.VirtualHosts = p.cfg.VirtualHosts
	own := len(sockets) - len(p.cfg.AMQP)
	for _, socket := range sockets[:own] {
		if p.network != nil {
			socket = p.network.Share(socket)
		}
		l, err := server.Serve(socket, sec.tls, p.gate, cfg)
		if err != nil {
			return err
		}
		p.listeners = append(p.listeners, l)
		p.log.Info("weir is listening", "address", l.Addr().String(), "tls", sec.tls != nil, "tokens", len(sec.tokens))
	}
	if p.backend, err = p.open(ctx, cfg); err != nil {
		return err
	}
	h, err := p.startMonitor(cfg)
	if err != nil {
		return err
	}
	if err := p.backend.start(ctx, sockets[own:], sec.tls); err != nil {
		return err
	}
	p.gate.open(h)
	return nil
}

// stop drains. Clients that outlast the drain are cut off, which loses nothing that was confirmed.
func (p *process) stop() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), p.cfg.Drain)
	defer cancel()
	if p.backend != nil {
		p.log.Info("weir is draining", "limit", p.cfg.Drain.String())
		_ = p.backend.Shutdown(ctx) // It fails only by running out of time.
	}
	for _, l := range p.listeners {
		if stopErr := l.Shutdown(ctx); !errors.Is(stopErr, context.DeadlineExceeded) {
			err = cmp.Or(err, stopErr)
		}
	}
	if ctx.Err() != nil {
		p.log.Warn("weir has cut off the clients that outlasted the drain")
	}
	if p.backend == nil {
		return err
	}
	closed := make(chan error, 1)
	go func() { closed <- p.backend.Close() }()
	select {
	case closeErr := <-closed:
		return cmp.Or(err, closeErr)
	case <-time.After(closeWait):
		return fmt.Errorf("the broker did not close within %v, so check the disk; the next start recovers all that was confirmed", closeWait)
	}
}

// absolute is a path as logs show it.
func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}

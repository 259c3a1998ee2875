package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/server"
)

// A backend is what a process serves: a broker of its own, or a node of a cluster.
type backend interface {
	http.Handler
	// Client is for the monitor.
	Client() *weir.Client
	// start follows opening, and precedes the first request.
	start(ctx context.Context, amqp []net.Listener, tlsConfig *tls.Config) error
	// watch calls ready when clients are first served. It returns nil when ctx ends, or an error once only a new start can help.
	watch(ctx context.Context, ready func()) error
	Shutdown(ctx context.Context) error
	Close() error
}

func (p *process) open(ctx context.Context, cfg server.Config) (backend, error) {
	open := p.openSingle
	if p.network != nil {
		open = p.openMember
	}
	if p.cfg.Memory {
		p.log.Warn("weir keeps messages in memory, and loses them when it stops")
	} else {
		p.log.Info("weir is opening its directory", "dir", absolute(p.cfg.Data))
	}
	b, err := unlessEnded(ctx, func() (backend, error) { return open(ctx, cfg) })
	if errors.Is(err, weir.ErrLocked) {
		return nil, fmt.Errorf("the directory %s is locked by another program, perhaps another weir serve; "+
			"stop that, wait for it with --lock-wait 1m, or give this server its own with --data DIR", absolute(p.cfg.Data))
	}
	return b, err
}

// unlessEnded returns as soon as ctx ends. A recovery cannot be cancelled, but it
// is safe for the process to exit in the middle of one.
func unlessEnded[T io.Closer](ctx context.Context, open func() (T, error)) (none T, _ error) {
	var opened T
	var err error
	done := make(chan struct{})
	go func() {
		opened, err = open()
		select {
		case done <- struct{}{}:
		case <-ctx.Done():
			if err == nil {
				_ = opened.Close() // Nobody has been served.
			}
		}
	}()
	select {
	case <-ctx.Done():
		return none, ctx.Err()
	case <-done:
		return opened, err
	}
}

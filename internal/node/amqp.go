package node

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/server"
)

// amqpRest is the wait before AMQP's start is tried again.
const amqpRest = time.Second

// amqpFront starts once the node knows its own address, which is its name, and a leader.
type amqpFront struct {
	ctx      context.Context // Of starting.
	stop     context.CancelFunc
	starting sync.WaitGroup
	server   *server.Server // Read only after starting.
}

// ServeAMQP takes sockets over, and serves RabbitMQ's clients on them from when there is first a leader.
// It does not wait for that, and may be called once.
func (n *Node) ServeAMQP(sockets []net.Listener, tlsConfig *tls.Config) {
	n.amqp.starting.Go(func() {
		for warned := false; len(sockets) > 0 && n.awaitReady(n.amqp.ctx); {
			err := n.startAMQP(sockets[0], tlsConfig)
			if err == nil {
				n.log.Info("weir is listening for AMQP", "address", sockets[0].Addr().String(), "tls", tlsConfig != nil)
				sockets = sockets[1:]
				continue
			}
			if !warned && n.amqp.ctx.Err() == nil && !errors.Is(err, api.ErrUnavailable) {
				warned = true
				n.log.Error("weir cannot serve AMQP yet, and keeps trying", "error", err)
			}
			select {
			case <-time.After(amqpRest):
			case <-n.amqp.ctx.Done():
			}
		}
		for _, socket := range sockets {
			_ = socket.Close()
		}
	})
}

func (n *Node) startAMQP(socket net.Listener, tlsConfig *tls.Config) (err error) {
	f := &n.amqp
	if f.server == nil {
		if f.server, err = n.serverOnClient(n.way.Load().self); err != nil {
			return err
		}
	}
	return f.server.ServeAMQP(f.ctx, socket, tlsConfig)
}

// awaitReady reports false if ctx ends first.
func (n *Node) awaitReady(ctx context.Context) bool {
	for ctx.Err() == nil {
		if n.seek(ctx, func(*way) bool { return n.Ready(ctx) == nil }) {
			return ctx.Err() == nil
		}
	}
	return false
}

func (f *amqpFront) shutdown(ctx context.Context) {
	f.stop()
	f.starting.Wait()
	if f.server != nil {
		_ = f.server.Shutdown(ctx) // It fails only by running out of time.
	}
}

package serve

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/node"
	"github.com/weirmq/weir/server"
)

// member is the backend of a cluster's node.
type member struct {
	*node.Node
	log *slog.Logger
}

func (p *process) openMember(_ context.Context, cfg server.Config) (backend, error) {
	c := p.cfg
	n, err := node.Open(node.Config{
		Network: p.network, Server: cfg, Prepare: c.Apply,
		Cluster: cluster.Options{
			Addresses: c.Cluster,
			Options:   broker.Options{FS: disk.OS, Dir: c.Data, DiskFloor: c.DiskFloor, RetainBytes: c.RetainBytes, LockWait: c.LockWait},
		},
	})
	if err != nil {
		return nil, err
	}
	return member{n, p.log}, nil
}

func (m member) start(_ context.Context, amqp []net.Listener, tlsConfig *tls.Config) error {
	m.ServeAMQP(amqp, tlsConfig)
	return nil
}

const (
	// readyPoll is short, since scripts wait for the line that says so.
	readyPoll = 50 * time.Millisecond
	// An election passes unremarked. A problem that lasts is logged again now and then.
	remarkAfter, remarkEvery = 3 * time.Second, time.Minute
)

func (m member) watch(ctx context.Context, ready func()) error {
	remarked, due := false, time.Now().Add(remarkAfter)
	for every := readyPoll; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-m.Member().Done():
			return fmt.Errorf("this node has stopped: %w", cmp.Or(m.Member().Err(), weir.ErrClosed))
		case <-time.After(every):
		}
		if err := m.Ready(ctx); err != nil {
			if time.Now().After(due) {
				m.log.Warn("weir is not ready", "error", err)
				remarked, due = true, time.Now().Add(remarkEvery)
			}
			continue
		}
		if every == readyPoll {
			ready()
		} else if remarked {
			m.log.Info("weir is ready again")
		}
		every, remarked, due = watchEvery, false, time.Now().Add(remarkAfter)
	}
}

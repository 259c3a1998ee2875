package amqp

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/weirmq/weir/internal/amqp/frame"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

const (
	// followTimeout bounds one try at following the broker.
	followTimeout = 5 * time.Second
	// adriftAfter is how long clients are kept waiting for a broker that cannot be
	// reached. It outlasts a failover, and ends well before api.RouterLife.
	adriftAfter = 12 * time.Second
	// leaveTimeout is short, since the broker finds out by itself in the end.
	leaveTimeout = time.Second
)

var errAdrift = frame.ConnectionForced.Errorf("the server has lost its way to the broker")

// join begins a new run of this node, and so ends the last.
func (s *Server) join(ctx context.Context) error {
	n := &weirv1.Router{Name: s.Node, Run: rand.Text()}
	s.node.Store(n)
	_, err := s.topology.admin.ChangeTopology(ctx, &weirv1.ChangeTopologyRequest{Change: &weirv1.ChangeTopologyRequest_Join{Join: n}})
	if err == nil {
		_, err = s.topology.renew(ctx, n, false)
	}
	return err
}

// leave spares the other nodes the wait for this one's lease, and has them delete its transient queues.
func (s *Server) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	_, _ = s.topology.admin.ChangeTopology(ctx, &weirv1.ChangeTopologyRequest{Change: &weirv1.ChangeTopologyRequest_Leave{Leave: s.node.Load()}})
}

// follow is a step of background work. It keeps the mirror current, and clients away from a node that cannot serve them.
func (s *Server) follow(ctx context.Context) error {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, followTimeout)
	defer cancel()
	counted, err := s.topology.renew(ctx, s.node.Load(), true)
	if err == nil && !counted { // It was taken to be gone, so its clients' exclusive queues are.
		s.setAdrift(true)
		err = s.join(ctx)
	}
	if err == nil {
		s.failing = 0
		s.setAdrift(false)
		return nil
	}
	// A try that took longer was paused with its process, which says nothing of the broker.
	if s.failing += min(time.Since(began), followTimeout) + failureRest; s.failing >= adriftAfter {
		s.setAdrift(true)
	}
	return err
}

func (s *Server) setAdrift(adrift bool) {
	s.mu.Lock()
	s.adrift = adrift
	s.mu.Unlock()
	if adrift {
		s.eachConn(func(c *conn) { c.abandon(errAdrift) })
	}
}

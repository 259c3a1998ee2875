package amqp

import (
	"cmp"
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weirmq/weir/internal/amqp/topology"
	"github.com/weirmq/weir/internal/api"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// These are the deletions that the server makes by itself, and so need no right.

const (
	// deletionsAtOnce lets many share a sync.
	deletionsAtOnce = 256
	sweepPeriod     = 10 * time.Second
)

func queueDeletion(req *weirv1.DeleteQueue) *weirv1.ChangeTopologyRequest {
	return &weirv1.ChangeTopologyRequest{Change: &weirv1.ChangeTopologyRequest_DeleteQueue{DeleteQueue: req}}
}

func exchangeDeletion(req *weirv1.DeleteExchange) *weirv1.ChangeTopologyRequest {
	return &weirv1.ChangeTopologyRequest{Change: &weirv1.ChangeTopologyRequest_DeleteExchange{DeleteExchange: req}}
}

func (s *Server) deleteAll(ctx context.Context, deletions []*weirv1.ChangeTopologyRequest) error {
	var all errgroup.Group
	all.SetLimit(deletionsAtOnce)
	for _, req := range deletions {
		all.Go(func() error {
			_, err := s.topology.change(ctx, s.topology.admin, req)
			return err
		})
	}
	return all.Wait()
}

// queues returns the declared ones that pick takes. It runs under the mirror's lock.
func (m *mirror) queues(pick func(*weirv1.DeclaredQueue) bool) (picked []*topology.Queue) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for q := range m.table.Queues() {
		if q.Declared != nil && pick(q.Declared) {
			picked = append(picked, q)
		}
	}
	return picked
}

// deleteOrphans deletes the queues whose node's run has ended, and this node's exclusive ones whose connection has.
func (s *Server) deleteOrphans(ctx context.Context) error {
	run := s.node.Load().GetRun()
	var deletions []*weirv1.ChangeTopologyRequest
	for _, q := range s.topology.queues(func(q *weirv1.DeclaredQueue) bool {
		on := q.GetTransientOn()
		return on != "" && (!s.topology.table.Running(on) || on == run && q.GetOwner() != 0 && !s.connected(q.GetOwner()))
	}) {
		deletions = append(deletions, queueDeletion(&weirv1.DeleteQueue{Topic: q.Topic, Id: q.Declared.GetId()}))
	}
	return s.deleteAll(ctx, deletions)
}

// deleteTransientExchanges is for a node that starts. While another runs, its clients count on them and their bindings.
func (s *Server) deleteTransientExchanges(ctx context.Context) error {
	var deletions []*weirv1.ChangeTopologyRequest
	s.topology.mu.RLock()
	table := &s.topology.table
	alone := table.Routers() == 1 && table.Running(s.node.Load().GetRun())
	for name := range table.Exchanges() {
		if alone && table.Exchange(name).GetTransientOn() != "" {
			deletions = append(deletions, exchangeDeletion(&weirv1.DeleteExchange{Name: name}))
		}
	}
	s.topology.mu.RUnlock()
	return s.deleteAll(ctx, deletions)
}

// deleteDeserted deletes the transient auto-delete queues that have lost their last consumer with no node to see it.
func (s *Server) deleteDeserted(ctx context.Context) error {
	for _, q := range s.topology.queues(func(q *weirv1.DeclaredQueue) bool { return q.GetAutoDelete() && q.GetTransientOn() != "" }) {
		res, err := s.topology.admin.Describe(ctx, &weirv1.DescribeRequest{Topic: q.Topic})
		if err != nil && !errors.Is(err, api.ErrNotFound) {
			return err
		}
		for _, t := range res.GetTopics() {
			if sub := queueOf(t); sub.GetTotals().GetDetaches() > 0 && sub.GetConsumers() == 0 {
				s.deleteIfUnused(q)
			}
		}
	}
	return nil
}

// sweep is a step of background work. It makes the deletions that have fallen to nobody, or have failed.
func (s *Server) sweep(ctx context.Context) error {
	select {
	case <-s.untidy:
		if err := errors.Join(s.deleteOrphans(ctx), s.deleteDeserted(ctx)); err != nil {
			s.askForSweep()
			return err
		}
		return nil
	case <-time.After(sweepPeriod):
		return s.deleteOrphans(ctx)
	case <-ctx.Done():
		return nil
	}
}

func (s *Server) askForSweep() {
	select {
	case s.untidy <- struct{}{}:
	default:
	}
}

// deleteIfUnused deletes a declared queue, unless it has a consumer.
func (s *Server) deleteIfUnused(q *topology.Queue) {
	req := &weirv1.DeleteQueue{Topic: q.Topic, Id: q.Declared.GetId(), IfUnused: true}
	if _, err := s.topology.change(s.ctx, s.topology.admin, queueDeletion(req)); !errors.Is(err, api.ErrLocked) {
		s.noteUndeleted(err)
	}
}

func (s *Server) noteUndeleted(err error) {
	if err != nil && s.ctx.Err() == nil && !errors.Is(err, api.ErrClosed) {
		s.Log.Warn("weir could not delete an AMQP queue that is no longer used", "error", err)
		s.askForSweep()
	}
}

// expire is for a queue whose x-expires may be over. Only the broker knows when it was last used.
func (s *Server) expire(q *topology.Queue) (again time.Duration) {
	req := &weirv1.DeleteQueue{Topic: q.Topic, Id: q.Declared.GetId(), UnusedFor: durationpb.New(q.Expires)}
	res, err := s.topology.change(s.ctx, s.topology.admin, queueDeletion(req))
	s.noteUndeleted(err)
	return cmp.Or(res.GetReprieve().AsDuration(), q.Expires)
}

// consumerGone is for after a consumer has been cancelled. A shutdown deletes no durable queue.
func (s *Server) consumerGone(q *topology.Queue) {
	if q.Declared.GetAutoDelete() && !s.quiet.Load() {
		s.deleteIfUnused(q)
	}
}

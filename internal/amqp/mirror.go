package amqp

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/amqp/topology"
	"github.com/weirmq/weir/internal/api"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// mirror keeps a copy of the broker's topology, and times the queues that expire when unused.
type mirror struct {
	admin    weirv1.AdminHandler
	expire   func(*topology.Queue) (again time.Duration)
	departed func()        // A node has. It must not block.
	version  atomic.Uint64 // It changes under mu.
	began    time.Time
	leaseEnd atomic.Int64 // From began.

	mu     sync.RWMutex
	table  topology.Table
	timers map[string]*time.Timer // By topic. Nil once closed.
}

// sync brings in every change that has been confirmed.
func (m *mirror) sync(ctx context.Context) error { return m.update(ctx, nil, false) }

// leased reports whether the copy is sure to have every change that has been confirmed.
func (m *mirror) leased() bool { return time.Since(m.began) < time.Duration(m.leaseEnd.Load()) }

// renew is sync for a node, and gives the copy a new lease unless the broker no longer counts that node.
func (m *mirror) renew(ctx context.Context, n *weirv1.Router, wait bool) (counted bool, err error) {
	asked := time.Since(m.began)
	if err := m.update(ctx, n, wait); err != nil {
		return false, err
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	if counted = m.table.Running(n.GetRun()); counted {
		m.leaseEnd.Store(int64(asked + api.TopologyLease))
	}
	return counted, nil
}

func (m *mirror) update(ctx context.Context, n *weirv1.Router, wait bool) error {
	for {
		known := m.version.Load()
		changes, err := m.admin.WatchTopology(ctx, &weirv1.WatchTopologyRequest{Version: known, Wait: wait, Router: n})
		if err != nil || m.apply(known, changes) {
			return err
		}
		wait = false
	}
}

// apply reports whether the copy is now as new as the changes. Another caller may have moved it since known.
func (m *mirror) apply(known uint64, changes *weirv1.WatchTopologyResponse) bool {
	if changes.GetVersion() == known {
		return true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if now := m.version.Load(); now != known {
		return now >= changes.GetVersion()
	}
	m.table.Apply(changes)
	m.version.Store(changes.GetVersion())
	if changes.GetWhole() {
		for topic := range m.timers {
			m.retime(topic)
		}
	}
	for _, item := range changes.GetItems() {
		if declared := item.GetQueue(); declared != nil {
			m.retime(declared.GetTopic())
		}
		if item.GetRouter() != nil && item.GetRemoved() {
			m.departed()
		}
	}
	return true
}

func (m *mirror) retime(topic string) {
	if timer := m.timers[topic]; timer != nil {
		timer.Stop()
		delete(m.timers, topic)
	}
	if q := m.table.Queue(topic); q != nil && q.Expires > 0 && m.timers != nil {
		var timer *time.Timer
		timer = time.AfterFunc(q.Expires, func() {
			again := m.expire(q)
			m.mu.Lock()
			defer m.mu.Unlock()
			if m.timers[topic] == timer { // Else it has gone, or been replaced.
				timer.Reset(again)
			}
		})
		m.timers[topic] = timer
	}
}

func (m *mirror) queue(topic string) *topology.Queue {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.table.Queue(topic)
}

func (m *mirror) exchange(name string) *weirv1.Exchange {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.table.Exchange(name)
}

// change makes a change through admin, and brings it in.
func (m *mirror) change(ctx context.Context, admin weirv1.AdminHandler, req *weirv1.ChangeTopologyRequest) (*weirv1.ChangeTopologyResponse, error) {
	res, err := admin.ChangeTopology(ctx, req)
	if err != nil {
		return nil, err
	}
	return res, m.sync(ctx)
}

func (m *mirror) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, timer := range m.timers {
		timer.Stop()
	}
	m.timers = nil
}

package broker

import (
	"context"
	"fmt"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/queue"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// Each router routes by its own copy of the topology, on a lease that watching renews. A
// change is confirmed once every router has it or has lost its lease, so a publish need ask nothing.

// routerWait is the longest that a router's watch waits, so that its lease never runs out meanwhile.
const routerWait = api.TopologyLease / 3

// passes returns a test of whether an uptime has come, and sees to it that the engine has a turn then.
func (e *engine) passes(uptime int64) func() bool {
	if uptime > e.uptime() {
		time.AfterFunc(time.Duration(uptime-e.uptime()), e.inbox.poke)
	}
	return func() bool { return e.uptime() >= uptime }
}

// hear takes a router's word for how many changes it has, and removes the routers that are gone.
func (e *engine) hear(n *weirv1.Router, changes uint64) {
	if changes > e.q.TopologyChanges() { // Its copy is of another term.
		changes = 0
	}
	for _, gone := range e.dispatcher.Hear(n, changes) {
		e.opts.Logger.Warn("weir has not heard from an AMQP node, and takes it to be gone", "node", gone.GetName(), "silence", api.RouterLife)
		e.propose(topologyCommand(&weirv1.ChangeTopologyRequest{Change: &weirv1.ChangeTopologyRequest_Leave{Leave: gone}}), nil)
	}
}

// spread is announce, and then waits until no router can route without the change.
func spread(e *engine, out *queue.Outcome) func() (*struct{}, bool) {
	announced, changes := announce[struct{}](e, out), e.q.TopologyChanges()
	// A lease that is given from now on comes with the change.
	lapsed := map[*weirv1.Router]func() bool{}
	for n := range e.q.Routers() {
		if w := e.dispatcher.LastWord(n); !w.Heard || w.Changes < changes {
			lapsed[n] = e.passes(w.LeaseEnd())
		}
	}
	return func() (*struct{}, bool) {
		for n, over := range lapsed {
			w := e.dispatcher.LastWord(n)
			if left := e.q.Router(n.GetName()).GetRun() != n.GetRun(); !left && !over() && (!w.Heard || w.Changes < changes) {
				return nil, false
			}
			delete(lapsed, n)
		}
		return announced()
	}
}

// awaitName refuses a router whose name is in use. A run that has just ended is told from a live one by its lease running out.
func (a admin) awaitName(ctx context.Context, n *weirv1.Router) error {
	_, err := ask(ctx, a.b, func(e *engine, reply func(struct{}, error)) {
		holder := e.q.Router(n.GetName())
		before := e.dispatcher.LastWord(holder)
		if !before.Heard || holder.GetRun() == n.GetRun() {
			reply(struct{}{}, nil)
			return
		}
		answer, lapsed := func(err error) { reply(struct{}{}, err) }, e.passes(before.LeaseEnd())
		e.await(ctx, answer, func() bool {
			switch {
			case e.dispatcher.LastWord(holder).At > before.At:
				answer(fmt.Errorf("%w: another server of this broker is the node %q; give each its own name", api.ErrLocked, n.GetName()))
			case lapsed():
				answer(nil)
			default:
				return false
			}
			return true
		})
	})
	return err
}

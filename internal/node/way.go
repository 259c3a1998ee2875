package node

import (
	"context"
	"errors"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/server"
)

const (
	// leaderWait is how long a request waits for a leader. It outlasts an election, and not a Go client's try at connecting.
	leaderWait = 3 * time.Second
	// retryRest is the wait before a leader that took no request is tried again.
	retryRest = 50 * time.Millisecond
	// prepareWait keeps a Prepare that cannot finish from holding up the whole cluster.
	prepareWait = 10 * time.Second
	// termDrain is how long the clients of a term that has ended have to hear of it.
	termDrain = 5 * time.Second
)

// A way is where requests go for now. It never changes, and is replaced.
type way struct {
	self, leaderAddress string
	// At most one of these is set.
	term   *server.Server // This node leads, and is ready to serve.
	leader *leader        // Another does.

	changed chan struct{} // Closed once it has been replaced.
}

func (n *Node) changeWay(change func(*way)) {
	n.wayMu.Lock()
	defer n.wayMu.Unlock()
	old := n.way.Load()
	next := *old
	next.changed = make(chan struct{})
	change(&next)
	n.way.Store(&next)
	close(old.changed)
}

// seek calls try with the way, and again until that reports success or leaderWait has passed.
func (n *Node) seek(ctx context.Context, try func(*way) bool) bool {
	for deadline := time.Now().Add(leaderWait); ; {
		w := n.way.Load()
		if try(w) {
			return true
		}
		wait := time.Until(deadline)
		if wait <= 0 || ctx.Err() != nil {
			return false
		}
		if w.leaderAddress != "" {
			wait = min(wait, retryRest)
		}
		select {
		case <-w.changed:
		case <-time.After(wait):
		case <-ctx.Done():
			return false
		}
	}
}

// follow keeps the way in step with the member's role, until the member stops.
func (n *Node) follow() {
	var broker api.Broker
	endTerm := func() {}
	for stopped := false; ; {
		role, old := n.member.Role(), n.way.Load()
		if stopped {
			role.Leader, role.Broker = "", nil
		}
		newTerm := role.Broker != broker
		if newTerm {
			endTerm()
		}
		if role.Leader != old.leaderAddress {
			n.uplink.Reconnect()
		}
		n.changeWay(func(w *way) {
			w.self, w.leaderAddress = role.Self, role.Leader
			if newTerm {
				w.term = nil
			}
			if w.leader != nil && w.leader.address != role.Leader {
				n.running.Go(w.leader.depose)
				w.leader = nil
			}
			if w.leader == nil && role.Self != "" && role.Leader != "" && role.Leader != role.Self {
				w.leader = newLeader(n.cfg.Network, role.Leader)
			}
		})
		if stopped {
			return
		}
		if broker = role.Broker; newTerm && broker != nil {
			ctx, cancel := context.WithCancel(context.Background())
			endTerm = cancel
			n.running.Go(func() { n.lead(ctx, role.Broker) })
		}
		select {
		case <-role.Changed:
		case <-n.member.Done():
			stopped = true
		}
	}
}

// lead serves one term, which ends with ctx.
func (n *Node) lead(ctx context.Context, b api.Broker) {
	mq := bridge.NewClient(b, weir.Logger(n.log))
	defer func() { _ = mq.Close() }() // It has nothing to flush.
	n.prepare(ctx, mq)
	term, err := server.New(mq, n.cfg.Server)
	if err != nil { // Open has had the same Config accepted.
		n.log.Error("weir leads, and cannot serve", "error", err)
		return
	}
	n.changeWay(func(w *way) {
		if ctx.Err() == nil {
			w.term = term
		}
	})
	<-ctx.Done()
	draining, cancel := context.WithTimeout(context.Background(), termDrain)
	defer cancel()
	_ = term.Shutdown(draining) // It fails only by running out of time.
}

// prepare only logs a failure. To stop for it would stop each node in turn.
func (n *Node) prepare(ctx context.Context, mq *weir.Client) {
	if n.cfg.Prepare == nil {
		return
	}
	bounded, cancel := context.WithTimeout(ctx, prepareWait)
	defer cancel()
	if err := n.cfg.Prepare(bounded, mq); err != nil && ctx.Err() == nil && !errors.Is(err, api.ErrClosed) {
		n.log.Error("weir could not apply all of its config, and serves all the same", "error", err)
	}
}

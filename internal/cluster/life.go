package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/commit"
	"github.com/weirmq/weir/internal/datadir"
)

var (
	errRemoved = errors.New("this node has been removed from its cluster")
	// errForgot is damage that opening the files again would not find.
	errForgot = fmt.Errorf("%w: the log lacks entries that this node had acknowledged", api.ErrCorrupt)
	// errDiverged is not mended by a copy, which would destroy what the others have lost.
	errDiverged = errors.New("weir: the other nodes have lost confirmed entries that this one has, and have gone on without them; " +
		"move its directory aside and start it again, and get the messages from that directory after weir cluster detach")
)

// load reads who the node is, before anybody can ask.
func (n *Node) load() (err error) {
	if err := datadir.CheckFinished(n.opts.FS, n.opts.Dir); err != nil {
		return err
	}
	var damage error
	if n.identity, damage, err = readIdentity(n.opts.FS, n.opts.Dir); err != nil {
		return err
	}
	if damage != nil {
		n.reportDamage(damage)
	}
	if !n.identity.exists {
		n.hadData, err = datadir.HasData(n.opts.FS, n.opts.Dir)
	}
	n.roster.become(n.identity.Cluster, n.identity.ID, n.identity.exists)
	return errors.Join(err, n.identity.finishInstalling())
}

func (n *Node) reportDamage(err error) {
	n.log.Error("weir found its data damaged; this node votes no more, and will copy the data from the others", "dir", n.opts.Dir, "error", err)
}

// live serves for as long as the node has a log to serve from, and gets it one when it has none.
func (n *Node) live(ctx context.Context) error {
	var damage error
	for ctx.Err() == nil {
		if n.identity.ID == 0 || damage != nil {
			if err := n.enlist(ctx, damage); ctx.Err() != nil {
				return nil
			} else if err != nil {
				return err
			}
		}
		damage = nil
		switch err := n.serve(ctx); {
		case errors.Is(err, errRemoved):
			n.log.Warn("weir has been removed from its cluster, and serves nobody")
			if err := n.identity.renounce(); err != nil {
				return err
			}
		case errors.Is(err, errForgot):
			n.reportDamage(err)
			if err := n.identity.renounce(); err != nil {
				return err
			}
		case errors.Is(err, api.ErrCorrupt):
			// It keeps its ID until a leader has given it another, so that a fault on every node does not dissolve the cluster.
			n.reportDamage(err)
			damage = err
		case err != nil:
			return err
		}
	}
	return nil
}

// serve runs the broker until ctx ends, it fails, or a copy has taken the place of its data.
func (n *Node) serve(ctx context.Context) error {
	drain(n.endings)
	drain(n.behind)
	n.roster.become(n.identity.Cluster, n.identity.ID, true)
	opts := n.opts.Options
	opts.Cluster = brokerHooks{n}
	b, err := broker.Open(opts)
	if err != nil {
		return err
	}
	n.broker.Store(b)
	n.roster.setProblem("")

	working, stop := context.WithCancel(ctx)
	var workers sync.WaitGroup
	copied := make(chan lastEntry, 1)
	workers.Go(func() { n.steward(working) })
	workers.Go(func() { n.catchUp(working, copied) })
	var last lastEntry
	select {
	case <-ctx.Done():
	case err = <-n.endings:
	case last = <-copied:
	}
	stop()
	workers.Wait()
	n.broker.Store(nil)
	if closeErr := b.Close(); err == nil {
		err = closeErr
	}
	r := n.replica.Swap(nil)
	n.roster.loseLog()
	if err != nil || last == (lastEntry{}) {
		return err
	}
	// The log may have caught up meanwhile, and then holds promises that the copy does not.
	if r.store.has(last) {
		return n.incoming.Discard()
	}
	n.log.Info("weir has copied the cluster's data", "index", last.index)
	return n.identity.install(n.identity.Node)
}

// brokerHooks implements broker.Cluster.
type brokerHooks struct{ n *Node }

func (h brokerHooks) Replicate(o commit.Opening) commit.Replica {
	r := startReplica(h.n, o)
	h.n.replica.Store(r)
	return r
}

func (h brokerHooks) Lead(b *broker.Broker) {
	if b == nil {
		h.n.roster.setTenure(nil)
	} else {
		h.n.roster.setTenure(&tenure{Broker: b, broker: b, node: h.n})
	}
}

func (h brokerHooks) Fail(err error) { offer(h.n.endings, err) }

package uplink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/roster"
	"github.com/weirmq/weir/internal/wire"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// stragglerWait is how long the other nodes have to give a better view, once one has answered.
const stragglerWait = time.Second

// Nodes calls a cluster's own service, which takes no session and so no leader.
// It holds nothing open between calls, and is not safe for concurrent use.
type Nodes struct {
	broker *Broker  // It never connects.
	best   *url.URL // The node whose view was last taken.
}

// NewNodes fails only for a bad Config.
func NewNodes(cfg Config) (*Nodes, error) {
	b, err := newBroker(cfg)
	if err != nil {
		return nil, err
	}
	return &Nodes{b, b.servers[0]}, nil
}

func (n *Nodes) call(ctx context.Context, server *url.URL, call func(weirv1.ClusterClient) error) error {
	c := n.broker.newConn(server, true)
	defer c.breakOff(nil)
	err := call(weirv1.NewClusterClient(connect.NewClient(connecthttp.NewTransport(c, server.String()))))
	if refused, ok := errors.AsType[dialError](err); ok || err == nil {
		return refused.error
	}
	if code := connect.CodeOf(err); wire.FromRPC(err) == nil && server.Scheme == "http" && (code == connect.CodeInternal || code == connect.CodeUnimplemented) {
		return fmt.Errorf("%w (is it a weir server, and does it want https://?)", err)
	}
	return explain(ctx, server, err)
}

// Status returns the best-informed view that the nodes give. It tries until one answers or ctx ends.
func (n *Nodes) Status(ctx context.Context) (*weirv1.ClusterView, error) {
	var last error
	for wait := minBackoff; ; wait = min(2*wait, maxBackoff) {
		view, err := n.Glance(ctx)
		if err == nil || isMisconfigured(err) {
			return view, err
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if !sleep(ctx, jitter(wait)) {
			return nil, withContext(n.broker.unreachable(last), ctx.Err())
		}
	}
}

// Glance is Status with one try. It asks all at once, since a node that is frozen would hold up the rest.
func (n *Nodes) Glance(ctx context.Context) (best *weirv1.ClusterView, failure error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var mu sync.Mutex
	var all sync.WaitGroup
	for _, server := range n.broker.servers {
		all.Go(func() {
			var res *weirv1.ClusterStatusResponse
			err := n.call(ctx, server, func(c weirv1.ClusterClient) (err error) {
				res, err = c.ClusterStatus(ctx, &weirv1.ClusterStatusRequest{})
				return err
			})
			mu.Lock()
			defer mu.Unlock()
			switch view := res.GetCluster(); {
			case view == nil && (failure == nil || isMisconfigured(err)):
				failure = cmp.Or(err, errors.New("its answer is empty"))
			case view != nil && (best == nil || knowsMore(view, best)):
				if best, n.best = view, server; roster.Leads(view) {
					cancel()
				} else {
					time.AfterFunc(stragglerWait, cancel)
				}
			}
		})
	}
	if all.Wait(); best != nil {
		return best, nil
	}
	return nil, failure
}

func knowsMore(a, b *weirv1.ClusterView) bool {
	rank := func(v *weirv1.ClusterView) int {
		switch {
		case roster.Leads(v):
			return 2
		case roster.Serves(v):
			return 1
		}
		return 0
	}
	return cmp.Or(rank(a)-rank(b), cmp.Compare(roster.Count(a.GetNodes()).Reachable, roster.Count(b.GetNodes()).Reachable)) > 0
}

// Change asks the node whose view Status last gave, which passes it to the leader.
func (n *Nodes) Change(ctx context.Context, req *weirv1.ChangeClusterRequest) (*weirv1.ClusterView, error) {
	var res *weirv1.ChangeClusterResponse
	var refused bool
	err := n.call(ctx, n.best, func(c weirv1.ClusterClient) (err error) {
		res, err = c.ChangeCluster(ctx, req)
		refused = wire.FromRPC(err) != nil
		return err
	})
	if err != nil && !refused {
		err = fmt.Errorf("%w: %s: %w", api.ErrUnavailable, n.best.Host, withContext(err, ctx.Err()))
	}
	return res.GetCluster(), err
}

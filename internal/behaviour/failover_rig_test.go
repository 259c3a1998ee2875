package behaviour

import (
	"context"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/faultnet"
	"github.com/weirmq/weir/internal/node/nodetest"
)

// A failover is a queue on a cluster, whose clients outlive its leader.
type failover struct {
	*queue
	*nodetest.Cluster
	loss  loss
	doors map[string]*door // By address.
}

// A loss is how a cluster loses its leader.
type loss string

const (
	stopped     loss = "stopped" // It hands over first.
	crashed     loss = "crashed"
	switchedOff loss = "switched off" // It resets no connection.
	cutOff      loss = "cut off"      // From the other nodes. Clients still reach it.
)

// A door is the clients' way to one node.
type door struct {
	front faultnet.Memory
	proxy *faultnet.Proxy
	off   atomic.Bool
}

// acrossFailovers runs a test for each way in which f.loseLeader can act, or for those given.
func acrossFailovers(t *testing.T, test func(*failover), losses ...loss) {
	t.Parallel()
	if len(losses) == 0 {
		losses = []loss{stopped, crashed, switchedOff, cutOff}
	}
	for _, how := range losses {
		t.Run(string(how), func(t *testing.T) {
			inBubble(t, clusterKind, setupFor(), closed, func(q *queue) {
				f := &failover{queue: q, Cluster: q.site.(*clusterSite).Cluster, loss: how, doors: map[string]*door{}}
				for _, m := range f.Members {
					d := &door{}
					d.proxy = faultnet.NewProxy(d.front.Listen(), func(ctx context.Context) (net.Conn, error) { return f.Dial(ctx, "", m.Address) })
					q.t.Cleanup(d.proxy.Close)
					f.doors[m.Address] = d
				}
				q.must(q.Close())
				f.queue = f.client(f.Members...)
				test(f)
			})
		})
	}
}

// client returns the queue as another process has it, which lists these nodes.
func (f *failover) client(members ...*nodetest.Member) *queue {
	h := newHarness(f.t)
	log := slog.New(slog.NewTextHandler(&h.log, nil))
	process, err := dialAsProcess(h.ctx, urlsOf(members), f.throughDoor, log)
	h.must(err)
	h.Client = bridge.NewClient(process, weir.Logger(log))
	return h.named(f.topic, f.sub)
}

func (f *failover) throughDoor(ctx context.Context, network, address string) (net.Conn, error) {
	d := f.doors[address]
	if d.off.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return d.front.Dial(ctx, network, address)
}

// loseLeader does not wait for the next.
func (f *failover) loseLeader() (old *nodetest.Member) {
	old = f.Settle()
	switch f.loss {
	case stopped:
		old.Stop()
	case crashed:
		crashNode(old, powerCut)
	case switchedOff:
		f.doors[old.Address].off.Store(true)
		f.doors[old.Address].proxy.Silence(faultnet.Both)
		old.CutOff()
	case cutOff:
		old.CutOff()
	}
	return old
}

// failOver returns as soon as another node leads.
func (f *failover) failOver() (old *nodetest.Member) {
	old = f.loseLeader()
	f.Settle()
	return old
}

// bringBack undoes a loss, and waits until the node votes.
func (f *failover) bringBack(m *nodetest.Member) {
	f.doors[m.Address].off.Store(false)
	if m.Mend(); m.Node == nil {
		startNode(m)
	}
	f.Settle()
	sleep(time.Second)
}

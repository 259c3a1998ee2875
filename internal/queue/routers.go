package queue

import (
	"cmp"
	"fmt"
	"iter"
	"maps"

	"github.com/weirmq/weir/internal/api"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// Router returns nil if none has that name.
func (q *Queue) Router(name string) *weirv1.Router { return q.topology.routers[name] }

// Routers yields them all, in no order.
func (q *Queue) Routers() iter.Seq[*weirv1.Router] { return maps.Values(q.topology.routers) }

func (q *Queue) addRouter(n *weirv1.Router) error {
	if err := cmp.Or(api.CheckName("router", n.GetName()), api.CheckName("run", n.GetRun())); err != nil {
		return err
	}
	switch last := q.Router(n.GetName()); {
	case last == nil && len(q.topology.routers) >= api.MaxRouters:
		return fmt.Errorf("%w: the broker has %d routers, which is its limit", api.ErrFull, api.MaxRouters)
	case last != nil && last.GetRun() != n.GetRun():
		q.removeRouter(last)
	}
	return q.addItem(&weirv1.TopologyItem{Item: &weirv1.TopologyItem_Router{Router: n}})
}

func (q *Queue) removeRouter(n *weirv1.Router) {
	if q.Router(n.GetName()).GetRun() == n.GetRun() {
		q.removeItem(routerKey(n.GetName()))
	}
}

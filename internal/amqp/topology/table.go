// Package topology is a copy of a broker's exchanges, queues and bindings, arranged
// for routing by the rules of AMQP. It has no lock, clock or goroutine.
package topology

import (
	"iter"
	"maps"

	"github.com/weirmq/weir/internal/amqp/frame"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// Queue is a topic as AMQP sees it. Nothing changes one: it is replaced.
type Queue struct {
	Topic string
	// Capped says that a publish may find it full.
	Capped bool
	// Declared is nil for a topic that was made in another way.
	Declared *weirv1.DeclaredQueue
	Arguments
}

// Table is the whole topology. The zero Table is empty.
type Table struct {
	queues    map[string]*Queue
	exchanges map[string]*exchange
	runs      map[string]bool // Of the routers.
}

type exchange struct {
	*weirv1.Exchange
	bindings matcher
}

// Apply takes a broker's changes.
func (t *Table) Apply(changes *weirv1.WatchTopologyResponse) {
	if t.queues == nil || changes.GetWhole() {
		t.queues, t.exchanges, t.runs = map[string]*Queue{}, map[string]*exchange{}, map[string]bool{}
	}
	for _, change := range changes.GetItems() {
		switch removed := change.GetRemoved(); item := change.GetItem().(type) {
		case *weirv1.TopologyItem_Router:
			if delete(t.runs, item.Router.GetRun()); !removed {
				t.runs[item.Router.GetRun()] = true
			}
		case *weirv1.TopologyItem_Destination:
			t.setDestination(item.Destination, removed)
		case *weirv1.TopologyItem_Queue:
			t.setDeclared(item.Queue, removed)
		case *weirv1.TopologyItem_Exchange:
			if delete(t.exchanges, item.Exchange.GetName()); !removed {
				t.exchanges[item.Exchange.GetName()] = &exchange{item.Exchange, newMatcher(item.Exchange.GetKind())}
			}
		case *weirv1.TopologyItem_Binding:
			if x := t.exchanges[item.Binding.GetSource()]; x != nil {
				x.bindings.set(bindingOf(item.Binding), !removed)
			}
		}
	}
}

func (t *Table) setDestination(d *weirv1.Destination, removed bool) {
	q := Queue{Topic: d.GetTopic()}
	if old := t.queues[q.Topic]; old != nil {
		q = *old
	}
	q.Capped = d.GetCapped()
	if t.queues[q.Topic] = &q; removed {
		delete(t.queues, q.Topic)
	}
}

func (t *Table) setDeclared(declared *weirv1.DeclaredQueue, removed bool) {
	old := t.queues[declared.GetTopic()]
	if old == nil {
		return
	}
	q := &Queue{Topic: old.Topic, Capped: old.Capped}
	if !removed {
		// Arguments that another kind of client has stored count as none.
		table, _ := frame.ParseTable(declared.GetArguments())
		q.Declared = declared
		q.Arguments, _ = ParseArguments(table)
	}
	t.queues[q.Topic] = q
}

// Running reports whether that is the present run of a router.
func (t *Table) Running(run string) bool { return t.runs[run] }

// Routers counts them.
func (t *Table) Routers() int { return len(t.runs) }

// Queue returns nil if there is no such topic.
func (t *Table) Queue(topic string) *Queue { return t.queues[topic] }

// Queues yields them all, in no order.
func (t *Table) Queues() iter.Seq[*Queue] { return maps.Values(t.queues) }

// Exchange returns nil if there is none of that name.
func (t *Table) Exchange(name string) *weirv1.Exchange {
	if x := t.exchanges[name]; x != nil {
		return x.Exchange
	}
	return nil
}

// Exchanges yields their names, in no order.
func (t *Table) Exchanges() iter.Seq[string] { return maps.Keys(t.exchanges) }

// Routing is where a message goes from an exchange.
type Routing struct {
	// Queues has each once.
	Queues []*Queue
	// Delayed are those of them that it reaches only through an exchange that delays.
	Delayed map[*Queue]bool
	// ByKeys says that any message with the same keys would go the same way.
	ByKeys bool
}

// Route follows a message from an exchange.
func (t *Table) Route(from string, keys []string, headers frame.Table) Routing {
	r := Routing{ByKeys: true}
	seen := map[destination]bool{}
	var pending, delaying []*exchange
	var matched bool
	reach := func(d destination) {
		if matched = true; seen[d] {
			return
		}
		seen[d] = true
		if !d.exchange {
			r.add(t.queues[d.name])
		} else if x := t.exchanges[d.name]; x != nil && x.GetDelays() && r.Delayed == nil {
			delaying = append(delaying, x)
		} else if x != nil {
			pending = append(pending, x)
		}
	}
	follow := func() {
		for ; len(pending) > 0; pending = pending[1:] {
			x := pending[0]
			matched, r.ByKeys = false, r.ByKeys && x.GetKind() != weirv1.Exchange_KIND_HEADERS
			if x.bindings.match(keys, headers, reach); !matched && x.GetAlternate() != "" {
				reach(destination{x.GetAlternate(), true})
			}
		}
	}
	reach(destination{from, true})
	if follow(); len(delaying) > 0 { // They come last, so that a way with no delay wins.
		pending, r.Delayed = delaying, map[*Queue]bool{}
		follow()
	}
	return r
}

func (r *Routing) add(q *Queue) {
	if q == nil {
		return
	}
	if r.Queues = append(r.Queues, q); r.Delayed != nil {
		r.Delayed[q] = true
	}
}

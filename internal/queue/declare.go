package queue

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/weirmq/weir/internal/api"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

func (q *Queue) changeTopology(req *weirv1.ChangeTopologyRequest, out *Outcome) error {
	switch c := req.GetChange().(type) {
	case *weirv1.ChangeTopologyRequest_DeclareExchange:
		return q.declareExchange(c.DeclareExchange)
	case *weirv1.ChangeTopologyRequest_DeleteExchange:
		name := c.DeleteExchange.GetName()
		if n := len(q.topology.from[endpoint{name, true}]); n > 0 && c.DeleteExchange.GetIfUnused() {
			return fmt.Errorf("%w: exchange %q is in use by %d bindings", api.ErrLocked, name, n)
		}
		q.deleteExchange(name)
	case *weirv1.ChangeTopologyRequest_DeclareQueue:
		return q.declareQueue(c.DeclareQueue, out)
	case *weirv1.ChangeTopologyRequest_DeleteQueue:
		return q.deleteQueue(c.DeleteQueue)
	case *weirv1.ChangeTopologyRequest_Bind:
		return q.bind(c.Bind)
	case *weirv1.ChangeTopologyRequest_Unbind:
		q.unbind(bindingKey(c.Unbind))
	case *weirv1.ChangeTopologyRequest_Join:
		return q.addRouter(c.Join)
	case *weirv1.ChangeTopologyRequest_Leave:
		q.removeRouter(c.Leave)
	default:
		return fmt.Errorf("%w: the request names no change", api.ErrInvalid)
	}
	return nil
}

func checkArguments(bytes int) error {
	if bytes > api.MaxArgumentBytes {
		return fmt.Errorf("%w: the arguments are %d bytes; the limit is %d", api.ErrTooLarge, bytes, api.MaxArgumentBytes)
	}
	return nil
}

func (q *Queue) declareExchange(x *weirv1.Exchange) error {
	if x.GetKind() < weirv1.Exchange_KIND_DIRECT || x.GetKind() > weirv1.Exchange_KIND_HEADERS {
		return fmt.Errorf("%w: the exchange is of no known kind", api.ErrInvalid)
	}
	if err := cmp.Or(api.CheckName("exchange", x.GetName()), checkArguments(len(x.GetAlternate())+len(x.GetTransientOn()))); err != nil {
		return err
	}
	return q.addItem(&weirv1.TopologyItem{Item: &weirv1.TopologyItem_Exchange{Exchange: x}})
}

func (q *Queue) deleteExchange(name string) {
	if q.removeItem(exchangeKey(name)) != nil {
		q.unbindAll(endpoint{name, true})
	}
}

func (q *Queue) declareQueue(req *weirv1.DeclareQueue, out *Outcome) error {
	declared := req.GetQueue()
	t, s := q.Doomed(&weirv1.DeleteQueue{Topic: declared.GetTopic()})
	if s != nil && (t.Declared != nil || !req.GetAdopt()) {
		return nil
	}
	if t != nil && !req.GetAdopt() && req.GetSettings().GetRefuseOverflow() { // It would cap the other subscriptions too.
		return nil
	}
	item := &weirv1.TopologyItem{Item: &weirv1.TopologyItem_Queue{Queue: declared}}
	arguments := len(declared.GetArguments()) + len(declared.GetDeadLetterExchange()) + len(declared.GetDeadLetterTopic()) +
		len(declared.GetTransientOn()) + len(declared.GetPrefix())
	if err := cmp.Or(checkArguments(arguments), q.topology.checkRoom(item)); err != nil {
		return err
	}
	set := &weirv1.SetSubscriptionRequest{Topic: declared.GetTopic(), Subscription: api.QueueSubscription, Settings: req.GetSettings()}
	if t != nil && s == nil { // What the topic has is its other subscriptions'. A new queue is empty.
		set.Start = &weirv1.Point{At: &weirv1.Point_End{End: true}}
	}
	if err := q.setSubscription(set, out); err != nil {
		return err
	}
	return q.addItem(item)
}

func (q *Queue) undeclare(t *Topic) {
	t.Declared = nil
	q.removeItem(queueKey(t.Name))
	if s := q.subByName[subName{t.Name, api.QueueSubscription}]; s != nil {
		q.noteRoutable(s)
	}
}

// Doomed returns the topic that a deletion is of, if it is there, and its subscription
// that serves as a queue, if it has one.
func (q *Queue) Doomed(req *weirv1.DeleteQueue) (*Topic, *Sub) {
	t := q.topics[req.GetTopic()]
	if t == nil || req.GetId() != 0 && req.GetId() != t.Declared.GetId() {
		return nil, nil
	}
	if t.Subs[0].Name == "" {
		return t, t.Subs[0]
	}
	return t, q.subByName[subName{t.Name, api.QueueSubscription}]
}

func (q *Queue) deleteQueue(req *weirv1.DeleteQueue) error {
	switch t, s := q.Doomed(req); {
	case t == nil:
	case s == nil:
		q.unbindAll(endpoint{name: t.Name})
	case req.GetIfEmpty() && s.Open()+s.Blocked()+s.Parked[GateTime]+t.Delayed > 0:
		return fmt.Errorf("%w: queue %q is not empty", api.ErrLocked, t.Name)
	case len(t.Subs) == 1:
		q.deleteTopic(t)
	default:
		q.deleteSub(s)
		q.unbindAll(endpoint{name: t.Name})
	}
	return nil
}

func (q *Queue) bind(b *weirv1.Binding) error {
	source, destination := endsOf(b)
	if err := cmp.Or(checkArguments(len(b.GetKey())+len(b.GetArguments())), q.checkEndpoint(source), q.checkEndpoint(destination)); err != nil {
		return err
	}
	return q.addItem(&weirv1.TopologyItem{Item: &weirv1.TopologyItem_Binding{Binding: b}})
}

func (q *Queue) checkEndpoint(end endpoint) (err error) {
	if !end.exchange {
		_, err = q.FindTopic(end.name)
	} else if q.topology.items[exchangeKey(end.name)] == nil {
		err = fmt.Errorf("%w: there is no exchange %.*q", api.ErrNotFound, api.MaxNameBytes, end.name)
	}
	return err
}

// unbind also deletes an auto-delete exchange whose last binding this was.
func (q *Queue) unbind(key itemKey) {
	removed := q.removeItem(key)
	if removed == nil {
		return
	}
	source, _ := endsOf(removed.GetBinding())
	if q.topology.from[source] == nil && q.topology.items[exchangeKey(source.name)].GetExchange().GetAutoDelete() {
		q.deleteExchange(source.name)
	}
}

func (q *Queue) unbindAll(end endpoint) {
	for _, ends := range []map[endpoint]map[itemKey]bool{q.topology.from, q.topology.to} {
		for _, key := range slices.Sorted(maps.Keys(ends[end])) {
			q.unbind(key)
		}
	}
}

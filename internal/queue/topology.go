package queue

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/codec"
	"github.com/weirmq/weir/internal/logpb"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

const (
	// itemBytes is roughly what an item takes in memory, besides its encoding.
	itemBytes = 256
	// journalItems is how many changes a watcher may miss before it needs the whole topology.
	journalItems = 1024
)

// topology is the routers, exchanges, declared queues and bindings. All of it is in memory,
// and each item has a row. Nothing changes an item once it is here.
type topology struct {
	items    map[itemKey]*weirv1.TopologyItem
	from, to map[endpoint]map[itemKey]bool // The bindings at each end.
	routers  map[string]*weirv1.Router
	bytes    int

	// The latest changes, and how many there have been since Open. They are not stored.
	journal []*weirv1.TopologyItem
	changes uint64
}

// An itemKey sorts after those of the items that it needs.
type itemKey string

func exchangeKey(name string) itemKey { return itemKey("e" + name) }

func routerKey(name string) itemKey { return itemKey("n" + name) }

func queueKey(topic string) itemKey { return itemKey("q" + topic) }

func bindingKey(b *weirv1.Binding) itemKey {
	w := codec.Writer("r")
	w.String(b.GetSource())
	w.Bool(b.GetToExchange())
	w.String(b.GetDestination())
	w.Bytes(b.GetKey())
	w.Bytes(b.GetArguments())
	return itemKey(w)
}

func keyOf(item *weirv1.TopologyItem) itemKey {
	switch {
	case item.GetExchange() != nil:
		return exchangeKey(item.GetExchange().GetName())
	case item.GetRouter() != nil:
		return routerKey(item.GetRouter().GetName())
	case item.GetQueue() != nil:
		return queueKey(item.GetQueue().GetTopic())
	default:
		return bindingKey(item.GetBinding())
	}
}

// endpoint is an exchange or a topic.
type endpoint struct {
	name     string
	exchange bool
}

func endsOf(b *weirv1.Binding) (source, destination endpoint) {
	return endpoint{b.GetSource(), true}, endpoint{b.GetDestination(), b.GetToExchange()}
}

func sizeOf(item *weirv1.TopologyItem) int { return itemBytes + 2*proto.Size(item) }

func (q *Queue) loadTopology() {
	q.topology = topology{
		items: map[itemKey]*weirv1.TopologyItem{}, routers: map[string]*weirv1.Router{},
		from: map[endpoint]map[itemKey]bool{}, to: map[endpoint]map[itemKey]bool{},
	}
	q.scan(q.key(spaceTopology), 1, func(_, r *codec.Reader) bool {
		item := &weirv1.TopologyItem{}
		if readProto(r, item); item.GetQueue() != nil && q.subByName[subName{item.GetQueue().GetTopic(), api.QueueSubscription}] == nil {
			r.Fail()
			return false
		}
		q.hold(item)
		return true
	})
}

func (q *Queue) topologyRow(key itemKey) []byte { return append(*q.key(spaceTopology), key...) }

// hold adds an item to what is in memory.
func (q *Queue) hold(item *weirv1.TopologyItem) {
	top, key := &q.topology, keyOf(item)
	top.items[key], top.bytes = item, top.bytes+sizeOf(item)
	if n := item.GetRouter(); n != nil {
		top.routers[n.GetName()] = n
	}
	if declared := item.GetQueue(); declared != nil {
		s := q.subByName[subName{declared.GetTopic(), api.QueueSubscription}]
		s.Topic.Declared = declared
		q.noteRoutable(s)
	}
	if b := item.GetBinding(); b != nil {
		source, destination := endsOf(b)
		link(top.from, source, key)
		link(top.to, destination, key)
	}
}

func link(ends map[endpoint]map[itemKey]bool, end endpoint, key itemKey) {
	if ends[end] == nil {
		ends[end] = map[itemKey]bool{}
	}
	ends[end][key] = true
}

func unlink(ends map[endpoint]map[itemKey]bool, end endpoint, key itemKey) {
	if delete(ends[end], key); len(ends[end]) == 0 {
		delete(ends, end)
	}
}

func (top *topology) checkRoom(item *weirv1.TopologyItem) error {
	// A router always fits, since it may be needed to delete the rest.
	if top.bytes+sizeOf(item) > api.MaxTopologyBytes && item.GetRouter() == nil {
		return fmt.Errorf("%w: there are %d exchanges, queues and bindings, which take all of the %d bytes that they may; delete some",
			api.ErrFull, len(top.items), api.MaxTopologyBytes)
	}
	return nil
}

// addItem stores an item, unless there is one with its key.
func (q *Queue) addItem(item *weirv1.TopologyItem) error {
	key := keyOf(item)
	if q.topology.items[key] != nil {
		return nil
	}
	if err := q.topology.checkRoom(item); err != nil {
		return err
	}
	q.hold(item)
	w := q.value()
	writeProto(w, item)
	q.store.Set(q.topologyRow(key), *w)
	q.topology.note(item)
	return nil
}

// removeItem removes one item and nothing that depends on it. It returns nil if there was none.
func (q *Queue) removeItem(key itemKey) *weirv1.TopologyItem {
	top := &q.topology
	item := top.items[key]
	if item == nil {
		return nil
	}
	delete(top.items, key)
	top.bytes -= sizeOf(item)
	if n := item.GetRouter(); n != nil {
		delete(top.routers, n.GetName())
	}
	if b := item.GetBinding(); b != nil {
		source, destination := endsOf(b)
		unlink(top.from, source, key)
		unlink(top.to, destination, key)
	}
	q.store.Delete(q.topologyRow(key))
	top.note(&weirv1.TopologyItem{Item: item.GetItem(), Removed: true})
	return item
}

func (top *topology) note(change *weirv1.TopologyItem) {
	if len(top.journal) == 2*journalItems {
		top.journal = slices.Clone(top.journal[journalItems:])
	}
	top.journal, top.changes = append(top.journal, change), top.changes+1
}

func destinationOf(t *Topic) *weirv1.TopologyItem {
	return &weirv1.TopologyItem{Removed: t.Deleted, Item: &weirv1.TopologyItem_Destination{Destination: &weirv1.Destination{Topic: t.Name, Capped: t.Capped()}}}
}

// announce tells watchers that a topic has come, gone or changed.
func (q *Queue) announce(t *Topic) { q.topology.note(destinationOf(t)) }

// TopologyChanges counts the changes since Open.
func (q *Queue) TopologyChanges() uint64 { return q.topology.changes }

// TopologySince returns the changes after a count of them, if those are still known.
func (q *Queue) TopologySince(changes uint64) ([]*weirv1.TopologyItem, bool) {
	top := &q.topology
	if changes > top.changes || top.changes-changes > uint64(len(top.journal)) {
		return nil, false
	}
	return slices.Clone(top.journal[uint64(len(top.journal))-(top.changes-changes):]), true
}

// Topology returns every topic, and then every item.
func (q *Queue) Topology() (all []*weirv1.TopologyItem) {
	for _, t := range q.topics {
		all = append(all, destinationOf(t))
	}
	return append(all, q.topology.sorted()...)
}

func (top *topology) sorted() (all []*weirv1.TopologyItem) {
	for _, key := range slices.Sorted(maps.Keys(top.items)) {
		all = append(all, top.items[key])
	}
	return all
}

// topologyCommands would make the topology again, once the topics have been made.
func (q *Queue) topologyCommands() (commands []*logpb.Control) {
	for _, item := range q.topology.sorted() {
		req := &weirv1.ChangeTopologyRequest{}
		switch item := item.GetItem().(type) {
		case *weirv1.TopologyItem_Router:
			req.Change = &weirv1.ChangeTopologyRequest_Join{Join: item.Router}
		case *weirv1.TopologyItem_Exchange:
			req.Change = &weirv1.ChangeTopologyRequest_DeclareExchange{DeclareExchange: item.Exchange}
		case *weirv1.TopologyItem_Queue:
			req.Change = &weirv1.ChangeTopologyRequest_DeclareQueue{DeclareQueue: &weirv1.DeclareQueue{Queue: item.Queue, Adopt: true}}
		case *weirv1.TopologyItem_Binding:
			req.Change = &weirv1.ChangeTopologyRequest_Bind{Bind: item.Binding}
		}
		commands = append(commands, &logpb.Control{Command: &logpb.Control_Topology{Topology: req}})
	}
	return commands
}

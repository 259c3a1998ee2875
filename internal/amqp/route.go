package amqp

import (
	"slices"
	"time"

	"github.com/weirmq/weir/internal/amqp/topology"
	"github.com/weirmq/weir/internal/api"
)

// route is where a message goes.
type route struct {
	queues []*topology.Queue
	topics []string // Theirs. Nothing changes it, since submitted transactions share it.
	capped bool     // Some queue is.
	named  bool     // Its one key is the name of its queue.
	// delayed are the queues for which x-delay counts.
	delayed map[*topology.Queue]bool

	// Until the topology changes, it holds for any message with this exchange and only this key.
	version       uint64 // 0 if it holds for no other.
	exchange, key string
}

func routeTo(queues []*topology.Queue) route {
	r := route{queues: queues}
	for _, q := range queues {
		r.topics, r.capped = append(r.topics, q.Topic), r.capped || q.Capped
	}
	return r
}

// only is the part of a route that keep picks.
func (r *route) only(keep func(*topology.Queue) bool) route {
	part := routeTo(slices.DeleteFunc(slices.Clone(r.queues), func(q *topology.Queue) bool { return !keep(q) }))
	part.delayed, part.named = r.delayed, r.named
	return part
}

// route follows a message from an exchange, which has its full name. The nameless one routes by queue name.
func (m *mirror) route(host *virtualHost, exchange string, keys []string, msg *message) route {
	m.mu.RLock()
	defer m.mu.RUnlock()
	found := topology.Routing{ByKeys: true}
	if exchange != "" {
		found = m.table.Route(exchange, keys, msg.Headers())
	} else {
		for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
			topic, _ := host.full(key) // Another host's name reaches nothing.
			if q := m.table.Queue(topic); q != nil {
				found.Queues = append(found.Queues, q)
			}
		}
	}
	r := routeTo(found.Queues)
	r.delayed, r.named = found.Delayed, exchange == "" && len(keys) == 1
	if found.ByKeys && len(keys) == 1 && len(found.Queues) > 0 {
		r.version, r.exchange, r.key = m.version.Load(), string(msg.exchange), keys[0]
	}
	return r
}

// bundle gathers routed messages into the publishes of one Txn.
type bundle struct {
	publishes []api.Publish
	ends      []int // Of each one's part of records.
	records   []byte
}

// add stores the payload once, unless its priority or its delay differs from queue to queue.
func (b *bundle) add(to *route, m *api.Message, priority int) {
	if priority == 0 && m.Delay == 0 {
		b.addTo(to.topics, m)
		return
	}
	type terms struct {
		priority int
		delay    time.Duration
	}
	var kinds []terms
	topics := map[terms][]string{}
	for _, q := range to.queues {
		kind := terms{priority: q.Priority(priority)}
		if to.delayed[q] {
			kind.delay = m.Delay
		}
		if topics[kind] = append(topics[kind], q.Topic); len(topics[kind]) == 1 {
			kinds = append(kinds, kind)
		}
	}
	variant := *m
	for _, kind := range kinds {
		variant.Priority, variant.Delay = kind.priority, kind.delay
		b.addTo(topics[kind], &variant)
	}
}

func (b *bundle) addTo(topics []string, m *api.Message) {
	for len(topics) > 0 {
		n, last := min(len(topics), api.MaxFanOut), len(b.publishes)-1
		if last < 0 || !slices.Equal(b.publishes[last].Topics, topics[:n]) {
			b.publishes, b.ends, last = append(b.publishes, api.Publish{Topics: topics[:n], Existing: true}), append(b.ends, 0), last+1
		}
		b.records = api.AppendRecord(b.records, m)
		b.publishes[last].Count++
		b.ends[last], topics = len(b.records), topics[n:]
	}
}

// seal returns the publishes. They point into the bundle.
func (b *bundle) seal() []api.Publish {
	start := 0
	for i, end := range b.ends {
		b.publishes[i].Records, start = b.records[start:end], end
	}
	return b.publishes
}

func (b *bundle) reset() {
	clear(b.publishes)
	*b = bundle{b.publishes[:0], b.ends[:0], b.records[:0]}
}

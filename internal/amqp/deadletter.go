package amqp

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/amqp/frame"
	"github.com/weirmq/weir/internal/amqp/topology"
	"github.com/weirmq/weir/internal/api"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// The reasons that x-death gives.
const (
	reasonRejected = "rejected"
	reasonOverflow = "maxlen"
)

var deathReasons = map[weirv1.DeadReason]string{
	weirv1.DeadReason_DEAD_REASON_REJECTED: reasonRejected, weirv1.DeadReason_DEAD_REASON_OVERFLOW: reasonOverflow,
	weirv1.DeadReason_DEAD_REASON_EXPIRED: "expired", weirv1.DeadReason_DEAD_REASON_FAILED: "delivery_limit",
}

// routeDeadLetters takes some, and acks each with what it becomes. The broker stores
// a forward only with the ack that finishes a message, so a crash or another server repeats none.
func (s *Server) routeDeadLetters(ctx context.Context, wait bool) error {
	res, err := s.topology.admin.AwaitDeadLetters(ctx, &weirv1.AwaitDeadLettersRequest{Now: !wait})
	if len(res.GetDeadLetters()) == 0 {
		return err
	}
	if err := s.topology.sync(ctx); err != nil {
		return err
	}
	txn, count := &api.Txn{}, 0
	var unreadable error
	for _, dead := range res.GetDeadLetters() {
		q, m := s.topology.queue(dead.GetTopic()), dead.GetMessage()
		if q == nil || q.Declared == nil || q.Declared.DeadLetterExchange == nil {
			continue // It has been deleted since.
		}
		forwards, err := s.deadLetter(q, m.GetRecord(), deathReasons[dead.GetReason()])
		if err != nil {
			unreadable = fmt.Errorf("message %d of topic %q: %w; purge it", m.GetId(), q.Topic, err)
			continue
		}
		lease := api.Lease{ID: m.GetId(), Pos: dead.GetPosition(), Sub: dead.GetSubscriptionNumber(), Token: math.MaxInt64}
		txn.Settles = append(txn.Settles, api.Settle{Lease: lease, Kind: api.Ack, Forwards: forwards})
		for _, p := range forwards {
			count += len(p.Topics)
		}
		if count > api.MaxFanOut {
			break
		}
	}
	return cmp.Or(s.Budget.Submit(ctx, s.Broker, txn).Err, unreadable)
}

// routeRejected lets a client's next call see what it has rejected in its new queue, unless there is a backlog.
func (c *conn) routeRejected() {
	if !c.rejected {
		return
	}
	c.rejected = false
	select {
	case c.server.routing <- struct{}{}:
		_ = c.server.routeDeadLetters(c.ctx, false) // The background work reports any fault.
		<-c.server.routing
	case <-c.ctx.Done():
	}
}

// deadLetter returns what a message that has died in a queue becomes.
func (s *Server) deadLetter(q *topology.Queue, record api.Record, reason string) ([]api.Publish, error) {
	if q.Declared.DeadLetterExchange == nil {
		return nil, nil
	}
	host, exchange := s.hosts.of(q.Topic), q.Declared.GetDeadLetterExchange()
	if prefix := q.Declared.GetPrefix(); prefix != "" { // This server may not have been given its virtual host.
		host = &virtualHost{prefix: prefix}
	}
	var m message
	if err := m.decode(record, []byte(host.short(q.Topic))); err != nil {
		return nil, err
	}
	deaths := m.die(host.short(q.Topic), reason)
	if m.exchange = []byte(host.short(exchange)); q.DeadLetterKey != nil {
		m.key = []byte(*q.DeadLetterKey)
		m.Set(frame.Headers, m.Headers().Without("CC"))
	}
	within, keys := host, m.keys("CC")
	if topic := q.Declared.GetDeadLetterTopic(); topic != "" { // The right to route by name was given for this one.
		within, keys = &virtualHost{}, []string{topic}
	}
	all := s.topology.route(within, exchange, keys, &m)
	to := all.only(func(next *topology.Queue) bool { return !circles(deaths, host.short(next.Topic)) })
	if len(to.queues) < len(all.queues) {
		s.noteCircle(q)
	}
	var encoded api.Message
	var f api.Fields
	if err := record.Fields(&f); err != nil {
		return nil, err
	}
	if m.encode(&encoded, &to, new([]byte)) != nil {
		// Its headers have no room for its story, so it goes on without.
		var original api.Message
		if err := record.Decode(&original); err != nil {
			return nil, err
		}
		encoded = api.Message{Body: original.Body, Headers: original.Headers, Opaque: original.Opaque}
	}
	encoded.Key, encoded.Version = string(f.Key), f.Version
	var b bundle
	b.add(&to, &encoded, m.priority())
	return b.seal(), nil
}

// noteCircle logs at most once a minute.
func (s *Server) noteCircle(q *topology.Queue) {
	now, last := time.Now().UnixNano(), s.circled.Load()
	if now-last >= int64(time.Minute) && s.circled.CompareAndSwap(last, now) {
		s.Log.Warn("weir dropped an AMQP dead letter that would go round a circle of queues for ever", "topic", q.Topic)
	}
}

func textOf(death frame.Value, field string) string {
	text, _ := death.Table().Get(field).Text()
	return text
}

// die adds a death to the headers, and returns all that they record, the newest first.
func (m *message) die(queue, reason string) []frame.Value {
	var keys []frame.Value
	for _, key := range m.keys("CC") {
		keys = append(keys, frame.Text(key))
	}
	headers := m.Headers()
	if !m.died { // A message that is published again starts afresh, or its old deaths would look like a circle.
		headers, m.died = headers.Without("x-death", "x-first-death-reason", "x-first-death-queue", "x-first-death-exchange"), true
	}
	facts := frame.Table{}.Add("reason", frame.Text(reason)).Add("queue", frame.Text(queue)).Add("exchange", frame.Text(string(m.exchange)))
	death := slices.Clone(facts).Add("count", frame.Int(1)).Add("time", frame.Time(time.Now())).Add("routing-keys", frame.Array(keys...))
	if m.Has(frame.Expiration) {
		death = death.Add("original-expiration", frame.Text(string(m.Get(frame.Expiration))))
		m.Unset(frame.Expiration)
	}
	deaths, _ := headers.Get("x-death").Array()
	if i := slices.IndexFunc(deaths, func(d frame.Value) bool { return textOf(d, "queue") == queue && textOf(d, "reason") == reason }); i >= 0 {
		count, _ := deaths[i].Table().Get("count").Int()
		death, deaths = deaths[i].Table().With("count", frame.Int(count+1)), slices.Delete(deaths, i, i+1)
	}
	deaths = slices.Insert(deaths, 0, frame.Nested(death))
	headers = headers.With("x-death", frame.Array(deaths...))
	for name, v := range facts.All() {
		if first := "x-first-death-" + string(name); headers.Get(first) == nil {
			headers = headers.Add(first, v)
		}
		headers = headers.With("x-last-death-"+string(name), v)
	}
	m.Set(frame.Headers, headers)
	return deaths
}

// circles reports whether a message has died in a queue with no rejection since. It would go round for ever.
func circles(deaths []frame.Value, queue string) bool {
	for _, d := range deaths {
		if textOf(d, "reason") == reasonRejected {
			return false
		}
		if textOf(d, "queue") == queue {
			return true
		}
	}
	return false
}

package amqp

import (
	"time"

	"github.com/weirmq/weir/internal/amqp/frame"
	"github.com/weirmq/weir/internal/amqp/topology"
	"github.com/weirmq/weir/internal/api"
)

// source is a queue as one consumer, or one basic.get, takes from it.
type source struct {
	*channel
	queue      *topology.Queue
	queueName  []byte
	noAck      bool
	properties []byte // Scratch.
}

func (ch *channel) sourceOf(q *topology.Queue, noAck bool) source {
	return source{channel: ch, queue: q, queueName: []byte(ch.host.short(q.Topic)), noAck: noAck}
}

func (s *source) spec(label string, window api.Window, allowance api.Allowance) api.Consumer {
	return api.Consumer{
		Topic: s.queue.Topic, Subscription: api.QueueSubscription, Existing: s.queue.Declared != nil, Confirmed: true,
		Name: s.name + "/" + label, Process: s.id, Remote: true, Window: window, Allowance: allowance,
	}
}

// due is when what is delivered now must have been settled.
func (s *source) due() time.Duration { return time.Since(s.began) + s.queue.ConsumerTimeout() }

// writeDelivery queues a basic.deliver or, if to is nil, a get-ok that says how many are left. It needs mu.
func (s *source) writeDelivery(d *api.Delivery, to *consumer, due time.Duration, left int64) error {
	var exchange []byte
	key, properties := s.queueName, onlyPersistent
	body, plain := d.Record.PlainBody()
	if counted := s.queue.Quorum && d.Attempt > 1; !plain || counted {
		var m message
		if err := m.decode(d.Record, s.queueName); err != nil {
			return err
		}
		if counted {
			m.Set(frame.Headers, m.Headers().With("x-delivery-count", frame.Int(int64(d.Attempt-1))))
		}
		s.properties = m.Append(s.properties[:0])
		exchange, key, properties, body = m.exchange, m.key, s.properties, m.body
	}
	tag, w := s.ledger.nextTag(), &s.out
	if to != nil {
		w.Method(s.number, frame.BasicDeliver).ShortString(to.tag)
	} else {
		w.Method(s.number, frame.BasicGetOk)
	}
	if w.LongLong(tag).Bit(d.Attempt > 1 || d.InDoubt).ShortBytes(exchange).ShortBytes(key); to == nil {
		w.Long(long(left))
	}
	w.End()
	if w.Content(s.number, properties, body, s.frameMax); !s.noAck {
		s.ledger.add(held{Lease: d.Lease, tag: tag, by: to, due: due, attempt: d.Attempt, drops: s.queue.Declared != nil && s.queue.DeadLetterExchange == nil})
	}
	return nil
}

package amqp

import (
	"errors"
	"sync"

	"github.com/weirmq/weir/internal/amqp/topology"
	"github.com/weirmq/weir/internal/api"
)

// maxBatchBytes bounds what gathers from one read, and the batches that are used again.
const maxBatchBytes = 256 << 10

// batch is a channel's publishes that arrived together. They go to the broker as one Txn.
type batch struct {
	channel *channel
	bundle
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// gather adds a message for ch.route, which may lead nowhere.
func (ch *channel) gather(m *api.Message, priority int) {
	if b := ch.batch; b != nil && (b.channel != ch || len(b.records) >= maxBatchBytes) {
		ch.submitBatch()
	}
	if ch.batch == nil {
		ch.batch = batches.Get().(*batch)
		ch.batch.channel = ch
	}
	ch.batch.add(&ch.route, m, priority)
	ch.confirms.published++
}

func (c *conn) submitBatch() {
	b := c.batch
	c.batch = nil
	ch := b.channel
	receipt := ch.expectReceipt(1)
	c.submit(&submission{Txn: api.Txn{Publishes: b.seal()}}, func(r api.Result) {
		if ch.stored(receipt, r.Err); r.Err == nil && cap(b.records) <= 2*maxBatchBytes {
			b.channel = nil
			b.reset()
			batches.Put(b)
		}
	})
}

// publishAlone is for a route with a cap, where one message's fate must not be its neighbours'.
// A queue that refuses overflow gets its own Txn, since the others are to have the message anyway.
func (ch *channel) publishAlone(m *message, encoded *api.Message) {
	if ch.batch != nil {
		ch.submitBatch()
	}
	parts := []route{ch.route.only(func(q *topology.Queue) bool { return !q.Refuses })}
	for _, q := range ch.route.queues {
		if q.Refuses {
			parts = append(parts, ch.route.only(func(other *topology.Queue) bool { return other == q }))
		}
	}
	ch.confirms.published++
	receipt := ch.expectReceipt(len(parts))
	for i, part := range parts {
		var b bundle
		b.add(&part, encoded, m.priority())
		s := &submission{Txn: api.Txn{Publishes: b.seal()}}
		if i == 0 {
			ch.submit(s, func(r api.Result) { ch.stored(receipt, r.Err) })
		} else {
			ch.offer(s, part.queues[0], receipt)
		}
	}
}

// offer submits a message to a queue that may refuse it. That is no error, but it gets a nack.
func (ch *channel) offer(s *submission, q *topology.Queue, receipt *receipt) {
	answers := make(chan error, 1)
	ch.submit(s, func(r api.Result) {
		if answers <- r.Err; errors.Is(r.Err, api.ErrFull) {
			receipt.refused, r.Err = true, nil
		}
		ch.stored(receipt, r.Err)
	})
	if !q.RoutesRefused {
		return
	}
	select {
	case err := <-answers:
		if errors.Is(err, api.ErrFull) {
			ch.routeRefused(q, s.Publishes[0].Records)
		}
	case <-ch.ctx.Done():
	}
}

func (ch *channel) routeRefused(q *topology.Queue, record api.Record) {
	forwards, err := ch.server.deadLetter(q, record, reasonOverflow)
	if err == nil && len(forwards) > 0 {
		ch.submit(&submission{Txn: api.Txn{Publishes: forwards}}, nil)
	}
}

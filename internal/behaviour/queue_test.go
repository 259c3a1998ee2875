package behaviour

import (
	"context"
	"errors"
	"time"

	"github.com/weirmq/weir"
)

// A queue is one subscription of one topic. Its methods fail the test on any
// error, so they are for the test's own goroutine.
type queue struct {
	*harness
	topic, sub string
}

// named returns a queue without creating anything.
func (h *harness) named(topic, sub string) *queue { return &queue{h, topic, sub} }

func (h *harness) declare(topic, sub string) *queue {
	h.t.Helper()
	q := h.named(topic, sub)
	q.set(weir.SubscriptionConfig{})
	return q
}

// sibling declares another subscription of the same topic.
func (q *queue) sibling(sub string) *queue {
	q.t.Helper()
	return q.declare(q.topic, sub)
}

func (q *queue) set(cfg weir.SubscriptionConfig) {
	q.t.Helper()
	q.must(q.SetSubscription(q.ctx, q.topic, q.sub, cfg))
}

func (q *queue) setTopic(cfg weir.TopicConfig) {
	q.t.Helper()
	q.must(q.SetTopic(q.ctx, q.topic, cfg))
}

// capAt makes the topic refuse at once what is past n messages.
func (q *queue) capAt(n int64) {
	q.t.Helper()
	q.setTopic(weir.TopicConfig{MaxMessages: n, FullWait: -1})
}

// all selects the subscription's messages.
func (q *queue) all() weir.Selector { return weir.Selector{Topic: q.topic, Subscription: q.sub} }

func (q *queue) stats() weir.Stats {
	q.t.Helper()
	stats, err := q.Stats(q.ctx, q.topic, q.sub)
	q.must(err)
	return stats
}

func (q *queue) subInfo() weir.SubscriptionInfo {
	q.t.Helper()
	info, err := q.Subscription(q.ctx, q.topic, q.sub)
	q.must(err)
	return info
}

func (q *queue) topicInfo() weir.TopicInfo {
	q.t.Helper()
	info, err := q.Topic(q.ctx, q.topic)
	q.must(err)
	return info
}

// standing returns a message's story in the subscription.
func (q *queue) standing(id weir.ID) weir.Standing {
	q.t.Helper()
	m, err := q.Trace(q.ctx, q.topic, id)
	q.must(err)
	for _, s := range m.Standings {
		if s.Subscription == q.sub {
			return s
		}
	}
	q.t.Fatalf("message %v has no standing in %s: %+v", id, q.sub, m.Standings)
	return weir.Standing{}
}

func (q *queue) publish(name string, fields ...field) weir.ID {
	q.t.Helper()
	r, err := q.Publish(q.ctx, q.topic, message(name, fields...))
	q.must(err)
	want(q, "whether "+name+" is a duplicate", r.Duplicate, false)
	return r.ID
}

func (q *queue) publishAll(names []string, fields ...field) []weir.Receipt {
	q.t.Helper()
	return q.publishBatch(messages(names, fields...)...)
}

func (q *queue) publishBatch(ms ...weir.Message) []weir.Receipt {
	q.t.Helper()
	receipts, err := q.PublishBatch(q.ctx, q.topic, ms)
	q.must(err)
	want(q, "the number of receipts", len(receipts), len(ms))
	return receipts
}

// startPublish is for a publish that may wait or fail.
func (q *queue) startPublish(name string, fields ...field) *call {
	client := q.Client
	return q.start(func() error { return errOf(client.Publish(q.ctx, q.topic, message(name, fields...))) })
}

// wantFull wants a topic that was set with capAt to have no room.
func (q *queue) wantFull() {
	q.t.Helper()
	q.startPublish("one too many").wantEnded(weir.ErrFull)
}

// wantDuplicate publishes a message that must be taken for a repeat of first.
func (q *queue) wantDuplicate(first weir.ID, fields ...field) {
	q.t.Helper()
	r, err := q.Publish(q.ctx, q.topic, message("repeat", fields...))
	q.must(err)
	want(q, "the receipt of a repeat", r, weir.Receipt{ID: first, Duplicate: true})
}

func (q *queue) cancel(id weir.ID) {
	q.t.Helper()
	q.must(q.Cancel(q.ctx, q.topic, id))
}

// redrive wants to redrive all of n dead letters.
func (q *queue) redrive(n int64) {
	q.t.Helper()
	q.wantCount(n)(q.Redrive(q.ctx, q.all(), 0))
}

// poll receives what can be had now, and lets no time pass.
func (q *queue) poll(most int) (ds []*weir.Delivery) {
	q.t.Helper()
	ctx, cancel := context.WithCancel(q.ctx)
	receive := q.start(func() (err error) {
		ds, err = q.Receive(ctx, q.topic, q.sub, most)
		return err
	})
	cancel()
	<-receive.done
	if !errors.Is(receive.err, context.Canceled) {
		q.must(receive.err)
	}
	return ds
}

// available receives all that can be had now.
func (q *queue) available() (all []*weir.Delivery) {
	q.t.Helper()
	for ds := q.poll(1000); len(ds) > 0; ds = q.poll(1000) {
		all = append(all, ds...)
	}
	return all
}

// takeAll receives all that can be had now, which must be these, in order.
func (q *queue) takeAll(names ...string) []*weir.Delivery {
	q.t.Helper()
	var ds []*weir.Delivery
	soon(func() bool {
		ds = append(ds, q.available()...)
		return len(ds) >= len(names)
	})
	q.wantNames("deliveries", namesOf(ds), names)
	return ds
}

// takeOnly receives the one message that can be had now.
func (q *queue) takeOnly(name string) *weir.Delivery {
	q.t.Helper()
	return q.takeAll(name)[0]
}

func (q *queue) wantNothing() {
	q.t.Helper()
	q.takeAll()
}

// take receives the next message, which must be there now, and leaves the rest.
func (q *queue) take(name string) *weir.Delivery {
	q.t.Helper()
	return q.takeAt(name, q.now())
}

// takeAt waits for the next message, which must come on time.
func (q *queue) takeAt(name string, due time.Time) *weir.Delivery {
	q.t.Helper()
	d := q.takeWithin(name, due.Sub(q.now())+time.Minute)
	q.wantOnTime(name, q.now(), due)
	return d
}

// takeWithin waits for the next message.
func (q *queue) takeWithin(name string, wait time.Duration) *weir.Delivery {
	q.t.Helper()
	ctx, cancel := context.WithTimeout(q.ctx, wait)
	defer cancel()
	ds, err := q.Receive(ctx, q.topic, q.sub, 1)
	if err != nil {
		q.t.Fatalf("waiting %v for %s: %v; stats: %+v", wait, name, err, q.stats())
	}
	q.wantNames("deliveries", namesOf(ds), []string{name})
	return ds[0]
}

// drain receives and acks until nothing can be had now, and returns the names.
func (q *queue) drain() (names []string) {
	q.t.Helper()
	for ds := q.poll(1000); len(ds) > 0; ds = q.poll(1000) {
		names = append(names, namesOf(ds)...)
		q.ack(ds...)
	}
	return names
}

func (q *queue) wantDrain(names ...string) {
	q.t.Helper()
	var got []string
	soon(func() bool {
		got = append(got, q.drain()...)
		return len(got) >= len(names)
	})
	q.wantNames("messages drained", got, names)
}

func (q *queue) ack(ds ...*weir.Delivery) {
	q.t.Helper()
	q.must(q.Ack(q.ctx, ds...))
}

func (q *queue) nack(d *weir.Delivery, cause error) {
	q.t.Helper()
	q.must(q.Nack(q.ctx, d, cause))
}

// retryIn fails a delivery, and returns when it is due again.
func (q *queue) retryIn(d *weir.Delivery, wait time.Duration) time.Time {
	q.t.Helper()
	due := q.now().Add(wait)
	q.nack(d, weir.RetryAfter(wait, errBoom))
	return due
}

// reject makes a dead letter of a delivery.
func (q *queue) reject(d *weir.Delivery) {
	q.t.Helper()
	q.nack(d, weir.Permanent(errBoom))
}

func (q *queue) wantAttempt(d *weir.Delivery, attempt int) {
	q.t.Helper()
	want(q, "the attempt of "+nameOf(d.Message), d.Attempt, attempt)
}

package workload

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/bench/internal/peer"
)

// Each workload here is w5 with one feature on.

func (t *trial) flowShaped(l load, s shape) (Metrics, error) {
	return t.flow(l, t.sendShaped(s), t.handle(0, t.accept))
}

func withPriorities(t *trial) (Metrics, error) {
	return t.flowShaped(t.bulk(), func(id int, m *weir.Message) { m.Priority = pick(id, 11) })
}

func withDelays(t *trial) (Metrics, error) {
	second := t.span(time.Second)
	return t.flowShaped(t.bulk(), func(id int, m *weir.Message) { m.Delay = second + pick(id, second) })
}

// withKeys also checks each key's order. Publishers race, so the order to keep
// is that of the IDs they were given.
func withKeys(t *trial) (Metrics, error) {
	keys := numbered("key", 10_000)
	last := make([]atomic.Uint64, len(keys))
	stop := t.handle(0, func(ctx context.Context, d *weir.Delivery) error {
		k := pick(idOf(d.Body), len(keys))
		if before := weir.ID(last[k].Swap(uint64(d.ID))); before > d.ID || d.Key != keys[k] {
			t.fail(fmt.Errorf("in %s, message %v with key %q came after %v", keys[k], d.ID, d.Key, before))
		}
		return t.accept(ctx, d)
	})
	return t.flow(t.bulk(), t.sendShaped(func(id int, m *weir.Message) { m.Key = keys[pick(id, len(keys))] }), stop)
}

// withSubscriptions counts deliveries, of which each message has three.
func withSubscriptions(t *trial) (Metrics, error) {
	subscriptions, l := numbered("subscription", 3), t.bulk()
	if err := t.declare(peer.Topic, subscriptions...); err != nil {
		return nil, err
	}
	stops := make([]func() error, len(subscriptions))
	for i, name := range subscriptions {
		stops[i] = t.weir.Handle(peer.Topic, name, 0, func(_ context.Context, d *weir.Delivery) error {
			t.receiveCopy(i*l.count, d.Body)
			return nil
		})
	}
	deliveries, start := len(subscriptions)*l.count, time.Now()
	t.fail(t.publish(l, t.sendPlain))
	err := t.finish(deliveries, stopAll(stops))
	return throughput(deliveries, start), err
}

// acrossTopics sends each batch to a random one of 1,000 topics.
func acrossTopics(t *trial) (Metrics, error) {
	topics, stop, err := t.consumeTopics()
	if err != nil {
		return nil, err
	}
	return t.flow(t.bulk(), func(first int, bodies [][]byte) error {
		_, err := t.weir.Client.PublishBatch(context.Background(), topics[pick(first, len(topics))], peer.Messages(bodies))
		return err
	}, stop)
}

func withDedup(t *trial) (Metrics, error) {
	if err := t.fillDedupWindow(); err != nil {
		return nil, err
	}
	m, err := t.flowShaped(t.bulk(), randomDedupID)
	if err != nil {
		return nil, err
	}
	return m, t.checkDedupWindow()
}

// randomDedupID gives each message 32 hex digits of its own, as a UUID would.
func randomDedupID(id int, m *weir.Message) {
	var raw [16]byte
	var text [32]byte
	binary.LittleEndian.PutUint64(raw[:], scramble(id))
	binary.LittleEndian.PutUint64(raw[8:], scramble(^id))
	hex.Encode(text[:], raw[:])
	m.DedupID = string(text[:])
}

func (t *trial) fillDedupWindow() error {
	_, err := t.flowShaped(batches(t.count(10*million)), randomDedupID)
	return err
}

// checkDedupWindow repeats a sample of the messages, from the oldest on. None may be stored.
func (t *trial) checkDedupWindow() error {
	for id := 0; id < t.sent; id += 1 + t.sent/100 {
		var m weir.Message
		randomDedupID(id, &m)
		receipt, err := t.weir.Client.Publish(context.Background(), peer.Topic, m)
		if err != nil {
			return err
		}
		if !receipt.Duplicate {
			return fmt.Errorf("the DedupID of message %d is no longer in the window", id)
		}
	}
	return nil
}

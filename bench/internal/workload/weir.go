package workload

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/bench/internal/peer"
)

// What weir's own workloads share. They need no deadlines, because the process
// that runs a trial has one.

// longWait outlasts any trial.
const longWait = 24 * time.Hour

// shape sets the fields of a message other than its body.
type shape func(id int, m *weir.Message)

func (t *trial) sendShaped(s shape) sender {
	return func(first int, bodies [][]byte) error {
		ms := peer.Messages(bodies)
		for i := range ms {
			s(first+i, &ms[i])
		}
		_, err := t.weir.Client.PublishBatch(context.Background(), peer.Topic, ms)
		return err
	}
}

// sendOne publishes m with the body of message id.
func (t *trial) sendOne(topic string, id int, m weir.Message) error {
	m.Body = t.body(id)
	_, err := t.weir.Client.Publish(context.Background(), topic, m)
	return err
}

// accept is the plain handler.
func (t *trial) accept(_ context.Context, d *weir.Delivery) error {
	t.receive(d.Body)
	return nil
}

// handle consumes the usual subscription, as [peer.Weir.Handle] does.
func (t *trial) handle(left int, h weir.Handler) (stop func() error) {
	return t.weir.Handle(peer.Topic, peer.Subscription, left, h)
}

// declare creates a topic with its subscriptions.
func (t *trial) declare(topic string, subscriptions ...string) error {
	return t.weir.Client.SetTopic(context.Background(), topic, weir.TopicConfig{Subscriptions: subscriptions})
}

func (t *trial) stats() (weir.Stats, error) {
	return t.weir.Client.Stats(context.Background(), peer.Topic, peer.Subscription)
}

// receiveStored ticks off the messages that are left in some states, or in any
// unfinished one. The tally must then come to want.
func (t *trial) receiveStored(offset, want int, states ...weir.State) error {
	sel := weir.Selector{Topic: peer.Topic, Subscription: peer.Subscription, States: states}
	for m, err := range t.weir.Client.Peek(context.Background(), sel) {
		if err != nil {
			return err
		}
		if m.Damage != "" {
			return fmt.Errorf("stored message %v is damaged: %s", m.ID, m.Damage)
		}
		t.receiveCopy(offset, m.Body)
	}
	return t.checkAllOut(want)
}

// consumeTopics creates 1,000 topics, and starts a consumer on each.
func (t *trial) consumeTopics() (topics []string, stop func() error, err error) {
	topics = numbered("topic", 1000)
	if err := inParallel(topics, func(topic string) error { return t.declare(topic, peer.Subscription) }); err != nil {
		return nil, nil, err
	}
	stops := make([]func() error, len(topics))
	for i, topic := range topics {
		stops[i] = t.weir.Handle(topic, peer.Subscription, 0, t.accept)
	}
	return topics, stopAll(stops), nil
}

func stopAll(stops []func() error) func() error {
	return func() error { return inParallel(stops, func(stop func() error) error { return stop() }) }
}

func inParallel[T any](items []T, do func(T) error) error {
	var g errgroup.Group
	for _, item := range items {
		g.Go(func() error { return do(item) })
	}
	return g.Wait()
}

func numbered(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf("%s-%d", prefix, i)
	}
	return names
}

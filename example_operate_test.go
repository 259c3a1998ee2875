//nolint:errcheck // The examples defer Close, as a program would.
package weir_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/weirmq/weir"
)

func ExampleClient_Stats() {
	ctx, mq := context.Background(), open()
	defer mq.Close()
	publish(mq, "orders", "a", "b", "c")
	next(mq, "orders", "billing")

	fmt.Printf("%+v\n", must(mq.Stats(ctx, "orders", "billing")))
	// Output: {Ready:2 InFlight:1 Delayed:0 Retrying:0 Blocked:0 Dead:0}
}

func ExampleClient_SetTopic() {
	ctx, mq := context.Background(), open()
	defer mq.Close()

	check(mq.SetTopic(ctx, "orders", weir.TopicConfig{MaxMessages: 1000}))
	check(mq.SetTopic(ctx, "orders", weir.TopicConfig{Async: true})) // The cap stays.
	check(mq.ResetTopic(ctx, "orders", "Async"))

	for _, topic := range must(mq.Topics(ctx)) {
		fmt.Println(topic.Name, topic.Config.MaxMessages, topic.Config.Async, topic.Config.Retain)
	}
	// Output: orders 1000 false 1h0m0s
}

func ExampleClient_Pause() {
	ctx, mq := context.Background(), open()
	defer mq.Close()
	check(mq.SetSubscription(ctx, "orders", "billing", weir.SubscriptionConfig{}))

	check(mq.Pause(ctx, "orders", "billing"))
	publish(mq, "orders", "2 teapots")
	info := must(mq.Subscription(ctx, "orders", "billing"))
	fmt.Println("paused:", info.Config.Paused, "ready:", info.Ready)

	check(mq.Resume(ctx, "orders", "billing"))
	printNext(mq, "orders", "billing", 1)
	// Output:
	// paused: true ready: 1
	// 2 teapots
}

func ExampleClient_DeadLetters() {
	ctx, mq := context.Background(), open()
	defer mq.Close()
	noRetries := []weir.RetryTier{{Attempts: 0}}
	check(mq.SetSubscription(ctx, "orders", "billing", weir.SubscriptionConfig{Retry: noRetries}))
	publish(mq, "orders", "order 7")
	check(mq.Nack(ctx, next(mq, "orders", "billing"), errors.New("card declined")))

	billing := weir.Selector{Topic: "orders", Subscription: "billing"}
	for m, err := range mq.DeadLetters(ctx, billing) {
		check(err)
		fmt.Printf("%s %s: %s\n", m.Body, m.Standings[0].Reason, m.Standings[0].Failures[0].Error)
	}
	fmt.Println(must(mq.PurgeDead(ctx, billing)), "purged")
	// Output:
	// order 7 failed: card declined
	// 1 purged
}

func ExampleClient_Redrive() {
	ctx, mq := context.Background(), open()
	defer mq.Close()
	publish(mq, "orders", "order 7")
	check(mq.Nack(ctx, next(mq, "orders", "billing"), weir.Permanent(errors.New("a bug, since fixed"))))

	rejected := weir.Selector{Topic: "orders", Subscription: "billing", Reason: weir.ReasonRejected}
	fmt.Println(must(mq.Redrive(ctx, rejected, 500)), "redriven, at 500 a second")
	printNext(mq, "orders", "billing", 1)
	// Output:
	// 1 redriven, at 500 a second
	// order 7
}

// Finished messages stay for the topic's Retain, so a subscription can go back over them.
func ExampleClient_Seek() {
	ctx, mq := context.Background(), open()
	defer mq.Close()
	publish(mq, "events", "a")
	b := publish(mq, "events", "b")
	printNext(mq, "events", "search", 2)

	fmt.Printf("%+v\n", must(mq.PreviewSeek(ctx, "events", "search", weir.FromOldest())))
	fmt.Printf("%+v\n", must(mq.Seek(ctx, "events", "search", weir.FromID(b))))
	printNext(mq, "events", "search", 1)
	// Output:
	// a
	// b
	// {Reopened:2 Skipped:0}
	// {Reopened:1 Skipped:0}
	// b
}

func ExampleClient_Peek() {
	ctx, mq := context.Background(), open()
	defer mq.Close()
	publish(mq, "orders", "a", "b")
	next(mq, "orders", "billing")

	for m, err := range mq.Peek(ctx, weir.Selector{Topic: "orders", Subscription: "billing"}) {
		check(err)
		fmt.Printf("%s is %s\n", m.Body, m.Standings[0].State)
	}
	// Output:
	// a is in_flight
	// b is ready
}

func ExampleClient_Trace() {
	ctx, mq := context.Background(), open()
	defer mq.Close()
	check(mq.SetTopic(ctx, "orders", weir.TopicConfig{Subscriptions: []string{"billing", "points", "stock"}}))
	id := publish(mq, "orders", "order 7")
	check(mq.Ack(ctx, next(mq, "orders", "billing")))
	check(mq.Nack(ctx, next(mq, "orders", "points"), weir.Permanent(errors.New("no such member"))))

	for _, s := range must(mq.Trace(ctx, "orders", id)).Standings {
		fmt.Println(s.Subscription, s.State)
	}
	// Output:
	// billing finished
	// points dead
	// stock ready
}

func ExampleClient_Tail() {
	ctx, mq := context.Background(), open()
	defer mq.Close()
	publish(mq, "orders", "before")

	tail := mq.Tail(ctx, "orders")
	publish(mq, "orders", "after")
	for m, err := range tail {
		check(err)
		fmt.Println(string(m.Body))
		break
	}
	// Output: after
}

func ExampleClient_Purge() {
	ctx, mq := context.Background(), open()
	defer mq.Close()
	check(mq.SetTopic(ctx, "orders", weir.TopicConfig{Subscriptions: []string{"billing", "trial"}}))
	publish(mq, "orders", "a", "b")

	fmt.Println(must(mq.Purge(ctx, weir.Selector{Topic: "orders", Subscription: "trial"})), "purged from trial")
	fmt.Println(must(mq.Count(ctx, weir.Selector{Topic: "orders", Subscription: "billing"})), "left for billing")
	// Output:
	// 2 purged from trial
	// 2 left for billing
}

func ExampleClient_DeleteTopic() {
	ctx, mq := context.Background(), open()
	defer mq.Close()
	publish(mq, "scratch", "a")

	check(mq.DeleteTopic(ctx, "scratch"))
	_, err := mq.Topic(ctx, "scratch")
	fmt.Println("gone:", errors.Is(err, weir.ErrNotFound))
	// Output: gone: true
}

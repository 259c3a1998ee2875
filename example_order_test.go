//nolint:errcheck // The examples defer Close, as a program would.
package weir_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weirmq/weir"
)

// A retry holds up its own key and no other.
func ExampleMessage_key() {
	ctx, mq := context.Background(), open()
	defer mq.Close()

	must(mq.PublishBatch(ctx, "orders", []weir.Message{
		{Key: "order-1", Body: []byte("1 created")},
		{Key: "order-1", Body: []byte("1 paid")},
		{Key: "order-2", Body: []byte("2 created")},
	}))
	check(mq.Nack(ctx, next(mq, "orders", "ledger"), weir.RetryAfter(time.Hour, errors.New("row is locked"))))
	printNext(mq, "orders", "ledger", 1)

	must(mq.RetryNow(ctx, weir.Selector{Topic: "orders", Subscription: "ledger"}))
	printNext(mq, "orders", "ledger", 2)
	// Output:
	// 2 created
	// 1 created
	// 1 paid
}

func ExampleMessage_seq() {
	ctx, mq := context.Background(), open()
	defer mq.Close()
	check(mq.SetTopic(ctx, "orders", weir.TopicConfig{Subscriptions: []string{"ledger"}}))

	must(mq.Publish(ctx, "orders", weir.Message{Key: "order-1", Seq: 2, Body: []byte("paid")}))
	must(mq.Publish(ctx, "orders", weir.Message{Key: "order-1", Seq: 1, Body: []byte("created")}))
	printNext(mq, "orders", "ledger", 2)
	fmt.Println("last Seq:", must(mq.LastSeq(ctx, "orders", "order-1")))
	// Output:
	// created
	// paid
	// last Seq: 2
}

func ExampleMessage_after() {
	ctx, mq := context.Background(), open()
	defer mq.Close()
	check(mq.SetTopic(ctx, "jobs", weir.TopicConfig{Subscriptions: []string{"runner"}}))

	build := publish(mq, "jobs", "build")
	must(mq.Publish(ctx, "jobs", weir.Message{Body: []byte("deploy"), Priority: 10, After: []weir.ID{build}}))
	printNext(mq, "jobs", "runner", 2)
	// Output:
	// build
	// deploy
}

func ExampleSubscriptionConfig_holdKey() {
	ctx, mq := context.Background(), open()
	defer mq.Close()
	check(mq.SetSubscription(ctx, "accounts", "ledger", weir.SubscriptionConfig{HoldKey: true}))

	must(mq.PublishBatch(ctx, "accounts", []weir.Message{
		{Key: "ann", Body: []byte("ann deposits")},
		{Key: "ann", Body: []byte("ann withdraws")},
		{Key: "bob", Body: []byte("bob deposits")},
	}))
	check(mq.Nack(ctx, next(mq, "accounts", "ledger"), weir.Permanent(errors.New("unknown currency"))))
	printNext(mq, "accounts", "ledger", 1) // Ann's withdrawal waits behind her dead letter.

	must(mq.Redrive(ctx, weir.Selector{Topic: "accounts", Subscription: "ledger"}, 0))
	printNext(mq, "accounts", "ledger", 2)
	// Output:
	// bob deposits
	// ann deposits
	// ann withdraws
}

func ExampleSubscriptionConfig_sticky() {
	ctx, mq := context.Background(), open()
	var consumers sync.WaitGroup
	defer consumers.Wait()
	defer mq.Close()
	check(mq.SetSubscription(ctx, "carts", "cache", weir.SubscriptionConfig{Sticky: true}))

	handledBy := make(chan int)
	for consumer := range 3 {
		consumers.Go(func() {
			_ = mq.Consume(ctx, "carts", "cache", func(context.Context, *weir.Delivery) error {
				handledBy <- consumer
				return nil
			})
		})
	}
	for must(mq.Subscription(ctx, "carts", "cache")).Consumers < 3 {
		time.Sleep(time.Millisecond)
	}

	seen := map[int]bool{}
	for range 10 {
		must(mq.Publish(ctx, "carts", weir.Message{Key: "ann"}))
		seen[<-handledBy] = true
	}
	fmt.Println("consumers that saw the key:", len(seen))
	// Output: consumers that saw the key: 1
}

func ExampleOrderedRuns() {
	mq := open()
	defer mq.Close()
	ctx, stop := context.WithCancel(context.Background())

	must(mq.PublishBatch(ctx, "edits", []weir.Message{
		{Key: "doc-1", Body: []byte("insert")},
		{Key: "doc-1", Body: []byte("bold")},
		{Key: "doc-1", Body: []byte("delete")},
	}))
	check(mq.ConsumeBatch(ctx, "edits", "store", func(_ context.Context, ds []*weir.Delivery) error {
		for i, d := range ds {
			fmt.Printf("%d of %d: %s %s\n", i+1, len(ds), d.Key, d.Body)
		}
		stop()
		return nil
	}, weir.OrderedRuns()))
	// Output:
	// 1 of 3: doc-1 insert
	// 2 of 3: doc-1 bold
	// 3 of 3: doc-1 delete
}

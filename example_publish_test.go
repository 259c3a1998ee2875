//nolint:errcheck // The examples defer Close, as a program would.
package weir_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weirmq/weir"
)

func ExampleClient_PublishBatch() {
	ctx, mq := context.Background(), open()
	defer mq.Close()

	// One bad message refuses them all.
	_, err := mq.PublishBatch(ctx, "orders", []weir.Message{{Body: []byte("a")}, {Body: []byte("b"), Priority: 99}})
	fmt.Println(err)

	receipts := must(mq.PublishBatch(ctx, "orders", []weir.Message{{Body: []byte("a")}, {Body: []byte("b")}}))
	fmt.Println(len(receipts), "stored")
	// Output:
	// message 1 of the batch: weir: invalid: Priority is 99; it must be from 0 to 10
	// 2 stored
}

func ExampleClient_PublishAsync() {
	ctx, mq := context.Background(), open()
	defer mq.Close()

	for i := range 10_000 {
		mq.PublishAsync(ctx, "logs", weir.Message{Body: fmt.Appendf(nil, "line %d", i)})
	}
	check(mq.Flush(ctx)) // It returns any failure among them.

	fmt.Println(must(mq.Topic(ctx, "logs")).Messages, "stored")
	// Output: 10000 stored
}

func ExampleBeforePublish() {
	mq := open(weir.BeforePublish(func(_ context.Context, _ string, m *weir.Message) error {
		if m.Headers == nil {
			m.Headers = map[string]string{}
		}
		m.Headers["service"] = "checkout"
		return nil
	}))
	defer mq.Close()

	publish(mq, "orders", "2 teapots")
	fmt.Println(next(mq, "orders", "billing").Headers)
	// Output: map[service:checkout]
}

func ExampleMessage_priority() {
	ctx, mq := context.Background(), open()
	defer mq.Close()

	must(mq.PublishBatch(ctx, "mail", []weir.Message{
		{Body: []byte("newsletter")},
		{Body: []byte("password reset"), Priority: 10},
		{Body: []byte("receipt"), Priority: 5},
	}))
	printNext(mq, "mail", "sender", 3)
	// Output:
	// password reset
	// receipt
	// newsletter
}

func ExampleMessage_delay() {
	ctx, mq := context.Background(), open()
	defer mq.Close()

	must(mq.PublishBatch(ctx, "reminders", []weir.Message{
		{Body: []byte("tomorrow"), At: time.Now().Add(24 * time.Hour)},
		{Body: []byte("in a moment"), Delay: 20 * time.Millisecond},
		{Body: []byte("now")},
	}))
	printNext(mq, "reminders", "sender", 2)
	fmt.Println(must(mq.Stats(ctx, "reminders", "sender")).Delayed, "still delayed")
	// Output:
	// now
	// in a moment
	// 1 still delayed
}

func ExampleMessage_ttl() {
	ctx, mq := context.Background(), open()
	defer mq.Close()
	check(mq.SetTopic(ctx, "codes", weir.TopicConfig{Subscriptions: []string{"sms"}}))

	must(mq.Publish(ctx, "codes", weir.Message{Body: []byte("493 211"), TTL: time.Millisecond}))
	for must(mq.Stats(ctx, "codes", "sms")).Dead == 0 { // Nobody consumes it in time.
		time.Sleep(time.Millisecond)
	}
	fmt.Println(must(mq.Subscription(ctx, "codes", "sms")).DeadByReason)
	// Output: map[expired:1]
}

func ExampleMessage_dedupID() {
	ctx, mq := context.Background(), open()
	defer mq.Close()

	payment := weir.Message{Body: []byte("40 EUR"), DedupID: "payment-31"}
	first := must(mq.Publish(ctx, "payments", payment))
	again := must(mq.Publish(ctx, "payments", payment))
	fmt.Println(first.Duplicate, again.Duplicate, again.ID == first.ID)
	// Output: false true true
}

func ExampleTopicConfig_cap() {
	ctx, mq := context.Background(), open()
	defer mq.Close()
	check(mq.SetTopic(ctx, "reports", weir.TopicConfig{MaxMessages: 2, FullWait: 5 * time.Millisecond}))

	publish(mq, "reports", "a", "b")
	_, err := mq.Publish(ctx, "reports", weir.Message{Body: []byte("c")})
	fmt.Println("full:", errors.Is(err, weir.ErrFull))
	// Output: full: true
}

func ExampleTopicConfig_dropOldest() {
	ctx, mq := context.Background(), open()
	defer mq.Close()
	check(mq.SetTopic(ctx, "readings", weir.TopicConfig{MaxMessages: 2, DropOldest: true, Subscriptions: []string{"chart"}}))

	publish(mq, "readings", "19.5", "19.7", "20.1")
	printNext(mq, "readings", "chart", 2)
	// Output:
	// 19.7
	// 20.1
}

// An Async topic trades the last 100 ms before a power cut for lower latency.
func ExampleTopicConfig_async() {
	ctx, mq := context.Background(), open()
	defer mq.Close()
	check(mq.SetTopic(ctx, "clicks", weir.TopicConfig{Async: true}))

	publish(mq, "clicks", "/pricing")
	printNext(mq, "clicks", "analytics", 1)
	// Output: /pricing
}

func ExampleTopicConfig_subscriptions() {
	ctx, mq := context.Background(), open()
	defer mq.Close()
	check(mq.SetTopic(ctx, "payments", weir.TopicConfig{Subscriptions: []string{"stock", "shipping"}}))

	publish(mq, "payments", "order 7 is paid") // Stored once; each subscription gets it.
	printNext(mq, "payments", "stock", 1)
	printNext(mq, "payments", "shipping", 1)
	// Output:
	// order 7 is paid
	// order 7 is paid
}

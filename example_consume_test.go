//nolint:errcheck // The examples defer Close, as a program would.
package weir_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weirmq/weir"
)

func ExampleClient_Receive() {
	ctx, mq := context.Background(), open()
	defer mq.Close()
	publish(mq, "videos", "intro.mp4", "talk.mp4")

	ds := must(mq.Receive(ctx, "videos", "encoder", 10))
	for _, d := range ds {
		check(mq.Extend(ctx, d, 10*time.Minute)) // It takes longer than the default lease.
		fmt.Printf("encoding %s\n", d.Body)
	}
	check(mq.Ack(ctx, ds...))
	// Output:
	// encoding intro.mp4
	// encoding talk.mp4
}

func ExampleClient_ConsumeBatch() {
	mq := open()
	defer mq.Close()
	ctx, stop := context.WithCancel(context.Background())
	publish(mq, "rows", "1,ann", "", "3,bob")

	check(mq.ConsumeBatch(ctx, "rows", "warehouse", func(_ context.Context, ds []*weir.Delivery) error {
		for _, d := range ds {
			if len(d.Body) == 0 {
				d.Fail(weir.Permanent(errors.New("empty row"))) // This one alone.
			}
		}
		stop()
		return nil
	}, weir.BatchSize(3, time.Minute)))

	info := must(mq.Subscription(context.Background(), "rows", "warehouse"))
	fmt.Println(info.Acked, "acked,", info.Dead, "dead")
	// Output: 2 acked, 1 dead
}

func ExampleUse() {
	mq := open()
	defer mq.Close()
	ctx, stop := context.WithCancel(context.Background())
	publish(mq, "orders", "2 teapots")

	logged := func(next weir.Handler) weir.Handler {
		return func(ctx context.Context, d *weir.Delivery) error {
			err := next(ctx, d)
			fmt.Printf("%s, attempt %d: error %v\n", d.Topic, d.Attempt, err)
			return err
		}
	}
	check(mq.Consume(ctx, "orders", "billing", func(context.Context, *weir.Delivery) error {
		stop()
		return nil
	}, weir.Use(logged), weir.Workers(1, 8), weir.Timeout(time.Minute)))
	// Output: orders, attempt 1: error <nil>
}

func ExampleRetryTier() {
	mq := open()
	defer mq.Close()
	ctx, stop := context.WithCancel(context.Background())
	check(mq.SetSubscription(ctx, "hooks", "sender", weir.SubscriptionConfig{Retry: []weir.RetryTier{
		{Attempts: 2, Min: time.Millisecond, Max: 5 * time.Millisecond},
		{Attempts: 5, Min: time.Minute, Max: time.Hour},
	}}))
	publish(mq, "hooks", "ping")

	check(mq.Consume(ctx, "hooks", "sender", func(_ context.Context, d *weir.Delivery) error {
		fmt.Printf("attempt %d, last error %q\n", d.Attempt, d.LastError)
		if d.Attempt < 3 {
			return errors.New("503")
		}
		stop()
		return nil
	}))
	// Output:
	// attempt 1, last error ""
	// attempt 2, last error "503"
	// attempt 3, last error "503"
}

func ExampleRetryAfter() {
	ctx, mq := context.Background(), open()
	defer mq.Close()
	publish(mq, "hooks", "ping")

	// A handler would return the same error.
	check(mq.Nack(ctx, next(mq, "hooks", "sender"), weir.RetryAfter(5*time.Millisecond, errors.New("429"))))
	fmt.Println("attempt", next(mq, "hooks", "sender").Attempt)
	// Output: attempt 2
}

func ExampleSnooze() {
	ctx, mq := context.Background(), open()
	defer mq.Close()
	publish(mq, "exports", "is it ready?")

	check(mq.Nack(ctx, next(mq, "exports", "poller"), weir.Snooze(5*time.Millisecond)))
	fmt.Println("attempt", next(mq, "exports", "poller").Attempt)
	// Output: attempt 1
}

func ExamplePermanent() {
	ctx, mq := context.Background(), open()
	defer mq.Close()
	publish(mq, "orders", "{not json")

	check(mq.Nack(ctx, next(mq, "orders", "billing"), weir.Permanent(errors.New("cannot parse it"))))
	fmt.Println(must(mq.Subscription(ctx, "orders", "billing")).DeadByReason)
	// Output: map[rejected:1]
}

func ExampleDelivery_Forward() {
	mq := open()
	defer mq.Close()
	ctx, stop := context.WithCancel(context.Background())
	publish(mq, "orders", "order 7")

	check(mq.Consume(ctx, "orders", "billing", func(_ context.Context, d *weir.Delivery) error {
		d.Forward("shipments", weir.Message{Body: fmt.Appendf(nil, "ship %s", d.Body)})
		stop()
		return nil // The ack and the forward are stored together, or neither is.
	}))
	printNext(mq, "shipments", "warehouse", 1)
	// Output: ship order 7
}

func ExampleClient_Cancel() {
	mq := open()
	defer mq.Close()
	ctx, stop := context.WithCancel(context.Background())
	publish(mq, "exports", "all orders since 2019")

	check(mq.Consume(ctx, "exports", "runner", func(ctx context.Context, d *weir.Delivery) error {
		check(mq.Cancel(context.Background(), d.Topic, d.ID)) // As its user might, from anywhere.
		<-ctx.Done()
		fmt.Println(context.Cause(ctx))
		stop()
		return ctx.Err()
	}))
	// Output: weir: the message was cancelled
}

func ExampleClient_CancelKey() {
	ctx, mq := context.Background(), open()
	defer mq.Close()

	must(mq.PublishBatch(ctx, "reminders", []weir.Message{
		{Key: "order-7", Body: []byte("please pay"), Delay: time.Hour},
		{Key: "order-7", Body: []byte("last call"), Delay: 24 * time.Hour},
	}))
	fmt.Println(must(mq.CancelKey(ctx, "reminders", "order-7")), "cancelled") // It has been paid.
	// Output: 2 cancelled
}

func ExampleSubscriptionConfig_limits() {
	ctx, mq := context.Background(), open()
	defer mq.Close()
	check(mq.SetSubscription(ctx, "sms", "gateway", weir.SubscriptionConfig{Rate: 200, MaxInFlight: 1}))
	publish(mq, "sms", "a", "b", "c")

	ds := must(mq.Receive(ctx, "sms", "gateway", 10))
	stats := must(mq.Stats(ctx, "sms", "gateway"))
	fmt.Println(len(ds), "received,", stats.Ready, "held back")
	// Output: 1 received, 2 held back
}

func ExampleStart() {
	mq := open()
	defer mq.Close()
	ctx, stop := context.WithCancel(context.Background())
	publish(mq, "prices", "41", "42")
	latest := publish(mq, "prices", "43")

	check(mq.Consume(ctx, "prices", "ticker", func(_ context.Context, d *weir.Delivery) error {
		fmt.Println(string(d.Body))
		stop()
		return nil
	}, weir.Start(weir.FromID(latest))))
	// Output: 43
}

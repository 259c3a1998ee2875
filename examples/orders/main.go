// Orders fans each payment out to three services: stock, shipping and points.
//
//	go run ./examples/orders
//
// Kill it halfway and run it again. It carries on where it stopped: no payment is
// published twice, and each service gets every one.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
)

const (
	topic  = "payments"
	orders = 20
	pace   = 100 * time.Millisecond // Slow enough to watch, and to kill.
)

var services = []string{"stock", "shipping", "points"}

type payment struct {
	Order int `json:"order"`
	Cents int `json:"cents"`
}

func main() {
	dir := flag.String("data", filepath.Join(os.TempDir(), "weir-orders"), "the queue's `directory`")
	flag.Parse()
	if err := run(*dir); err != nil {
		log.Fatal(err)
	}
}

func run(dir string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	mq, err := embedded.Open(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, mq.Close()) }()

	// Declare the subscriptions before publishing, so that none misses a payment.
	err = mq.SetTopic(ctx, topic, weir.TopicConfig{Subscriptions: services, DedupWindow: 365 * 24 * time.Hour})
	if err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	for _, service := range services {
		group.Go(func() error { return mq.Consume(ctx, topic, service, handler(service)) })
	}
	group.Go(func() error {
		defer stop() // Ends the consumers.
		if err := takePayments(ctx, mq); err != nil {
			return err
		}
		return report(ctx, mq, dir)
	})
	if err = group.Wait(); errors.Is(err, context.Canceled) {
		fmt.Println("Stopped. Run it again to carry on.")
		return nil
	}
	return err
}

// takePayments starts from the first order on every run. The DedupID makes that
// safe: a payment that an earlier run stored is not stored again.
func takePayments(ctx context.Context, mq *weir.Client) error {
	for order := 1; order <= orders; order++ {
		body, err := json.Marshal(payment{Order: order, Cents: 250 * order})
		if err != nil {
			return err
		}
		receipt, err := mq.Publish(ctx, topic, weir.Message{Body: body, DedupID: fmt.Sprint("payment-", order)})
		if err != nil {
			return err
		}
		if receipt.Duplicate {
			fmt.Printf("order %2d  was paid in an earlier run\n", order)
			continue
		}
		fmt.Printf("order %2d  paid\n", order)
		time.Sleep(pace)
	}
	return nil
}

// handler stands in for a service. Delivery is at least once: a payment that was
// being handled at the kill comes again, so a real service records the orders it
// has done, in the same transaction as its work.
func handler(service string) weir.Handler {
	return func(_ context.Context, d *weir.Delivery) error {
		var p payment
		if err := json.Unmarshal(d.Body, &p); err != nil {
			return weir.Permanent(err) // A retry would not help, so make it a dead letter.
		}
		time.Sleep(pace)
		fmt.Printf("order %2d  handled by %s\n", p.Order, service)
		return nil // This acks it. Any other error would retry it.
	}
}

// report waits until every service has finished, and prints the totals of all runs.
func report(ctx context.Context, mq *weir.Client, dir string) error {
	for {
		t, err := mq.Topic(ctx, topic)
		if err != nil {
			return err
		}
		if t.Messages > 0 {
			time.Sleep(pace)
			continue
		}
		fmt.Printf("\n%d payments were published\n", t.Published)
		for _, sub := range t.Subscriptions {
			fmt.Printf("%d were finished by %s\n", sub.Acked, sub.Name)
		}
		fmt.Printf("To start again, delete %s\n", dir)
		return nil
	}
}

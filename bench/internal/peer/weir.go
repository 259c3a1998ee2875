package peer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
)

// Weir is weir embedded, on its default settings and with Consume's own workers.
type Weir struct{ Client *weir.Client }

// warnings keeps each trial's opening lines out of the benchmark's output.
var warnings = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))

func openWeir(dir string) (Queue, error) {
	mq, err := embedded.Open(dir, weir.Logger(warnings))
	return &Weir{mq}, err
}

// Messages wraps each body in a plain message.
func Messages(bodies [][]byte) []weir.Message {
	ms := make([]weir.Message, len(bodies))
	for i, b := range bodies {
		ms[i].Body = b
	}
	return ms
}

// Publish implements [Queue].
func (q *Weir) Publish(body []byte) error {
	_, err := q.Client.Publish(context.Background(), Topic, weir.Message{Body: body})
	return err
}

// PublishBatch implements [Queue].
func (q *Weir) PublishBatch(bodies [][]byte) error {
	_, err := q.Client.PublishBatch(context.Background(), Topic, Messages(bodies))
	return err
}

// Consume implements [Queue].
func (q *Weir) Consume(handle func([]byte)) (func() error, error) {
	return q.Handle(Topic, Subscription, 0, func(_ context.Context, d *weir.Delivery) error {
		handle(d.Body)
		return nil
	}), nil
}

// Handle starts a consumer. stop ends it, and returns once the broker counts
// every message as finished, but for the number that are meant to be left.
func (q *Weir) Handle(topic, subscription string, left int, h weir.Handler) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- q.Client.Consume(ctx, topic, subscription, h) }()
	return func() error {
		cancel()
		if err := <-done; err != nil {
			return err
		}
		return q.awaitAcks(topic, subscription, left)
	}
}

func (q *Weir) awaitAcks(topic, subscription string, left int) error {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	for last := (weir.Stats{}); ; time.Sleep(200 * time.Microsecond) {
		s, err := q.Client.Stats(ctx, topic, subscription)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return fmt.Errorf("waiting for acks to leave %d messages, not %+v: %w", left, last, err)
		}
		if s.InFlight == 0 && Unfinished(s) == left {
			return nil
		}
		last = s
	}
}

// Unfinished adds up a subscription's counters.
func Unfinished(s weir.Stats) int {
	return int(s.Ready + s.InFlight + s.Delayed + s.Retrying + s.Blocked + s.Dead)
}

// Close implements [Queue].
func (q *Weir) Close() error { return q.Client.Close() }

package workload

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/bench/internal/peer"
)

// lateness sends 1,000 messages a second, each due 0.1 to 1.1 seconds later, and
// measures from then to the handler. A million others are pending throughout.
func lateness(t *trial) (Metrics, error) {
	pending, n := t.count(million), t.count(10_000)
	if err := t.publishFarOff(pending); err != nil {
		return nil, err
	}
	s := schedule{time.Now(), time.Millisecond}
	due := func(i int) time.Time {
		return s.due(i).Add(100*time.Millisecond + pick(i, t.span(time.Second))).Round(0) // Delays follow the wall clock.
	}
	var late samples
	stop := t.handle(pending, func(ctx context.Context, d *weir.Delivery) error {
		if i := idOf(d.Body) - pending; i >= 0 {
			late.addSince(due(i))
			t.checkDue(due(i))
		} else {
			t.checkDue(s.start.Add(longWait))
		}
		return t.accept(ctx, d)
	})
	t.sent += t.pace(s, func(sent int) bool { return sent < n }, func(i int) error {
		return t.sendOne(peer.Topic, pending+i, weir.Message{At: due(i)})
	})
	if err := t.finish(n, stop); err != nil {
		return nil, err
	}
	return Metrics{}.withLatency(late.all), t.receiveStored(0, t.sent, weir.StateDelayed)
}

func (t *trial) checkDue(due time.Time) {
	if early := time.Until(due); early > 0 {
		t.fail(fmt.Errorf("a message was delivered %v early", early))
	}
}

// dueAtOnce has 3M messages fall due at one instant. Until they are consumed, it
// times 1,000 publishes a second to another topic.
func dueAtOnce(t *trial) (Metrics, error) {
	const otherTopic = "other"
	n := t.count(3 * million)
	s := schedule{time.Now().Add(t.span(15 * time.Second)), time.Millisecond}
	due := s.start.Round(0)
	if err := errors.Join(t.declare(peer.Topic, peer.Subscription), t.declare(otherTopic, peer.Subscription)); err != nil {
		return nil, err
	}
	stop := t.handle(0, func(ctx context.Context, d *weir.Delivery) error {
		t.checkDue(due)
		return t.accept(ctx, d)
	})
	if err := t.publish(batches(n), t.sendShaped(func(_ int, m *weir.Message) { m.At = due })); err != nil {
		return nil, err
	}
	// A machine too slow to store them all in time has measured something easier.
	m := Metrics{"margin_s": time.Until(due).Seconds()}
	time.Sleep(time.Until(due))

	drained := make(chan time.Duration, 1)
	go func() {
		t.fail(t.finish(n, stop))
		drained <- time.Since(due)
	}()
	var waits samples
	t.sent += t.pace(s, func(int) bool { return len(drained) == 0 }, func(i int) error {
		defer waits.addSince(s.due(i))
		return t.sendOne(otherTopic, n+i, weir.Message{})
	})
	m["drain_ms"] = millis(<-drained)
	if err := t.finish(t.sent, t.weir.Handle(otherTopic, peer.Subscription, 0, t.accept)); err != nil {
		return nil, err
	}
	return m.withLatency(waits.all).withPeakMemory()
}

// burst publishes 100,000 messages one by one, without waiting for each, to a
// subscription whose Rate is 2,000.
func burst(t *trial) (Metrics, error) {
	ctx, mq := context.Background(), t.weir.Client
	if err := mq.SetSubscription(ctx, peer.Topic, peer.Subscription, weir.SubscriptionConfig{Rate: 2000}); err != nil {
		return nil, err
	}
	var arrivals samples
	start := time.Now()
	t.onReceive = func(int) { arrivals.addSince(start) }
	stop := t.handle(0, t.accept)

	t.fail(t.publish(load{goroutines: 1, batch: 1, count: t.count(100_000)}, func(_ int, bodies [][]byte) error {
		mq.PublishAsync(ctx, peer.Topic, weir.Message{Body: bodies[0]})
		return nil
	}))
	t.fail(mq.Flush(ctx))
	m := Metrics{"confirm_ms": millis(time.Since(start))}

	if err := t.finish(t.sent, stop); err != nil {
		return nil, err
	}
	m["drain_msg_per_s"], m["busiest_msg_per_s"] = perSecond(t.sent, start), float64(busiestSecond(arrivals.all))
	return m, nil
}

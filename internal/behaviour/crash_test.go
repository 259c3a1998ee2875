package behaviour

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/bridge"
)

const crashesToDie = 6

func TestAKilledConsumersMessagesAreBackAtOnceWithNoAttemptUsed(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Retry: noRetries})
		q.publishAll([]string{"a", "b"})
		q.publish("A1", key("A"))
		q.hold(workers(3), weir.Timeout(5*time.Hour)).wantRunning("a", "b", "A1")
		q.crash()
		q.wantAttempt(q.take("a"), 1)
		q.wantAttempt(q.take("b"), 1)
		q.wantAttempt(q.takeWithin("A1", keyedWait+slack), 1)
	}, telling)
}

func TestASilentConsumerLosesItsMessagesWithinALease(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("a")
		silent, err := bridge.Broker(q.Client).Attach(q.ctx, api.Consumer{
			Topic: q.topic, Subscription: q.sub, Name: "silent", Window: api.Window{Messages: 1, Bytes: 1 << 20},
		})
		q.must(err)
		q.wantStats(weir.Stats{InFlight: 1})
		q.wantAttempt(q.takeWithin("a", defaultLease+slack), 1)
		q.must(silent.Close())
	})
}

// crashWhileRunning consumes, and kills the process whenever the message named
// "poison" runs. Every other takes a second. It returns the number of crashes.
func (q *queue) crashWhileRunning(consume func(h weir.Handler)) (crashes int) {
	q.t.Helper()
	for ; crashes <= 2*crashesToDie; crashes++ {
		poisoned := make(chan struct{}, 1)
		consume(func(ctx context.Context, d *weir.Delivery) error {
			if nameOf(d.Message) == "poison" {
				select {
				case poisoned <- struct{}{}:
				default:
				}
			}
			return taking(time.Second)(ctx, d)
		})
		select {
		case <-poisoned:
			q.crash()
		case <-time.After(5 * time.Minute):
			return crashes
		}
	}
	return crashes
}

func TestACleanOpenBetweenCrashesDoesNotHideTheKiller(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("poison")
		crashes := q.crashWhileRunning(func(h weir.Handler) {
			q.reopen()
			q.consume(h, workers(1))
		})
		if crashes > crashesToDie {
			q.t.Fatalf("it took %d crashes", crashes)
		}
		q.wantStats(weir.Stats{Dead: 1})
	}, telling)
}

func TestAMessageThatKeepsKillingItsProcessDiesAndItsNeighboursDoNot(t *testing.T) {
	push := func(n int) func(*queue, weir.Handler) {
		return func(q *queue, h weir.Handler) { q.consume(h, workers(n)) }
	}
	for name, c := range map[string]struct {
		fields  []field
		consume func(*queue, weir.Handler)
	}{
		"one worker":    {nil, push(1)},
		"many workers":  {nil, push(32)},
		"many keys":     {[]field{ownKey}, push(32)},
		"one key":       {[]field{key("A")}, push(32)},
		"two consumers": {nil, func(q *queue, h weir.Handler) { push(8)(q, h); push(8)(q, h) }},
		"batches": {nil, func(q *queue, h weir.Handler) {
			q.consumeBatch(func(ctx context.Context, ds []*weir.Delivery) error {
				for _, d := range ds {
					if err := h(ctx, d); err != nil {
						return err
					}
				}
				return nil
			})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(q *queue) {
				q.publishAll(slices.Insert(numbered("m", 20), 5, "poison"), c.fields...)
				crashes := q.crashWhileRunning(func(h weir.Handler) { c.consume(q, h) })
				if crashes < 2 || crashes > crashesToDie {
					q.t.Errorf("it crashed %d times, want from 2 to %d", crashes, crashesToDie)
				}
				q.wantDead(weir.ReasonCrashed, "poison")
				q.wantStats(weir.Stats{Dead: 1})
				want(q, "acks", q.subInfo().Acked, 20)
				q.wantSignal("new dead letters", q.signals(false).GetTotals().GetDeadLetters(), 1)
			})
		})
	}
}

func TestAMessageThatKillsItsProcessDeepInABacklogDiesToo(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll(slices.Insert(numbered("m", 30_000), 25_000, "poison"))
		crashes := q.crashWhileRunning(func(h weir.Handler) {
			q.consume(func(ctx context.Context, d *weir.Delivery) error {
				if nameOf(d.Message) == "poison" {
					return h(ctx, d)
				}
				return nil
			})
		})
		if crashes > crashesToDie {
			q.t.Errorf("it crashed %d times, want at most %d", crashes, crashesToDie)
		}
		q.wantDead(weir.ReasonCrashed, "poison")
		q.wantStats(weir.Stats{Dead: 1})
	}, simulatedDisk)
}

func TestCrashesDoNotCountAgainstMessagesThatNobodyWasGiven(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll([]string{"a", "b"})
		for range 2 * crashesToDie {
			q.crash()
		}
		q.wantAttempt(q.takeAll("a", "b")[0], 1)
	})
}

func TestARedrivenCrasherStartsWithACleanRecord(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("poison")
		q.crashWhileRunning(func(h weir.Handler) { q.consume(h) })
		q.reopen()
		q.redrive(1)
		q.hold().wantRunning("poison")
		q.crash()
		q.wantDrain("poison")
	})
}

package behaviour

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

// hang is a handler that ignores its context until the test ends.
func (h *harness) hang(context.Context, *weir.Delivery) error {
	<-h.ctx.Done()
	return nil
}

func TestNilAcksAndAnErrorRetries(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll([]string{"good", "bad"})
		c := q.hold(workers(2))
		q.wantStats(weir.Stats{InFlight: 2})
		c.finish("good", nil)
		c.finish("bad", errBoom)
		q.wantStats(weir.Stats{Retrying: 1})
		sleep(3 * time.Second)
		c.wantRunning("bad")
		q.wantAttempt(c.last("bad").Delivery, 2)
		want(q, "the last error", c.last("bad").LastError, "boom")
	})
}

func TestWorkersBoundsTheHandlersThatRunAtOnce(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll(numbered("m", 50))
		c := q.hold(weir.Workers(3, 8))
		if n := len(c.running()); n < 3 {
			q.t.Fatalf("%d handlers run, want at least 3", n)
		}
		sleep(time.Minute)
		want(q, "handlers running", len(c.running()), 8)
	})
}

func TestOneWorkerHandlesMessagesInOrder(t *testing.T) {
	run(t, func(q *queue) {
		names := numbered("m", 5000)
		q.publishAll(names)
		c := q.consume(func(_ context.Context, d *weir.Delivery) error {
			if strings.HasSuffix(nameOf(d.Message), "500") {
				time.Sleep(3 * time.Second) // What was fetched ahead goes back meanwhile.
			}
			return nil
		}, workers(1))
		sleep(time.Minute)
		c.wantRan(names...)
	})
}

func TestMiddlewareWrapsTheHandlerFirstOutermost(t *testing.T) {
	run(t, func(q *queue) {
		var calls []string
		noting := func(name string) func(weir.Handler) weir.Handler {
			return func(next weir.Handler) weir.Handler {
				return func(ctx context.Context, d *weir.Delivery) error {
					calls = append(calls, name)
					return next(ctx, d)
				}
			}
		}
		q.publish("a")
		c := q.consume(succeed, weir.Use(noting("first"), noting("second")), weir.Use(noting("third")))
		c.wantRan("a")
		c.stop()
		q.wantNames("middleware", calls, []string{"first", "second", "third"})
	})
}

func panicky(context.Context, *weir.Delivery) error { panic("out of cheese") }

func TestAPanicIsAFailureWithItsStack(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Retry: noRetries})
		id := q.publish("a")
		q.publish("b")
		q.consume(panicky, workers(1)).wantWaiting()
		q.wantDead(weir.ReasonFailed, "a", "b")
		q.wantText(q.standing(id).Failures[0].Error, "out of cheese", "panicky")
	})
}

func TestAHandlerThatEndsItsGoroutineHasFailed(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Retry: noRetries})
		q.publishAll([]string{"a", "b"})
		q.consume(func(context.Context, *weir.Delivery) error {
			runtime.Goexit()
			return nil
		}, workers(1))
		q.wantDead(weir.ReasonFailed, "a", "b")
	})
}

func TestAHandlerTimesOutAfter15Minutes(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("a")
		c := q.hold()
		first := c.last("a")
		sleep(15*time.Minute - time.Millisecond)
		c.wantCause(first, nil)
		c.wantCause(first, weir.ErrTimeout)
		q.wantErr(first.ctx.Err(), context.DeadlineExceeded)
		q.wantStats(weir.Stats{Retrying: 1})
		sleep(3 * time.Second)
		q.wantAttempt(c.last("a").Delivery, 2)
		q.wantText(c.last("a").LastError, "timeout")
	}, slowTicks)
}

func TestTheTimeoutRunsFromTheHandlersStart(t *testing.T) {
	run(t, func(q *queue) {
		names := numbered("m", 10)
		q.publishAll(names)
		c := q.consume(taking(400*time.Millisecond), workers(1), weir.Timeout(500*time.Millisecond))
		sleep(5 * time.Second)
		c.wantRan(names...)
		q.wantEmpty()
	})
}

func TestHandlersThatHangLoseTheirSlots(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Retry: noRetries})
		hanging := numbered("hang", 4)
		q.publishAll(slices.Concat(hanging, numbered("good", 100)))
		c := q.consume(func(ctx context.Context, d *weir.Delivery) error {
			if slices.Contains(hanging, nameOf(d.Message)) {
				return q.hang(ctx, d)
			}
			return nil
		}, workers(4), weir.Timeout(time.Minute))
		sleep(time.Minute - time.Second)
		want(q, "acks", q.subInfo().Acked, 0)
		sleep(2 * time.Second)
		want(q, "acks", q.subInfo().Acked, 100)
		q.wantDead(weir.ReasonFailed, hanging...)
		c.stop()
	})
}

func TestWhatAStrayReturnsIsIgnored(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Retry: retries(1, time.Hour)})
		labels := q.declare("labels", "print")
		q.publish("a")
		q.consume(func(_ context.Context, d *weir.Delivery) error {
			time.Sleep(2 * time.Second)
			d.Forward(labels.topic, message("label"))
			return nil
		}, weir.Timeout(time.Second))
		sleep(3 * time.Second)
		q.wantStats(weir.Stats{Retrying: 1})
		labels.wantEmpty()
	})
}

func TestConsumeReturnsAnErrorAtTheCapOnStrays(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Retry: noRetries, NoBreaker: true})
		q.publishAll(numbered("m", 100))
		c := q.consume(q.hang, workers(1), weir.Timeout(time.Second))
		sleep(2 * time.Minute)
		c.wantEnded(weir.ErrTimeout)
		q.wantStats(weir.Stats{Ready: 36, Dead: 64})
	})
}

func TestASlowConsumerFetchesLittleAhead(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll(numbered("m", 1000))
		q.consume(taking(100*time.Millisecond), workers(4))
		for range 30 {
			if held := q.stats().InFlight; held > 8 {
				q.t.Fatalf("4 slow workers hold %d messages", held)
			}
			sleep(70 * time.Millisecond)
		}
	})
}

func TestPrefetchIsBoundedInBytes(t *testing.T) {
	run(t, func(q *queue) {
		c, _ := q.prefetch()
		const backlog = 96
		for range backlog / 8 {
			q.publishAll(numbered("big", 8), size(1<<20))
		}
		if stats := q.stats(); stats.Ready == 0 {
			q.t.Fatalf("one worker holds all of %d MiB: %+v", backlog, stats)
		}
		c.wantRunning("slow")
	}, simulatedDisk, roomy)
}

func TestAMessageNotStartedWithinASecondGoesBack(t *testing.T) {
	run(t, func(q *queue) {
		names := numbered("m", 20)
		stuck, _ := q.prefetch(messages(names)...)
		free := q.consume(succeed)
		sleep(time.Second + slack)
		q.wantSameSet("messages handled", free.ran(), names)
		stuck.wantRan("slow")
	})
}

func TestAHandlerSeesTheValuesOfTheConsumersContext(t *testing.T) {
	run(t, func(q *queue) {
		type tenant struct{}
		q.publish("a")
		ctx, cancel := context.WithCancel(context.WithValue(q.ctx, tenant{}, "acme"))
		defer cancel()
		var got string
		q.must(q.Consume(ctx, q.topic, q.sub, func(ctx context.Context, _ *weir.Delivery) error {
			got, _ = ctx.Value(tenant{}).(string)
			cancel()
			return nil
		}))
		want(q, "the value", got, "acme")
	})
}

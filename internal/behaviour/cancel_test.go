package behaviour

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

func TestCancelIsFinalInEverySubscriptionAndState(t *testing.T) {
	run(t, func(q *queue) {
		ready, retrying, dead, finished := q, q.sibling("retrying"), q.sibling("dead"), q.sibling("finished")
		id := q.publish("a")
		retrying.retryIn(retrying.take("a"), time.Second)
		dead.reject(dead.take("a"))
		finished.wantDrain("a")
		q.cancel(id)
		sleep(time.Minute)
		for _, q := range []*queue{ready, retrying, dead, finished, q.sibling("late")} {
			q.wantEmpty()
		}
	})
}

func TestCancellingARunningMessageIsFinalWhateverItsHandlerDoes(t *testing.T) {
	for name, result := range map[string]error{"succeeds": nil, "fails": errBoom, "rejects": weir.Permanent(errBoom)} {
		t.Run(name, func(t *testing.T) {
			run(t, func(q *queue) {
				labels := q.declare("labels", "print")
				id := q.publish("a")
				c := q.consume(func(ctx context.Context, d *weir.Delivery) error {
					<-ctx.Done()
					d.Forward(labels.topic, message("label"))
					return result
				})
				q.cancel(id)
				c.wantCause(c.last("a"), weir.ErrCancelled)
				sleep(time.Minute)
				c.wantRan("a")
				c.wantWaiting()
				q.wantEmpty()
				labels.wantEmpty()
			})
		})
	}
}

func TestAHandlerCanTellWhyItsContextEnded(t *testing.T) {
	run(t, func(q *queue) {
		endings := map[error]func(*queue, *consumer, weir.ID){
			weir.ErrCancelled: func(q *queue, _ *consumer, id weir.ID) { q.cancel(id) },
			weir.ErrTimeout:   func(*queue, *consumer, weir.ID) { sleep(time.Minute) },
			weir.ErrShutdown:  func(_ *queue, c *consumer, _ weir.ID) { c.stop() },
			weir.ErrLeaseLost: func(q *queue, _ *consumer, _ weir.ID) { q.seek(weir.FromNow(), weir.SeekResult{Skipped: 1}) },
		}
		for cause, end := range endings {
			q := q.declare(cause.Error(), "s")
			id := q.publish("a")
			c := q.hold(weir.Timeout(time.Minute))
			r := c.last("a")
			end(q, c, id)
			c.wantCause(r, cause)
			for other := range endings {
				if !errors.Is(cause, other) && errors.Is(context.Cause(r.ctx), other) {
					q.t.Errorf("the cause %q also matches %q", cause, other)
				}
			}
		}
	})
}

func TestCancellingOneMessageOfABatchCostsTheRestNoAttempt(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Retry: noRetries})
		receipts := q.publishAll([]string{"a", "b", "c"})
		c := q.consumeBatch(func(ctx context.Context, _ []*weir.Delivery) error {
			return taking(time.Second)(ctx, nil)
		}, weir.BatchSize(3, time.Second))
		q.cancel(receipts[1].ID)
		sleep(time.Minute)
		want(q, "batches", c.batchesSoFar(), [][]string{{"a", "b", "c"}, {"a", "c"}})
		q.wantEmpty()
		want(q, "acks", q.subInfo().Acked, 2)
	})
}

func TestCancelSaysWhenThereIsNothingToCancel(t *testing.T) {
	run(t, func(q *queue) {
		finished := q.publish("finished")
		q.wantDrain("finished")
		cancelled := q.publish("cancelled")
		q.cancel(cancelled)
		other := q.declare("payments", "ledger")
		foreign := other.publish("foreign")
		q.publish("bystander")
		for _, id := range []weir.ID{finished, cancelled, foreign, 0, 1 << 62} {
			q.wantErr(q.Cancel(q.ctx, q.topic, id), weir.ErrNotFound)
		}
		q.wantDrain("bystander")
		other.wantDrain("foreign")
	})
}

func TestCancelKeyWithdrawsAllThatAKeyHasNow(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll([]string{"dead", "retrying", "blocked"}, key("A"))
		q.reject(q.take("dead"))
		q.retryIn(q.take("retrying"), time.Second)
		q.publish("delayed", key("A"), delay(time.Second))
		q.publish("gap", key("A"), seq(5))
		q.publish("other", key("AA"))
		q.wantCount(5)(q.CancelKey(q.ctx, q.topic, "A"))
		q.publish("new", key("A"))
		sleep(time.Minute)
		q.wantDrain("other", "new")
		q.wantEmpty()
	})
}

func TestKeysAreFoundAgainAndAgainInALongBacklog(t *testing.T) {
	run(t, func(q *queue) {
		const n = 13_000
		fill := func(fields ...field) {
			q.publishAll(numbered("m", n), append(fields, func(m *weir.Message) { m.Key = nameOf(*m) })...)
		}
		fill()
		fill(delay(time.Hour))
		_, err := q.Seek(q.ctx, q.topic, q.sub, weir.FromNow())
		q.must(err)
		q.wantCount(1)(q.CancelKey(q.ctx, q.topic, "m1")) // Those that are due are finished.
		_, err = q.Seek(q.ctx, q.topic, q.sub, weir.FromOldest())
		q.must(err)
		for _, k := range []string{"m0", "m4095", "m4096", "m12287", "m12999"} {
			q.wantCount(2)(q.CancelKey(q.ctx, q.topic, k))
			q.wantCount(0)(q.CancelKey(q.ctx, q.topic, k))
		}
		fill()
		sleep(2 * time.Hour)
		for _, k := range []string{"m2", "m3383", "m3384", "m8192", "m12998"} {
			q.wantCount(3)(q.CancelKey(q.ctx, q.topic, k))
		}
	}, slowTicks)
}

func TestCancelAllEmptiesATopic(t *testing.T) {
	run(t, func(q *queue) {
		stock := q.sibling("stock")
		q.publishAll(numbered("ready", 5000))
		q.publishAll(numbered("delayed", 5000), delay(time.Second))
		q.wantCount(10_000)(q.CancelAll(q.ctx, weir.Selector{Topic: q.topic}))
		sleep(time.Second)
		q.wantEmpty()
		stock.wantEmpty()
		want(q, "the topic's bytes", q.topicInfo().Bytes, 0)
	})
}

func TestPurgeFinishesOneSubscriptionsMessagesAndLeavesDelayedOnes(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		stock := q.sibling("stock")
		q.bury([]string{"dead"})
		q.publishAll([]string{"running", "blocked"}, key("A"))
		c := q.hold(workers(1))
		q.publish("delayed", delay(time.Hour))
		q.wantCount(3)(q.PreviewPurge(q.ctx, q.all()))
		c.wantCause(c.last("running"), nil)
		q.wantCount(3)(q.Purge(q.ctx, q.all()))
		c.wantCause(c.last("running"), weir.ErrCancelled)
		q.restart()
		q.wantStats(weir.Stats{Delayed: 1})
		c.wantRan("running")
		stock.wantStats(weir.Stats{Ready: 3, Delayed: 1})
	})
}

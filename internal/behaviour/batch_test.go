package behaviour

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

func succeedAll(context.Context, []*weir.Delivery) error { return nil }

// failFirstAttemptOf returns a handler that fails one message of a batch, once.
func failFirstAttemptOf(name string) weir.BatchHandler {
	return func(_ context.Context, ds []*weir.Delivery) error {
		for _, d := range ds {
			if nameOf(d.Message) == name && d.Attempt == 1 {
				d.Fail(errBoom)
			}
		}
		return nil
	}
}

func TestABatchIsHandledWhenItIsFullOrHasWaited(t *testing.T) {
	run(t, func(q *queue) {
		const wait = 3 * time.Second // Longer than a prefetched message may sit.
		c := q.consumeBatch(succeedAll, weir.BatchSize(3, wait), workers(1))
		q.publishAll([]string{"a", "b", "c", "d"})
		sleep(wait / 2)
		q.publish("e")
		sleep(wait/2 - time.Millisecond)
		want(q, "batches", c.batchesSoFar(), [][]string{{"a", "b", "c"}})
		sleep(2 * slack)
		want(q, "batches", c.batchesSoFar(), [][]string{{"a", "b", "c"}, {"d", "e"}})
		q.wantEmpty()
	})
}

func TestEachMessageOfABatchHasItsOwnResult(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll([]string{"good", "failed", "rejected", "snoozed"})
		c := q.consumeBatch(func(_ context.Context, ds []*weir.Delivery) error {
			ds[1].Fail(weir.RetryAfter(time.Minute, errBoom))
			ds[2].Fail(weir.Permanent(errBoom))
			ds[3].Fail(weir.Snooze(time.Second))
			return nil
		}, weir.BatchSize(4, time.Second))
		q.wantStats(weir.Stats{Retrying: 2, Dead: 1})
		c.stop()
		q.wantDead(weir.ReasonRejected, "rejected")
		snoozed := q.takeWithin("snoozed", time.Minute)
		q.wantAttempt(snoozed, 1)
		q.ack(snoozed)
		q.wantAttempt(q.takeWithin("failed", time.Minute), 2)
	})
}

func TestWhatABatchHandlerReturnsHoldsForEachMessageThatItDidNotFail(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll([]string{"a", "b", "c"})
		q.consumeBatch(func(_ context.Context, ds []*weir.Delivery) error {
			ds[1].Fail(weir.Permanent(errBoom))
			return errBoom
		}, weir.BatchSize(3, time.Second))
		q.wantStats(weir.Stats{Retrying: 2, Dead: 1})
		q.wantDead(weir.ReasonRejected, "b")
	})
}

func TestAPanicOrATimeoutFailsTheWholeBatch(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Retry: noRetries})
		names := numbered("m", 4)
		q.publishAll(names)
		q.consumeBatch(func(ctx context.Context, ds []*weir.Delivery) error {
			if nameOf(ds[0].Message) == "m0" {
				return panicky(ctx, ds[0])
			}
			return q.hang(ctx, ds[0])
		}, weir.BatchSize(2, time.Second), weir.Timeout(time.Second), workers(1))
		sleep(2 * time.Second)
		q.wantDead(weir.ReasonFailed, names...)
	})
}

func TestABatchHoldsOneMessagePerKey(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll([]string{"A1", "A2", "A3"}, key("A"))
		q.publishAll([]string{"B1", "B2"}, key("B"))
		c := q.consumeBatch(succeedAll, weir.BatchSize(10, 100*time.Millisecond), workers(1))
		sleep(time.Second)
		want(q, "batches", c.batchesSoFar(), [][]string{{"A1", "B1"}, {"A2", "B2"}, {"A3"}})
	})
}

func TestOrderedRunsPutAKeysMessagesInOneBatch(t *testing.T) {
	run(t, func(q *queue) {
		var ms []weir.Message
		names := numbered("m", 25)
		for i, name := range names {
			ms = append(ms, message(name, key(names[i%2])))
		}
		q.publishBatch(ms...)
		c := q.consumeBatch(succeedAll, weir.BatchSize(10, time.Second), weir.OrderedRuns(), workers(1))
		sleep(time.Second)
		want(q, "batches", c.batchesSoFar(), slices.Collect(slices.Chunk(names, 10)))
		q.wantEmpty()
	})
}

func TestAFailureInAnOrderedRunSendsBackTheRestOfItsKeyUntried(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Retry: retries(1, time.Minute)})
		q.publishAll([]string{"A1", "A2", "A3"}, key("A"))
		q.publishAll([]string{"B1", "B2"}, key("B"))
		c := q.consumeBatch(failFirstAttemptOf("A2"), weir.OrderedRuns(), workers(1))
		sleep(time.Second)
		c.stop()
		want(q, "acks", q.subInfo().Acked, 3)
		q.wantNothing()
		a2 := q.takeWithin("A2", time.Minute)
		q.wantAttempt(a2, 2)
		q.ack(a2)
		q.wantAttempt(q.takeOnly("A3"), 1)
	})
}

func TestOrderedRunsOfOneKeyNeverOverlap(t *testing.T) {
	run(t, func(q *queue) {
		names := numbered("A", 50)
		q.publishAll(names, key("A"))
		watch := newKeyWatch(q)
		for range 2 {
			q.consumeBatch(func(_ context.Context, ds []*weir.Delivery) error {
				watch.occupy("A", 10*time.Millisecond, namesOf(ds)...)
				return nil
			}, weir.BatchSize(7, 0), weir.OrderedRuns(), workers(4))
		}
		sleep(time.Second)
		q.wantNames("the order", watch.orderOf("A"), names)
	})
}

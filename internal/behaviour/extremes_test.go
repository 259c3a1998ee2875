package behaviour

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

func TestSeqKeepsItsOrderOverThousandsOfGaps(t *testing.T) {
	run(t, func(q *queue) {
		names := numbered("m", 9000)
		for _, parity := range []int{1, 0} {
			var ms []weir.Message
			for i := parity; i < len(names); i += 2 {
				ms = append(ms, message(names[i], key("A"), seq(uint64(i+1))))
			}
			q.publishBatch(ms...)
		}
		c := q.consumeBatch(succeedAll, weir.OrderedRuns(), weir.BatchSize(256, 0))
		sleep(time.Second)
		if got := slices.Concat(c.batchesSoFar()...); !slices.Equal(got, names) {
			q.t.Fatalf("%d of %d messages ran, or not in order", len(got), len(names))
		}
	}, simulatedDisk)
}

func TestAnAfterThatWaitsInACircleIsInvalid(t *testing.T) {
	run(t, func(q *queue) {
		between := q.publish("between", after(q.publish("A2", key("A"), seq(2))))
		_, err := q.Publish(q.ctx, q.topic, message("A1", key("A"), seq(1), after(between)))
		q.wantErr(err, weir.ErrInvalid)
	})
}

func TestAnOrderedRunOfOver64MiBNeverRunsBesideItself(t *testing.T) {
	run(t, func(q *queue) {
		var running, handled atomic.Int32
		q.consumeBatch(func(_ context.Context, ds []*weir.Delivery) error {
			if ds[0].Key == "A" && running.Add(1) > 1 {
				q.t.Error("one key ran in two handlers")
			}
			time.Sleep(time.Second)
			if ds[0].Key == "A" {
				running.Add(-1)
			}
			handled.Add(int32(len(ds)))
			return nil
		}, weir.OrderedRuns(), workers(4))
		for _, name := range numbered("A", 9) {
			q.publish(name, key("A"), size(16<<20))
		}
		sleep(time.Minute)
		want(q, "messages handled", handled.Load(), 9)
	}, simulatedDisk, roomy)
}

func TestAStuckStickyConsumerHoldsUpTheOthersOnlyForALease(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Sticky: true})
		q.hold(workers(1))
		q.startConsumer(func(ctx context.Context, _ *consumer) error { return q.Consume(ctx, q.topic, q.sub, succeed) })
		sleep(time.Second)
		q.publishAll(numbered("m", 80_000))
		sleep(time.Minute)
		q.wantStats(weir.Stats{InFlight: 1})
	}, simulatedDisk, roomy)
}

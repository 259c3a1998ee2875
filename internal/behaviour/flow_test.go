package behaviour

import (
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

func TestByDefaultThereIsNoLimitOnWhatIsInFlight(t *testing.T) {
	run(t, func(q *queue) {
		names := numbered("m", 30_000)
		q.publishAll(names)
		q.takeAll(names...)
		q.wantStats(weir.Stats{InFlight: 30_000})
	})
}

func TestMaxInFlightHoldsAcrossAllConsumers(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{MaxInFlight: 3})
		q.publishAll(numbered("m", 10))
		pulled := q.take("m0")
		first, second := q.hold(workers(1)), q.hold(workers(8))
		sleep(2 * time.Second)
		running := func() int { return len(first.running()) + len(second.running()) }
		want(q, "handlers running", running(), 2)
		q.ack(pulled)
		sleep(2 * time.Second)
		want(q, "handlers running", running(), 3)
		q.set(weir.SubscriptionConfig{MaxInFlight: 5})
		sleep(2 * time.Second)
		want(q, "handlers running", running(), 5)
	})
}

func TestRateHoldsInEverySecondAcrossAllConsumers(t *testing.T) {
	run(t, func(q *queue) {
		const rate, seconds = 2000, 5
		q.set(weir.SubscriptionConfig{Rate: rate})
		first, second := q.consume(succeed), q.consume(succeed)
		sleep(time.Minute) // An idle spell earns no burst.
		q.publishAll(numbered("m", rate*seconds))
		sleep(seconds*time.Second + 100*time.Millisecond)
		q.wantEmpty()

		runs := slices.Concat(first.history(), second.history())
		slices.SortFunc(runs, func(a, b *handling) int { return a.started.Compare(b.started) })
		const most = rate * 11 / 10
		for i := range runs[most:] {
			if took := runs[i+most].started.Sub(runs[i].started); took < time.Second {
				q.t.Fatalf("%d messages started within %v at a rate of %d", most+1, took, rate)
			}
		}
	})
}

func TestRateMayBeBelowOneAndCanBeLifted(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Rate: 0.1})
		q.publishAll(numbered("m", 5))
		q.ack(q.takeOnly("m0"))
		q.ack(q.takeAt("m1", q.now().Add(10*time.Second)))
		q.must(q.ResetSubscription(q.ctx, q.topic, q.sub, "Rate"))
		q.wantDrain("m2", "m3", "m4")
	})
}

func TestBlockedMessagesUseNeitherASlotNorTheRate(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{MaxInFlight: 2, Rate: 1})
		q.publishAll(numbered("A", 100), key("A"))
		q.publish("b")
		q.take("A0")
		q.takeAt("b", q.now().Add(time.Second))
	})
}

func TestPriorityIsStrictUnderARate(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Rate: 1})
		q.publishAll([]string{"a", "b", "c"})
		c := q.consume(succeed)
		sleep(500 * time.Millisecond)
		q.publish("urgent", priority(9))
		sleep(time.Minute)
		c.wantRan("a", "urgent", "b", "c")
	})
}

func TestPauseStopsDeliveriesAndLetsRunningHandlersFinish(t *testing.T) {
	run(t, func(q *queue) {
		stock := q.sibling("stock")
		q.publish("running")
		c := q.hold(workers(2))
		q.must(q.Pause(q.ctx, q.topic, q.sub))
		q.publish("waiting")
		sleep(time.Minute)
		c.wantCause(c.last("running"), nil)
		c.finish("running", nil)
		q.wantStats(weir.Stats{Ready: 1})
		stock.wantDrain("running", "waiting")
		q.must(q.Resume(q.ctx, q.topic, q.sub))
		c.wantRunning("waiting")
	})
}

func TestADeployDoesNotUndoAPause(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		q.must(q.Pause(q.ctx, q.topic, q.sub))
		q.publish("a")
		q.restart()
		q.setTopic(weir.TopicConfig{Subscriptions: []string{q.sub}})
		q.set(weir.SubscriptionConfig{Lease: time.Minute})
		q.consume(succeed)
		q.wantStats(weir.Stats{Ready: 1})
	})
}

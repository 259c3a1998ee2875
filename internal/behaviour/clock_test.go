package behaviour

import (
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

func TestAWrongClockRepeatsNoIDAndDestroysNothing(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{DiscardExpired: true})
		q.set(weir.SubscriptionConfig{DeadRetain: day})
		q.bury([]string{"dead"})
		finished := q.publish("finished", dedup("d"))
		q.wantDrain("finished")
		q.publish("brief", ttl(day))
		timers := q.declare("timers", "fire")

		ids := []weir.ID{finished}
		var waiting []string
		for _, step := range []time.Duration{-time.Hour, 20 * year, -20*year + time.Hour} {
			for _, change := range []func(){func() { q.stepClock(step) }, q.restart} {
				change()
				name := q.now().String()
				ids, waiting = append(ids, q.publish(name)), append(waiting, name)
				timers.publish("later", delay(time.Minute))
				timers.ack(timers.takeAt("later", q.now().Add(time.Minute)))
			}
		}

		want(q, "whether the IDs rise", slices.IsSorted(ids) && len(slices.Compact(slices.Clone(ids))) == len(ids), true)
		q.wantDrain(waiting...)
		q.wantDead(weir.ReasonRejected, "dead")
		q.wantDead(weir.ReasonExpired, "brief")
		want(q, "the state of a retained message", q.standing(finished).State, weir.StateFinished)
		q.wantDuplicate(finished, dedup("d"))
	})
}

func TestAClockSetBackStallsNoUndelayedWork(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Rate: 1000, Lease: 10 * time.Second, Retry: retries(1, time.Second)})
		q.publishAll([]string{"abandoned", "before"})
		q.take("abandoned")
		q.stepClock(-time.Hour)
		q.publish("after")
		q.wantDrain("before", "after")
		q.takeWithin("abandoned", 12*time.Second)
	})
}

func TestAClockSetBackWhileDownStallsNoRetry(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		q.publishAll([]string{"A1", "A2"}, key("A"))
		q.retryIn(q.takeOnly("A1"), time.Minute)
		q.downFor(-year)
		q.ack(q.takeWithin("A1", time.Minute+slack))
		q.wantDrain("A2")
	}, telling)
}

func TestAClockSetForwardEndsNoLease(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll([]string{"pulled", "running"})
		q.take("pulled")
		c := q.hold()
		q.stepClock(year)
		c.wantCause(c.last("running"), nil)
		q.wantStats(weir.Stats{InFlight: 2})
	})
}

func TestDelayAndTTLFollowTheWallClock(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("delayed", delay(time.Minute))
		q.publish("brief", ttl(time.Minute))
		q.stepClock(-time.Hour)
		sleep(2 * time.Minute)
		q.wantStats(weir.Stats{Ready: 1, Delayed: 1})
		q.stepClock(time.Hour)
		q.wantDead(weir.ReasonExpired, "brief")
		q.wantDrain("delayed")
	})
}

func TestDeletingByAgeCountsOnlyRunningTime(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{Retain: 5 * time.Minute})
		q.set(weir.SubscriptionConfig{DeadRetain: 5 * time.Minute})
		q.bury([]string{"dead"})
		finished := q.publish("finished")
		q.wantDrain("finished")
		q.downFor(year)
		sleep(4 * time.Minute)
		q.wantStats(weir.Stats{Dead: 1})
		want(q, "the state", q.standing(finished).State, weir.StateFinished)
		sleep(6*time.Minute + 2*swept)
		q.wantEmpty()
		q.wantErr(errOf(q.Trace(q.ctx, q.topic, finished)), weir.ErrNotFound)
	})
}

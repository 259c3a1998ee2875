package behaviour

import (
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

func TestADelayIsAccurateToTheMillisecondAndNeverEarly(t *testing.T) {
	run(t, func(q *queue) {
		c := q.consume(succeed)
		sleep(300 * time.Microsecond) // So that rounding down would be early.
		delays := []time.Duration{
			time.Hour, time.Millisecond, 1500 * time.Microsecond, 50 * time.Millisecond, 999 * time.Millisecond, 61 * time.Second,
		}
		start := q.now()
		for _, d := range delays {
			q.publish("Delay "+d.String(), delay(d))
			q.publish("At "+d.String(), at(start.Add(d)))
		}
		q.wantStats(weir.Stats{Delayed: int64(2 * len(delays))})
		sleep(time.Hour + time.Second)
		for _, d := range delays {
			for _, name := range []string{"Delay " + d.String(), "At " + d.String()} {
				q.wantBetween(name, c.last(name).started.Sub(start), d, d+time.Millisecond)
			}
		}
	}, slowTicks)
}

func TestATimeInThePastIsDueNow(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("yesterday", at(q.now().Add(-day)))
		q.publish("long ago", at(time.Date(1500, 1, 1, 0, 0, 0, 0, time.UTC)))
		q.publish("the epoch", at(time.Unix(0, 0)))
		q.wantDrain("yesterday", "long ago", "the epoch")
	})
}

func TestADelayMayBeTenYears(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		due := q.now().AddDate(10, 0, 0)
		q.publish("a", delay(due.Sub(q.now())))
		q.downFor(10*year - day)
		q.stepClock(due.Sub(q.now()) - time.Minute)
		q.takeAt("a", due)
	})
}

func TestMessagesThatFallDueTogetherKeepTheirOrder(t *testing.T) {
	run(t, func(q *queue) {
		names := numbered("m", 3000)
		due := q.now().Add(time.Minute)
		for some := range slices.Chunk(names, 300) {
			q.publishAll(some, at(due))
			sleep(time.Second)
		}
		sleep(time.Minute)
		q.wantDrain(names...)
	})
}

func TestDelaysAndRetriesOfAnHourKeepTheirDueTimes(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		q.publishAll([]string{"retried", "snoozed"})
		ds := q.takeAll("retried", "snoozed")
		start := q.now()
		q.retryIn(ds[0], time.Hour)
		q.nack(ds[1], weir.Snooze(time.Hour+time.Second))
		q.publish("delayed", delay(time.Hour+2*time.Second))
		q.downFor(30 * time.Minute)
		sleep(time.Minute)
		q.downFor(28 * time.Minute)
		for i, name := range []string{"retried", "snoozed", "delayed"} {
			q.takeAt(name, start.Add(time.Hour+time.Duration(i)*time.Second))
		}
	})
}

func TestOneNearMessageIsOnTimeAmongManyFarOnesThatThenAllFallDue(t *testing.T) {
	run(t, func(q *queue) {
		const far = 30_000
		other := q.declare("payments", "ledger")
		farOff := q.now().Add(30 * day)
		q.publishAll(numbered("far", far), at(farOff))
		q.publish("near", delay(50*time.Millisecond))
		q.ack(q.takeAt("near", q.now().Add(50*time.Millisecond)))

		q.stepClock(farOff.Sub(q.now()) - time.Minute)
		q.wantStats(weir.Stats{Delayed: far})
		time.Sleep(farOff.Sub(q.now())) // Wakes with the broker, where sleep would let it finish first.
		other.publish("meanwhile")
		other.takeAt("meanwhile", farOff)
		q.wantStats(weir.Stats{Ready: far})
	})
}

func TestASubscriptionMadeDuringADelayGetsTheMessage(t *testing.T) {
	run(t, func(q *queue) {
		due := q.now().Add(time.Minute)
		q.publish("a", at(due))
		late := q.sibling("late")
		late.wantStats(weir.Stats{Delayed: 1})
		late.takeAt("a", due)
		q.takeAt("a", due)
	})
}

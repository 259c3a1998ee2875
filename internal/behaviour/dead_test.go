package behaviour

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

// bury publishes messages and makes dead letters of them.
func (q *queue) bury(names []string, fields ...field) {
	q.t.Helper()
	q.publishAll(names, fields...)
	for _, name := range names {
		q.reject(q.take(name))
	}
}

func TestADeadLetterKeepsTheMessageTheReasonAndTheLastErrors(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Retry: retries(2, time.Second)})
		sent := weir.Message{Body: []byte("a"), Headers: map[string]string{"h": "v"}, Key: "A", Version: 2}
		id := q.publishBatch(sent)[0].ID
		var times []time.Time
		for i := range 3 {
			d := q.takeWithin("a", time.Minute)
			times = append(times, q.now())
			q.nack(d, fmt.Errorf("error %d", i))
		}
		q.restart()

		m, err := q.Trace(q.ctx, q.topic, id)
		q.must(err)
		want(q, "the message", m.Message, sent)
		s := q.standing(id)
		want(q, "the state", s.State, weir.StateDead)
		want(q, "the reason", s.Reason, weir.ReasonFailed)
		want(q, "attempts", s.Attempts, 3)
		q.wantOnTime("its death", s.Died, times[2])
		want(q, "the number of failures", len(s.Failures), 3)
		for i, f := range s.Failures {
			want(q, "the error", f.Error, fmt.Sprint("error ", i))
			q.wantOnTime(f.Error, f.Time, times[i])
		}
	})
}

func TestADeadLetterKeepsOnlyTheLastOfManyErrors(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Retry: retries(99, time.Millisecond)})
		id := q.publish("a")
		q.consume(func(_ context.Context, d *weir.Delivery) error { return fmt.Errorf("error %d", d.Attempt) })
		sleep(time.Second)
		failures := q.standing(id).Failures
		if len(failures) < 2 || len(failures) > 32 {
			q.t.Fatalf("it keeps %d of 100 errors", len(failures))
		}
		want(q, "the last error", failures[len(failures)-1].Error, "error 100")
	})
}

func TestDeadLettersStayUntilRemovedButExpiredOnesForThreeDays(t *testing.T) {
	run(t, func(q *queue) {
		q.bury([]string{"rejected"})
		q.publish("expired", ttl(time.Millisecond))
		sleep(3*day - time.Minute)
		q.wantStats(weir.Stats{Dead: 2})
		sleep(time.Minute + swept)
		q.wantDead(weir.ReasonExpired)
		q.stepClock(9 * year)
		q.wantDead(weir.ReasonRejected, "rejected")
	}, simulatedDisk, slowTicks)
}

func TestDeadRetainRemovesDeadLettersByTheirAge(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		q.bury([]string{"before the setting"})
		q.set(weir.SubscriptionConfig{DeadRetain: 10 * time.Minute})
		q.bury([]string{"old"})
		sleep(6 * time.Minute)
		q.bury([]string{"young"})
		q.restart()
		sleep(4*time.Minute - time.Second)
		q.wantStats(weir.Stats{Dead: 3})
		sleep(time.Second + swept)
		q.wantDead(weir.ReasonRejected, "young")
	})
}

func TestDeadLettersCanBePurgedByReason(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		q.bury([]string{"rejected"})
		q.publish("expired", ttl(time.Millisecond))
		q.publish("ready")
		sleep(time.Second)
		sel := q.all()
		sel.Reason = weir.ReasonExpired
		q.wantCount(1)(q.PurgeDead(q.ctx, sel))
		q.restart()
		q.wantDead(weir.ReasonRejected, "rejected")
		q.wantCount(1)(q.PurgeDead(q.ctx, q.all()))
		q.wantStats(weir.Stats{Ready: 1})
	})
}

func TestRedriveGivesAFreshStartOnlyToTheSubscriptionThatAsks(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Retry: retries(1, time.Second)})
		stock, points := q.sibling("stock"), q.sibling("points")
		id := q.publish("a")
		stock.wantDrain("a")
		points.reject(points.take("a"))
		q.retryIn(q.takeAt("a", q.retryIn(q.take("a"), time.Second)), time.Second)
		q.redrive(1)
		q.restart()

		d := q.takeOnly("a")
		want(q, "the ID", d.ID, id)
		q.wantAttempt(d, 1)
		q.ack(q.takeAt("a", q.retryIn(d, time.Second)))
		q.wantEmpty()
		stock.wantEmpty()
		points.wantStats(weir.Stats{Dead: 1})
	})
}

func TestRedriveKeepsToItsRate(t *testing.T) {
	run(t, func(q *queue) {
		q.bury(numbered("m", 100))
		redrive := q.start(func() error { return errOf(q.Redrive(q.ctx, q.all(), 10)) })
		sleep(5 * time.Second)
		if ready := q.stats().Ready; ready < 40 || ready > 60 {
			q.t.Fatalf("%d were redriven in 5 s at 10 a second", ready)
		}
		sleep(5 * time.Second)
		redrive.wantEnded()
		q.wantDrain(numbered("m", 100)...)
	})
}

func TestARedriveThatIsInterruptedLosesNothing(t *testing.T) {
	run(t, func(q *queue) {
		q.bury(numbered("m", 20))
		hurried, cancel := context.WithTimeout(q.ctx, time.Second)
		defer cancel()
		q.wantErr(errOf(q.Redrive(hurried, q.all(), 5)), context.DeadlineExceeded)
		stats := q.stats()
		sleep(time.Minute)
		q.wantStats(stats)
		q.redrive(20 - stats.Ready)
		q.wantDrain(numbered("m", 20)...)
	})
}

func TestRedriveCoversOnlyWhatWasDeadWhenItBegan(t *testing.T) {
	for name, rate := range map[string]float64{"paced": 1000, "at full speed": 0} {
		t.Run(name, func(t *testing.T) {
			run(t, func(q *queue) {
				const n = 3000
				q.set(weir.SubscriptionConfig{Retry: noRetries, NoBreaker: true})
				q.publishAll(numbered("m", n), ttl(time.Minute), func(m *weir.Message) { m.DedupID = nameOf(*m) })
				c := q.consume(fail)
				sleep(2 * time.Minute) // Past the TTL, and within the dedup window.
				q.wantStats(weir.Stats{Dead: n})

				q.publish("dies meanwhile", delay(time.Second))
				q.wantCount(n)(q.Redrive(q.ctx, q.all(), rate))
				sleep(time.Minute)
				q.wantSameSet("messages handled", c.ran(), slices.Concat(numbered("m", n), numbered("m", n), []string{"dies meanwhile"}))
				want(q, "dead letters", q.subInfo().DeadByReason, map[weir.DeadReason]int64{weir.ReasonFailed: n + 1})
			})
		})
	}
}

func TestFiftyThousandDeadLettersAreCountedListedAndRedriven(t *testing.T) {
	run(t, func(q *queue) {
		failed, rejected := numbered("failed", 30_000), numbered("rejected", 20_000)
		q.set(weir.SubscriptionConfig{Retry: noRetries, NoBreaker: true})
		q.publishAll(failed)
		q.publishAll(rejected)
		c := q.consumeBatch(func(_ context.Context, ds []*weir.Delivery) error {
			for _, d := range ds {
				if d.Body[0] == 'r' {
					d.Fail(weir.Permanent(errBoom))
				}
			}
			return errors.New("no such account")
		})
		sleep(10 * time.Second)
		c.stop()
		q.restart()
		q.wantStats(weir.Stats{Dead: 50_000})
		q.wantDead(weir.ReasonFailed, failed...)
		q.wantDead(weir.ReasonRejected, rejected...)
		q.redrive(50_000)
		q.wantDrain(slices.Concat(failed, rejected)...)
		q.wantEmpty()
	})
}

package behaviour

import (
	"context"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

const defaultLease = 30 * time.Second

func TestReceiveWaitsForOneMessageAndTakesAtMostMax(t *testing.T) {
	run(t, func(q *queue) {
		var ds []*weir.Delivery
		receive := q.start(func() (err error) {
			ds, err = q.Receive(q.ctx, q.topic, q.sub, 3)
			return err
		})
		sleep(10 * defaultLease)
		receive.wantWaiting()
		q.publish("a")
		receive.wantEnded()
		q.wantNames("deliveries", namesOf(ds), []string{"a"})

		q.publishAll(numbered("m", 5))
		q.wantNames("deliveries", namesOf(q.poll(3)), numbered("m", 3))
		q.wantStats(weir.Stats{Ready: 2, InFlight: 4})
	})
}

func TestAReceiveThatGivesUpTakesNothingWithIt(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("a", delay(time.Second))
		hurried, cancel := context.WithTimeout(q.ctx, time.Second) // Ends just as the message falls due.
		defer cancel()
		ds, err := q.Receive(hurried, q.topic, q.sub, 1)
		if err != nil {
			q.wantErr(err, context.DeadlineExceeded)
			ds = q.takeAll("a")
		}
		q.wantAttempt(ds[0], 1)
	})
}

func TestAPulledLeaseRunsOutAfter30SecondsAndUsesAnAttempt(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Retry: retries(1, time.Millisecond)})
		q.publish("a")
		q.take("a")
		again := q.takeAt("a", q.now().Add(defaultLease))
		q.wantAttempt(again, 2)
		q.wantText(again.LastError, "lease")
	})
}

func TestExtendMovesTheEndOfOneLease(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Lease: 10 * time.Second, Retry: retries(1, time.Millisecond)})
		q.publishAll([]string{"longer", "renewed", "left", "shorter"})
		ds := q.takeAll("longer", "renewed", "left", "shorter")
		start := q.now()
		sleep(5 * time.Second)
		q.must(q.Extend(q.ctx, ds[0], time.Minute))
		q.must(q.Extend(q.ctx, ds[1], 0))
		q.must(q.Extend(q.ctx, ds[3], time.Second))
		q.ack(q.takeAt("shorter", start.Add(6*time.Second)))
		q.ack(q.takeAt("left", start.Add(10*time.Second)))
		q.ack(q.takeAt("renewed", start.Add(15*time.Second)))
		q.ack(q.takeAt("longer", start.Add(65*time.Second)))
	})
}

func TestASettleIsStaleOnceTheMessageIsHandedOutAgain(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("a")
		stale := q.take("a")
		fresh := q.takeWithin("a", time.Minute)
		q.wantEachErr(map[string]error{
			"Ack":    q.Ack(q.ctx, stale),
			"Nack":   q.Nack(q.ctx, stale, weir.Permanent(errBoom)),
			"Extend": q.Extend(q.ctx, stale, time.Hour),
		}, weir.ErrLeaseLost)
		q.wantStats(weir.Stats{InFlight: 1})
		q.ack(fresh)
		q.wantEmpty()
	})
}

func TestALateAckCountsIfTheMessageWasNotHandedOutAgain(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Retry: retries(1, time.Minute)})
		q.publishAll([]string{"retrying", "ready"})
		ds := q.takeAll("retrying", "ready")
		sleep(defaultLease + time.Second)
		q.ack(ds[0])
		sleep(2 * time.Minute)
		q.wantStats(weir.Stats{Ready: 1})
		q.ack(ds[1])
		q.wantEmpty()
	})
}

func TestRepeatingAStoredAckReturnsNil(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		q.publish("a")
		d := q.take("a")
		q.ack(d, d)
		q.ack(d)
		q.restart()
		q.ack(d)
		want(q, "acks", q.subInfo().Acked, 1)
	})
}

func TestANackCannotUndoAnAck(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("a")
		d := q.take("a")
		q.ack(d)
		q.wantErr(q.Nack(q.ctx, d, errBoom), weir.ErrLeaseLost)
		sleep(time.Minute)
		q.wantEmpty()
	})
}

func TestRepeatingANackUsesNoSecondAttempt(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("a")
		d := q.take("a")
		due := q.retryIn(d, time.Second)
		_ = q.Nack(q.ctx, d, weir.RetryAfter(time.Second, errBoom)) // It may be refused or ignored.
		q.wantAttempt(q.takeAt("a", due), 2)
	})
}

func TestAnAckFromBeforeARestartIsStaleOnceTheMessageIsHandedOutAgain(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		q.publish("a")
		stale := q.take("a")
		q.restart()
		fresh := q.take("a")
		q.wantErr(q.Ack(q.ctx, stale), weir.ErrLeaseLost)
		q.ack(fresh)
	}, telling)
}

func TestOneAckMayCoverSeveralTopics(t *testing.T) {
	run(t, func(q *queue) {
		logs := q.declare("logs", "ship")
		q.publish("a")
		logs.publish("b")
		q.ack()
		q.ack(q.take("a"), logs.take("b"))
		q.wantEmpty()
		logs.wantEmpty()
	})
}

func TestAHandlerThatRunsForTenLeasesRunsOnce(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("a")
		first, second := q.consume(taking(10*defaultLease)), q.consume(succeed)
		sleep(11 * defaultLease)
		first.wantRan("a")
		second.wantRan()
		q.wantEmpty()
	})
}

func TestARunningConsumerKeepsUpWithAShorterLease(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("a")
		c := q.hold()
		sleep(3 * time.Second)
		q.set(weir.SubscriptionConfig{Lease: time.Second})
		sleep(time.Minute)
		c.wantCause(c.last("a"), nil)
		c.wantRan("a")
	})
}

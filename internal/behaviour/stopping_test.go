package behaviour

import (
	"context"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

const defaultGrace = 25 * time.Second

var noGrace = weir.Grace(-1)

func TestConsumeReturnsNilOnceRunningHandlersHaveFinished(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll([]string{"running", "waiting"})
		c := q.hold(workers(1))
		c.beginStop()
		sleep(10 * time.Second)
		c.wantWaiting()
		c.finish("running", nil)
		c.wantEnded()
		c.wantRan("running")
		q.crash() // The ack was stored before Consume returned.
		q.wantDrain("waiting")
	})
}

func TestAnIdleConsumerStopsAtOnce(t *testing.T) {
	run(t, func(q *queue) {
		for _, c := range []*consumer{q.consume(succeed), q.consumeBatch(succeedAll)} {
			c.beginStop()
			c.wantEnded()
		}
		want(q, "consumers", q.subInfo().Consumers, 0)
	})
}

func TestRunningHandlersKeepALiveContextForTheGrace(t *testing.T) {
	for name, grace := range map[string]struct{ option, lasts time.Duration }{
		"default": {0, defaultGrace},
		"set":     {time.Minute, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(q *queue) {
				q.publish("a")
				c := q.hold(weir.Grace(grace.option))
				c.beginStop()
				sleep(grace.lasts - time.Millisecond)
				c.wantCause(c.last("a"), nil)
				c.wantCause(c.last("a"), weir.ErrShutdown)
				c.wantEnded()
				q.wantAttempt(q.takeOnly("a"), 1)
			})
		})
	}
}

func TestWithNoGraceHandlersAreCancelledAtOnce(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("a")
		c := q.hold(noGrace)
		c.beginStop()
		c.wantCause(c.last("a"), weir.ErrShutdown)
		c.wantEnded()
		q.wantAttempt(q.takeOnly("a"), 1)
	})
}

func TestAHandlerThatIgnoresItsContextCannotHoldUpAStopForEver(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("a")
		q.consume(q.hang).stop()
		q.wantAttempt(q.takeOnly("a"), 1)
	})
}

func TestHandlersCanStillPublishWhileCloseWaitsForThem(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("a")
		c := q.consume(func(ctx context.Context, d *weir.Delivery) error {
			time.Sleep(10 * time.Second)
			d.Forward("labels", message("forwarded"))
			_, err := q.Publish(ctx, "labels", message("published"))
			q.PublishAsync(context.WithoutCancel(ctx), "labels", message("async"))
			return err
		})
		closing := q.start(q.Close)
		closing.wantWaiting()
		sleep(10 * time.Second)
		closing.wantEnded()
		c.wantEnded(weir.ErrClosed)
		q.open()
		q.wantEmpty()
		q.wantSameSet("labels", q.named("labels", "print").drain(), []string{"published", "async", "forwarded"})
	})
}

func TestCloseCancelsHandlersAfterTheGraceAndUsesNoAttempt(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Retry: noRetries})
		q.publish("a")
		for range 8 { // More often than a crashing message is given.
			c := q.hold()
			q.wantAttempt(c.last("a").Delivery, 1)
			began := time.Now()
			q.must(q.Close())
			q.wantBetween("Close", time.Since(began), defaultGrace, defaultGrace+slack)
			q.open()
			c.wantCause(c.last("a"), weir.ErrShutdown)
		}
		q.wantStats(weir.Stats{Ready: 1})
	})
}

func TestAStoppingBatchConsumerGivesBackABatchThatIsStillFilling(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll([]string{"a", "b"})
		c := q.consumeBatch(succeedAll, weir.BatchSize(10, time.Minute))
		c.beginStop()
		c.wantEnded()
		want(q, "batches", len(c.batchesSoFar()), 0)
		q.wantAttempt(q.takeAll("a", "b")[0], 1)
	})
}

package behaviour

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

func TestPublishAsyncKeepsCallOrder(t *testing.T) {
	run(t, func(q *queue) {
		names := numbered("m", 10_000)
		pending := make([]*weir.Pending, len(names))
		for i, name := range names {
			pending[i] = q.PublishAsync(q.ctx, q.topic, message(name))
		}
		q.must(q.Flush(q.ctx))
		for i, d := range q.takeAll(names...) {
			r, err := pending[i].Wait(q.ctx)
			q.must(err)
			want(q, "the ID of "+names[i], r.ID, d.ID)
		}
	})
}

func TestPublishAsyncKeepsCallOrderAtACap(t *testing.T) {
	run(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{MaxMessages: 7})
		names := numbered("m", 200)
		for _, name := range names {
			q.PublishAsync(q.ctx, q.topic, message(name))
		}
		c := q.consume(succeed, workers(1))
		q.must(q.Flush(q.ctx))
		c.wantRan(names...)
	})
}

func TestPublishAsyncBlocksOnce64MiBIsUnconfirmed(t *testing.T) {
	run(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{MaxMessages: 1})
		q.publish("fills the topic")
		ctx, cancel := context.WithCancel(q.ctx)
		var queued atomic.Int64
		publisher := q.start(func() error {
			for m := message("m", size(1<<20)); queued.Load() < 70 && ctx.Err() == nil; queued.Add(1) {
				q.PublishAsync(ctx, q.topic, m)
			}
			return nil
		})
		publisher.wantWaiting()
		if n := queued.Load(); n < 63 || n > 65 {
			q.t.Errorf("it blocked after %d MiB, want 64", n)
		}
		cancel()
		publisher.wantEnded()
		q.wantErr(q.Flush(q.ctx), context.Canceled)
	}, roomy)
}

func TestAnAsyncFailureReachesWaitTheHookAndFlush(t *testing.T) {
	run(t, func(q *queue) {
		told := make(chan string, 10)
		q.reopen(weir.OnAsyncError(func(topic string, m weir.Message, err error) {
			if errors.Is(err, weir.ErrFull) {
				told <- topic + "/" + nameOf(m)
			}
		}))
		q.capAt(1)
		q.publish("a")
		q.wantErr(errOf(q.PublishAsync(q.ctx, q.topic, message("b")).Wait(q.ctx)), weir.ErrFull)
		q.wantErr(q.Flush(q.ctx), weir.ErrFull)
		want(q, "the calls of the hook", len(told), 1)
		want(q, "what the hook was told", <-told, "orders/b")
		q.must(q.Flush(q.ctx))
	})
}

func TestAnAsyncFailureThatNobodyAwaitsIsLoggedAndReturnedByClose(t *testing.T) {
	run(t, func(q *queue) {
		q.PublishAsync(q.ctx, q.topic, message("a", priority(99)))
		q.wantErr(q.Close(), weir.ErrInvalid)
		q.wantLogged("orders", "99")
		q.open()
	})
}

func TestAnAsyncFailureFailsWhatIsQueuedBehindItWithTheSameKey(t *testing.T) {
	run(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{MaxMessages: 2})
		q.publishAll([]string{"x", "y"})
		hurried, cancel := context.WithTimeout(q.ctx, time.Second)
		defer cancel()
		a1 := q.PublishAsync(hurried, q.topic, message("A1", key("A")))
		a2 := q.PublishAsync(q.ctx, q.topic, message("A2", key("A")))
		b1 := q.PublishAsync(q.ctx, q.topic, message("B1", key("B")))
		q.wantErr(errOf(a1.Wait(q.ctx)), weir.ErrFull, context.DeadlineExceeded)

		q.wantDrain("x", "y", "B1")
		q.wantErr(errOf(a2.Wait(q.ctx)), weir.ErrFull)
		q.must(errOf(b1.Wait(q.ctx)))
		q.wantErr(q.Flush(q.ctx), weir.ErrFull)
	})
}

func TestAnAsyncMessageThatTheBrokerRefusesFailsAlone(t *testing.T) {
	run(t, func(q *queue) {
		for _, name := range numbered("before", 3) {
			q.PublishAsync(q.ctx, q.topic, message(name))
		}
		bad := q.PublishAsync(q.ctx, q.topic, message("bad", after(1<<62)))
		q.PublishAsync(q.ctx, q.topic, message("behind"))
		q.wantErr(q.Flush(q.ctx), weir.ErrInvalid)
		q.wantErr(errOf(bad.Wait(q.ctx)), weir.ErrInvalid)
		q.wantDrain("before0", "before1", "before2", "behind")
	})
}

func TestAWaitThatGivesUpLeavesThePublishGoing(t *testing.T) {
	run(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{MaxMessages: 1})
		q.publish("a")
		pending := q.PublishAsync(q.ctx, q.topic, message("b"))
		hurried, cancel := context.WithTimeout(q.ctx, time.Second)
		defer cancel()
		q.wantErr(errOf(pending.Wait(hurried)), weir.ErrOutcomeUnknown, context.DeadlineExceeded)
		q.wantDrain("a", "b")
		q.must(errOf(pending.Wait(q.ctx)))
	})
}

func TestCloseWaitsForPendingPublishes(t *testing.T) {
	run(t, func(q *queue) {
		names := numbered("m", 5000)
		for _, name := range names {
			q.PublishAsync(q.ctx, q.topic, message(name))
		}
		q.reopen()
		q.wantDrain(names...)
	})
}

package behaviour

import (
	"context"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

func TestDedupMeets(t *testing.T) {
	meet(t, "dedup", []meeting{
		{"cap", "a repeat needs no room", func(q *queue) {
			q.capAt(1)
			q.wantDuplicate(q.publish("a", dedup("d")), dedup("d"))
		}},
		{"cap", "a repeat drops nothing", func(q *queue) {
			q.setTopic(weir.TopicConfig{MaxMessages: 1, DropOldest: true})
			q.wantDuplicate(q.publish("a", dedup("d")), dedup("d"))
			q.wantDrain("a")
		}},
		{"cap", "a refused message is not remembered", func(q *queue) {
			q.capAt(1)
			q.publish("a")
			q.startPublish("b", dedup("d")).wantEnded(weir.ErrFull)
			q.wantDrain("a")
			q.publish("b", dedup("d"))
		}},
		{"cancel", "a repeat does not bring back a cancelled message", func(q *queue) {
			id := q.publish("a", dedup("d"))
			q.cancel(id)
			q.wantDuplicate(id, dedup("d"))
			q.wantEmpty()
		}},
		{"restart", "the window goes on", func(q *queue) {
			q.setTopic(weir.TopicConfig{DedupWindow: time.Minute})
			id := q.publish("a", dedup("d"))
			q.restart()
			q.wantDuplicate(id, dedup("d"))
			sleep(2 * time.Minute)
			q.publish("b", dedup("d"))
		}},
		{"shutdown", "what an interrupted handler published is a repeat on its next run", func(q *queue) {
			q.publish("a")
			handler := func(ctx context.Context, d *weir.Delivery) error {
				if _, err := q.Publish(ctx, "labels", message("label", dedup(d.ID.String()))); err != nil {
					return err
				}
				return taking(time.Second)(ctx, d)
			}
			q.consume(handler, noGrace).stop()
			q.consume(handler).stop()
			q.wantEmpty()
			q.named("labels", "print").wantDrain("label")
		}},
	})
}

func TestCapMeets(t *testing.T) {
	meet(t, "cap", []meeting{
		{"cancel", "cancelling makes room", func(q *queue) {
			q.setTopic(weir.TopicConfig{MaxMessages: 2})
			for _, r := range q.publishBatch(message("ready"), message("delayed", delay(time.Hour))) {
				publish := q.startPublish("next")
				publish.wantWaiting()
				q.cancel(r.ID)
				publish.wantEnded()
			}
		}},
		{"restart", "the count stays, and a publish that was waiting is not stored", func(q *queue) {
			q.setTopic(weir.TopicConfig{MaxMessages: 2})
			q.publishBatch(message("a"), message("delayed", delay(time.Hour)))
			publish := q.startPublish("waiting")
			q.restart()
			publish.wantEnded(weir.ErrClosed)
			q.capAt(2)
			q.wantFull()
			q.wantDrain("a")
			q.publish("b")
			q.wantFull()
		}},
		{"shutdown", "a handler that waits for room is ended by the grace", func(q *queue) {
			q.setTopic(weir.TopicConfig{MaxMessages: 1})
			q.publish("a")
			result := make(chan error, 1)
			q.consume(func(ctx context.Context, _ *weir.Delivery) error {
				_, err := q.Publish(ctx, q.topic, message("b"))
				result <- err
				return err
			}).stop()
			q.wantErr(<-result, weir.ErrFull, context.Canceled)
			q.wantAttempt(q.takeOnly("a"), 1)
		}},
	})
}

func TestCancelMeets(t *testing.T) {
	meet(t, "cancel", []meeting{
		{"restart", "it is still final", func(q *queue) {
			rs := q.publishBatch(message("leased"), message("ready"), message("delayed", delay(time.Minute)), message("kept"))
			leased := q.take("leased")
			for _, r := range rs[:3] {
				q.cancel(r.ID)
			}
			q.downFor(time.Hour)
			q.wantErr(q.Ack(q.ctx, leased), weir.ErrLeaseLost)
			q.wantDrain("kept")
			q.sibling("late").wantDrain("kept")
		}},
		{"shutdown", "it reaches a handler in its grace", func(q *queue) {
			id := q.publish("a")
			c := q.hold()
			c.beginStop()
			q.cancel(id)
			c.wantCause(c.last("a"), weir.ErrCancelled)
			c.wantEnded()
			q.wantEmpty()
		}},
	})
}

func TestRestartMeets(t *testing.T) {
	meet(t, "restart", []meeting{
		{"shutdown", "stopping the broker during the grace keeps what was finished, and uses no attempt", func(q *queue) {
			q.publishAll([]string{"finished", "running"})
			c := q.hold(workers(2))
			c.beginStop()
			c.finish("finished", nil)
			sleep(time.Second)
			q.restart()
			q.wantAttempt(q.takeOnly("running"), 1)
		}},
	})
}

package behaviour

import (
	"testing"
	"time"

	"github.com/weirmq/weir"
)

func TestDelayMeets(t *testing.T) {
	meet(t, "delay", []meeting{
		{"ttl", "the TTL counts from the moment it is due", func(q *queue) {
			q.publish("a", delay(time.Minute), ttl(time.Second))
			sleep(time.Minute + time.Second - slack)
			q.wantStats(weir.Stats{Ready: 1})
			sleep(slack)
			q.wantDead(weir.ReasonExpired, "a")
		}},
		{"retry", "neither a retry nor a redrive serves the delay again", func(q *queue) {
			q.publish("a", delay(time.Minute))
			d := q.takeAt("a", q.now().Add(time.Minute))
			q.reject(q.takeAt("a", q.retryIn(d, time.Second)))
			q.redrive(1)
			q.takeOnly("a")
		}},
		{"retry", "RetryNow does not cut a delay short", func(q *queue) {
			q.publish("a", delay(time.Minute))
			q.wantCount(0)(q.RetryNow(q.ctx, q.all()))
			q.wantStats(weir.Stats{Delayed: 1})
		}},
		{"dedup", "a repeat does not move the due time", func(q *queue) {
			due := q.now().Add(time.Minute)
			q.wantDuplicate(q.publish("a", at(due), dedup("d")), dedup("d"))
			q.takeAt("a", due)
		}},
		{"cap", "a delayed message counts, and falls due in a full topic", func(q *queue) {
			q.capAt(1)
			due := q.now().Add(time.Minute)
			q.publish("a", at(due))
			q.wantFull()
			q.ack(q.takeAt("a", due))
			q.publish("b")
		}},
		{"cap", "drop-oldest makes room in a topic of delayed messages", func(q *queue) {
			q.setTopic(weir.TopicConfig{MaxMessages: 2, DropOldest: true})
			for _, name := range []string{"a", "b", "c"} {
				q.startPublish(name, delay(time.Minute)).wantEnded()
			}
			sleep(time.Minute)
			q.wantDrain("b", "c")
		}},
		{"cancel", "a cancelled message never falls due", func(q *queue) {
			rs := q.publishAll([]string{"a", "b", "c"}, delay(time.Minute))
			q.cancel(rs[1].ID)
			q.wantStats(weir.Stats{Delayed: 2})
			sleep(time.Minute)
			q.cancel(rs[2].ID)
			q.wantDrain("a")
		}},
		{"restart", "what fell due meanwhile comes at once, in order", func(q *queue) {
			q.publish("second", delay(2*time.Minute))
			q.publish("first", delay(time.Minute))
			q.publish("later", delay(day))
			q.downFor(time.Hour)
			q.wantDrain("first", "second")
			q.restart()
			q.wantStats(weir.Stats{Delayed: 1})
		}},
		{"shutdown", "what falls due during the grace is left for another consumer", func(q *queue) {
			q.publish("running")
			q.publish("delayed", delay(time.Second))
			due := q.now().Add(time.Second)
			c := q.hold(workers(2))
			c.beginStop()
			q.takeAt("delayed", due)
			c.wantRan("running")
		}},
	})
}

func TestTTLMeets(t *testing.T) {
	meet(t, "ttl", []meeting{
		{"retry", "retries do not start the TTL anew", func(q *queue) {
			q.set(weir.SubscriptionConfig{Retry: retries(100, time.Second)})
			q.publish("a", ttl(2500*time.Millisecond))
			c := q.consume(fail)
			sleep(2500 * time.Millisecond)
			q.wantDead(weir.ReasonExpired, "a")
			sleep(time.Minute)
			c.wantRan("a", "a", "a")
		}},
		{"retry", "a failure after the TTL is not retried", func(q *queue) {
			q.publish("a", ttl(time.Second))
			c := q.hold()
			sleep(2 * time.Second)
			c.finish("a", weir.RetryAfter(time.Hour, errBoom))
			q.wantDead(weir.ReasonExpired, "a")
		}},
		{"retry", "a dead letter keeps its reason past its TTL", func(q *queue) {
			q.setTopic(weir.TopicConfig{DiscardExpired: true})
			q.bury([]string{"a"}, ttl(time.Second))
			sleep(time.Minute)
			q.wantDead(weir.ReasonRejected, "a")
		}},
		{"dedup", "the window outlasts the TTL", func(q *queue) {
			id := q.publish("a", ttl(time.Second), dedup("d"))
			sleep(time.Minute)
			q.wantDuplicate(id, dedup("d"))
		}},
		{"cap", "the wait for room does not use up the TTL", func(q *queue) {
			q.setTopic(weir.TopicConfig{MaxMessages: 1})
			q.publish("a", ttl(time.Minute))
			q.publish("b", ttl(time.Second))
			q.wantDrain("b")
		}},
		{"cancel", "a cancelled message does not expire", func(q *queue) {
			q.cancel(q.publish("a", ttl(time.Second)))
			sleep(time.Minute)
			q.wantEmpty()
		}},
		{"restart", "the TTL runs on while the broker is down", func(q *queue) {
			q.publishAll([]string{"leased", "ready"}, ttl(time.Minute))
			q.take("leased")
			expires := q.now().Add(time.Hour + time.Minute)
			q.publish("longer", ttl(time.Hour+time.Minute))
			q.downFor(time.Hour)
			q.wantDead(weir.ReasonExpired, "leased", "ready")
			sleep(expires.Sub(q.now()) - slack)
			q.wantStats(weir.Stats{Ready: 1, Dead: 2})
			sleep(slack)
			q.wantStats(weir.Stats{Dead: 3})
		}},
		{"shutdown", "a message given back after its TTL is dead", func(q *queue) {
			q.publish("a", ttl(time.Second))
			q.hold().stop()
			q.wantNothing()
			q.wantDead(weir.ReasonExpired, "a")
		}},
	})
}

func TestRetryMeets(t *testing.T) {
	meet(t, "retry", []meeting{
		{"dedup", "a retry is no repeat, and a repeat does not end the wait", func(q *queue) {
			id := q.publish("a", dedup("d"))
			due := q.retryIn(q.take("a"), time.Minute)
			q.wantDuplicate(id, dedup("d"))
			q.wantAttempt(q.takeAt("a", due), 2)
		}},
		{"cap", "a retry counts, and comes back to a full topic", func(q *queue) {
			q.capAt(1)
			q.publish("a")
			due := q.retryIn(q.take("a"), time.Minute)
			q.wantFull()
			q.takeAt("a", due)
		}},
		{"cap", "a redrive gets into a full topic", func(q *queue) {
			q.capAt(1)
			q.bury([]string{"a"})
			q.publish("b")
			q.redrive(1)
			q.wantSameSet("messages", q.drain(), []string{"a", "b"})
		}},
		{"cancel", "a cancelled retry never comes back", func(q *queue) {
			id := q.publish("a")
			q.retryIn(q.take("a"), time.Second)
			q.cancel(id)
			q.wantCount(0)(q.RetryNow(q.ctx, q.all()))
			sleep(time.Minute)
			q.wantEmpty()
		}},
		{"restart", "the count of attempts and the last error stay", func(q *queue) {
			q.set(weir.SubscriptionConfig{Retry: retries(2, time.Second)})
			q.publish("a")
			for attempt := range 3 {
				d := q.takeWithin("a", time.Minute)
				q.wantAttempt(d, attempt+1)
				want(q, "whether there is a last error", d.LastError == "boom", attempt > 0)
				q.nack(d, errBoom)
				q.restart()
			}
			q.wantDead(weir.ReasonFailed, "a")
		}},
		{"shutdown", "an interrupted retry keeps its count", func(q *queue) {
			q.publish("a")
			q.retryIn(q.take("a"), 0)
			q.interrupt("a")
			d := q.takeOnly("a")
			q.wantAttempt(d, 2)
			q.wantText(d.LastError, "boom")
		}},
		{"shutdown", "a real failure during the grace uses an attempt", func(q *queue) {
			q.publish("a")
			c := q.hold()
			c.beginStop()
			c.finish("a", errBoom)
			c.wantEnded()
			q.wantAttempt(q.takeWithin("a", time.Minute), 2)
		}},
	})
}

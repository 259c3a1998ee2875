package behaviour

import (
	"testing"
	"time"

	"github.com/weirmq/weir"
)

func TestPrefetchMeets(t *testing.T) {
	meet(t, "prefetch", []meeting{
		{"lease", "what is fetched ahead is renewed too", func(q *queue) {
			q.set(weir.SubscriptionConfig{Lease: 200 * time.Millisecond, Retry: noRetries})
			c, _ := q.prefetch(message("a"))
			sleep(800 * time.Millisecond)
			c.finish("slow", nil)
			c.wantRan("slow", "a")
			q.wantEmpty()
		}},
		{"priority", "an urgent message is not kept behind what was fetched ahead", func(q *queue) {
			c, _ := q.prefetch(message("a"), message("b"))
			q.publish("urgent", priority(9))
			sleep(2 * time.Second)
			c.finish("slow", nil)
			c.wantRan("slow", "urgent", "a", "b")
		}},
		{"key", "a key that goes back keeps its order", func(q *queue) {
			q.prefetch(message("A1", key("A")), message("A2", key("A")))
			q.wantNothing()
			q.ack(q.takeWithin("A1", time.Second+slack))
			q.wantDrain("A2")
		}},
		{"delay", "a message that falls due does not wait for a stuck consumer", func(q *queue) {
			q.prefetch()
			due := q.now().Add(5 * time.Second)
			q.publish("a", at(due))
			q.takeAt("a", due)
		}},
		{"ttl", "a message that expires before it starts is not run", func(q *queue) {
			c, _ := q.prefetch(message("brief", ttl(100*time.Millisecond)), message("lasting"))
			sleep(200 * time.Millisecond)
			c.finish("slow", nil)
			c.wantRan("slow", "lasting")
			q.wantDead(weir.ReasonExpired, "brief")
		}},
		{"retry", "going back uses no attempt", func(q *queue) {
			q.set(weir.SubscriptionConfig{Retry: noRetries})
			q.prefetch(message("a"))
			sleep(time.Minute)
			d := q.takeOnly("a")
			q.wantAttempt(d, 1)
			want(q, "the last error", d.LastError, "")
		}},
		{"dedup", "a message that goes back is no repeat of itself", func(q *queue) {
			_, rs := q.prefetch(message("a", dedup("d")))
			q.wantDuplicate(rs[0].ID, dedup("d"))
			sleep(2 * time.Second)
			q.wantDrain("a")
		}},
		{"cap", "what is fetched ahead still counts", func(q *queue) {
			q.prefetch(message("a"))
			q.capAt(2)
			q.wantFull()
			sleep(2 * time.Second)
			q.wantFull()
		}},
		{"cancel", "a cancelled message is never started", func(q *queue) {
			c, rs := q.prefetch(message("a"), message("b"))
			q.cancel(rs[0].ID)
			sleep(slack)
			c.finish("slow", nil)
			c.wantRan("slow", "b")
		}},
		{"restart", "what was fetched ahead comes back untried", func(q *queue) {
			q.set(weir.SubscriptionConfig{Retry: noRetries})
			q.prefetch(message("a"), message("b"))
			sleep(100 * time.Millisecond) // For the acks of the quick ones.
			q.restart()
			for _, d := range q.takeAll("slow", "a", "b") {
				q.wantAttempt(d, 1)
			}
		}},
		{"shutdown", "what is not started goes back before the grace", func(q *queue) {
			c, _ := q.prefetch(message("a"), message("B1", key("B")))
			c.beginStop()
			for _, d := range q.takeAll("a", "B1") {
				q.wantAttempt(d, 1)
			}
			c.wantRunning("slow")
		}},
	})
}

func TestLeaseMeets(t *testing.T) {
	const lease = time.Second
	brief := weir.SubscriptionConfig{Lease: lease, Retry: retries(2, time.Millisecond)}
	meet(t, "lease", []meeting{
		{"priority", "a message whose lease ran out keeps its rank", func(q *queue) {
			q.set(brief)
			q.publish("middle", priority(5))
			q.take("middle")
			q.publish("low")
			q.publish("high", priority(9))
			sleep(2 * lease)
			q.wantDrain("high", "middle", "low")
		}},
		{"key", "a lease that runs out keeps the key, and its stale ack does not free it", func(q *queue) {
			q.set(brief)
			q.publishAll([]string{"A1", "A2"}, key("A"))
			stale := q.takeOnly("A1")
			fresh := q.takeWithin("A1", time.Minute)
			q.wantErr(q.Ack(q.ctx, stale), weir.ErrLeaseLost)
			q.wantNothing()
			q.ack(fresh)
			q.takeOnly("A2")
		}},
		{"key", "a late ack frees the key", func(q *queue) {
			q.set(weir.SubscriptionConfig{Lease: lease, Retry: retries(1, time.Hour)})
			q.publishAll([]string{"A1", "A2"}, key("A"))
			late := q.takeOnly("A1")
			sleep(2 * lease)
			q.wantNothing()
			q.ack(late)
			q.wantDrain("A2")
		}},
		{"delay", "the lease runs from the delivery, and the delay is not served again", func(q *queue) {
			q.set(brief)
			q.publish("a", delay(time.Minute))
			q.takeAt("a", q.now().Add(time.Minute))
			q.takeAt("a", q.now().Add(lease))
		}},
		{"ttl", "a leased message expires only when its lease is over", func(q *queue) {
			q.set(brief)
			q.publishAll([]string{"acked", "abandoned"}, ttl(lease/10))
			ds := q.takeAll("acked", "abandoned")
			sleep(lease / 2)
			q.wantStats(weir.Stats{InFlight: 2})
			q.ack(ds[0])
			sleep(lease)
			q.wantNothing()
			q.wantDead(weir.ReasonExpired, "abandoned")
		}},
		{"retry", "leases that run out use up the attempts", func(q *queue) {
			q.set(brief)
			q.publish("a")
			for attempt := range 3 {
				q.wantAttempt(q.takeWithin("a", time.Minute), attempt+1)
			}
			sleep(lease)
			q.wantDead(weir.ReasonFailed, "a")
		}},
		{"dedup", "a redelivery is no repeat", func(q *queue) {
			q.set(brief)
			id := q.publish("a", dedup("d"))
			q.take("a")
			q.wantDuplicate(id, dedup("d"))
			sleep(2 * lease)
			q.wantDrain("a")
		}},
		{"cap", "neither a lease nor its end makes room", func(q *queue) {
			q.set(brief)
			q.capAt(1)
			q.publish("a")
			q.take("a")
			q.wantFull()
			sleep(2 * lease)
			q.wantFull()
			q.wantDrain("a")
			q.publish("b")
		}},
		{"cancel", "a cancelled lease is lost, and frees its slot", func(q *queue) {
			q.set(weir.SubscriptionConfig{Lease: lease, MaxInFlight: 1})
			q.publishAll([]string{"a", "b"})
			d := q.takeOnly("a")
			q.cancel(d.ID)
			q.wantEachErr(map[string]error{
				"Extend": q.Extend(q.ctx, d, lease), "Nack": q.Nack(q.ctx, d, errBoom), "Ack": q.Ack(q.ctx, d),
			}, weir.ErrLeaseLost)
			q.wantDrain("b")
			sleep(time.Minute)
			q.wantEmpty()
		}},
		{"restart", "a settle still counts", func(q *queue) {
			q.publishAll([]string{"acked", "rejected"})
			ds := q.takeAll("acked", "rejected")
			q.restart()
			q.ack(ds[0])
			q.reject(ds[1])
			q.wantStats(weir.Stats{Dead: 1})
			q.wantNothing()
		}},
		{"shutdown", "leases are renewed all through the grace", func(q *queue) {
			q.set(brief)
			q.publish("a")
			c := q.hold()
			c.beginStop()
			sleep(20 * lease)
			q.wantNothing()
			c.finish("a", nil)
			c.wantEnded()
			q.wantEmpty()
		}},
	})
}

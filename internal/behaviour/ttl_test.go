package behaviour

import (
	"testing"
	"time"

	"github.com/weirmq/weir"
)

func TestAShortTTLBehindALongOneExpiresOnTimeAndFreesItsShareOfTheCap(t *testing.T) {
	for name, sub := range map[string]string{"no consumer": "billing", "no subscription": ""} {
		t.Run(name, func(t *testing.T) {
			run(t, func(q *queue) {
				if sub == "" {
					q = q.named("events", "first")
				}
				q.setTopic(weir.TopicConfig{MaxMessages: 2})
				q.publish("long", ttl(time.Hour))
				q.publish("short", ttl(100*time.Millisecond))
				expires := q.now().Add(100 * time.Millisecond)
				q.publish("waits for room")
				q.wantOnTime("the room", q.now(), expires)
				q.wantDrain("long", "waits for room")
				q.wantDead(weir.ReasonExpired, "short")
			})
		})
	}
}

func TestByDefaultNothingExpires(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("a")
		q.stepClock(20 * year)
		q.wantDrain("a")
	})
}

func TestATopicsTTLIsForMessagesWithNoneOfTheirOwn(t *testing.T) {
	run(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{TTL: time.Minute})
		q.publish("default")
		q.publish("shorter", ttl(time.Second))
		q.publish("longer", ttl(time.Hour))
		q.publish("none", ttl(-1))
		sleep(time.Minute - time.Second)
		q.wantDead(weir.ReasonExpired, "shorter")
		sleep(time.Second)
		q.wantDead(weir.ReasonExpired, "shorter", "default")
		q.stepClock(time.Hour)
		q.wantDrain("none")
	})
}

func TestTTLActsWhereverAMessageWaits(t *testing.T) {
	run(t, func(q *queue) {
		brief := ttl(10 * time.Second)
		paused := q.sibling("paused")
		paused.set(weir.SubscriptionConfig{Paused: true})
		holder := q.publish("holder", key("A"))
		q.publish("retrying", brief)
		q.publish("snoozed", brief)
		ds := q.takeAll("holder", "retrying", "snoozed")
		q.retryIn(ds[1], time.Hour)
		q.nack(ds[2], weir.Snooze(time.Hour))
		q.publish("behind a key", key("A"), brief)
		q.publish("behind a gap", key("B"), seq(2), brief)
		q.publish("behind a message", after(holder), brief)
		q.wantNothing()
		q.publish("ready", brief)

		sleep(10*time.Second - slack)
		want(q, "dead letters", q.stats().Dead, 0)
		sleep(slack)
		for _, q := range []*queue{q, paused} {
			q.wantDead(weir.ReasonExpired, "retrying", "snoozed", "behind a key", "behind a gap", "behind a message", "ready")
		}
		q.wantStats(weir.Stats{InFlight: 1, Dead: 6})
	})
}

func TestABacklogThatExpiresAtOnceIsNeverDelivered(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll(numbered("m", 10_000), ttl(time.Minute))
		q.publish("lasting")
		time.Sleep(time.Minute) // Wakes with the broker, where sleep would let it finish first.
		q.take("lasting")
		q.wantStats(weir.Stats{InFlight: 1, Dead: 10_000})
	})
}

func TestTTLNeverActsOnARunningHandler(t *testing.T) {
	run(t, func(q *queue) {
		idle := q.sibling("idle")
		q.publish("a", ttl(time.Second))
		c := q.hold()
		sleep(time.Minute)
		c.wantCause(c.last("a"), nil)
		q.wantStats(weir.Stats{InFlight: 1})
		c.finish("a", nil)
		q.wantEmpty()
		idle.wantDead(weir.ReasonExpired, "a")
	})
}

func TestAFinishedMessageDoesNotExpire(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("a", ttl(time.Second))
		q.wantDrain("a")
		sleep(time.Minute)
		q.wantEmpty()
	})
}

func TestATopicMayDiscardExpiredMessages(t *testing.T) {
	run(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{DiscardExpired: true})
		q.publish("a", ttl(time.Second))
		sleep(time.Second)
		q.wantEmpty()
		want(q, "the topic's messages", q.topicInfo().Messages, 0)
	})
}

func TestARedrivenExpiredMessageDoesNotExpireAgainAtOnce(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		q.publish("a", ttl(time.Minute))
		sleep(2 * time.Minute)
		q.redrive(1)
		q.restart()
		sleep(time.Second)
		q.consume(succeed).wantRan("a")
		q.wantEmpty()
	})
}

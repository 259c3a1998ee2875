package behaviour

import (
	"testing"
	"time"

	"github.com/weirmq/weir"
)

func TestAfterWaitsUntilAllAreFinishedInEachSubscription(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		stock := q.sibling("stock")
		a, b := q.publish("a"), q.publish("b", delay(time.Minute))
		last := q.publish("last", after(b, a, a), priority(10))
		q.wantDrain("a")
		want(q, "the ID awaited", q.standing(last).AwaitsID, b)
		q.restart()
		q.wantStats(weir.Stats{Delayed: 1, Blocked: 1})
		q.ack(q.takeWithin("b", time.Minute+slack))
		q.wantDrain("last")
		stock.takeAll("a", "b")
	})
}

func TestAfterIsNotMetByARetry(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("b", after(q.publish("a")))
		due := q.retryIn(q.takeOnly("a"), time.Second)
		q.ack(q.takeAt("a", due))
		q.takeOnly("b")
	})
}

func TestAfterCountsAsFinishedWhatIsCancelledDiscardedOrGone(t *testing.T) {
	run(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{Retain: -1, DiscardExpired: true})
		gone := q.publish("gone")
		q.wantDrain("gone")
		sleep(swept)
		cancelled, delayed := q.publish("cancelled"), q.publish("delayed", delay(time.Hour))
		q.publish("last", after(gone, cancelled, delayed, q.publish("discarded", ttl(time.Second))))
		q.cancel(cancelled)
		q.cancel(delayed)
		sleep(time.Second)
		q.wantDrain("last")
	})
}

func TestAfterCountsAsFinishedWhatIsFromBeforeTheSubscriptionsStart(t *testing.T) {
	run(t, func(q *queue) {
		old := q.publish("old")
		late := q.named(q.topic, "late")
		late.set(weir.SubscriptionConfig{Start: weir.FromNow()})
		q.publish("new", after(old))
		late.wantDrain("new")
		q.takeOnly("old")
	})
}

func TestADeadLetterHoldsItsDependantsUntilItIsRedrivenOrRemoved(t *testing.T) {
	run(t, func(q *queue) {
		stock := q.sibling("stock")
		q.publish("b", after(q.publish("a")))
		for _, q := range []*queue{q, stock} {
			q.reject(q.takeOnly("a"))
			q.wantNothing()
			q.wantStats(weir.Stats{Dead: 1, Blocked: 1})
		}
		q.redrive(1)
		q.ack(q.takeOnly("a"))
		q.wantDrain("b")
		q.wantCount(1)(q.PurgeDead(q.ctx, stock.all()))
		stock.wantDrain("b")
	})
}

func TestAMessageJoinsItsKeysLineOnlyOnceItsAfterIsMet(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("waits", key("A"), after(q.publish("a")))
		q.publish("overtakes", key("A"))
		q.publish("also overtakes", key("A"))
		ds := q.takeAll("a", "overtakes")
		q.ack(ds[0])
		q.publish("joins later", key("A"))
		q.wantNothing()
		q.ack(ds[1])
		q.wantDrain("also overtakes", "waits", "joins later")
	})
}

func TestAnAfterThatCouldNeverBeMetIsInvalid(t *testing.T) {
	run(t, func(q *queue) {
		a2 := q.publishSeq(2)
		publish := func(fields ...field) error { return errOf(q.Publish(q.ctx, q.topic, message("bad", fields...))) }
		q.wantEachErr(map[string]error{
			"an ID that is yet to be given": publish(after(a2 + 1<<40)),
			"the ID zero":                   publish(after(0)),
			"a later Seq of its own key":    publish(key("A"), seq(1), after(a2)),
		}, weir.ErrInvalid)
		want(q, "the topic's messages", q.topicInfo().Messages, 1)
	})
}

func TestALongChainAndAWideFanOfDependantsAreBothReleased(t *testing.T) {
	run(t, func(q *queue) {
		chain, fan := numbered("link", 100), numbered("leaf", 5000)
		id := q.publish(chain[0])
		for _, name := range chain[1:] {
			id = q.publish(name, after(id))
		}
		q.publishAll(fan, after(id))
		for _, name := range chain {
			q.ack(q.takeOnly(name))
		}
		q.wantDrain(fan...)
	})
}

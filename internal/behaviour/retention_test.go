package behaviour

import (
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

// swept is how long after its time something that is deleted by age may stay.
const swept = time.Minute

func (q *queue) seek(to weir.Point, result weir.SeekResult) {
	q.t.Helper()
	before := q.stats()
	preview, err := q.PreviewSeek(q.ctx, q.topic, q.sub, to)
	q.must(err)
	want(q, "the preview", preview, result)
	q.wantStats(before)
	got, err := q.Seek(q.ctx, q.topic, q.sub, to)
	q.must(err)
	want(q, "what the seek did", got, result)
}

func TestATopicWithNoSubscriptionHoldsEverything(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		late := q.named("events", "late")
		late.setTopic(weir.TopicConfig{Retain: -1})
		late.publishAll([]string{"a", "b"})
		sleep(2 * swept)
		q.downFor(year)
		late.wantDrain("a", "b")
	})
}

func TestATopicHoldsAMessageUntilEverySubscriptionHasFinished(t *testing.T) {
	run(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{Retain: -1})
		stock := q.sibling("stock")
		id := q.publish("a")
		q.wantDrain("a")
		sleep(swept)
		stock.wantDrain("a")
		sleep(swept)
		q.wantErr(errOf(q.Trace(q.ctx, q.topic, id)), weir.ErrNotFound)
		q.sibling("late").wantEmpty()
	})
}

func TestFinishedMessagesStayForAnHour(t *testing.T) {
	run(t, func(q *queue) {
		id := q.publish("a")
		sleep(30 * time.Minute) // The hour runs from the ack.
		q.wantDrain("a")
		sleep(time.Hour - time.Second)
		want(q, "retained messages", q.topicInfo().Retained, 1)
		want(q, "the state", q.standing(id).State, weir.StateFinished)
		sleep(time.Second + 5*swept)
		want(q, "retained messages", q.topicInfo().Retained, 0)
		q.sibling("late").wantEmpty()
	}, slowTicks)
}

func TestFinishedMessagesStayWithinTheBrokersBudget(t *testing.T) {
	const budget = 1 << 20
	run(t, func(q *queue) {
		logs := q.declare("logs", "ship")
		names := numbered("m", 600)
		for some := range slices.Chunk(names, 20) {
			for _, q := range []*queue{q, logs} {
				q.publishAll(some, size(4096))
				q.wantDrain(some...)
			}
			sleep(time.Second)
		}
		sleep(swept)
		if kept := q.topicInfo().RetainedBytes + logs.topicInfo().RetainedBytes; kept > budget || kept < budget/4 {
			q.t.Fatalf("%d bytes are retained, want up to %d", kept, budget)
		}
		kept := q.sibling("late").drain()
		q.wantNames("what is retained", kept, names[len(names)-len(kept):])
	}, retainBytes(budget))
}

func TestANewSubscriptionStartsAtTheOldestStoredMessage(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		names := numbered("m", 137)
		q.publishAll(names[:100])
		q.wantDrain(names[:100]...)
		q.publishAll(names[100:])
		q.restart()
		late := q.sibling("late")
		q.wantLogged("late", "137")
		late.wantStats(weir.Stats{Ready: 137})
		late.wantDrain(names...)
	})
}

func TestTheLogTellsANewSubscriptionThatOlderMessagesAreGone(t *testing.T) {
	run(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{Retain: -1})
		q.publish("a")
		q.wantDrain("a")
		sleep(swept)
		q.sibling("late")
		q.wantLogged("late", "gone")
	})
}

func TestANewSubscriptionMayAskWhereToStart(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("old")
		sleep(time.Minute)
		since := q.now()
		q.publish("recent", priority(1))
		id := q.publish("latest")
		q.publish("delayed", delay(time.Second))
		starts := map[string]weir.Point{"time": weir.FromTime(since), "id": weir.FromID(id), "now": weir.FromNow()}
		for name, start := range starts {
			q.named(q.topic, name).set(weir.SubscriptionConfig{Start: start})
		}
		c := q.named(q.topic, "consumer").consume(succeed, weir.Start(weir.FromNow()), workers(1))
		q.publish("new")
		sleep(time.Second)
		q.named(q.topic, "time").wantDrain("recent", "latest", "new", "delayed")
		q.named(q.topic, "id").wantDrain("latest", "new", "delayed")
		q.named(q.topic, "now").wantDrain("new", "delayed")
		c.wantRan("new", "delayed")
	})
}

func TestStartDoesNotMoveASubscriptionThatExists(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("a")
		q.set(weir.SubscriptionConfig{Start: weir.FromNow()})
		q.consume(succeed, weir.Start(weir.FromNow())).wantRan("a")
	})
}

func TestSeekReopensAndSkips(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		stock := q.sibling("stock")
		q.publish("a")
		sleep(time.Minute)
		since := q.now()
		q.publish("b")
		c := q.publish("c")
		q.wantDrain("a", "b", "c")

		q.seek(weir.FromTime(since), weir.SeekResult{Reopened: 2})
		q.restart()
		q.wantDrain("b", "c")
		q.seek(weir.FromOldest(), weir.SeekResult{Reopened: 3})
		q.seek(weir.FromID(c), weir.SeekResult{Skipped: 2})
		q.restart()
		q.wantStats(weir.Stats{Ready: 1})
		q.seek(weir.FromNow(), weir.SeekResult{Skipped: 1})
		q.wantEmpty()
		stock.wantDrain("a", "b", "c")
	})
}

func TestSeekLeavesDeadDelayedAndCancelledMessagesAsTheyAre(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("dead")
		q.reject(q.take("dead"))
		q.publish("delayed", delay(time.Hour))
		q.cancel(q.publish("cancelled"))
		for _, to := range []weir.Point{weir.FromNow(), weir.FromOldest()} {
			q.seek(to, weir.SeekResult{})
			q.wantStats(weir.Stats{Delayed: 1, Dead: 1})
		}
		q.sibling("late").wantDrain("dead")
	})
}

func TestASeekReplaysAKeyInOrderWhereItsGatesAreAlreadyMet(t *testing.T) {
	run(t, func(q *queue) {
		first := q.publish("first")
		q.wantDrain("first")
		a1 := q.publish("A1", key("A"), after(first))
		q.publish("A2", key("A"), seq(1))
		q.publish("A3", key("A"), seq(2))
		q.publish("A4", key("A"))
		q.wantDrain("A1", "A2", "A3", "A4")
		q.seek(weir.FromID(a1), weir.SeekResult{Reopened: 4})
		q.wantDrain("A1", "A2", "A3", "A4")
	})
}

func TestSeekingPastAMessageEndsItsLeaseItsRetryAndItsHoldOnAKey(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("A1", key("A"))
		q.retryIn(q.take("A1"), time.Minute)
		q.publish("A2", key("A"))
		q.publish("running")
		c := q.hold(workers(1))
		running := c.last("running")
		q.seek(weir.FromNow(), weir.SeekResult{Skipped: 3})
		c.wantCause(running, weir.ErrLeaseLost)
		q.publish("A3", key("A"))
		c.finish("A3", nil)
		sleep(2 * time.Minute)
		c.wantRan("running", "A3")
		q.wantEmpty()
	})
}

func TestSeekingBackKeepsAKeysOrder(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("A2", key("A"), seq(2))
		q.publish("A1", key("A"), seq(1))
		q.wantDrain("A1", "A2")
		q.seek(weir.FromOldest(), weir.SeekResult{Reopened: 2})
		q.ack(q.takeOnly("A1"))
		q.ack(q.takeOnly("A2"))
		q.wantEmpty()
	})
}

func TestAMessagePastItsTTLIsNotReopened(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("brief", ttl(time.Second))
		q.publish("lasting")
		q.wantDrain("brief", "lasting")
		sleep(2 * time.Second)
		q.seek(weir.FromOldest(), weir.SeekResult{Reopened: 1})
		q.wantStats(weir.Stats{Ready: 1})
		q.sibling("late").wantStats(weir.Stats{Ready: 1})
	})
}

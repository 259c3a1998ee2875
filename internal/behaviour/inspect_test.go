package behaviour

import (
	"context"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

func TestPeekListsWithoutTakingByPriorityThenAgeWithDelayedLast(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("delayed", delay(time.Hour), priority(10))
		plain := numbered("m", 2500)
		q.publishAll(plain)
		q.publish("urgent", priority(5))
		due := append([]string{"urgent"}, plain...)
		q.wantNames("the listing", q.namesIn(q.Peek(q.ctx, q.all())), append(due, "delayed"))
		q.wantAttempt(q.takeAll(due...)[0], 1)
	})
}

func TestASelectorPicksWhatMatchesEveryField(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll([]string{"finished", "dead", "retrying", "blocked"}, key("A"))
		q.ack(q.take("finished"))
		q.reject(q.take("dead"))
		q.retryIn(q.take("retrying"), time.Hour)
		sleep(time.Second)
		middle := q.now()
		inFlight := q.publish("in_flight")
		q.takeOnly("in_flight")
		ready := q.publish("ready")
		q.publish("delayed", key("A"), delay(time.Hour))

		check := func(sel weir.Selector, names ...string) {
			q.t.Helper()
			sel.Topic, sel.Subscription = q.topic, q.sub
			q.wantSameSet(brief(sel), q.namesIn(q.Peek(q.ctx, sel)), names)
			q.wantCount(int64(len(names)))(q.Count(q.ctx, sel))
		}
		for _, state := range []weir.State{
			weir.StateDelayed, weir.StateReady, weir.StateInFlight, weir.StateRetrying, weir.StateBlocked, weir.StateDead, weir.StateFinished,
		} {
			check(weir.Selector{States: []weir.State{state}}, string(state))
		}
		check(weir.Selector{}, "dead", "retrying", "blocked", "in_flight", "ready", "delayed")
		check(weir.Selector{Key: "A"}, "finished", "dead", "retrying", "blocked", "delayed")
		check(weir.Selector{IDs: []weir.ID{ready, inFlight, ready, 1 << 62}}, "in_flight", "ready")
		check(weir.Selector{Reason: weir.ReasonRejected}, "dead")
		check(weir.Selector{Since: middle}, "in_flight", "ready", "delayed")
		check(weir.Selector{Until: middle}, "dead", "retrying", "blocked")
		check(weir.Selector{Since: middle, Key: "A"}, "delayed")
	})
}

func TestTraceTellsAMessagesStoryInEachSubscription(t *testing.T) {
	run(t, func(q *queue) {
		points, stock := q.sibling("points"), q.sibling("stock")
		published := q.now()
		id := q.publish("a", delay(time.Second), ttl(time.Hour))
		sleep(time.Second)
		retryAt := q.retryIn(q.take("a"), time.Minute)
		points.hold().wantRunning("a")
		stock.wantDrain("a")

		m, err := q.Trace(q.ctx, q.topic, id)
		q.must(err)
		q.wantOnTime("Published", m.Published, published)
		q.wantOnTime("Due", m.Due, published.Add(time.Second))
		q.wantOnTime("Expires", m.Expires, published.Add(time.Second+time.Hour))
		var story []string
		for _, s := range m.Standings {
			story = append(story, s.Subscription+" "+string(s.State))
		}
		q.wantNames("the story", story, []string{"billing retrying", "points in_flight", "stock finished"})
		q.wantOnTime("RetryAt", m.Standings[0].RetryAt, retryAt)
		want(q, "attempts", m.Standings[0].Attempts, 1)
		want(q, "whether it names the consumer", m.Standings[1].Consumer != "", true)
	})
}

func TestTailFollowsATopicWithoutTakingOrHolding(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("before")
		q.publish("delayed", delay(time.Second))
		ctx, cancel := context.WithCancel(q.ctx)
		defer cancel()
		var seen []string
		tail := q.start(func() error {
			for m, err := range q.Tail(ctx, q.topic) {
				if err != nil {
					return err
				}
				seen = append(seen, nameOf(m.Message))
			}
			return nil
		})
		q.publish("a")
		sleep(slack)
		q.publish("urgent", priority(9))
		sleep(time.Minute)
		q.wantDrain("urgent", "before", "a", "delayed")
		want(q, "the topic's messages", q.topicInfo().Messages, 0)
		cancel()
		tail.wantEnded()
		q.wantNames("what it saw", seen, []string{"a", "urgent", "delayed"})
	})
}

func TestCountersFollowTheTraffic(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll(numbered("m", 4), size(1000))
		q.wantDrain(numbered("m", 4)...)
		sleep(time.Second)
		oldest := q.now()
		q.publishAll([]string{"a", "b"}, size(1000))
		sleep(time.Second)
		q.publish("c", size(1000), priority(1))
		q.publish("delayed", size(1000), delay(time.Hour))
		q.hold(workers(1))

		topic, sub := q.topicInfo(), q.subInfo()
		want(q, "published, unfinished, delayed and retained",
			[]int64{topic.Published, topic.Messages, topic.Delayed, topic.Retained}, []int64{8, 4, 1, 4})
		want(q, "kilobytes unfinished and retained", []int64{topic.Bytes / 1000, topic.RetainedBytes / 1000}, []int64{4, 4})
		want(q, "acks", sub.Acked, 4)
		want(q, "consumers", sub.Consumers, 1)
		q.wantOnTime("Oldest", sub.Oldest, oldest)
	})
}

func TestRatesFollowTheTraffic(t *testing.T) {
	run(t, func(q *queue) {
		wantRates := func(least, most float64) {
			q.t.Helper()
			for _, rate := range []float64{q.topicInfo().PublishRate, q.subInfo().AckRate} {
				if rate < least || rate > most {
					q.t.Fatalf("a rate is %v, want from %v to %v", rate, least, most)
				}
			}
		}
		q.consume(succeed)
		for range 120 {
			q.publishAll(numbered("m", 25))
			sleep(250 * time.Millisecond)
		}
		wantRates(80, 120)
		sleep(2 * time.Minute)
		wantRates(0, 1)
	})
}

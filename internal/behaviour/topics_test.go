package behaviour

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

func (h *harness) topicNames() (names []string) {
	h.t.Helper()
	topics, err := h.Topics(h.ctx)
	h.must(err)
	for _, topic := range topics {
		names = append(names, topic.Name)
	}
	return names
}

func TestTopicsAndSubscriptionsComeIntoBeingWhenUsed(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		q.named("published", "").publish("a")
		q.named("consumed", "s").consume(succeed).stop()
		q.named("received", "s").wantNothing()
		q.named("set", "").setTopic(weir.TopicConfig{Subscriptions: []string{"t", "s"}})
		q.restart()
		q.wantNames("topics", q.topicNames(), []string{"consumed", "orders", "published", "received", "set"})
		for topic, subs := range map[string][]string{"published": nil, "consumed": {"s"}, "received": {"s"}, "set": {"s", "t"}} {
			q.wantNames("subscriptions of "+topic, q.named(topic, "").topicInfo().Config.Subscriptions, subs)
		}
	})
}

func TestOnlyPublishingConsumingAndSettingCreateAnything(t *testing.T) {
	run(t, func(q *queue) {
		for _, absent := range []*queue{q.named("absent", "billing"), q.named("orders", "absent")} {
			topic, sub, sel := absent.topic, absent.sub, absent.all()
			calls := map[string]error{
				"Stats":              errOf(q.Stats(q.ctx, topic, sub)),
				"Peek":               firstErr(q.Peek(q.ctx, sel)),
				"DeadLetters":        firstErr(q.DeadLetters(q.ctx, sel)),
				"Count":              errOf(q.Count(q.ctx, sel)),
				"Trace":              errOf(q.Trace(q.ctx, topic, 1)),
				"Cancel":             q.Cancel(q.ctx, topic, 1),
				"Purge":              errOf(q.Purge(q.ctx, sel)),
				"Redrive":            errOf(q.Redrive(q.ctx, sel, 0)),
				"RetryNow":           errOf(q.RetryNow(q.ctx, sel)),
				"Seek":               errOf(q.Seek(q.ctx, topic, sub, weir.FromOldest())),
				"Pause":              q.Pause(q.ctx, topic, sub),
				"Resume":             q.Resume(q.ctx, topic, sub),
				"ResetSubscription":  q.ResetSubscription(q.ctx, topic, sub, "Lease"),
				"DeleteSubscription": q.DeleteSubscription(q.ctx, topic, sub),
			}
			q.wantEachErr(calls, weir.ErrNotFound)
		}
		q.wantEachErr(map[string]error{
			"Topic":       errOf(q.Topic(q.ctx, "absent")),
			"Tail":        firstErr(q.Tail(q.ctx, "absent")),
			"LastSeq":     errOf(q.LastSeq(q.ctx, "absent", "k")),
			"ResetTopic":  q.ResetTopic(q.ctx, "absent", "TTL"),
			"DeleteTopic": q.DeleteTopic(q.ctx, "absent"),
		}, weir.ErrNotFound)
		q.wantNames("topics", q.topicNames(), []string{"orders"})
		q.wantNames("subscriptions", q.topicInfo().Config.Subscriptions, []string{"billing"})
	})
}

func TestANameIsAnyPrintableUTF8(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		names := []string{"订单.支付", "a/b", "a", "A", "..", "../../x", "/", `C:\x`, "CON", "a b", "*", "🚚", strings.Repeat("n", 255)}
		for _, name := range names {
			q.declare(name, name).publish(name)
		}
		q.restart()
		for _, name := range names {
			q.named(name, name).wantDrain(name)
		}
	})
}

func TestEachSubscriptionGetsEveryMessageAtItsOwnPace(t *testing.T) {
	run(t, func(q *queue) {
		stock, points := q.sibling("stock"), q.sibling("points")
		q.publishAll([]string{"a", "b"})
		q.reject(q.take("a"))
		stock.wantDrain("a", "b")
		q.wantStats(weir.Stats{Ready: 1, Dead: 1})
		stock.wantEmpty()
		q.wantAttempt(points.takeAll("a", "b")[0], 1)
	})
}

func TestAMessageIsStoredOnceHoweverManySubscriptionsGetIt(t *testing.T) {
	run(t, func(q *queue) {
		const backlog = 2 << 20
		q.setTopic(weir.TopicConfig{Subscriptions: numbered("s", 20)})
		before := q.diskUsed()
		q.publishAll(numbered("m", backlog/4096), size(4096))
		if grown := q.diskUsed() - before; grown > 2*backlog {
			q.t.Fatalf("%d bytes of messages took %d of disk", backlog, grown)
		}
		want(q, "the topic's messages", q.topicInfo().Messages, backlog/4096)
	})
}

func TestConsumersShareASubscriptionsMessages(t *testing.T) {
	run(t, func(q *queue) {
		names := numbered("m", 300)
		q.publishAll(names)
		var consumers []*consumer
		for range 3 {
			consumers = append(consumers, q.consume(taking(10*time.Millisecond), workers(1)))
		}
		sleep(1100 * time.Millisecond)
		var all []string
		for i, c := range consumers {
			if n := len(c.ran()); n < 90 {
				q.t.Errorf("consumer %d of 3 handled %d of %d", i, n, len(names))
			}
			all = slices.Concat(all, c.ran())
		}
		q.wantSameSet("messages handled", all, names)
	})
}

func TestDeletingEndsConsumersWithErrNotFound(t *testing.T) {
	for what, remove := range map[string]func(*queue) error{
		"subscription": func(q *queue) error { return q.DeleteSubscription(q.ctx, q.topic, q.sub) },
		"topic":        func(q *queue) error { return q.DeleteTopic(q.ctx, q.topic) },
	} {
		t.Run(what, func(t *testing.T) {
			acrossRestarts(t, func(q *queue) {
				q.publishAll([]string{"pulled", "running"})
				pulled := q.take("pulled")
				busy := q.hold(workers(1))
				idle, batch := q.consume(succeed), q.consumeBatch(succeedAll)
				receive := q.start(func() error { return errOf(q.Receive(q.ctx, q.topic, q.sub, 1)) })
				q.must(remove(q))
				for _, waiting := range []*call{idle.call, batch.call, receive} {
					waiting.wantEnded(weir.ErrNotFound)
				}
				busy.finish("running", nil)
				busy.wantEnded(weir.ErrNotFound)
				q.wantErr(q.Ack(q.ctx, pulled), weir.ErrLeaseLost)
				q.restart()
				q.wantErr(errOf(q.Stats(q.ctx, q.topic, q.sub)), weir.ErrNotFound)
			})
		})
	}
}

func TestATopicMadeAgainHasNothingOfTheOldOne(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		q.capAt(3)
		q.publishAll([]string{"dead", "pulled"})
		q.reject(q.take("dead"))
		pulled := q.take("pulled")
		q.publish("delayed", delay(time.Second))
		q.publish("old", key("A"), seq(1), dedup("d"))
		q.must(q.DeleteTopic(q.ctx, q.topic))
		q.restart()

		q.publishAll(numbered("new", 3))
		q.publish("again", key("A"), seq(1), dedup("d"))
		q.set(weir.SubscriptionConfig{})
		q.wantErr(q.Ack(q.ctx, pulled), weir.ErrLeaseLost)
		sleep(keyedWait)
		q.wantDrain("new0", "new1", "new2", "again")
		q.wantEmpty()
	})
}

func TestDeletingASubscriptionLeavesTheOthersAlone(t *testing.T) {
	run(t, func(q *queue) {
		stock := q.sibling("stock")
		c := stock.hold(workers(1))
		q.publishAll([]string{"a", "b"})
		q.must(q.DeleteSubscription(q.ctx, q.topic, q.sub))
		c.wantCause(c.last("a"), nil)
		c.finish("a", nil)
		c.finish("b", nil)
		stock.wantEmpty()
		want(q, "the topic's messages", q.topicInfo().Messages, 0)
	})
}

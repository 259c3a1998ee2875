package behaviour

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

func text(n int) string { return strings.Repeat("x", n) }

func headers(n int) field {
	return func(m *weir.Message) { m.Headers = map[string]string{"a": text(n/2 - 1), "b": text(n - n/2 - 1)} }
}

func TestAMessageMayBeAtEveryLimitAtOnce(t *testing.T) {
	run(t, func(q *queue) {
		var earlier []weir.ID
		for _, r := range q.publishAll(numbered("m", 64)) {
			earlier = append(earlier, r.ID)
		}
		q.wantDrain(numbered("m", 64)...)
		sent := message("big", size(16<<20), headers(64<<10), key(text(1024)), dedup(text(1024)), priority(10), after(earlier...))
		q.publishBatch(sent)
		q.restart()
		d := q.takeWithin("big", keyedWait+slack)
		want(q, "the message", weir.Message{
			Body: d.Body, Headers: d.Headers, Key: d.Key, DedupID: d.DedupID, Priority: d.Priority, After: d.After,
		}, sent)
	}, roomy)
}

func TestAMessagePastALimitIsRefusedWithTheValueAndTheLimit(t *testing.T) {
	huge := make([]byte, 16<<20+1)
	run(t, func(q *queue) {
		for name, c := range map[string]struct {
			m        weir.Message
			sentinel error
			mentions []string
		}{
			"body":           {weir.Message{Body: huge}, weir.ErrTooLarge, []string{"16777217", "16777216"}},
			"headers":        {message("", headers(64<<10+1)), weir.ErrTooLarge, []string{"65537", "65536"}},
			"key":            {message("", key(text(1025))), weir.ErrTooLarge, []string{"1025", "1024"}},
			"DedupID":        {message("", dedup(text(1025))), weir.ErrTooLarge, []string{"1025", "1024"}},
			"After":          {message("", after(make([]weir.ID, 65)...)), weir.ErrInvalid, []string{"65", "64"}},
			"high priority":  {message("", priority(11)), weir.ErrInvalid, []string{"11", "10"}},
			"low priority":   {message("", priority(-1)), weir.ErrInvalid, []string{"-1", "10"}},
			"long delay":     {message("", delay(11*year)), weir.ErrInvalid, []string{(11 * year).String(), "10 years"}},
			"negative delay": {message("", delay(-time.Second)), weir.ErrInvalid, []string{"-1s"}},
			"far At":         {message("", at(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC))), weir.ErrInvalid, []string{"9999", "10 years"}},
			"long TTL":       {message("", ttl(math.MaxInt64)), weir.ErrInvalid, []string{"TTL", "10 years"}},
			"Delay and At":   {message("", delay(time.Second), at(q.now())), weir.ErrInvalid, []string{"Delay", "At"}},
			"Seq and no key": {message("", seq(3)), weir.ErrInvalid, []string{"Seq", "Key"}},
		} {
			for call, err := range map[string]error{
				"Publish":      errOf(q.Publish(q.ctx, "new", c.m)),
				"PublishBatch": errOf(q.PublishBatch(q.ctx, "new", []weir.Message{{}, c.m})),
				"PublishAsync": errOf(q.PublishAsync(q.ctx, "new", c.m).Wait(q.ctx)),
				"Flush":        q.Flush(q.ctx),
			} {
				if !errors.Is(err, c.sentinel) || !containsAll(err.Error(), c.mentions) || len(err.Error()) > 300 {
					q.t.Errorf("%s, %s: got %.300v, want a short %q that mentions %q", name, call, err, c.sentinel, c.mentions)
				}
			}
		}
		q.wantNames("topics", q.topicNames(), []string{"orders"})
	})
}

func TestABatchMayHave64MiB(t *testing.T) {
	run(t, func(q *queue) {
		m := message("m", size(16<<20))
		_, err := q.PublishBatch(q.ctx, q.topic, []weir.Message{m, m, m, m, message("x")})
		q.wantErr(err, weir.ErrTooLarge)
		q.wantText(err.Error(), "67108865", "67108864")
		q.wantEmpty()
		q.publishBatch(m, m, m, m)
		q.wantDrain("m", "m", "m", "m")
	}, simulatedDisk, roomy)
}

func TestANameThatIsNotPrintableUTF8OrTooLongIsRefused(t *testing.T) {
	run(t, func(q *queue) {
		calls := func(topic, sub string) map[string]error {
			return map[string]error{
				"Consume":         q.Consume(q.ctx, topic, sub, succeed),
				"ConsumeBatch":    q.ConsumeBatch(q.ctx, topic, sub, succeedAll),
				"Receive":         errOf(q.Receive(q.ctx, topic, sub, 1)),
				"SetSubscription": q.SetSubscription(q.ctx, topic, sub, weir.SubscriptionConfig{}),
				"SetTopic":        q.SetTopic(q.ctx, topic, weir.TopicConfig{Subscriptions: []string{sub}}),
				"Stats":           errOf(q.Stats(q.ctx, topic, sub)),
			}
		}
		for _, name := range []string{"", "a\nb", "a\x00", "\x1b[2J", "\xff", text(256)} {
			q.wantEachErr(calls(name, "good"), weir.ErrInvalid)
			q.wantEachErr(calls("good", name), weir.ErrInvalid)
			_, err := q.Publish(q.ctx, name, message("a"))
			q.wantErr(err, weir.ErrInvalid)
			want(q, "whether the error holds control characters", strings.ContainsAny(err.Error(), "\n\x00\x1b"), false)
		}
		_, err := q.Publish(q.ctx, text(256), message("a"))
		q.wantErr(err, weir.ErrTooLarge)
		q.wantText(err.Error(), "256", "255")
		q.wantNames("topics", q.topicNames(), []string{"orders"})
	})
}

func TestABrokerHolds100000Topics(t *testing.T) {
	run(t, func(q *queue) {
		for topics := range slices.Chunk(numbered("t", 99_999), 1000) {
			for _, topic := range topics {
				q.PublishAsync(q.ctx, topic, weir.Message{})
			}
			q.must(q.Flush(q.ctx))
		}
		for call, err := range map[string]error{
			"Publish":  errOf(q.Publish(q.ctx, "one more", weir.Message{})),
			"SetTopic": q.SetTopic(q.ctx, "one more", weir.TopicConfig{}),
			"Receive":  errOf(q.Receive(q.ctx, "one more", "s", 1)),
		} {
			if !errors.Is(err, weir.ErrInvalid) || !containsAll(err.Error(), []string{"one more", "100000"}) {
				q.t.Errorf("%s: got %v, want ErrInvalid with the name and the limit", call, err)
			}
		}
		q.publish("an old topic still works")
		q.must(q.DeleteTopic(q.ctx, "t0"))
		q.declare("one more", "s")
	}, simulatedDisk, roomy)
}

func TestABrokerHolds100000Subscriptions(t *testing.T) {
	run(t, func(q *queue) {
		for _, topic := range numbered("t", 99) {
			q.named(topic, "").setTopic(weir.TopicConfig{Subscriptions: numbered("s", 1000)})
		}
		q.setTopic(weir.TopicConfig{Subscriptions: numbered("s", 999)})
		for call, err := range map[string]error{
			"SetSubscription": q.SetSubscription(q.ctx, q.topic, "one more", weir.SubscriptionConfig{}),
			"SetTopic":        q.SetTopic(q.ctx, q.topic, weir.TopicConfig{Subscriptions: []string{"one more"}}),
			"Receive":         errOf(q.Receive(q.ctx, q.topic, "one more", 1)),
		} {
			if !errors.Is(err, weir.ErrInvalid) || !strings.Contains(err.Error(), "100000") {
				q.t.Errorf("%s: got %v, want ErrInvalid with the limit", call, err)
			}
		}
		q.must(q.DeleteSubscription(q.ctx, "t0", "s0"))
		q.sibling("one more")
	}, simulatedDisk, roomy)
}

func TestBadArgumentsAreErrorsAndNotPanics(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("a")
		d := q.take("a")
		consume := func(opts ...weir.ConsumeOption) error { return q.Consume(q.ctx, q.topic, q.sub, succeed, opts...) }
		batch := func(opts ...weir.ConsumeOption) error {
			return q.ConsumeBatch(q.ctx, q.topic, q.sub, succeedAll, opts...)
		}
		q.wantEachErr(map[string]error{
			"no handler":            q.Consume(q.ctx, q.topic, q.sub, nil),
			"no batch handler":      q.ConsumeBatch(q.ctx, q.topic, q.sub, nil),
			"no workers":            consume(weir.Workers(0, 0)),
			"min above max":         consume(weir.Workers(3, 2)),
			"nil middleware":        consume(weir.Use(nil)),
			"BatchSize for Consume": consume(weir.BatchSize(2, 0)),
			"an empty batch":        batch(weir.BatchSize(0, 0)),
			"a negative wait":       batch(weir.BatchSize(1, -1)),
			"Receive of none":       errOf(q.Receive(q.ctx, q.topic, q.sub, 0)),
			"Ack of nil":            q.Ack(q.ctx, nil),
			"Nack of nil":           q.Nack(q.ctx, nil, errBoom),
			"Extend of nil":         q.Extend(q.ctx, nil, time.Second),
			"a made-up delivery":    q.Ack(q.ctx, &weir.Delivery{ID: d.ID, Topic: q.topic}),
			"a negative lease":      q.Extend(q.ctx, d, -time.Second),
			"a negative rate":       errOf(q.Redrive(q.ctx, q.all(), -1)),
			"an unknown state":      errOf(q.Count(q.ctx, weir.Selector{Topic: q.topic, States: []weir.State{"asleep"}})),
			"Purge of a topic":      errOf(q.Purge(q.ctx, weir.Selector{Topic: q.topic})),
			"CancelKey of no key":   errOf(q.CancelKey(q.ctx, q.topic, "")),
		}, weir.ErrInvalid)
		q.wantStats(weir.Stats{InFlight: 1})
	})
}

func TestAnErrorCausedByAContextMatchesIt(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("a")
		d := q.take("a")
		ended, cancel := context.WithCancel(q.ctx)
		cancel()
		for name, err := range q.callEverything(ended, d) {
			if err != nil && !errors.Is(err, context.Canceled) {
				q.t.Errorf("%s: got %v, want nil or an error that matches the context's", name, err)
			}
		}
		_ = q.Flush(q.ctx) // Or Close would repeat the failure of PublishAsync.
	})
}

package behaviour

import (
	"math"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

func TestSettingsReadBackWithTheirDefaults(t *testing.T) {
	run(t, func(q *queue) {
		topic, sub := q.topicInfo().Config, q.subInfo().Config
		want(q, "Retain", topic.Retain, time.Hour)
		want(q, "DedupWindow", topic.DedupWindow, 10*time.Minute)
		want(q, "whether there is a TTL or a cap", topic.TTL > 0 || topic.MaxMessages > 0 || topic.MaxBytes > 0, false)
		want(q, "Lease", sub.Lease, 30*time.Second)
		want(q, "whether there is a limit", sub.MaxInFlight > 0 || sub.Rate > 0 || sub.DeadRetain > 0 || sub.GapTimeout > 0, false)
		want(q, "Retry", sub.Retry, []weir.RetryTier{
			{Attempts: 3, Min: 500 * time.Millisecond, Max: 3 * time.Second},
			{Attempts: 1, Min: 5 * time.Minute, Max: 5 * time.Minute},
		})
	})
}

func TestEverySettingSurvivesARestartAndALaterSetThatOmitsIt(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		topic := weir.TopicConfig{
			MaxMessages: 1, MaxBytes: 2000, FullWait: 3 * time.Second, TTL: 4 * time.Second, Retain: 5 * time.Second,
			DedupWindow: 6 * time.Second, Async: true, DropOldest: true, DiscardExpired: true,
			Subscriptions: []string{"billing", "stock"},
		}
		sub := weir.SubscriptionConfig{
			Lease: time.Second, Retry: retries(2, time.Minute), HoldKey: true, Sticky: true, Rate: 2.5, MaxInFlight: 3,
			Paused: true, GapTimeout: time.Hour, DeadRetain: day,
		}
		q.setTopic(topic)
		q.set(sub)
		q.setTopic(weir.TopicConfig{MaxMessages: 9})
		q.set(weir.SubscriptionConfig{MaxInFlight: 9})
		topic.MaxMessages, sub.MaxInFlight = 9, 9
		q.restart()
		want(q, "the topic's settings", q.topicInfo().Config, topic)
		want(q, "the subscription's settings", q.subInfo().Config, sub)
	})
}

func TestResetPutsBackOneDefault(t *testing.T) {
	run(t, func(q *queue) {
		topic, sub := q.topicInfo().Config, q.subInfo().Config
		q.setTopic(weir.TopicConfig{Retain: time.Second, Async: true, MaxMessages: 5})
		q.set(weir.SubscriptionConfig{HoldKey: true, Retry: noRetries, Lease: time.Second})
		q.must(q.ResetTopic(q.ctx, q.topic, "Retain", "async"))
		q.must(q.ResetSubscription(q.ctx, q.topic, q.sub, "hold-key", "Retry"))
		topic.MaxMessages, sub.Lease = 5, time.Second
		want(q, "the topic's settings", q.topicInfo().Config, topic)
		want(q, "the subscription's settings", q.subInfo().Config, sub)
	})
}

func TestASettingThatMakesNoSenseChangesNothing(t *testing.T) {
	run(t, func(q *queue) {
		before := q.topicInfo()
		for _, topic := range []string{"orders", "new"} {
			set := func(cfg weir.SubscriptionConfig) error {
				cfg.HoldKey = true
				return q.SetSubscription(q.ctx, topic, q.sub, cfg)
			}
			q.wantEachErr(map[string]error{
				"no lease":           set(weir.SubscriptionConfig{Lease: -1}),
				"an endless lease":   set(weir.SubscriptionConfig{Lease: math.MaxInt64}),
				"a rate of NaN":      set(weir.SubscriptionConfig{Rate: math.NaN()}),
				"negative attempts":  set(weir.SubscriptionConfig{Retry: retries(-1, time.Second)}),
				"Min above Max":      set(weir.SubscriptionConfig{Retry: []weir.RetryTier{{Attempts: 1, Min: time.Minute, Max: time.Second}}}),
				"an endless TTL":     q.SetTopic(q.ctx, topic, weir.TopicConfig{TTL: math.MaxInt64, Async: true}),
				"a nameless sibling": q.SetTopic(q.ctx, topic, weir.TopicConfig{Subscriptions: []string{"good", ""}}),
				"an unknown setting": q.ResetTopic(q.ctx, topic, "Colour"),
			}, weir.ErrInvalid)
		}
		want(q, "the topic", q.topicInfo(), before)
		q.wantNames("topics", q.topicNames(), []string{"orders"})
	})
}

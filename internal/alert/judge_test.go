package alert

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/history"
	"github.com/weirmq/weir/internal/roster/rostertest"
)

const step = 5 * time.Second

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// A court shows a judge one state after another.
type court struct {
	*Judge
	now  time.Duration
	news []string
}

func newCourt(t *testing.T, thresholds Thresholds) *court {
	j, err := NewJudge(thresholds)
	if err != nil {
		t.Fatal(err)
	}
	return &court{Judge: j}
}

func (c *court) show(s history.Snapshot, d time.Duration) {
	for end := c.now + d; c.now < end; c.now += step {
		s.Time = epoch.Add(c.now)
		for _, a := range c.Observe(&s) {
			if a.Firing() {
				c.news = append(c.news, fmt.Sprintf("%v %v %s %s: %s", c.now, a.Severity, a.Rule, a.Subject(), a.Summary))
			} else {
				c.news = append(c.news, fmt.Sprintf("%v resolved %s", c.now, a.Rule))
			}
		}
	}
}

func (c *court) want(t *testing.T, news ...string) {
	t.Helper()
	if !slices.Equal(c.news, news) {
		t.Errorf("got  %q\nwant %q", c.news, news)
	}
}

func sub(s history.Sub) history.Snapshot {
	s.Key, s.Lately.Span = history.Key{Topic: "orders", Subscription: "billing"}, time.Minute
	return history.Snapshot{Subs: []history.Sub{s}}
}

func topic(t history.Topic) history.Snapshot {
	t.Name = "orders"
	return history.Snapshot{Topics: []history.Topic{t}}
}

func broker(b history.Broker) history.Snapshot { return history.Snapshot{Broker: b} }

// cluster is what the node at a:1 sees, and the leader too if there is one.
func cluster(letters string, leaderChanges uint32) history.Snapshot {
	v := rostertest.View("a:1", letters)
	if v.LeaderChanges = leaderChanges; v.GetLeader() == "" {
		return history.Snapshot{Local: v, Err: api.ErrUnavailable}
	}
	return history.Snapshot{Local: v, Cluster: v}
}

type (
	S = history.Sub
	T = history.Topic
	B = history.Broker
	L = history.Activity
)

// Each case has a state that fires one rule, and the nearest ones that must not.
var cases = []struct {
	rule  Rule
	bad   history.Snapshot
	news  string
	good  []history.Snapshot
	muted Thresholds
}{
	{
		"backlog_growing", sub(S{Ready: 10_000, InFlight: 1, Consumers: 1, Trend: 2}),
		"5m0s P0 backlog_growing orders/billing: Its backlog is 10,001 messages, and grows by 120 a minute.",
		[]history.Snapshot{sub(S{Ready: 10_000, Dead: 9, Delayed: 9, Consumers: 1, Trend: 2}), sub(S{Ready: 1e6, Consumers: 1})}, Thresholds{Backlog: -1},
	},
	{
		"full_soon", topic(T{Subscriptions: 1, Messages: 150, MaxMessages: 1000, MessagesTrend: 1}),
		"1m30s P0 full_soon orders: It will be full in 14 min: it holds 150 messages, and its cap is 1,000 messages.",
		[]history.Snapshot{
			topic(T{Subscriptions: 1, Messages: 80, MaxMessages: 1000, MessagesTrend: 1}), topic(T{Subscriptions: 1, Messages: 700, MaxMessages: 1000, MessagesTrend: -9}),
			topic(T{Subscriptions: 1, Messages: 1000, MaxMessages: 1000, DropsOldest: true}),
		}, Thresholds{FullWithin: -1},
	},
	{
		"full_soon", broker(B{DiskBytes: 100 << 30, DiskFree: 50 << 30, DiskFloor: 5 << 30, DiskTrend: 100 << 20}),
		"1m30s P0 full_soon the broker: Its disk will be full in 8 min: 50 GiB is free, and publishes must leave 5.0 GiB.",
		[]history.Snapshot{broker(B{DiskBytes: 100 << 30, DiskFree: 50 << 30, DiskFloor: 5 << 30, DiskTrend: 40 << 20}), broker(B{DiskFloor: 5})}, Thresholds{FullWithin: -1},
	},
	{
		"no_consumer", sub(S{Ready: 1}), "5m0s P0 no_consumer orders/billing: It has 1 message ready, and no consumer.",
		[]history.Snapshot{sub(S{Ready: 1, Pulled: true}), sub(S{Ready: 1, Paused: true}), sub(S{Dead: 1, Delayed: 1})}, Thresholds{NoConsumerFor: -1},
	},
	{
		"no_consumer", topic(T{Messages: 2}), "5m0s P0 no_consumer orders: It holds 2 messages, and has no subscription.",
		[]history.Snapshot{topic(T{Messages: 2, Delayed: 2})}, Thresholds{NoConsumerFor: -1},
	},
	{
		"old_message", sub(S{Ready: 1, Paused: true, OldestReady: 16 * time.Minute}), "0s P0 old_message orders/billing: It has 1 message ready, and the oldest has waited 16 min.",
		[]history.Snapshot{sub(S{Ready: 1, Consumers: 1, Oldest: time.Hour, OldestReady: 15 * time.Minute})}, Thresholds{OldestReady: -1},
	},
	{
		"publishes_refused", topic(T{Refused: 1}), "0s P1 publishes_refused orders: It has had no room for 1 of the last minute's publishes.",
		[]history.Snapshot{topic(T{WaitingPublishes: 3})}, Thresholds{Refused: -1},
	},
	{
		"failures", sub(S{Lately: L{Acked: 94, Failed: 6}}), "5m0s P1 failures orders/billing: 6% of its last 100 attempts failed.",
		[]history.Snapshot{sub(S{Lately: L{Acked: 95, Failed: 5}})}, Thresholds{FailureShare: -1},
	},
	{
		"blocked_message", sub(S{Blocked: 2, Ready: 1, Consumers: 1, Oldest: 16 * time.Minute, OldestReady: time.Second}),
		"0s P1 blocked_message orders/billing: It has 2 messages behind a gap in Seq, a key or an After, and its oldest has waited 16 min.",
		[]history.Snapshot{
			sub(S{Blocked: 2, Oldest: 15 * time.Minute}), sub(S{Retrying: 1, Oldest: time.Hour}),
			sub(S{Blocked: 2, Ready: 1, Consumers: 1, Oldest: 16 * time.Minute, OldestReady: 14 * time.Minute}),
		}, Thresholds{OldestBlocked: -1},
	},
	{
		"nearly_full", topic(T{Subscriptions: 1, Bytes: 820, MaxBytes: 1024}), "0s P1 nearly_full orders: It holds 80% of its cap of 1.0 KiB.",
		[]history.Snapshot{topic(T{Subscriptions: 1, Bytes: 819, MaxBytes: 1024})}, Thresholds{FullShare: -1},
	},
	{
		"nearly_full", broker(B{DiskBytes: 100 << 30, DiskFree: 20 << 30}), "0s P1 nearly_full the broker: Its disk is 80% full, with 20 GiB free.",
		[]history.Snapshot{broker(B{DiskBytes: 100, DiskFree: 21})}, Thresholds{FullShare: -1},
	},
	{
		"consumer_churn", sub(S{Lately: L{Churn: 6}}), "0s P1 consumer_churn orders/billing: Its consumers leave and come back 6 times a minute.",
		[]history.Snapshot{sub(S{Lately: L{Churn: 5}})}, Thresholds{Churn: -1},
	},
	{
		"pool_full", sub(S{Ready: 3, Consumers: 1, Workers: 20, PoolFull: true}),
		"30s P1 pool_full orders/billing: Its pool of 20 workers is busy and cannot usefully grow, with 3 messages ready.",
		[]history.Snapshot{sub(S{Consumers: 1, Workers: 1, InFlight: 1, PoolFull: true})}, Thresholds{PoolFullFor: -1},
	},
	{
		"dead_letters", sub(S{Dead: 8, Lately: L{Died: 1}}), "0s P1 dead_letters orders/billing: It has 1 new dead letter, and 8 in all.",
		[]history.Snapshot{sub(S{Dead: 1e6})}, Thresholds{DeadLetters: -1},
	},
	{
		"slow_handlers", sub(S{Lately: L{Runs: 2, RunTime: 3 * time.Second}}), "5m0s P2 slow_handlers orders/billing: Its handlers take 1.5 s on average.",
		[]history.Snapshot{sub(S{Lately: L{Runs: 3, RunTime: 3 * time.Second}})}, Thresholds{HandlerTime: -1},
	},
	{
		"prefetch_waiting", sub(S{Prefetched: 501}), "1m0s P2 prefetch_waiting orders/billing: One of its consumers holds 501 messages that no worker has started.",
		[]history.Snapshot{sub(S{Prefetched: 500})}, Thresholds{Prefetched: -1},
	},
	{
		"high_memory", broker(B{Memory: 3 << 30}), "0s P2 high_memory the broker: Its process holds 3.0 GiB of memory, and the bound is 2.0 GiB.",
		[]history.Snapshot{broker(B{Memory: 2 << 30})}, Thresholds{MemoryBytes: -1},
	},
	{
		NoLeader, cluster("fxx", 0), "15s P0 no_leader node a:1: It knows of no leader, and serves nobody. From there, 1 of 3 voters is reachable, and serving takes 2.",
		[]history.Snapshot{cluster("fLf", 0), cluster("", 0), cluster("c", 0), {Local: cluster("Lff", 0).Local, Err: api.ErrClosed}}, Thresholds{NoLeaderFor: -1},
	},
	{
		NodeDown, cluster("fLx", 0), "1m0s P1 node_down node c:1: The leader does not hear from it. 2 of 3 voters are reachable, so one more failure stops the cluster.",
		[]history.Snapshot{cluster("Lffa", 0)}, Thresholds{NodeDownFor: -1},
	},
	{ReplicaBehind, cluster("Lsf", 0), "5m0s P1 replica_behind node b:1: It is 30 s behind the leader.", nil, Thresholds{ReplicaLag: time.Minute}},
	{ReplicaBehind, cluster("Lcf", 0), "5m0s P1 replica_behind node b:1: It is copying the leader's data, and has 25% of 4.0 GiB.", nil, Thresholds{ReplicaLag: -1}},
	{"nearly_full", cluster("Ldf", 0), "0s P1 nearly_full node b:1: Its disk is 99% full, with 1.0 GiB free.", nil, Thresholds{FullShare: -1}},
	{
		LeaderChurn, cluster("Lff", 6), "0s P1 leader_churn the broker: Its leader has changed 6 times in 10 minutes.",
		[]history.Snapshot{cluster("Lff", 5)}, Thresholds{LeaderChanges: -1},
	},
	{rule: StorageFault, bad: history.Snapshot{Err: errors.New("sync failed")}, news: "0s P0 storage_fault the broker: It cannot store or be read: sync failed."},
	{rule: StorageFault, bad: broker(B{Reopened: true}), news: "0s P0 storage_fault the broker: It has opened its files again, as it does after a storage fault."},
}

func TestEachRuleFiresOnTimeAndResolves(t *testing.T) {
	untried := Severities()
	for _, tc := range cases {
		delete(untried, tc.rule)
		t.Run(string(tc.rule), func(t *testing.T) {
			c := newCourt(t, Thresholds{})
			c.show(tc.bad, 10*time.Minute)
			c.show(history.Snapshot{}, 10*time.Minute)
			c.want(t, tc.news, "11m55s resolved "+string(tc.rule))

			c = newCourt(t, Thresholds{})
			for _, good := range tc.good {
				c.show(good, 10*time.Minute)
			}
			c.want(t)

			if c = newCourt(t, tc.muted); tc.rule != StorageFault {
				c.show(tc.bad, 10*time.Minute)
				c.want(t)
			}
		})
	}
	if len(untried) > 0 {
		t.Errorf("no case tries %v", untried)
	}
}

func TestTroubleThatPassesFiresNothing(t *testing.T) {
	c := newCourt(t, Thresholds{})
	for range 10 {
		c.show(sub(S{Ready: 1}), 5*time.Minute)
		c.show(sub(S{}), step)
	}
	c.want(t)
}

func TestLongHandlersAreSlowThoughMostMinutesFinishNone(t *testing.T) {
	c := newCourt(t, Thresholds{})
	for range 3 {
		c.show(sub(S{InFlight: 1, Lately: L{Runs: 1, RunTime: 4 * time.Minute}}), time.Minute)
		c.show(sub(S{InFlight: 1}), 3*time.Minute)
	}
	c.want(t, "5m0s P2 slow_handlers orders/billing: Its handlers take 4 min on average.")
}

func TestFlappingSettlesIntoOneAlert(t *testing.T) {
	for period, want := range map[time.Duration]int{10 * time.Second: 1, 3 * time.Minute: 3, 10 * time.Minute: 7, 25 * time.Minute: 9} {
		c := newCourt(t, Thresholds{})
		for c.now < 5*time.Hour {
			c.show(sub(S{Lately: L{Died: 1}}), step)
			c.show(sub(S{}), period-step)
		}
		if len(c.news) != want {
			t.Errorf("trouble every %v for 5 hours made %d notices, want %d", period, len(c.news), want)
		}
	}
}

func TestAFaultLeavesOtherAlertsAsTheyWere(t *testing.T) {
	c := newCourt(t, Thresholds{})
	c.show(sub(S{Lately: L{Churn: 9}}), step)
	c.show(history.Snapshot{Err: errors.New("gone")}, time.Hour)
	if all := c.Alerts(); len(c.news) != 2 || len(all) != 2 || all[0].Rule != StorageFault || !all[1].Firing() {
		t.Errorf("got %q and %+v", c.news, all)
	}
}

func TestWhatIsKeptIsBounded(t *testing.T) {
	c, s := newCourt(t, Thresholds{ResolveAfter: -1}), history.Snapshot{Subs: make([]history.Sub, MaxSubjects+100)}
	for i := range s.Subs {
		s.Subs[i] = S{Key: history.Key{Topic: fmt.Sprint(i), Subscription: "s"}, Lately: L{Span: time.Minute, Died: 1}}
	}
	for i, want := range []int{MaxSubjects, maxResolved, 0} {
		c.show(s, step)
		if got := len(c.Alerts()); got != want {
			t.Errorf("at stage %d it keeps %d alerts, want %d", i, got, want)
		}
		s.Subs, c.now = nil, c.now+time.Duration(i)*history.Span
	}
}

func TestAShareIsUnderOne(t *testing.T) {
	for _, bad := range []Thresholds{{FailureShare: 5}, {FullShare: 80}, {FullShare: math.NaN()}} {
		if _, err := NewJudge(bad); !errors.Is(err, api.ErrInvalid) {
			t.Errorf("%+v: got %v", bad, err)
		}
	}
}

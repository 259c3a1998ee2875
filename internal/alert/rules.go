package alert

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/history"
	"github.com/weirmq/weir/internal/plain"
	"github.com/weirmq/weir/internal/roster"
	"github.com/weirmq/weir/internal/syntax"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// StorageFault is judged while the broker cannot be read, as no other rule is but [NoLeader].
const StorageFault Rule = "storage_fault"

const (
	// fullFor outlasts the minute for which one burst shows as a trend.
	fullFor     = 90 * time.Second
	prefetchFor = time.Minute
	// From here a topic is as good as full, since its last bytes may never be taken.
	brimShare = 0.99
	// The largest topic is refused somewhat above the disk's floor.
	floorMargin = 1.1
)

// A rule has a test for each kind of subject that it is about. A test returns the
// alert's summary, or "" if the rule does not hold.
type rule struct {
	name     Rule
	severity Severity
	off      bool
	// wait is how long the rule must hold before it fires.
	wait   time.Duration
	broker func(*history.Snapshot) string
	topic  func(*history.Topic) string
	sub    func(*history.Sub) string
	// node is for each node in the leader's view, and self for the one that judges, in its own.
	node func(*weirv1.ClusterView, *weirv1.Node) string
	self func(*weirv1.ClusterView) string
	// unsure says that a subscription shows nothing either way.
	unsure func(*history.Sub) bool
}

// rules says the same as deploy/prometheus/rules.yaml.
func (t Thresholds) rules() []rule {
	return []rule{
		{name: StorageFault, severity: P0, broker: storageFault},
		{name: NoLeader, severity: P0, off: t.NoLeaderFor < 0, wait: t.NoLeaderFor, self: noLeader},
		{name: "full_soon", severity: P0, off: t.FullWithin < 0, wait: fullFor, broker: t.diskFullSoon, topic: t.capFullSoon},
		{name: "backlog_growing", severity: P0, off: t.Backlog < 0, wait: t.BacklogFor, sub: t.backlogGrowing},
		{name: "no_consumer", severity: P0, off: t.NoConsumerFor < 0, wait: t.NoConsumerFor, topic: noSubscription, sub: noConsumer},
		{name: "old_message", severity: P0, off: t.OldestReady < 0, sub: t.oldMessage},
		{name: NodeDown, severity: P1, off: t.NodeDownFor < 0, wait: t.NodeDownFor, node: nodeDown},
		{name: ReplicaBehind, severity: P1, off: t.ReplicaLag < 0, wait: t.ReplicaLagFor, node: t.replicaBehind},
		{name: LeaderChurn, severity: P1, off: t.LeaderChanges < 0, broker: t.leaderChurn},
		{name: "publishes_refused", severity: P1, off: t.Refused < 0, topic: t.refused},
		{name: "failures", severity: P1, off: t.FailureShare < 0, wait: t.FailuresFor, sub: t.failures, unsure: betweenOutcomes},
		{name: "blocked_message", severity: P1, off: t.OldestBlocked < 0, sub: t.blockedMessage},
		{name: "nearly_full", severity: P1, off: t.FullShare < 0, broker: t.diskNearlyFull, node: t.nodeNearlyFull, topic: t.capNearlyFull},
		{name: "consumer_churn", severity: P1, off: t.Churn < 0, sub: t.churn},
		{name: "pool_full", severity: P1, off: t.PoolFullFor < 0, wait: t.PoolFullFor, sub: poolFull},
		{name: "dead_letters", severity: P1, off: t.DeadLetters < 0, sub: t.deadLetters},
		{name: "slow_handlers", severity: P2, off: t.HandlerTime < 0, wait: t.HandlerTimeFor, sub: t.slowHandlers, unsure: betweenRuns},
		{name: "prefetch_waiting", severity: P2, off: t.Prefetched < 0, wait: prefetchFor, sub: t.prefetchWaiting},
		{name: "high_memory", severity: P2, off: t.MemoryBytes < 0, broker: t.highMemory},
	}
}

// Severities names every rule.
func Severities() map[Rule]Severity {
	all := map[Rule]Severity{}
	for _, r := range (Thresholds{}).rules() {
		all[r.name] = r.severity
	}
	return all
}

func storageFault(s *history.Snapshot) string {
	switch {
	case s.Local != nil && (!roster.Leads(s.Local) || errors.Is(s.Err, api.ErrUnavailable) || errors.Is(s.Err, api.ErrClosed)):
		return "" // It is a failover, or for the leader to say.
	case s.Err != nil:
		return fmt.Sprintf("It cannot store or be read: %v.", s.Err)
	case s.Broker.Reopened:
		return "It has opened its files again, as it does after a storage fault."
	}
	return ""
}

// A limit is a cap of a topic.
type limit struct {
	used, most int64
	trend      float64
	words      func(int64) string
}

// anyCap leaves alone a topic that drops its oldest, since that is meant to be full.
func anyCap(t *history.Topic, test func(limit) string) (summary string) {
	messages := func(n int64) string { return plain.Counted(n, "message") }
	for _, l := range [...]limit{{t.Messages, t.MaxMessages, t.MessagesTrend, messages}, {t.Bytes, t.MaxBytes, t.BytesTrend, size}} {
		if l.most > 0 && !t.DropsOldest {
			summary = cmp.Or(summary, test(l))
		}
	}
	return summary
}

// whenFull is "" unless room is used up within the threshold.
func (t Thresholds) whenFull(room, trend float64) string {
	switch {
	case room <= 0:
		return "is full"
	case room <= trend*t.FullWithin.Seconds():
		return "will be full in " + span(time.Duration(room/trend*float64(time.Second)))
	}
	return ""
}

func (t Thresholds) capFullSoon(topic *history.Topic) string {
	return anyCap(topic, func(l limit) string {
		if when := t.whenFull(brimShare*float64(l.most)-float64(l.used), l.trend); when != "" {
			return fmt.Sprintf("It %s: it holds %s, and its cap is %s.", when, l.words(l.used), l.words(l.most))
		}
		return ""
	})
}

func (t Thresholds) diskFullSoon(s *history.Snapshot) string {
	b := &s.Broker
	if when := t.whenFull(float64(b.DiskFree)-floorMargin*float64(b.DiskFloor), b.DiskTrend); when != "" && b.DiskBytes > 0 {
		return fmt.Sprintf("Its disk %s: %s is free, and publishes must leave %s.", when, size(b.DiskFree), size(b.DiskFloor))
	}
	return ""
}

func (t Thresholds) capNearlyFull(topic *history.Topic) string {
	return anyCap(topic, func(l limit) string {
		if share := float64(l.used) / float64(l.most); share >= t.FullShare {
			return fmt.Sprintf("It holds %s of its cap of %s.", percent(share), l.words(l.most))
		}
		return ""
	})
}

func (t Thresholds) diskNearlyFull(s *history.Snapshot) string {
	if s.Cluster != nil { // The leader's disk is that of a node.
		return ""
	}
	return t.volumeNearlyFull(s.Broker.DiskFree, s.Broker.DiskBytes)
}

func (t Thresholds) volumeNearlyFull(free, total int64) string {
	if share := float64(total-free) / float64(max(total, 1)); share >= t.FullShare {
		return fmt.Sprintf("Its disk is %s full, with %s free.", percent(share), size(free))
	}
	return ""
}

func (t Thresholds) backlogGrowing(s *history.Sub) string {
	if s.Backlog() <= t.Backlog || s.Trend <= 0 {
		return ""
	}
	return fmt.Sprintf("Its backlog is %s, and grows by %s a minute.", plain.Counted(s.Backlog(), "message"), humanize.Comma(max(int64(60*s.Trend), 1)))
}

func noSubscription(t *history.Topic) string {
	if t.Subscriptions > 0 || t.Messages <= t.Delayed {
		return ""
	}
	return fmt.Sprintf("It holds %s, and has no subscription.", plain.Counted(t.Messages, "message"))
}

func noConsumer(s *history.Sub) string {
	if s.Ready == 0 || s.Consumers > 0 || s.Pulled || s.Paused {
		return ""
	}
	return fmt.Sprintf("It has %s ready, and no consumer.", plain.Counted(s.Ready, "message"))
}

func (t Thresholds) oldMessage(s *history.Sub) string {
	if s.OldestReady <= t.OldestReady {
		return ""
	}
	return fmt.Sprintf("It has %s ready, and the oldest has waited %s.", plain.Counted(s.Ready, "message"), span(s.OldestReady))
}

// blockedMessage leaves to oldMessage a wait that the ready messages share.
func (t Thresholds) blockedMessage(s *history.Sub) string {
	if s.Blocked == 0 || s.Oldest-s.OldestReady <= t.OldestBlocked {
		return ""
	}
	return fmt.Sprintf("It has %s behind a gap in Seq, a key or an After, and its oldest has waited %s.", plain.Counted(s.Blocked, "message"), span(s.Oldest))
}

func (t Thresholds) refused(topic *history.Topic) string {
	if topic.Refused < t.Refused {
		return ""
	}
	return fmt.Sprintf("It has had no room for %s of the last minute's publishes.", humanize.Comma(topic.Refused))
}

func (t Thresholds) failures(s *history.Sub) string {
	outcomes := s.Lately.Acked + s.Lately.Failed
	if share := float64(s.Lately.Failed) / float64(max(outcomes, 1)); share > t.FailureShare {
		return fmt.Sprintf("%s of its last %s failed.", percent(share), plain.Counted(outcomes, "attempt"))
	}
	return ""
}

func betweenOutcomes(s *history.Sub) bool {
	return s.Lately.Acked+s.Lately.Failed == 0 && s.InFlight > 0
}

func (t Thresholds) churn(s *history.Sub) string {
	if perMinute := float64(s.Lately.Churn) / s.Lately.Span.Minutes(); perMinute > float64(t.Churn) {
		return fmt.Sprintf("Its consumers leave and come back %.0f times a minute.", perMinute)
	}
	return ""
}

func poolFull(s *history.Sub) string {
	if !s.PoolFull || s.Ready == 0 {
		return ""
	}
	return fmt.Sprintf("Its pool of %s is busy and cannot usefully grow, with %s ready.", plain.Counted(s.Workers, "worker"), plain.Counted(s.Ready, "message"))
}

func (t Thresholds) deadLetters(s *history.Sub) string {
	if s.Lately.Died < t.DeadLetters {
		return ""
	}
	return fmt.Sprintf("It has %s, and %s in all.", plain.Counted(s.Lately.Died, "new dead letter"), humanize.Comma(s.Dead))
}

func (t Thresholds) slowHandlers(s *history.Sub) string {
	if mean := s.Lately.RunTime / time.Duration(max(s.Lately.Runs, 1)); mean > t.HandlerTime {
		return fmt.Sprintf("Its handlers take %s on average.", span(mean))
	}
	return ""
}

func betweenRuns(s *history.Sub) bool { return s.Lately.Runs == 0 && s.InFlight > 0 }

func (t Thresholds) prefetchWaiting(s *history.Sub) string {
	if s.Prefetched <= t.Prefetched {
		return ""
	}
	return fmt.Sprintf("One of its consumers holds %s that no worker has started.", plain.Counted(s.Prefetched, "message"))
}

func (t Thresholds) highMemory(s *history.Snapshot) string {
	if s.Broker.Memory <= t.MemoryBytes {
		return ""
	}
	return fmt.Sprintf("Its process holds %s of memory, and the bound is %s.", size(s.Broker.Memory), size(t.MemoryBytes))
}

func size(bytes int64) string { return syntax.Size.Format(bytes) }

func percent(share float64) string { return humanize.FtoaWithDigits(100*share+1e-9, 1) + "%" }

func span(d time.Duration) string { return plain.Seconds(d.Seconds()) }

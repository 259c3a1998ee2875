// Package history is what monitoring remembers of a broker: its latest state, and
// each subscription's last hour. It has no clock or goroutine.
package history

import (
	"cmp"
	"slices"
	"strings"
	"time"

	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// Key names a subscription, or with no Subscription a topic. The zero Key is the whole broker.
type Key struct{ Topic, Subscription string }

// Compare orders keys by topic, and then by subscription.
func (k Key) Compare(other Key) int {
	return cmp.Or(strings.Compare(k.Topic, other.Topic), strings.Compare(k.Subscription, other.Subscription))
}

// A Snapshot is a broker at one moment. It is shared, and never changed.
type Snapshot struct {
	Time     time.Time
	Interval time.Duration // Until the next.
	// Err is why the broker could not be read. The rest is then from when it last could.
	Err    error
	Broker Broker
	// Cluster is the leader's view, and is nil for a single server. Local is the view
	// of the node that took the snapshot, if one did, and is fresh in spite of Err.
	Cluster, Local *weirv1.ClusterView
	// Topics and Subs are sorted, and leave out what is quiet: what holds nothing, has
	// no consumer, is not paused, and has done nothing lately.
	Topics []Topic
	Subs   []Sub
	// Quiet has the other subscriptions, and the other topics that have none. It is sorted.
	Quiet                []Key
	TopicCount, SubCount int
}

// Sub is nil for a subscription that is quiet or absent.
func (s *Snapshot) Sub(key Key) *Sub {
	if i, found := slices.BinarySearchFunc(s.Subs, key, func(sub Sub, key Key) int { return sub.Compare(key) }); found {
		return &s.Subs[i]
	}
	return nil
}

// Topic is nil for a topic that is quiet or absent.
func (s *Snapshot) Topic(name string) *Topic {
	if i, found := slices.BinarySearchFunc(s.Topics, name, func(t Topic, name string) int { return strings.Compare(t.Name, name) }); found {
		return &s.Topics[i]
	}
	return nil
}

// Broker is what all topics share. Here and below, "lately" is about the last
// minute, and a trend is growth in a second over that time.
type Broker struct {
	// DiskFloor is the part of DiskFree that publishes may not take.
	DiskBytes, DiskFree, DiskFloor int64
	DiskTrend                      float64 // Of the bytes in use, less the rise of retained messages, which make way when room is short.
	Memory                         int64   // What its process holds.
	Reopened                       bool    // Lately.
	Publish, Sync                  Quantiles
}

// Topic is a topic's part of a Snapshot.
type Topic struct {
	Name          string
	Subscriptions int
	// Messages and Bytes count against the caps, which are 0 for none.
	Messages, Bytes, Delayed  int64
	MaxMessages, MaxBytes     int64
	MessagesTrend, BytesTrend float64
	DropsOldest               bool
	WaitingPublishes          int64
	Refused                   int64 // Lately.
	PublishRate, ThrottleRate float64
}

// Sub is a subscription's part of a Snapshot. Rates and quantiles are since the snapshot before.
type Sub struct {
	Key
	Ready, InFlight, Delayed, Retrying, Blocked, Dead int64
	// Oldest is the age of the oldest message in the backlog, and OldestReady that of the oldest ready one.
	Oldest, OldestReady time.Duration
	// Pulled says that callers of Receive are about, who are consumers only while they wait.
	Paused, Outage, Pulled    bool
	InRate, AckRate, FailRate float64
	Trend                     float64 // Of the backlog.
	Wait, Handler             Quantiles
	Consumers                 int64
	// These add up the consumers that report, other than Prefetched, which is the most that one has waiting.
	Workers, MaxWorkers, Prefetched int64
	Busy                            float64
	PoolFull                        bool // Each has all its workers busy, and would gain nothing from more or may have no more.
	Lately                          Activity
}

// Backlog is what is due, and neither finished nor dead.
func (s *Sub) Backlog() int64 { return s.Ready + s.InFlight + s.Retrying + s.Blocked }

// Activity is what a subscription did in a span of time.
type Activity struct {
	Span                time.Duration
	Acked, Failed, Died int64
	// Churn is the consumers that came or those that went, whichever are fewer, so that scaling is none.
	Churn int64
	// Runs is the handlers that finished, and RunTime what they took together.
	Runs    int64
	RunTime time.Duration
}

// Quantiles are zero if nothing was timed.
type Quantiles struct{ P50, P95, P99 time.Duration }

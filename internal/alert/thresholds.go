package alert

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/roster"
)

// Thresholds has the fields of monitor.Thresholds, which says what they mean. That
// is no alias of this, since go doc would then hide them. The compiler keeps the two alike.
type Thresholds struct {
	Backlog        int64
	BacklogFor     time.Duration
	FullWithin     time.Duration
	NoConsumerFor  time.Duration
	OldestReady    time.Duration
	Refused        int64
	FailureShare   float64
	FailuresFor    time.Duration
	OldestBlocked  time.Duration
	FullShare      float64
	Churn          int64
	PoolFullFor    time.Duration
	DeadLetters    int64
	HandlerTime    time.Duration
	HandlerTimeFor time.Duration
	Prefetched     int64
	MemoryBytes    int64
	NoLeaderFor    time.Duration
	NodeDownFor    time.Duration
	ReplicaLag     time.Duration
	ReplicaLagFor  time.Duration
	LeaderChanges  int64
	ResolveAfter   time.Duration
}

func (t Thresholds) withDefaults() Thresholds {
	return Thresholds{
		Backlog: cmp.Or(t.Backlog, 10_000), BacklogFor: cmp.Or(t.BacklogFor, 5*time.Minute),
		FullWithin:    cmp.Or(t.FullWithin, 15*time.Minute),
		NoConsumerFor: cmp.Or(t.NoConsumerFor, 5*time.Minute),
		OldestReady:   cmp.Or(t.OldestReady, 15*time.Minute),
		Refused:       cmp.Or(t.Refused, 1),
		FailureShare:  cmp.Or(t.FailureShare, 0.05), FailuresFor: cmp.Or(t.FailuresFor, 5*time.Minute),
		OldestBlocked: cmp.Or(t.OldestBlocked, 15*time.Minute),
		FullShare:     cmp.Or(t.FullShare, 0.8),
		Churn:         cmp.Or(t.Churn, 5),
		PoolFullFor:   cmp.Or(t.PoolFullFor, 30*time.Second),
		DeadLetters:   cmp.Or(t.DeadLetters, 1),
		HandlerTime:   cmp.Or(t.HandlerTime, time.Second), HandlerTimeFor: cmp.Or(t.HandlerTimeFor, 5*time.Minute),
		Prefetched:  cmp.Or(t.Prefetched, 500),
		MemoryBytes: cmp.Or(t.MemoryBytes, 2<<30),
		NoLeaderFor: cmp.Or(t.NoLeaderFor, 15*time.Second),
		NodeDownFor: cmp.Or(t.NodeDownFor, time.Minute),
		ReplicaLag:  cmp.Or(t.ReplicaLag, roster.LongLag), ReplicaLagFor: cmp.Or(t.ReplicaLagFor, 5*time.Minute),
		LeaderChanges: cmp.Or(t.LeaderChanges, roster.UsualLeaderChanges),
		ResolveAfter:  cmp.Or(t.ResolveAfter, 2*time.Minute),
	}
}

func (t Thresholds) check() error {
	for _, share := range [...]struct {
		name  string
		value float64
	}{{"FailureShare", t.FailureShare}, {"FullShare", t.FullShare}} {
		if share.value >= 1 || math.IsNaN(share.value) {
			return fmt.Errorf("%w: the threshold %s is %v; it must be under 1, such as 0.05 for 5%%", api.ErrInvalid, share.name, share.value)
		}
	}
	return nil
}

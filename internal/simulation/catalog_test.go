package simulation

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// The topics. Features that would hide each other's failures are kept apart.
const (
	orders  = "orders"  // Keys, Seq, After and dedup. One subscription forwards all that it acks.
	shipped = "shipped" // What is forwarded.
	jobs    = "jobs"    // Priorities, delays, TTL, a cap, cancel, purge and seek.
	logs    = "logs"    // Async.
	samples = "samples" // Drops its oldest, and discards what expires.
	archive = "archive" // Not consumed until the end, so that its messages must be moved.
	scratch = "scratch" // Made and deleted, again and again.
)

type topic struct {
	name                  string
	async, lossy, ordered bool
	maxMessages           int64
	subs                  []*sub
	version               register
}

type sub struct {
	topic     *topic
	name      string
	forwards  bool
	standings []*standing
	version   register
	// seeking is set from the start of a seek until one is confirmed. Meanwhile
	// any message may be finished or reopened.
	seeking bool
	seeks   int
}

func (s *sub) String() string { return s.topic.name + "/" + s.name }

// register is the versions that some settings may have: the last confirmed,
// and those since whose outcome is unknown. Version 0 is that they do not exist.
type register []int64

func (r register) exists() bool { return !slices.Contains(r, 0) }

type catalog struct {
	topics      []*topic
	subs        []*sub
	scratch     register
	lastVersion int64
}

func newCatalog() catalog {
	c := catalog{scratch: register{0}}
	add := func(t *topic, subs ...string) {
		t.version = register{0}
		for _, name := range subs {
			t.subs = append(t.subs, &sub{topic: t, name: name, forwards: name == "relay", version: register{0}})
		}
		c.topics, c.subs = append(c.topics, t), append(c.subs, t.subs...)
	}
	add(&topic{name: orders, ordered: true}, "billing", "relay")
	add(&topic{name: shipped, maxMessages: 30}, "mail")
	add(&topic{name: jobs, maxMessages: 40}, "work", "replay")
	add(&topic{name: logs, async: true}, "store")
	add(&topic{name: samples, lossy: true, maxMessages: 8}, "plot")
	add(&topic{name: archive}, "keep")
	return c
}

func (c *catalog) topic(name string) *topic {
	return c.topics[slices.IndexFunc(c.topics, func(t *topic) bool { return t.name == name })]
}

// A version is kept in a limit that is never reached.
const (
	versionedBytes  = 1 << 40
	versionedRetain = 1000 * time.Hour
)

func (t *topic) settings(version int64, retain time.Duration) *weirv1.TopicSettings {
	return &weirv1.TopicSettings{
		MaxBytes:       new(versionedBytes + version),
		MaxMessages:    &t.maxMessages,
		FullWait:       durationpb.New([]time.Duration{0, -1, 20 * time.Millisecond}[version%3]),
		Retain:         durationpb.New(retain),
		DedupWindow:    durationpb.New(dedupWindow),
		Async:          &t.async,
		DropOldest:     &t.lossy,
		DiscardExpired: &t.lossy,
	}
}

func (s *sub) settings(version int64) *weirv1.SubscriptionSettings {
	tier := &weirv1.RetryTier{Attempts: 2, Min: durationpb.New(5 * time.Millisecond), Max: durationpb.New(time.Second)}
	return &weirv1.SubscriptionSettings{
		DeadRetain: durationpb.New(versionedRetain + time.Duration(version)*time.Second),
		Lease:      durationpb.New(2 * time.Second),
		Retry:      &weirv1.RetryPolicy{Tiers: []*weirv1.RetryTier{tier}},
		HoldKey:    &s.topic.ordered,
		Sticky:     new(version%4 == 0),
	}
}

func topicVersion(t *weirv1.Topic) int64 {
	return max(t.GetSettings().GetMaxBytes()-versionedBytes, 0)
}

func subVersion(s *weirv1.Subscription) int64 {
	return max(int64((s.GetSettings().GetDeadRetain().AsDuration()-versionedRetain)/time.Second), 0)
}

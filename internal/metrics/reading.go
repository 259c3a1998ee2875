package metrics

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/alert"
	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/history"
	"github.com/weirmq/weir/internal/roster"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// A reading is what one scrape shows.
type reading struct {
	began  time.Time
	err    error
	broker *weirv1.Broker
	topics shortlist[topic]
	subs   shortlist[sub]
	// all adds up the states of every subscription, listed or not.
	all history.Sub
	// retainedBytes is of every topic.
	retainedBytes int64
}

type topic struct {
	history.Topic
	described *weirv1.Topic
}

type sub struct {
	history.Sub
	described *weirv1.Subscription
}

// What earns a subject its series, the weightiest last. Being listed already counts, so that series do not come and go.
const (
	wasListed = 1 << iota
	isBusy
	hasAlert
)

func read(ctx context.Context, admin weirv1.AdminHandler, node roster.Source, limit int, last *reading, alerts []alert.Alert) *reading {
	merits := map[history.Key]int{}
	for _, key := range slices.Concat(last.topics.keys(), last.subs.keys()) {
		merits[key] |= wasListed
	}
	for _, a := range alerts {
		if a.Firing() {
			merits[a.Key] |= hasAlert
			merits[history.Key{Topic: a.Key.Topic}] |= hasAlert
		}
	}
	merit := func(key history.Key, idle bool) int {
		if idle {
			return merits[key]
		}
		return merits[key] | isBusy
	}

	r := &reading{began: time.Now()}
	r.topics.limit, r.subs.limit = limit, limit
	take := func(step *weirv1.DescribeResponse) {
		for _, described := range step.GetTopics() {
			t := topic{history.TopicOf(described), described}
			r.retainedBytes += described.GetRetainedBytes()
			idle := t.Idle() && described.GetPublishRate() == 0
			for _, d := range described.GetSubscriptions() {
				s := sub{history.SubOf(t.Name, d, step.GetTime().AsTime()), d}
				d.Attached, d.Settings, d.Errors, d.BusyKeys = nil, nil, nil, nil // They are large, and of no more use.
				r.subs.offer(s.Key, merit(s.Key, s.Idle()), s.Backlog()+s.Dead, s)
				r.include(&s.Sub)
				idle = idle && s.Idle()
			}
			key := history.Key{Topic: t.Name}
			described.Subscriptions = nil
			r.topics.offer(key, merit(key, idle), t.Messages, t)
		}
	}
	r.err = node.WhileLed(ctx, func(ctx context.Context) (err error) {
		r.broker, err = api.Survey(ctx, admin, take)
		return err
	})
	r.topics.trim()
	r.subs.trim()
	return r
}

func (r *reading) include(s *history.Sub) {
	r.all.Ready += s.Ready
	r.all.InFlight += s.InFlight
	r.all.Delayed += s.Delayed
	r.all.Retrying += s.Retrying
	r.all.Blocked += s.Blocked
	r.all.Dead += s.Dead
}

// A shortlist keeps those offered that have most merit, and among them the largest.
type shortlist[T any] struct {
	limit, offered int
	entries        []*entry[T]
	// bar is the last that made the list, once there have been too many.
	bar *standing
}

type standing struct {
	key   history.Key
	merit int
	size  int64
}

func (a *standing) compare(b *standing) int {
	return cmp.Or(b.merit-a.merit, cmp.Compare(b.size, a.size), a.key.Compare(b.key))
}

type entry[T any] struct {
	standing
	value T
}

func (l *shortlist[T]) offer(key history.Key, merit int, size int64, value T) {
	s := standing{key, merit, size}
	if l.offered++; l.bar != nil && s.compare(l.bar) > 0 {
		return
	}
	if l.entries = append(l.entries, &entry[T]{s, value}); len(l.entries) > 2*l.limit {
		l.trim()
	}
}

func (l *shortlist[T]) trim() {
	slices.SortFunc(l.entries, func(a, b *entry[T]) int { return a.compare(&b.standing) })
	if len(l.entries) > l.limit {
		l.entries, l.bar = slices.Delete(l.entries, l.limit, len(l.entries)), &l.entries[l.limit-1].standing
	}
}

func (l *shortlist[T]) unlisted() int { return l.offered - len(l.entries) }

func (l *shortlist[T]) keys() (keys []history.Key) {
	for _, e := range l.entries {
		keys = append(keys, e.key)
	}
	return keys
}

package sampler

import (
	"context"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/histogram"
	"github.com/weirmq/weir/internal/history"
	"github.com/weirmq/weir/internal/roster"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// maxTimed is how many subscriptions have their histograms kept, and so have quantiles.
const maxTimed = 5000

// A reader turns descriptions, which have totals, into snapshots, which have rates.
type reader struct {
	start       time.Time // Of the first good reading.
	before, now time.Duration
	// memos has only the subjects whose figures are not all zero.
	memos  map[history.Key]*memo
	broker memo
	timed  int
	// crowded says that a busy subscription went untimed, so that quiet ones must make room.
	crowded, wasCrowded bool
	last                *history.Snapshot
	termBegan           time.Time
}

type memo struct {
	window
	seen  time.Duration
	times *[2]histogram.Histogram
}

func newReader() *reader { return &reader{memos: map[history.Key]*memo{}, last: &history.Snapshot{}} }

func (r *reader) read(ctx context.Context, admin weirv1.AdminHandler, node roster.Source) *history.Snapshot {
	s := &history.Snapshot{
		Time: time.Now(), Topics: make([]history.Topic, 0, len(r.last.Topics)),
		Subs: make([]history.Sub, 0, len(r.last.Subs)), Quiet: make([]history.Key, 0, len(r.last.Quiet)),
	}
	if r.last.Time.IsZero() {
		r.start = s.Time
	}
	r.now, r.wasCrowded, r.crowded = s.Time.Sub(r.start), r.crowded, false
	var retainedBytes int64
	var broker *weirv1.Broker
	err := node.WhileLed(ctx, func(ctx context.Context) (err error) {
		broker, err = api.Survey(ctx, admin, func(step *weirv1.DescribeResponse) {
			r.noteTerm(step.GetBroker())
			for _, t := range step.GetTopics() {
				retainedBytes += t.GetRetainedBytes()
				r.readTopic(s, t, step.GetTime().AsTime())
			}
		})
		return err
	})
	if err != nil {
		stale := *r.last
		stale.Time, stale.Err = s.Time, err
		return &stale
	}
	r.readBroker(s, broker, retainedBytes)
	if r.now == 0 && s.Time.Sub(broker.GetStarted().AsTime()) < lately {
		r.rewindDeaths()
	}
	for key, m := range r.memos {
		if m.seen != r.now {
			r.untime(m)
			delete(r.memos, key)
		}
	}
	if slices.Equal(s.Quiet, r.last.Quiet) {
		s.Quiet = r.last.Quiet
	}
	r.before, r.last = r.now, s
	return s
}

// noteTerm makes news of all that a new leader has counted, since it counts from zero. A leader
// is reached across the network, and so is described in one step.
func (r *reader) noteTerm(leader *weirv1.Broker) {
	began := leader.GetStarted().AsTime()
	if leader.GetCluster() == nil || began.Equal(r.termBegan) {
		return
	}
	r.termBegan, r.broker = began, memo{}
	for key, m := range r.memos {
		if r.untime(m); key.Subscription == "" {
			m.last[refused] = 0
		} else {
			clear(m.last[failed:])
		}
	}
}

// rewindDeaths makes news of what has died since the broker opened, as a message does that crashed it.
func (r *reader) rewindDeaths() {
	for key, m := range r.memos {
		if key.Subscription != "" {
			m.last[died] = 0
		}
	}
}

// follow returns a subject's memo, which is nil if there is nothing to remember, and its latest change.
func (r *reader) follow(key history.Key, f figures) (*memo, figures) {
	m := r.memos[key]
	if m == nil {
		if f == (figures{}) {
			return nil, f
		}
		m = &memo{}
		r.memos[key] = m
	}
	return m, r.advance(m, f)
}

func (r *reader) advance(m *memo, f figures) figures {
	if m.seen = r.now; r.now == 0 {
		m.last = f
	}
	return m.advance(r.before, r.now, f)
}

func (r *reader) rate(n int64) float64 {
	return float64(n) / max(r.now-r.before, time.Millisecond).Seconds()
}

func (r *reader) readTopic(s *history.Snapshot, t *weirv1.Topic, clock time.Time) {
	topic, key := history.TopicOf(t), history.Key{Topic: t.GetName()}
	m, step := r.follow(key, figures{messages: topic.Messages, bytes: topic.Bytes, published: t.GetPublished(), refused: t.GetRefused()})
	stirred := m != nil && m.slices != nil
	if stirred {
		sum, span := m.lately(r.now)
		topic.MessagesTrend, topic.BytesTrend = float64(sum[messages])/span.Seconds(), float64(sum[bytes])/span.Seconds()
		topic.Refused, topic.PublishRate = sum[refused], r.rate(step[published])
	}
	if s.TopicCount++; stirred || !topic.Idle() {
		s.Topics = append(s.Topics, topic)
	} else if topic.Subscriptions == 0 {
		s.Quiet = append(s.Quiet, key)
	}
	for _, described := range t.GetSubscriptions() {
		sub := history.SubOf(topic.Name, described, clock)
		sub.InRate = topic.PublishRate
		if s.SubCount++; r.readSub(&sub, described) || step[published] > 0 || sub.Delayed > 0 {
			s.Subs = append(s.Subs, sub)
		} else {
			s.Quiet = append(s.Quiet, sub.Key)
		}
	}
}

// readSub adds what has changed, and reports whether the subscription is other than quiet.
func (r *reader) readSub(sub *history.Sub, described *weirv1.Subscription) bool {
	var wait, handler histogram.Histogram
	for _, p := range described.GetPriorities() {
		wait.Merge(histogram.FromProto(p.GetTimes().GetWait()))
		handler.Merge(histogram.Handling(p.GetTimes()))
	}
	totals := described.GetTotals()
	m, step := r.follow(sub.Key, figures{
		backlog: sub.Backlog(), acked: described.GetAcked(), failed: totals.GetFailures(), died: totals.GetDeadLetters(),
		attached: totals.GetAttaches(), detached: totals.GetDetaches(), runs: handler.Count(), runMicros: int64(handler.Seconds() * 1e6),
	})
	sub.Lately.Span = lately
	if m == nil {
		return !sub.Idle()
	}
	sum, span := m.lately(r.now)
	sub.AckRate, sub.FailRate, sub.Trend = r.rate(step[acked]), r.rate(step[failed]), float64(sum[backlog])/span.Seconds()
	sub.Lately = history.Activity{
		Span: span, Acked: sum[acked], Failed: sum[failed], Died: sum[died], Churn: min(sum[attached], sum[detached]),
		Runs: sum[runs], RunTime: time.Duration(sum[runMicros]) * time.Microsecond,
	}
	switch stirred := m.slices != nil; {
	case !stirred && r.wasCrowded || wait.Count()+handler.Count() == 0:
		r.untime(m)
	case m.times != nil:
		sub.Wait, sub.Handler = m.quantiles(wait, handler)
	case r.timed < maxTimed:
		r.timed, m.times = r.timed+1, new([2]histogram.Histogram)
		if w, h := m.quantiles(wait, handler); r.now > 0 && step[runs] == handler.Count() { // All that it has timed is new.
			sub.Wait, sub.Handler = w, h
		}
	default:
		r.crowded = r.crowded || stirred
	}
	return m.slices != nil || !sub.Idle()
}

func (r *reader) untime(m *memo) {
	if m.times != nil {
		r.timed, m.times = r.timed-1, nil
	}
}

// quantiles are of what two histograms have gained since the last call.
func (m *memo) quantiles(a, b histogram.Histogram) (history.Quantiles, history.Quantiles) {
	gained := func(now, before histogram.Histogram) history.Quantiles {
		if now.Count() == before.Count() {
			return history.Quantiles{}
		}
		h := now.Since(before)
		return history.Quantiles{P50: h.Quantile(0.5), P95: h.Quantile(0.95), P99: h.Quantile(0.99)}
	}
	before := *m.times
	*m.times = [2]histogram.Histogram{a, b}
	return gained(a, before[0]), gained(b, before[1])
}

func (r *reader) readBroker(s *history.Snapshot, b *weirv1.Broker, retainedBytes int64) {
	s.Broker = history.Broker{DiskBytes: b.GetDiskTotalBytes(), DiskFree: b.GetDiskFreeBytes(), DiskFloor: b.GetDiskFloorBytes(), Memory: b.GetMemoryBytes()}
	s.Cluster = b.GetCluster()
	m, f := &r.broker, figures{diskUsed: s.Broker.DiskBytes - s.Broker.DiskFree, retained: retainedBytes, opened: b.GetStarted().AsTime().UnixMicro()}
	if m.times == nil { // It is the first reading of this broker, or of this leader and its disk.
		m.last, m.times = f, new([2]histogram.Histogram)
	}
	r.advance(m, f)
	sum, span := m.lately(r.now)
	s.Broker.DiskTrend, s.Broker.Reopened = float64(sum[diskUsed]-max(sum[retained], 0))/span.Seconds(), sum[opened] > 0
	s.Broker.Publish, s.Broker.Sync = m.quantiles(histogram.FromProto(b.GetPublishTime()), histogram.FromProto(b.GetSyncTime()))
}

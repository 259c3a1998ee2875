package doctor

import (
	"cmp"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

const (
	// Rates come from the snapshots only if they span this long. Otherwise they are the broker's own.
	shortestSpan = 500 * time.Millisecond
	// Messages that wait less than noticeableLag are no backlog. Nor are those that wait
	// less than steadyLag, or twice a handler's time, while they are few and their number does not grow.
	noticeableLag, steadyLag = time.Second, 5 * time.Second
	// A backlog that will be gone within burstTime is a burst.
	burstTime = 10 * time.Minute
	// Nothing is foretold beyond this.
	horizon = 30 * 24 * time.Hour
)

// A sample is a subscription at one moment.
type sample struct {
	at    time.Time
	topic *weirv1.Topic
	sub   *weirv1.Subscription
}

// samplesOf leaves out what came before a restart of the broker, or before a subscription was made again.
func samplesOf(snapshots []*weirv1.DescribeResponse) map[name][]sample {
	all := map[name][]sample{}
	for _, snapshot := range sinceRestart(snapshots) {
		for _, t := range snapshot.GetTopics() {
			for _, s := range t.GetSubscriptions() {
				n := name{t.GetName(), s.GetName()}
				earlier, at := all[n], snapshot.GetTime().AsTime()
				if last := len(earlier) - 1; last >= 0 && (earlier[last].sub.GetAcked() > s.GetAcked() || earlier[last].at.After(at)) {
					earlier = nil
				}
				all[n] = append(earlier, sample{at, t, s})
			}
		}
	}
	return all
}

func sinceRestart(snapshots []*weirv1.DescribeResponse) []*weirv1.DescribeResponse {
	for i := len(snapshots) - 1; i > 0; i-- {
		if before, after := snapshots[i-1].GetBroker().GetStarted(), snapshots[i].GetBroker().GetStarted(); !before.AsTime().Equal(after.AsTime()) {
			return snapshots[i:]
		}
	}
	return snapshots
}

func (s sample) backlog() int64 {
	return s.sub.GetReady() + s.sub.GetInFlight() + s.sub.GetRetrying() + s.sub.GetBlocked()
}

// age is 0 for nil.
func (s sample) age(t *timestamppb.Timestamp) time.Duration {
	if t == nil {
		return 0
	}
	return max(s.at.Sub(t.AsTime()), 0)
}

// A chart is the facts of one subscription, over the span of its samples.
type chart struct {
	sample  // The last.
	first   sample
	samples []sample
	span    time.Duration
	disk    *disk
	crew    crew

	backlog int64
	// In messages a second. growth is that of the backlog, which dead letters and expiry also take from.
	in, out, growth float64
	// growing and drainSeconds are set only if the change is more than chance would make.
	growing      bool
	drainSeconds float64
	lag          time.Duration // Of the oldest message that waits for a consumer or for its key.
	noticeable   time.Duration // If set, in place of noticeableLag.
}

func newChart(samples []sample, d *disk) *chart {
	c := &chart{sample: samples[len(samples)-1], first: samples[0], samples: samples, disk: d}
	if c.span = c.at.Sub(c.first.at); c.span < shortestSpan {
		c.first, c.span = c.sample, 0
	}
	c.backlog, c.crew = c.sample.backlog(), crewOf(samples, c.first)
	for _, p := range c.sub.GetPriorities() {
		c.lag = max(c.lag, c.age(p.GetOldestReady()))
	}
	if c.blocked() {
		c.lag = max(c.lag, c.age(c.sub.GetOldest()))
	}
	c.measureTrend(c.first)
	// A backlog that came within the span is judged by what has become of it since its peak.
	peak := slices.MaxFunc(samples, func(a, b sample) int { return cmp.Compare(a.backlog(), b.backlog()) })
	if c.growing && c.lag <= c.span && c.at.Sub(peak.at) >= shortestSpan {
		c.measureTrend(peak)
	}
	return c
}

func (c *chart) measureTrend(from sample) {
	seconds := c.at.Sub(from.at).Seconds()
	if seconds > 0 {
		fellDue := func(t *weirv1.Topic) int64 { return t.GetPublished() - t.GetDelayed() }
		c.in = float64(max(fellDue(c.topic)-fellDue(from.topic), 0)) / seconds
		c.out = float64(c.sub.GetAcked()-from.sub.GetAcked()) / seconds
		c.growth = float64(c.backlog-from.backlog()) / seconds
	} else {
		const metered = 3 // The seconds that the broker's rates cover.
		c.in, c.out, seconds = c.topic.GetPublishRate(), c.sub.GetAckRate(), metered
		c.growth = c.in - c.out
	}
	if out, ok := c.steadyOut(seconds); ok {
		c.out, c.growth = out, c.in-out
	}
	change, chance := c.growth*seconds, max(2*math.Sqrt((c.in+c.out)*seconds), 3)
	c.growing, c.drainSeconds = change > chance, 0
	if change < -chance || change < 0 && c.in == 0 {
		c.drainSeconds = foretold(float64(c.backlog), -c.growth)
	}
}

// steadyOut is the rate by Little's law, for jobs so long that a count over some seconds would say little.
func (c *chart) steadyOut(seconds float64) (perSecond float64, ok bool) {
	each := c.crew.handling().Mean().Seconds()
	_, held := c.longestHeld()
	ok = each >= seconds/2 && held > 0 && held < c.hangsAfter() && c.failures() == 0 && c.sub.GetLimit() != weirv1.Limit_LIMIT_RATE
	return share(float64(c.sub.GetInFlight()), each), ok
}

// foretold is the seconds that an amount lasts at a rate, or 0 if that is not in sight.
func foretold(amount, rate float64) float64 {
	if amount <= 0 || rate <= 0 || amount/rate > horizon.Seconds() {
		return 0
	}
	return math.Ceil(amount / rate)
}

// rise is how much a total has risen over the span.
func (c *chart) rise(total func(*weirv1.Totals) int64) int64 {
	return max(total(c.sub.GetTotals())-total(c.first.sub.GetTotals()), 0)
}

func (c *chart) perSecond(n int64) float64 { return share(float64(n), c.span.Seconds()) }

// blocked reports whether most of the backlog waits for other messages.
func (c *chart) blocked() bool {
	n := c.sub.GetBlocked()
	return n > 0 && (2*n >= c.backlog || n >= 1000 && c.crew.hasRoom())
}

// pressed reports whether publishers are being slowed or refused.
func (c *chart) pressed() bool {
	return c.topic.GetWaitingPublishes() > 0 || c.topic.GetThrottleRate() > 0 || c.topic.GetRefused() > c.first.topic.GetRefused()
}

// behind reports whether there is a backlog to explain.
func (c *chart) behind() bool {
	if c.lag < cmp.Or(c.noticeable, noticeableLag) {
		return false
	}
	crowded := !slices.ContainsFunc(c.samples, func(s sample) bool { return s.sub.GetReady() <= 2*s.sub.GetInFlight() })
	return c.growing || crowded && c.lag >= 2*noticeableLag || c.pressed() || c.drainSeconds > 0 || c.lag >= max(steadyLag, 2*c.crew.handling().Quantile(0.5))
}

// fullSeconds is the time until the topic reaches a cap, or the disk its floor.
func (c *chart) fullSeconds() (least float64) {
	if !c.growing || c.lag < noticeableLag {
		return 0
	}
	t, rules := c.topic, c.topic.GetSettings()
	byteRate := c.growth * share(float64(t.GetBytes()), float64(t.GetMessages()))
	for _, seconds := range []float64{
		foretold(float64(rules.GetMaxMessages()-t.GetMessages()), c.growth),
		foretold(float64(rules.GetMaxBytes()-t.GetBytes()), byteRate),
		foretold(float64(c.disk.room()), byteRate),
	} {
		if seconds > 0 {
			least = min(cmp.Or(least, seconds), seconds)
		}
	}
	return least
}

// wantedRate would keep up with a fifth to spare, and clear the backlog as soon as a burst.
func (c *chart) wantedRate() float64 { return 1.2*c.in + float64(c.backlog)/burstTime.Seconds() }

// mostly reports whether something holds in at least half of the samples.
func (c *chart) mostly(holds func(*weirv1.Subscription) bool) bool {
	n := 0
	for _, s := range c.samples {
		n += b2i(holds(s.sub))
	}
	return 2*n >= len(c.samples)
}

// share is 0 of nothing.
func share(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return part / whole
}

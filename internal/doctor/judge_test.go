package doctor

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/weirmq/weir/internal/histogram"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

var epoch = time.Date(2030, 1, 31, 9, 0, 0, 0, time.UTC)

func times(d time.Duration, n int64) *weirv1.Histogram {
	var h histogram.Histogram
	h.Add(d, n)
	return h.Proto()
}

// A moment is a snapshot of one subscription, with one consumer, t seconds on.
type moment struct {
	*weirv1.DescribeResponse
	t        int64
	topic    *weirv1.Topic
	sub      *weirv1.Subscription
	consumer *weirv1.AttachedConsumer
	report   *weirv1.ConsumerReport
}

// newMoment has 20 workers of 100 ms each, all busy, that finish 200 a second of the 500 that come.
func newMoment(t int64) *moment {
	now := epoch.Add(time.Duration(t) * time.Second)
	handled := &weirv1.Times{Handler: times(100*time.Millisecond, 1000+200*t), Wait: times(time.Minute, 1000+200*t)}
	m := &moment{t: t, report: &weirv1.ConsumerReport{
		Workers: 20, MinWorkers: 1, MaxWorkers: 20, Busy: 20, Cpu: 0.55, Processors: 4, RoundTrip: durationpb.New(300 * time.Microsecond),
	}}
	m.consumer = &weirv1.AttachedConsumer{Name: "a", InFlight: 20, Window: 20, Report: m.report, Times: handled}
	m.sub = &weirv1.Subscription{
		Name: "billing", Settings: &weirv1.SubscriptionSettings{}, InFlight: 20, Totals: &weirv1.Totals{}, Attached: []*weirv1.AttachedConsumer{m.consumer},
		Oldest:     timestamppb.New(now.Add(-time.Minute)),
		Priorities: []*weirv1.Priority{{OldestReady: timestamppb.New(now.Add(-time.Minute)), Times: handled}},
	}
	m.topic = &weirv1.Topic{Name: "orders", Settings: &weirv1.TopicSettings{}, Subscriptions: []*weirv1.Subscription{m.sub}}
	m.DescribeResponse = &weirv1.DescribeResponse{Time: timestamppb.New(now), Topics: []*weirv1.Topic{m.topic}, Broker: &weirv1.Broker{
		Started: timestamppb.New(epoch.Add(-time.Hour)), SyncTime: times(400*time.Microsecond, 100*t), DiskTotalBytes: 1 << 40, DiskFreeBytes: 1 << 39, Processors: 2,
	}}
	m.flow(30_000, 500, 200)
	return m
}

func (m *moment) flow(ready, in, out int64) {
	m.topic.Published, m.sub.Acked, m.sub.Totals.Deliveries = in*m.t, out*m.t, out*m.t
	m.sub.Ready = ready + (in-out)*m.t
	m.topic.Messages, m.sub.Priorities[0].Ready = m.sub.GetReady(), m.sub.GetReady()
}

func (m *moment) keepUp() {
	m.flow(0, 200, 200)
	m.sub.Priorities[0].OldestReady, m.sub.Oldest = nil, nil
}

func (m *moment) at(activity weirv1.Activity, workers int64) {
	m.report.Inquired = true
	m.report.Sites = append(m.report.Sites, &weirv1.Site{Function: "billing.saveOrder", File: "billing/save.go", Line: 42, Activity: activity, Workers: workers})
}

func (m *moment) fail(failures, repeats, recoveries int64) {
	t := m.sub.GetTotals()
	t.Failures, t.RepeatFailures, t.Recoveries = failures*m.t, repeats*m.t, recoveries*m.t
	m.sub.Errors = []*weirv1.ErrorCount{{Error: "no", Count: t.GetFailures(), Last: m.GetTime(), Id: 7}}
}

func (m *moment) block(k *weirv1.BusyKey) {
	m.sub.Ready, m.sub.Blocked, k.Waiting = 0, m.sub.GetReady(), m.sub.GetReady()
	m.sub.BusyKeys, m.report.Busy = []*weirv1.BusyKey{k}, 1
}

func snapshots(change func(*moment)) (all []*weirv1.DescribeResponse) {
	for _, t := range []int64{10, 14} {
		m := newMoment(t)
		change(m)
		all = append(all, m.DescribeResponse)
	}
	return all
}

var cases = map[string]struct {
	change func(*moment)
	want   Cause
	says   string
}{
	"keeping up":  {(*moment).keepUp, Healthy, "is healthy: 0 waiting; 200/s in, 200/s out"},
	"few workers": {func(*moment) {}, TooFewWorkers, "weir sub set orders billing --workers 1-66"},
	"serial": {func(m *moment) {
		m.report.Workers, m.report.MaxWorkers, m.report.Busy = 1, 1, 1
	}, TooFewWorkers, "Workers(1, 1) keeps messages in order"},
	"stage":         {func(m *moment) { m.at(weirv1.Activity_ACTIVITY_STAGE, 20) }, TooFewWorkers, "Widen that Stage"},
	"no reports":    {func(m *moment) { m.consumer.Report = nil }, TooFewWorkers, "Handle 66 at once"},
	"idle workers":  {func(m *moment) { m.report.Busy = 2 }, Unknown, "cannot tell"},
	"growing pool":  {func(m *moment) { m.report.MaxWorkers = 256 }, Unknown, "still trying"},
	"burst":         {func(m *moment) { m.flow(12_000, 100, 200) }, Burst, "caught up in 107 s"},
	"endless burst": {func(m *moment) { m.flow(3_000_000, 100, 200) }, TooFewWorkers, "clear in 8 h"},
	"long jobs": {func(m *moment) {
		m.flow(120, 0, 0)
		m.consumer.Times.Handler, m.consumer.LongestHeld = times(20*time.Second, 40), durationpb.New(15*time.Second)
	}, Burst, "0/s in, 1/s out; clear in 2.3 min"},
	"slow growth": {func(m *moment) {
		m.flow(400, 205, 200)
		m.sub.Priorities[0].OldestReady = timestamppb.New(m.GetTime().AsTime().Add(-3 * time.Second))
	}, TooFewWorkers, "is behind"},
	"paused":          {func(m *moment) { m.sub.Settings.Paused = new(true) }, Paused, "weir sub resume orders billing"},
	"nobody":          {func(m *moment) { m.sub.Attached = nil }, NoConsumer, "No consumer is attached"},
	"silent":          {func(m *moment) { m.consumer.Silent = true }, NoConsumer, "have said nothing"},
	"no subscription": {func(m *moment) { m.topic.Subscriptions = nil }, NoConsumer, "orders has 34,200 waiting and no subscription"},
	"churn": {func(m *moment) {
		m.sub.Attached, m.sub.ShortLived, m.sub.Totals.Losses, m.sub.Totals.Detaches = nil, 9, 9, 9
	}, Churn, "out-of-memory"},
	"rate": {func(m *moment) { m.sub.Limit, m.sub.Settings.Rate = weirv1.Limit_LIMIT_RATE, new(200.0) }, RateLimit, "--rate 658"},
	"in flight": {func(m *moment) {
		m.sub.Limit, m.sub.Settings.MaxInFlight = weirv1.Limit_LIMIT_MAX_IN_FLIGHT, new(int64(20))
	}, RateLimit, "--max-in-flight 66"},
	"forwards": {func(m *moment) {
		m.sub.Limit, m.sub.FullTopics = weirv1.Limit_LIMIT_FULL_TOPIC, []string{"invoices"}
	}, FullTopic, "weir doctor invoices"},
	"pool figures": {func(m *moment) {
		m.report.Database = &weirv1.DatabasePool{MaxOpen: 5, InUse: 5, Waiting: 15}
	}, Database, "5 of the pool's 5 connections"},
	"brisk calls": {func(m *moment) { m.at(weirv1.Activity_ACTIVITY_NETWORK, 20) }, TooFewWorkers, "waiting for the network"},
	"limited calls": {func(m *moment) {
		m.at(weirv1.Activity_ACTIVITY_NETWORK, 20)
		m.report.DownstreamLimited = true
	}, Network, "finished no more"},
	"limited, with no inquiry": {func(m *moment) { m.report.DownstreamLimited = true }, Downstream, "weir doctor orders billing"},
	"lock":                     {func(m *moment) { m.at(weirv1.Activity_ACTIVITY_LOCK, 19) }, Lock, "waiting for a lock at billing.saveOrder"},
	"cpu": {func(m *moment) {
		m.at(weirv1.Activity_ACTIVITY_RUNNING, 20)
		m.report.Cpu, m.report.Gc = 1, 0.4
	}, CPU, "Run 4 replicas"},
	"broker's cpu": {func(m *moment) { m.report.Busy, m.Broker.CpuSeconds = 2, 2*float64(m.t) }, CPU, "The broker's process uses 100%"},
	"many workers": {func(m *moment) {
		m.report.MinWorkers, m.report.BestWorkers, m.report.BestRate = 20, 5, 600
	}, TooManyWorkers, "20 finish 200/s, where 5 finished 600/s"},
	"hung": {func(m *moment) {
		m.flow(30_000, 500, 0)
		m.consumer.LongestHeld = durationpb.New(time.Minute)
	}, Hung, "--timeout 30s"},
	"slow link": {func(m *moment) { m.report.Busy, m.report.RoundTrip = 4, durationpb.New(time.Second/2) }, SlowLink, "takes 500 ms"},
	"slow consumer": {func(m *moment) {
		m.sub.Attached = append(m.sub.Attached, &weirv1.AttachedConsumer{Name: "b", Times: &weirv1.Times{Held: times(time.Second, 10*m.t)}})
	}, SlowConsumer, `"b"`},
	"breaker":       {func(m *moment) { m.sub.Outage = &weirv1.Outage{Since: timestamppb.New(epoch)} }, Outage, "open for 14 s"},
	"only retries":  {func(m *moment) { m.flow(30_000, 500, 0); m.fail(50, 50, 0) }, Outage, "weir sub pause"},
	"storm":         {func(m *moment) { m.fail(200, 100, 100) }, RetryStorm, "50% of retries succeed"},
	"poison":        {func(m *moment) { m.keepUp(); m.fail(8, 6, 0) }, Poison, "weir trace orders 7"},
	"poison left":   {func(m *moment) { m.keepUp(); m.flow(0, 0, 0); m.fail(8, 8, 0) }, Poison, "fail every time"},
	"rare failures": {func(m *moment) { m.keepUp(); m.fail(2, 0, 2) }, Healthy, ""},
	"hot key":       {func(m *moment) { m.block(&weirv1.BusyKey{Id: uint64(m.t), State: weirv1.State_STATE_IN_FLIGHT}) }, HotKey, "the key of message 14"},
	"stuck key": {func(m *moment) {
		m.block(&weirv1.BusyKey{Id: 7, State: weirv1.State_STATE_DEAD, Key: []byte("k")})
	}, StuckKey, "weir dead redrive orders billing 7"},
	"missing seq": {func(m *moment) { m.block(&weirv1.BusyKey{}); m.sub.BusyKeys = nil }, StuckKey, "--gap-timeout"},
	"starved": {func(m *moment) {
		low := &weirv1.Priority{Ready: 900, OldestReady: timestamppb.New(epoch)}
		m.sub.Priorities[0].Priority, m.sub.Priorities = 5, append(m.sub.Priorities, low)
	}, StarvedPriority, "Priority 0 is starved"},
	"slow disk":    {func(m *moment) { m.keepUp(); m.Broker.SyncTime = times(time.Second/4, 4*m.t) }, SlowDisk, "every publish and ack"},
	"hanging disk": {func(m *moment) { m.report.Busy, m.Broker.WritingFor = 0, durationpb.New(9*time.Second) }, SlowDisk, "not returned for 9 s"},
	"full disk":    {func(m *moment) { m.Broker.DiskFreeBytes, m.Broker.DiskFloorBytes = 6<<30, 5<<30 }, FullDisk, "6.0 GiB free"},
	"fault":        {func(m *moment) { m.Topics, m.Broker = nil, &weirv1.Broker{Fault: "EIO"} }, StorageFault, "EIO"},
}

func TestFirstFindings(t *testing.T) {
	for name, tc := range cases {
		given := snapshots(tc.change)
		kept := proto.CloneOf(given[1])
		d := Judge(given...)[0]
		if d.Findings[0].Cause != tc.want || !strings.Contains(d.String(), tc.says) {
			t.Errorf("%s: want %s and %q, got %s:\n%s", name, tc.want, tc.says, d.Findings[0].Cause, d)
		}
		if fault := !slices.Contains([]Cause{Healthy, Burst, Unknown}, tc.want); fault != (d.Severity == Fault) {
			t.Errorf("%s: the severity is %s", name, d.Severity)
		}
		if !proto.Equal(kept, given[1]) {
			t.Errorf("%s: a snapshot was changed", name)
		}
	}
}

func TestText(t *testing.T) {
	d := Judge(snapshots(func(m *moment) {
		m.flow(505_084, 500, 6)
		m.topic.Settings.MaxMessages = new(int64(927_000))
		m.at(weirv1.Activity_ACTIVITY_DATABASE_POOL, 19)
		m.at(weirv1.Activity_ACTIVITY_DATABASE, 1)
	})...)[0]
	const want = `orders/billing is falling behind: 512,000 waiting; 500/s in, 6/s out; full in 14 min.
Cause: 20 of 20 workers are busy, 19 of them waiting for a database connection at billing.saveOrder (billing/save.go:42). More workers will not help.
  - Messages take 98 ms (p95 98 ms, p99 98 ms).
Do: Batch the writes with ConsumeBatch, or raise the database's pool.
Ruled out: broker disk (sync p99 0.4 ms), link to the broker (0.3 ms), CPU (45% idle), failures (0%), keys, rate limits.`
	if d.String() != want {
		t.Errorf("got:\n%s", d)
	}
}

func TestCountsFromBeforeARestartAreLeftOut(t *testing.T) {
	given := snapshots(func(m *moment) {
		m.topic.PublishRate, m.sub.AckRate = 70, 30
		m.Broker.Started = m.GetTime()
	})
	if d := Judge(given...)[0]; d.InRate != 70 || d.OutRate != 30 {
		t.Errorf("got %s", d.Headline)
	}
}

func TestCommandsKeepNamesAsText(t *testing.T) {
	for name, want := range map[string]string{
		"订单.v2":          `weir sub set 订单.v2 s --rate 5`,
		"$(rm -r x) `y`": "weir sub set '$(rm -r x) `y`' s --rate 5",
		"it's":           `weir sub set 'it'\''s' s --rate 5`,
		"~*":             `weir sub set '~*' s --rate 5`,
		"--yes":          `weir sub set --rate 5 -- --yes s`,
	} {
		if got := command("sub set", []string{name, "s"}, "--rate", "5"); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// scramble gives every text terminal escapes, and some numbers odd values.
func scramble(m protoreflect.Message, random *rand.Rand) {
	const hostile = "\x1b[2J\u009b\u202e\r\n%d"
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		f, odd := fields.Get(i), []int64{0, -1, 1, 1 << 39}[random.IntN(4)]
		switch {
		case f.IsList():
			for i := 0; f.Message() != nil && i < m.Get(f).List().Len(); i++ {
				scramble(m.Get(f).List().Get(i).Message(), random)
			}
		case f.Kind() == protoreflect.StringKind:
			m.Set(f, protoreflect.ValueOfString(hostile))
		case f.Kind() == protoreflect.BytesKind:
			m.Set(f, protoreflect.ValueOfBytes([]byte(hostile+"\xff")))
		case f.Message() != nil && m.Has(f):
			if scramble(m.Get(f).Message(), random); random.IntN(30) == 0 {
				m.Clear(f)
			}
		case random.IntN(15) > 0:
		case f.Kind() == protoreflect.Int64Kind:
			m.Set(f, protoreflect.ValueOfInt64(odd))
		case f.Kind() == protoreflect.DoubleKind:
			m.Set(f, protoreflect.ValueOfFloat64(float64(odd)))
		}
	}
}

func TestAnySnapshotGivesTextThatIsSafe(t *testing.T) {
	for name, tc := range cases {
		for seed := range uint64(50) {
			random, given := rand.New(rand.NewPCG(seed, 0)), snapshots(tc.change)
			for _, s := range given {
				if scramble(s.ProtoReflect(), random); s.GetBroker() != nil && name != "fault" {
					s.Broker.Fault = ""
				}
			}
			for _, d := range Judge(given...) {
				text := d.String()
				if _, err := json.Marshal(d); err != nil || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) ||
					slices.ContainsFunc([]string{"\n%d", "%!", "NaN", "Inf"}, func(bad string) bool { return strings.Contains(text, bad) }) {
					t.Fatalf("%s, seed %d: %v in %q", name, seed, err, text)
				}
			}
		}
	}
}

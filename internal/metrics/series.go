package metrics

import (
	"math"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weirmq/weir/internal/alert"
	"github.com/weirmq/weir/internal/histogram"
	"github.com/weirmq/weir/internal/history"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// A family is the series of one name.
type family struct {
	desc   *prometheus.Desc
	kind   prometheus.ValueType
	bounds []float64 // Of a histogram.
}

func gauge(name, help string, labels ...string) family {
	return family{desc: prometheus.NewDesc("weir_"+name, help, labels, nil), kind: prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) family {
	f := gauge(name+"_total", help, labels...)
	f.kind = prometheus.CounterValue
	return f
}

// timing has buckets that end at powers of two of a second, as the broker's own do, so they are exact.
func timing(name, help string, leastPower, mostPower, step int, labels ...string) family {
	f := gauge(name+"_seconds", help, labels...)
	for power := leastPower; power <= mostPower; power += step {
		f.bounds = append(f.bounds, math.Ldexp(1, power))
	}
	return f
}

var (
	ofTopic, ofSub = []string{"topic"}, []string{"topic", "subscription"}
	ofPriority     = []string{"topic", "subscription", "priority"}

	storageFault = gauge("storage_fault", "1 while the broker cannot store or be read.")
	opened       = gauge("opened_timestamp_seconds", "When the broker last opened its files, as it does at its start and after a storage fault.")
	diskSize     = gauge("disk_size_bytes", "The size of the volume that holds the data.")
	diskFree     = gauge("disk_free_bytes", "Free space on that volume.")
	diskFloor    = gauge("disk_floor_bytes", "The free space that publishes must leave.")
	logBytes     = gauge("log_bytes", "What the log of messages takes on disk.")
	retained     = gauge("retained_bytes", "Bytes of finished messages that are kept, over all topics.")
	memory       = gauge("memory_bytes", "Memory that the broker's process holds.")
	publishTime  = timing("publish", "Time from a publish's arrival to its answer, with any wait for room.", -14, 3, 1)
	syncTime     = timing("sync", "Time to write to the log and sync it.", -14, 3, 1)
	topicCount   = gauge("topics", "Topics, listed or not.")
	subCount     = gauge("subscriptions", "Subscriptions, listed or not.")
	unlisted     = gauge("unlisted", "Topics, subscriptions and subscriptions' priorities that have no series, being over the limit.", "kind")
	allMessages  = gauge("all_messages", "Messages in each state, over all subscriptions, listed or not.", "state")
	alertsFiring = gauge("alerts_firing", "The broker's own alerts that fire.", "rule", "severity")

	topicMessages    = gauge("topic_messages", "Messages that count against the topic's cap.", ofTopic...)
	topicBytes       = gauge("topic_bytes", "Bytes that count against the topic's cap.", ofTopic...)
	topicMaxMessages = gauge("topic_max_messages", "The cap on messages, if there is one, and whether publishes wait or the oldest drop.", "topic", "when_full")
	topicMaxBytes    = gauge("topic_max_bytes", "The cap on bytes, if there is one, and whether publishes wait or the oldest drop.", "topic", "when_full")
	topicDelayed     = gauge("topic_delayed_messages", "Messages that are not yet due.", ofTopic...)
	topicRetained    = gauge("topic_retained_bytes", "Bytes of finished messages that are kept.", ofTopic...)
	topicSubs        = gauge("topic_subscriptions", "The topic's subscriptions.", ofTopic...)
	topicWaiting     = gauge("topic_waiting_publishes", "Publishes that wait for room or for the throttle.", ofTopic...)
	topicThrottle    = gauge("topic_throttle_rate", "Messages a second that the throttle lets in, or 0 while it is lifted.", ofTopic...)
	topicPublished   = counter("topic_published", "Messages stored.", ofTopic...)
	topicRefused     = counter("topic_refused", "Publishes refused for want of room.", ofTopic...)
	topicDropped     = counter("topic_dropped", "Messages dropped to make room.", ofTopic...)
	topicMarked      = counter("topic_marked", "Messages that the latest test to publish here has marked as its own.", "topic", "test")

	messages     = gauge("messages", "Messages in each state.", "topic", "subscription", "state")
	backlog      = gauge("backlog_messages", "Messages that are due, and neither finished nor dead.", ofSub...)
	oldest       = gauge("oldest_age_seconds", "How long the oldest message of the backlog has been due.", ofSub...)
	oldestReady  = gauge("oldest_ready_age_seconds", "How long the oldest ready message has been due.", ofSub...)
	delivered    = counter("delivered", "Hand-outs to consumers, repeats included.", ofSub...)
	acked        = counter("acked", "Messages finished by an ack.", ofSub...)
	failed       = counter("failed", "Attempts that failed.", ofSub...)
	deadLettered = counter("dead_letters", "Messages that became dead letters.", ofSub...)
	paused       = gauge("paused", "1 while the subscription is paused.", ofSub...)
	breakerOpen  = gauge("breaker_open", "1 while the breaker sees an outage.", ofSub...)
	consumers    = gauge("consumers", "Consumers that are attached and not silent, and at least 1 while callers of Receive are about.", ofSub...)
	attaches     = counter("consumer_attaches", "Consumers that came.", ofSub...)
	detaches     = counter("consumer_detaches", "Consumers that went.", ofSub...)
	workers      = gauge("workers", "Workers of the consumers that report.", ofSub...)
	busyWorkers  = gauge("busy_workers", "Those of them that have a job, on average.", ofSub...)
	maxWorkers   = gauge("max_workers", "The most that they may grow to.", ofSub...)
	poolFull     = gauge("pool_full", "1 while every worker is busy, and more are not allowed or would not help.", ofSub...)
	prefetched   = gauge("prefetched_messages", "The most messages that one consumer holds and has not started, beyond one batch.", ofSub...)
	waitTime     = timing("wait", "Time from falling due to the first hand-out.", -10, 12, 2, ofPriority...)
	handlerTime  = timing("handler", "Time in the handler or, for consumers that do not report, from hand-out to outcome.", -10, 6, 1, ofPriority...)
)

// An emitter sends series that share their first labels.
type emitter struct {
	out    chan<- prometheus.Metric
	labels []string
}

func (e emitter) with(labels ...string) emitter {
	return emitter{e.out, append(e.labels[:len(e.labels):len(e.labels)], labels...)}
}

func (e emitter) send(m prometheus.Metric, err error) {
	if err == nil { // Or a label is not UTF-8, and the rest of the scrape is worth more than saying so.
		e.out <- m
	}
}

func (e emitter) number(f family, value float64) {
	e.send(prometheus.NewConstMetric(f.desc, f.kind, value, e.labels...))
}

func (e emitter) count(f family, n int64) { e.number(f, float64(n)) }

func (e emitter) flag(f family, on bool) {
	if on {
		e.count(f, 1)
	} else {
		e.count(f, 0)
	}
}

func (e emitter) times(f family, h histogram.Histogram) {
	buckets := make(map[float64]uint64, len(f.bounds))
	for _, bound := range f.bounds {
		buckets[bound] = uint64(h.AtMost(time.Duration(bound * float64(time.Second))))
	}
	e.send(prometheus.NewConstHistogram(f.desc, uint64(h.Count()), h.Seconds(), buckets, e.labels...))
}

func (e emitter) states(f family, s *history.Sub) {
	e.with("ready").count(f, s.Ready)
	e.with("in_flight").count(f, s.InFlight)
	e.with("delayed").count(f, s.Delayed)
	e.with("retrying").count(f, s.Retrying)
	e.with("blocked").count(f, s.Blocked)
	e.with("dead").count(f, s.Dead)
}

func (r *reading) emit(out chan<- prometheus.Metric) {
	e, b := emitter{out: out}, r.broker
	e.flag(storageFault, r.err != nil)
	if b.GetDiskTotalBytes() > 0 {
		e.count(diskSize, b.GetDiskTotalBytes())
		e.count(diskFree, b.GetDiskFreeBytes())
		e.count(diskFloor, b.GetDiskFloorBytes())
	}
	if b != nil {
		e.count(memory, b.GetMemoryBytes())
	}
	if r.err != nil { // A zero would be taken for a figure.
		return
	}
	if b.GetCluster() == nil { // Each term would look like a fault.
		e.count(opened, b.GetStarted().GetSeconds())
	}
	e.count(logBytes, b.GetDiskUsedBytes())
	e.count(retained, r.retainedBytes)
	e.times(publishTime, histogram.FromProto(b.GetPublishTime()))
	e.times(syncTime, histogram.FromProto(b.GetSyncTime()))
	e.count(topicCount, int64(r.topics.offered))
	e.count(subCount, int64(r.subs.offered))
	e.states(allMessages, &r.all)
	for _, t := range r.topics.entries {
		e.with(t.key.Topic).topic(&t.value)
	}
	priorities := 0
	for _, s := range r.subs.entries {
		e := e.with(s.key.Topic, s.key.Subscription)
		e.sub(&s.value)
		for _, p := range s.value.described.GetPriorities() {
			if p.GetTimes() == nil {
				continue
			}
			if priorities++; priorities <= r.subs.limit {
				e.priority(p)
			}
		}
	}
	e.with("topic").count(unlisted, int64(r.topics.unlisted()))
	e.with("subscription").count(unlisted, int64(r.subs.unlisted()))
	e.with("priority").count(unlisted, int64(max(priorities-r.subs.limit, 0)))
}

func (e emitter) topic(t *topic) {
	e.count(topicMessages, t.Messages)
	e.count(topicBytes, t.Bytes)
	capped := e.with("wait")
	if t.DropsOldest {
		capped = e.with("drop")
	}
	if t.MaxMessages > 0 {
		capped.count(topicMaxMessages, t.MaxMessages)
	}
	if t.MaxBytes > 0 {
		capped.count(topicMaxBytes, t.MaxBytes)
	}
	e.count(topicDelayed, t.Delayed)
	e.count(topicRetained, t.described.GetRetainedBytes())
	e.count(topicSubs, int64(t.Subscriptions))
	e.count(topicWaiting, t.WaitingPublishes)
	e.number(topicThrottle, t.ThrottleRate)
	e.count(topicPublished, t.described.GetPublished())
	e.count(topicRefused, t.described.GetRefused())
	e.count(topicDropped, t.described.GetDropped())
	if test := t.described.GetTest(); test != "" {
		e.with(test).count(topicMarked, t.described.GetMarked())
	}
}

func (e emitter) sub(s *sub) {
	totals := s.described.GetTotals()
	e.states(messages, &s.Sub)
	e.count(backlog, s.Backlog())
	e.number(oldest, s.Oldest.Seconds())
	e.number(oldestReady, s.OldestReady.Seconds())
	e.count(delivered, totals.GetDeliveries())
	e.count(acked, s.described.GetAcked())
	e.count(failed, totals.GetFailures())
	e.count(deadLettered, totals.GetDeadLetters())
	e.flag(paused, s.Paused)
	e.flag(breakerOpen, s.Outage)
	if s.Consumers > 0 {
		e.count(consumers, s.Consumers)
	} else {
		e.flag(consumers, s.Pulled)
	}
	e.count(attaches, totals.GetAttaches())
	e.count(detaches, totals.GetDetaches())
	e.count(workers, s.Workers)
	e.number(busyWorkers, s.Busy)
	e.count(maxWorkers, s.MaxWorkers)
	e.flag(poolFull, s.PoolFull)
	e.count(prefetched, s.Prefetched)
}

func (e emitter) priority(p *weirv1.Priority) {
	e = e.with(strconv.Itoa(int(p.GetPriority())))
	e.times(waitTime, histogram.FromProto(p.GetTimes().GetWait()))
	e.times(handlerTime, histogram.Handling(p.GetTimes()))
}

func emitAlerts(out chan<- prometheus.Metric, alerts []alert.Alert, shown func(alert.Rule) bool) {
	firing := map[alert.Rule]int64{}
	for _, a := range alerts {
		if a.Firing() {
			firing[a.Rule]++
		}
	}
	for rule, severity := range alert.Severities() {
		if shown(rule) {
			emitter{out, []string{string(rule), severity.String()}}.count(alertsFiring, firing[rule])
		}
	}
}

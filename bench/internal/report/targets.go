package report

import (
	"slices"

	"github.com/weirmq/weir/bench/internal/peer"
)

// table is a set of figures that are shown together.
type table struct {
	title   string
	base    string // What the figures' base workloads are, to head a column.
	rows    []figure
	subject string // The weir that the targets are for.
}

// figure is one metric of one workload.
type figure struct {
	title            string
	workload, metric string
	// base, if set, is the workload that ratios compare with, in place of its own.
	base string
	// targets are weir's. Meeting any one of them is enough.
	targets []target
}

// basis is what weir's figure is divided by.
type basis int

const (
	absolute basis = iota
	ofValkey
	ofRabbit
	ofNATS // Its cluster.
	ofRaw
	ofBase // weir's own figure in the base workload.
)

type relation string

const (
	atLeast relation = "≥"
	atMost  relation = "≤"
	under   relation = "<"
)

type target struct {
	relation relation
	limit    float64
	basis    basis
}

func (t target) met(v float64) bool {
	switch t.relation {
	case atLeast:
		return v >= t.limit
	case atMost:
		return v <= t.limit
	}
	return v < t.limit
}

func want(r relation, limit float64, b basis) []target { return []target{{r, limit, b}} }

const rate = "msg_per_s"

var tables = []table{
	{"Throughput and latency", "", []figure{
		{"w1: 1 waiting publisher, msg/s", "w1", rate, "", []target{{atLeast, 1.8, ofValkey}, {atLeast, 0.8, ofRaw}}},
		{"w2: 64 waiting publishers, msg/s", "w2", rate, "", want(atLeast, 3, ofValkey)},
		{"w3: batches, msg/s", "w3", rate, "", want(atLeast, 5, ofValkey)},
		{"w4: drain, msg/s", "w3", "drain_msg_per_s", "", want(atLeast, 5, ofValkey)},
		{"w5: end to end, msg/s", "w5", rate, "", want(atLeast, 5, ofValkey)},
		{"w5 with 4 KiB, msg/s", "w5-4k", rate, "", want(atLeast, 3, ofValkey)},
		{"w6: p50 at 10,000 msg/s, ms", "w6", "p50_ms", "", want(atMost, 0.5, ofValkey)},
		{"w6: p99 at 10,000 msg/s, ms", "w6", "p99_ms", "", want(atMost, 0.5, ofValkey)},
	}, peer.NameWeir},
	{"Through a server", "", []figure{
		{"w1: 1 waiting publisher, msg/s", "w1", rate, "", []target{{atLeast, 1.2, ofValkey}, {atLeast, 0.5, ofRaw}}},
		{"w2: 64 waiting publishers, msg/s", "w2", rate, "", want(atLeast, 2, ofValkey)},
		{"w3: batches, msg/s", "w3", rate, "", want(atLeast, 3, ofValkey)},
		{"w4: drain, msg/s", "w3", "drain_msg_per_s", "", want(atLeast, 3, ofValkey)},
		{"w5: end to end, msg/s", "w5", rate, "", want(atLeast, 3, ofValkey)},
		{"w5 with 4 KiB, msg/s", "w5-4k", rate, "", want(atLeast, 2, ofValkey)},
		{"w6: p50 at 10,000 msg/s, ms", "w6", "p50_ms", "", want(atMost, 1, ofValkey)},
		{"w6: p99 at 10,000 msg/s, ms", "w6", "p99_ms", "", want(atMost, 1, ofValkey)},
	}, peer.NameRemote},
	{"Through AMQP", "", []figure{
		{"w1: 1 waiting publisher, msg/s", "w1", rate, "", []target{{atLeast, 1.5, ofRabbit}, {atLeast, 0.5, ofRaw}}},
		{"w2: 64 waiting publishers, msg/s", "w2", rate, "", want(atLeast, 2, ofRabbit)},
		{"w3: batches, msg/s", "w3", rate, "", want(atLeast, 2, ofRabbit)},
		{"w4: drain, msg/s", "w3", "drain_msg_per_s", "", want(atLeast, 2, ofRabbit)},
		{"w5: end to end, msg/s", "w5", rate, "", want(atLeast, 2, ofRabbit)},
		{"w5 with 4 KiB, msg/s", "w5-4k", rate, "", want(atLeast, 2, ofRabbit)},
		{"w6: p50 at 10,000 msg/s, ms", "w6", "p50_ms", "", want(atMost, 0.5, ofRabbit)},
		{"w6: p99 at 10,000 msg/s, ms", "w6", "p99_ms", "", want(atMost, 0.5, ofRabbit)},
	}, peer.NameAMQP},
	{"Three nodes", "", []figure{
		{"w1: 1 waiting publisher, msg/s", "w1", rate, "", nil},
		{"w2: 64 waiting publishers, msg/s", "w2", rate, "", nil},
		{"w3: batches, msg/s", "w3", rate, "", nil},
		{"w4: drain, msg/s", "w3", "drain_msg_per_s", "", nil},
		{"w5: end to end, msg/s", "w5", rate, "", want(atLeast, 2, ofNATS)},
		{"w5 with 4 KiB, msg/s", "w5-4k", rate, "", nil},
		{"w6: p50 at 10,000 msg/s, ms", "w6", "p50_ms", "", nil},
		{"w6: p99 at 10,000 msg/s, ms", "w6", "p99_ms", "", nil},
		{"w5: peak memory of the largest node, MiB", "w5", "node1_mib", "", nil},
		{"Of the second, MiB", "w5", "node2_mib", "", nil},
		{"Of the third, MiB", "w5", "node3_mib", "", nil},
	}, peer.NameCluster},
	{"A node joins a backlog of 5 GB", "", []figure{
		{"From its start to its vote, s", "join", "vote_s", "", nil},
		{"It was killed after copying, GB", "join", "killed_at_gb", "", nil},
		{"It wrote after that, GB", "join", "written_after_gb", "", nil},
		{"Its peak memory, MiB", "join", "joiner_mib", "", nil},
		{"The leader's meanwhile, MiB", "join", "leader_mib", "", nil},
		{"Publish to handler before, p99, ms", "join", "before_p99_ms", "", nil},
		{"Meanwhile, p50, ms", "join", "p50_ms", "", nil},
		{"Meanwhile, p99, ms", "join", "p99_ms", "", nil},
		{"Meanwhile, the longest, ms", "join", "max_ms", "", nil},
		{"The backlog's drain from it, msg/s", "join", "drain_msg_per_s", "", nil},
	}, peer.NameCluster},
	{"w5 with a feature on, against plain w5", "plain", []figure{
		{"Random priorities, msg/s", "w5-priority", rate, "w5", want(atLeast, 0.5, ofBase)},
		{"10,000 random keys, msg/s", "w5-keys", rate, "w5", want(atLeast, 0.5, ofBase)},
		{"3 subscriptions, deliveries/s", "w5-fanout", rate, "w5", want(atLeast, 0.5, ofBase)},
		{"1,000 topics, msg/s", "w5-topics", rate, "w5", want(atLeast, 0.5, ofBase)},
		{"Random delays of 1 to 2 s, msg/s", "w5-delay", rate, "w5", want(atLeast, 1, ofValkey)},
		{"Random DedupIDs, 10M in the window, msg/s", "w5-dedup", rate, "w5", want(atLeast, 0.5, ofValkey)},
	}, peer.NameWeir},
	{"A long backlog", "5M", []figure{
		{"Peak memory over fill and drain of 5M, MiB", "memory-5m", "peak_mib", "", want(under, 96, absolute)},
		{"Peak memory over fill and drain of 50M, MiB", "memory-50m", "peak_mib", "memory-5m", want(under, 96, absolute)},
		{"kill -9 at full speed to first delivery, 5M, ms", "restart-5m", "first_delivery_ms", "", want(under, 500, absolute)},
		{"kill -9 at full speed to first delivery, 50M, ms", "restart-50m", "first_delivery_ms", "restart-5m", want(under, 500, absolute)},
		{"w7: server memory at rest with 5M, MiB", "w7", "rest_mib", "", nil},
		{"w7: kill -9 at rest to first delivery, 5M, ms", "w7", "first_delivery_ms", "", nil},
	}, peer.NameWeir},
	{"Footprint", "", []figure{
		{"Peak memory with 10M delayed, MiB", "memory-delayed", "peak_mib", "", want(under, 256, absolute)},
		{"Peak memory with 10M dead, MiB", "memory-dead", "peak_mib", "", want(under, 256, absolute)},
		{"Peak memory with 10M deduplicated, MiB", "memory-dedup", "peak_mib", "", want(under, 256, absolute)},
		{"Peak memory with 10M behind a stuck key, MiB", "memory-stuck", "peak_mib", "", want(under, 256, absolute)},
		{"Other keys' wait meanwhile, p50, ms", "memory-stuck", "p50_ms", "", nil},
		{"Other keys' wait meanwhile, p99, ms", "memory-stuck", "p99_ms", "", nil},
		{"Other keys' longest wait meanwhile, ms", "memory-stuck", "max_ms", "", nil},
		{"Directory after 20 GB, 1 in 100,000 left, GB", "disk", "end_gb", "", want(under, 2, absolute)},
		{"The same directory 5 s later, GB", "disk", "later_gb", "", want(under, 2, absolute)},
		{"Idle with 1,000 topics, % of a core", "idle", "cpu_percent", "", want(under, 1, absolute)},
		{"Idle with 1,000 topics, bytes written", "idle", "written_bytes", "", want(atMost, 0, absolute)},
	}, peer.NameWeir},
	{"Timing", "", []figure{
		{"Lateness with 1M pending, p50, ms", "lateness", "p50_ms", "", nil},
		{"Lateness with 1M pending, p99, ms", "lateness", "p99_ms", "", want(under, 5, absolute)},
		{"3M due at once: all stored this long before, s", "due-at-once", "margin_s", "", want(atLeast, 0, absolute)},
		{"3M due at once: to the last ack, ms", "due-at-once", "drain_ms", "", nil},
		{"3M due at once: publish p99 on another topic, ms", "due-at-once", "p99_ms", "", want(under, 100, absolute)},
		{"Burst of 100,000: to the last confirmation, ms", "burst", "confirm_ms", "", want(under, 1000, absolute)},
		{"Its drain at Rate 2,000: mean, msg/s", "burst", "drain_msg_per_s", "", nil},
		{"Its drain at Rate 2,000: busiest second", "burst", "busiest_msg_per_s", "", want(atMost, 2200, absolute)},
	}, peer.NameWeir},
	{"Soak, embedded", "", soakRows, peer.NameWeir},
	{"Soak, the server", "", soakRows, peer.NameRemote},
}

var soakRows = slices.Concat(
	flat("Memory, MiB", "rss_mib"), flat("Goroutines", "goroutines"), flat("Open files", "files"), flat("Disk, MiB", "disk_mib"),
)

func flat(title, metric string) []figure {
	return []figure{
		{title + ", in the last 5 minutes", "soak", metric, "", nil},
		{"÷ the 5 before", "soak", metric + "_growth", "", want(under, 1.1, absolute)},
	}
}

// Package workload holds what the benchmark measures. A trial runs one workload
// on one peer, and fails unless every message comes out intact.
package workload

import "github.com/weirmq/weir/bench/internal/peer"

// Metrics are a trial's figures, by a name that ends in the unit.
type Metrics map[string]float64

// Workload is one thing to measure.
type Workload struct {
	Name string
	// RunsOn says which peers it is for.
	RunsOn func(peer.Peer) bool
	run    func(*trial) (Metrics, error)
	// crash, if set, runs first, in a process of its own that it kills.
	crash func(*trial) error
	// rawGroup is how many messages share a sync in the raw limit: as many as the
	// workload ever has unconfirmed. Zero means whatever has arrived.
	rawGroup int
	size     int // Of a body. Zero means 256 bytes.
	// lean keeps the benchmark's own memory and start-up time out of the figures.
	lean bool
}

// Crashes says whether a trial begins with a [Spec.Crash] stage.
func (w Workload) Crashes() bool { return w.crash != nil }

func everyPeer(peer.Peer) bool     { return true }
func servers(p peer.Peer) bool     { return p.Server != nil && !p.IsCluster() }
func weirOnly(p peer.Peer) bool    { return p.Name == peer.NameWeir }
func remoteOnly(p peer.Peer) bool  { return p.Name == peer.NameRemote }
func clusterOnly(p peer.Peer) bool { return p.Name == peer.NameCluster }

// singleWeir is for workloads that watch one process.
func singleWeir(p peer.Peer) bool { return p.IsWeir() && !p.IsCluster() }

func weirOrMonitored(p peer.Peer) bool { return weirOnly(p) || p.Name == peer.NameMonitored }

const million = 1_000_000

// All lists the workloads in the order that they run.
var All = []Workload{
	{Name: "w1", RunsOn: everyPeer, run: oneAtATime(1), rawGroup: 1},
	{Name: "w2", RunsOn: everyPeer, run: oneAtATime(64), rawGroup: 64},
	{Name: "w3", RunsOn: everyPeer, run: fillThenDrain, rawGroup: peer.Window},
	{Name: "w5", RunsOn: everyPeer, run: endToEnd, rawGroup: peer.Window},
	{Name: "w5-4k", RunsOn: everyPeer, run: endToEnd, rawGroup: peer.Window, size: 4096},
	{Name: "w6", RunsOn: everyPeer, run: openLoop},

	{Name: "w5-priority", RunsOn: weirOnly, run: withPriorities},
	{Name: "w5-keys", RunsOn: weirOnly, run: withKeys},
	{Name: "w5-fanout", RunsOn: weirOnly, run: withSubscriptions},
	{Name: "w5-topics", RunsOn: weirOnly, run: acrossTopics},
	{Name: "w5-delay", RunsOn: weirOnly, run: withDelays},
	{Name: "w5-dedup", RunsOn: weirOnly, run: withDedup},

	{Name: "memory-5m", RunsOn: weirOnly, run: holdBacklog(5 * million), lean: true},
	{Name: "memory-50m", RunsOn: weirOnly, run: holdBacklog(50 * million), lean: true},
	{Name: "restart-5m", RunsOn: weirOnly, crash: dieWith(5 * million), run: restartWith(5 * million), lean: true},
	{Name: "restart-50m", RunsOn: weirOnly, crash: dieWith(50 * million), run: restartWith(50 * million), lean: true},
	{Name: "w7", RunsOn: servers, run: restartServer},

	{Name: "memory-delayed", RunsOn: weirOnly, run: holdDelayed, lean: true},
	{Name: "memory-dead", RunsOn: weirOnly, run: holdDead, lean: true},
	{Name: "memory-dedup", RunsOn: weirOnly, run: holdDedupIDs, lean: true},
	{Name: "memory-stuck", RunsOn: weirOnly, run: holdBehindKey, lean: true},
	{Name: "disk", RunsOn: weirOnly, run: passThrough},
	{Name: "idle", RunsOn: weirOrMonitored, run: idle, lean: true},

	{Name: "lateness", RunsOn: weirOnly, run: lateness},
	{Name: "due-at-once", RunsOn: weirOnly, run: dueAtOnce, lean: true},
	{Name: "burst", RunsOn: weirOnly, run: burst},

	{Name: "join", RunsOn: clusterOnly, run: joinBacklog},
	{Name: "crowd", RunsOn: remoteOnly, run: amidCrowd},
	{Name: "soak", RunsOn: singleWeir, run: soak, lean: true},
}

// Groups names sets of workloads.
var Groups = map[string][]string{
	"core":      {"w1", "w2", "w3", "w5", "w5-4k", "w6"},
	"features":  {"w5", "w5-priority", "w5-keys", "w5-fanout", "w5-topics", "w5-delay", "w5-dedup"},
	"backlog":   {"memory-5m", "memory-50m", "restart-5m", "restart-50m", "w7"},
	"footprint": {"memory-delayed", "memory-dead", "memory-dedup", "memory-stuck", "disk", "idle"},
	"timing":    {"lateness", "due-at-once", "burst"},
}

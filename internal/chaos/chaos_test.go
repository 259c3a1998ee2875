//go:build storm && linux

package chaos

import (
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	rounds   = flag.Int("rounds", 100, "faults to cause")
	seed     = flag.Uint64("seed", 1, "chooses the faults and the load")
	only     = flag.String("only", "", "cause only the faults with this in their names")
	restarts = flag.Int("restarts", 6, "nodes to restart in the rolling restart")
)

// A fault is given the leader, and the followers in a random order.
type fault struct {
	name   string
	weight int
	total  bool // It leaves no majority.
	cause  func(c *cluster, leader, a, b *node)
}

var faults = []fault{
	{"leader killed", 4, false, func(c *cluster, leader, _, _ *node) { c.kill(leader) }},
	{"leader frozen", 3, false, func(c *cluster, leader, _, _ *node) { c.freeze(leader) }},
	{"leader wiped", 1, false, func(c *cluster, leader, _, _ *node) { c.wipe(leader) }},
	{"leader cut off from the nodes", 3, false, func(c *cluster, leader, a, b *node) {
		c.sever(leader.party, a.party)
		c.sever(leader.party, b.party)
	}},
	{"leader cut off from nodes and clients", 2, false, func(c *cluster, leader, a, b *node) {
		c.sever(leader.party, a.party)
		c.sever(leader.party, b.party)
		c.block(clients, leader.party)
	}},
	{"leader unheard", 1, false, func(c *cluster, leader, a, b *node) {
		c.block(leader.party, a.party)
		c.block(leader.party, b.party)
	}},
	{"leader deaf", 1, false, func(c *cluster, leader, a, b *node) {
		c.block(a.party, leader.party)
		c.block(b.party, leader.party)
	}},
	{"follower cut off from the leader", 1, false, func(c *cluster, leader, a, _ *node) { c.sever(leader.party, a.party) }},
	{"follower cut off from the nodes", 1, false, func(c *cluster, leader, a, b *node) {
		c.sever(a.party, leader.party)
		c.sever(a.party, b.party)
	}},
	{"follower killed", 1, false, func(c *cluster, _, a, _ *node) { c.kill(a) }},
	{"follower frozen", 1, false, func(c *cluster, _, a, _ *node) { c.freeze(a) }},
	{"follower wiped", 1, false, func(c *cluster, _, a, _ *node) { c.wipe(a) }},
	{"all killed", 2, true, func(c *cluster, _, _, _ *node) { c.kill(c.nodes...) }},
	{"all killed but one that lags", 1, true, func(c *cluster, leader, a, b *node) {
		c.sever(leader.party, a.party)
		time.Sleep(500 * time.Millisecond)
		c.kill(leader, b)
		c.reset(a.party)
	}},
}

// deal returns the faults in shuffled packs, so that even a short run has many kinds.
func deal(t *testing.T, random *rand.Rand) (dealt []fault) {
	var pack []fault
	for _, f := range faults {
		if strings.Contains(f.name, *only) {
			pack = append(pack, slices.Repeat([]fault{f}, f.weight)...)
		}
	}
	if len(pack) == 0 {
		t.Fatalf("no fault has %q in its name", *only)
	}
	for len(dealt) < *rounds {
		random.Shuffle(len(pack), func(i, j int) { pack[i], pack[j] = pack[j], pack[i] })
		dealt = append(dealt, pack...)
	}
	return dealt[:*rounds]
}

// TestFaultsLoseNothing takes about 5 s a round.
func TestFaultsLoseNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(*seed, 0))
	c := startCluster(t)
	l := startLoad(c, random, true)
	gaps := map[string][]time.Duration{}
	for round, f := range deal(t, random) {
		leader := c.awaitWhole()
		l.publishOne()
		if round%2 == 0 { // The others strike while the keys still wait.
			l.awaitKeyedAck()
		}
		time.Sleep(upTo(random, time.Second))
		followers, pick := c.others(leader), random.IntN(2)
		c.note("round %d: %s; the leader is %s, and the follower %s", round, f.name, leader.address, followers[pick].address)
		began := time.Now()
		f.cause(c, leader, followers[pick], followers[1-pick])
		// One fault in five ends whatever the cluster has made of it, perhaps in mid-election.
		if brief := random.IntN(5) == 0; !brief && !f.total {
			l.publishOne()
			gaps[f.name] = append(gaps[f.name], time.Since(began).Round(time.Millisecond))
			c.note("publishing has resumed")
		}
		time.Sleep(upTo(random, 2500*time.Millisecond))
		if random.IntN(4) == 0 {
			c.reset(leader.party)
		}
		c.note("mending")
		began = time.Now()
		if c.mend(); f.total {
			l.publishOne()
			gaps[f.name] = append(gaps[f.name], time.Since(began).Round(time.Millisecond))
		}
	}
	c.awaitWhole()
	l.check()
	t.Log("From each fault, or from the restart where it left no majority, to the confirmation of a new publish:")
	logGaps(t, gaps)
}

func logGaps(t *testing.T, gaps map[string][]time.Duration) {
	for _, name := range slices.Sorted(maps.Keys(gaps)) {
		all := slices.Sorted(slices.Values(gaps[name]))
		t.Logf("%-38s median %v, worst %v, of %v", name, all[len(all)/2], all[len(all)-1], all)
	}
}

// TestRollingRestartShowsNoError stops the leader and a follower by turns.
func TestRollingRestartShowsNoError(t *testing.T) {
	random := rand.New(rand.NewPCG(*seed, 0))
	c := startCluster(t)
	l := startLoad(c, random, false)
	l.awaitKeyedAck()
	for turn := range *restarts {
		n := c.awaitWhole()
		if turn%2 == 1 {
			n = c.others(n)[random.IntN(2)]
		}
		c.note("restarting %s", n.address)
		c.stop(n)
		l.publishOne()
		c.start(n)
	}
	c.awaitWhole()
	l.check()
}

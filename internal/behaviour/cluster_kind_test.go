package behaviour

import (
	"context"
	"flag"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/node/nodetest"
)

var onlyCluster = flag.Bool("cluster", false, "run the tests on the cluster, in place of the other kinds")

const clusterSize = 3

// clusterSite is three whole nodes on a network in memory, and a client that lists them all.
// A stop takes the client's process and the leader, so each run has another leader than the last.
type clusterSite struct {
	*nodetest.Cluster
	oneDisk bool
	tick    time.Duration

	leader  *nodetest.Member // Nil before the first run.
	process *clientProcess
}

func newClusterSite(t *testing.T, s setup) site {
	c := &clusterSite{Cluster: nodetest.New(t, clusterSize), oneDisk: s.oneDisk, tick: s.tick}
	if s.oneDisk {
		return c.on(disk.NewMem(clusterSize * s.volume))
	}
	for _, m := range c.Members {
		m.Disk = disk.NewMem(s.volume)
	}
	return c
}

func (c *clusterSite) open(o broker.Options, opts ...weir.Option) (_ *weir.Client, err error) {
	if c.process != nil && !c.process.ended() { // A second start, beside the first.
		_, err := cluster.Open(c.leader.Config.Cluster)
		return nil, err
	}
	log := bridge.Logger(opts)
	if c.leader == nil {
		for _, m := range c.Members {
			o.Dir = memoryDir + "-" + strings.ReplaceAll(m.Address, ":", "-")
			m.Config.Cluster.Options, m.Config.Cluster.Tick, m.Config.Server.Logger = o, c.tick, log.With("on", m.Address)
			startNode(m)
		}
		c.leader = c.Settle()
	} else {
		c.stopLeader()
		old := c.leader
		c.leader = c.Settle()
		startNode(old)
	}
	if c.process, err = dialAsProcess(context.Background(), urlsOf(c.Members), c.Dial, log); err != nil {
		return nil, err
	}
	return bridge.NewClient(c.process, opts...), nil
}

// stopLeader ends a run in good order, unless it has ended. Close leaves that for later, since most runs are a test's last.
func (c *clusterSite) stopLeader() {
	if c.leader.Node != nil {
		c.leader = c.Settle()
		c.leader.Stop()
	}
}

func startNode(m *nodetest.Member) {
	m.Config.Cluster.FS = m.Disk
	m.Start()
}

func urlsOf(members []*nodetest.Member) string {
	var urls []string
	for _, m := range members {
		urls = append(urls, m.URL())
	}
	return strings.Join(urls, ",")
}

// remains kills the client's process first, and the leader once it has seen that.
func (c *clusterSite) remains(_ *testing.T, how stop) site {
	c.process.kill()
	synctest.Wait()
	if c.oneDisk {
		return c.on(leftOf(c.disk(), how))
	}
	c.leader = c.Settle()
	crashNode(c.leader, how)
	return c
}

func crashNode(m *nodetest.Member, how stop) {
	left := leftOf(m.Disk, how)
	m.Kill()
	m.Disk = left
}

// used is what the fullest node takes.
func (c *clusterSite) used() (most int64, _ error) {
	for _, m := range c.Members {
		used, err := bytesUnder(m.Disk, m.Config.Cluster.Dir)
		if err != nil {
			return 0, err
		}
		most = max(most, used)
	}
	return most, nil
}

func (c *clusterSite) disk() *disk.Mem { return c.leader.Disk }

// on stops every node. It is only for a test that needs oneDisk.
func (c *clusterSite) on(fs *disk.Mem) site {
	if c.process != nil {
		c.process.kill()
	}
	for _, m := range c.Members {
		m.Kill()
		m.Disk = fs
	}
	c.leader = nil
	return c
}

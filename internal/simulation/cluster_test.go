package simulation

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/cluster/clustertest"
	"github.com/weirmq/weir/internal/disk"
)

const (
	defaultClusterSeeds = 16
	episodesPerSeed     = 10
	// glance is how often the clients look for a leader, and the operator at the nodes.
	glance = 50 * time.Millisecond
)

func TestCluster(t *testing.T) {
	var sum tally
	var seen census
	t.Cleanup(func() {
		t.Logf("%d audits, %d messages, %d deliveries\n%v", sum.audits.Load(), sum.confirmed.Load(), sum.deliveries.Load(), &seen)
	})
	runSeeds(t, defaultClusterSeeds, &sum, func(w *world) { newSite(w, &seen).run() })
}

// census counts what has happened in all seeds, by name.
type census struct {
	countsMu sync.Mutex
	counts   map[string]int
}

func (c *census) count(what string) {
	c.countsMu.Lock()
	defer c.countsMu.Unlock()
	if c.counts == nil {
		c.counts = map[string]int{}
	}
	c.counts[what]++
}

func (c *census) String() string {
	var b strings.Builder
	for _, what := range slices.Sorted(maps.Keys(c.counts)) {
		fmt.Fprintf(&b, "%9d %s\n", c.counts[what], what)
	}
	return b.String()
}

// site is one seed's cluster. The seed's own goroutine brings the faults about, and another runs the shifts.
type site struct {
	*world
	*census
	net       clustertest.Network
	capacity  int64
	processes sync.WaitGroup
	built     int    // Machines.
	shifted   uint64 // The term of the last shift.

	// Guarded by world.mu. Only the seed's goroutine changes members and wounded.
	members []*machine
	// wounded is the one machine that may have lost or damaged data.
	wounded *machine
	// stormy has processes start with a trap set, now and then.
	stormy bool
	// calm is closed to end every hang.
	calm  chan struct{}
	luck  dice
	polls polls
}

func newSite(w *world, seen *census) *site {
	s := &site{world: w, census: seen, capacity: pick[int64](w.dice, 16<<20, 1<<30), calm: make(chan struct{}), luck: w.dice.fork(), polls: newPolls()}
	w.fs = disk.NewMem(s.capacity)
	return s
}

func (s *site) run() {
	defer s.processes.Wait()
	defer func() { s.halt(killProcess, s.members...) }()
	s.form()

	working, stop := context.WithCancel(context.Background())
	var shifts sync.WaitGroup
	d := s.dice.fork()
	shifts.Go(func() { s.work(working, d) })
	s.pause(4 * time.Second)
	for n := 1; n <= episodesPerSeed && !s.failed.Load(); n++ {
		s.episode(n)
	}
	s.note("no more faults")
	s.heal()
	s.closeWound()
	stop()
	shifts.Wait()
	s.finish()
}

// form starts three machines, of which one may have been a single node.
func (s *site) form() {
	var first *disk.Mem
	if s.dice.oneIn(3) {
		s.count("formed from a single node")
		s.liveThrough(2)
		first = s.fs
		clearDisk(first)
	}
	s.members = []*machine{s.newMachine(), s.newMachine(), s.newMachine()}
	if first != nil {
		s.anyone().fs = first
	}
	s.locked(func() { s.stormy = s.dice.oneIn(2) })
	s.setWeather(s.newWeather())
	s.start(s.members...)
}

func (s *site) finish() {
	s.locked(func() {
		s.clock.passLatest()
		for _, m := range s.members {
			m.clock.set(s.clock.offset)
		}
	})
	if !s.heal() {
		return
	}
	s.compareAll()
	p, b, _ := s.leader()
	if b == nil {
		s.failf("the cluster has lost its leader for no reason")
		return
	}
	l := s.newShift(p, s.dice, draining)
	if l.broker = b; !l.prepare() {
		s.failf("the last shift could not begin")
		return
	}
	l.drain()
	l.stop()
	s.compareAll()
}

// leader returns the process that serves the latest term, if any does.
func (s *site) leader() (leader *process, b api.Broker, term uint64) {
	for _, p := range s.running() {
		role := p.node.Role()
		if role.Broker == nil {
			continue
		}
		if v := p.node.View(); v.GetLeader() == role.Self && v.GetTerm() > term && p.node.Role().Broker == role.Broker {
			leader, b, term = p, role.Broker, v.GetTerm()
		}
	}
	return leader, b, term
}

// work runs one shift after another. Clients stay with a leader for as long as it serves
// them, so whatever one confirms after it has been replaced is missing from the next audit.
func (s *site) work(ctx context.Context, d dice) {
	for ; ctx.Err() == nil && !s.failed.Load(); time.Sleep(glance) {
		// An audit must not go back in time.
		if p, b, term := s.leader(); b != nil && term >= s.shifted {
			s.shifted = term
			s.runShift(ctx, d, p, b)
		}
	}
}

func (s *site) runShift(ctx context.Context, d dice, p *process, b api.Broker) {
	pace := pick(d, 20*time.Millisecond, 300*time.Millisecond, 300*time.Millisecond, time.Second, time.Second)
	l := s.newShift(p, d, workload{pace: pace, duration: 10*pace + d.upTo(20*pace)})
	calling, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	l.broker, l.calling = b, calling
	s.note("a shift begins at %s in term %d, at a pace of %v", p.address, s.shifted, pace)
	s.locked(s.noteClocks)
	defer context.AfterFunc(ctx, l.stop)()
	l.clients.Go(func() {
		defer l.stop()
		for role := p.node.Role(); role.Broker == b && l.resting.Err() == nil; role = p.node.Role() {
			select {
			case <-role.Changed:
			case <-l.resting.Done():
			}
		}
	})
	if l.prepare() {
		l.work()
	} else {
		l.sleep(time.Second)
	}
	l.stop()
	// A publish may be waiting for room that nobody will make now.
	defer time.AfterFunc(2*time.Second, giveUp).Stop()
	s.within("a client's call", l.clients.Wait)
}

// noteClocks tells the ledger that any machine's clock may have been the leader's.
func (s *site) noteClocks() {
	for _, m := range s.members {
		if m.clock.offset != s.clock.offset {
			s.clock.set(m.clock.offset)
		}
	}
}

func (s *site) pause(limit time.Duration) { time.Sleep(s.dice.upTo(limit)) }

// await fails the seed if it waits in vain. lack says what is still missing, or nothing.
func (s *site) await(what string, lack func() string) bool {
	for deadline := time.Now().Add(patience); !s.failed.Load(); time.Sleep(glance) {
		if why := lack(); why == "" {
			return true
		} else if time.Now().After(deadline) {
			s.failf("waited in vain for %s: %s", what, why)
		}
	}
	return false
}

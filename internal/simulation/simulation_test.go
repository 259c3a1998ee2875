package simulation

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/disk"
)

const (
	defaultSeeds = 160
	// cutsPerSeed is how many power cuts a seed makes before its last life.
	cutsPerSeed = 13
	// spinLimit is the real time after which a seed counts as spinning, or stuck on a mutex.
	spinLimit = 3 * time.Minute
)

var (
	firstSeed = flag.Uint64("first-seed", 1, "the first seed to run")
	seeds     = flag.Uint64("seeds", 0, "how many seeds to run, if not the usual few")
)

func TestSimulation(t *testing.T) {
	var sum tally
	t.Cleanup(func() { t.Log(&sum) })
	runSeeds(t, defaultSeeds, &sum, (*world).run)
}

func runSeeds(t *testing.T, usual uint64, sum *tally, run func(*world)) {
	for seed := *firstSeed; seed < *firstSeed+cmp.Or(*seeds, usual); seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			if sum.failures.Load() > 0 {
				return // One story is enough to read.
			}
			w := newWorld(t, seed, sum)
			watchdog := time.AfterFunc(spinLimit, func() {
				debug.SetTraceback("all")
				panic(w.report("it hangs in real time"))
			})
			defer watchdog.Stop()
			synctest.Test(t, func(*testing.T) { run(w) })
		})
	}
}

// tally counts what a run has covered.
type tally struct {
	cuts, cutsInRecovery, kills, failedCalls, fills, clockSteps atomic.Int64
	audits, confirmed, deliveries, segmentsRemoved, failures    atomic.Int64
}

func (c *tally) String() string {
	return fmt.Sprintf("%d power cuts (%d in recovery), %d kills, %d failed calls, %d full disks, %d clock steps; "+
		"%d audits, %d messages, %d deliveries, %d segments removed",
		c.cuts.Load(), c.cutsInRecovery.Load(), c.kills.Load(), c.failedCalls.Load(), c.fills.Load(), c.clockSteps.Load(),
		c.audits.Load(), c.confirmed.Load(), c.deliveries.Load(), c.segmentsRemoved.Load())
}

// world is one seed's machine, and all that outlasts a life.
type world struct {
	t     *testing.T
	seed  uint64
	dice  dice
	tally *tally
	opts  broker.Options
	clock clock
	// onlyCuts spares the seed every other fault of the disk.
	onlyCuts bool

	failed  atomic.Bool
	storyMu sync.Mutex
	story   []string

	// mu orders each power cut against what the clients learn.
	mu   sync.Mutex
	fs   *disk.Mem
	cuts int
	*ledger
}

func newWorld(t *testing.T, seed uint64, sum *tally) *world {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	w := &world{t: t, seed: seed, dice: d, tally: sum, onlyCuts: d.oneIn(4)}
	w.fs = disk.NewMem(pick[int64](d, 1<<20, 4<<20, 1<<30, 1<<30))
	w.opts = broker.Options{
		Dir:          dataDir,
		SegmentBytes: pick[int64](d, 1<<10, 4<<10, 4<<10, 16<<10),
		RetainBytes:  pick[int64](d, -1, -1, 8<<10, 0),
		Now:          w.clock.now,
	}
	w.ledger = newLedger(w.failf, &w.clock, sum)
	return w
}

func (w *world) liveThrough(cuts int) {
	var p plan
	for n := 1; w.cuts < cuts && !w.failed.Load(); n++ {
		p = w.planLife(p)
		w.note("life %d: %v", n, p)
		w.newLife(p).live((*shift).work)
	}
}

func (w *world) run() {
	if w.liveThrough(cutsPerSeed); !w.failed.Load() {
		w.note("last life: no faults")
		w.clock.passLatest()
		w.newLife(plan{ending: closeCleanly, workload: draining}).live((*shift).drain)
	}
}

// note adds a line to the story that a failure prints.
func (w *world) note(format string, args ...any) {
	w.storyMu.Lock()
	defer w.storyMu.Unlock()
	w.story = append(w.story, time.Now().UTC().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

// failf reports the seed's first failure. The rest would only follow from it.
func (w *world) failf(format string, args ...any) {
	if !w.failed.Swap(true) {
		w.tally.failures.Add(1)
		w.t.Error(w.report(fmt.Sprintf(format, args...)))
	}
}

func (w *world) report(failure string) string {
	w.storyMu.Lock()
	defer w.storyMu.Unlock()
	return fmt.Sprintf("seed %d: %s\nsegments of %d bytes, RetainBytes %d; repeat with -first-seed %[1]d -seeds 1 -count 100\n%[5]s",
		w.seed, failure, w.opts.SegmentBytes, w.opts.RetainBytes, strings.Join(w.story, "\n"))
}

// dice makes one goroutine's choices.
type dice struct{ *rand.Rand }

func (d dice) fork() dice       { return dice{rand.New(rand.NewPCG(d.Uint64(), d.Uint64()))} }
func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) upTo(limit time.Duration) time.Duration {
	return time.Duration(d.Int64N(int64(limit) + 1))
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

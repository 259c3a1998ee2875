package simulation

import (
	"errors"
	"log/slog"
	"strings"
	"syscall"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/disk"
)

// life is one run of the process.
//
// A goroutine cannot be killed, so the broker outlives a power cut as a ghost:
// its disk fails every call, and nothing that it says is believed.
type life struct {
	*shift
	plan
	disk *disk.Mem

	// Guarded by world.mu.
	latencies  dice
	recovering bool
	ghost      bool
	broken     bool      // Every call fails.
	failedAt   time.Time // Of the first call that was failed.
	closed     bool      // Close succeeded.
	cutSeed    uint64
	torn       *tornTail // Being erased.
}

func (w *world) newLife(p plan) *life {
	l := &life{plan: p, disk: w.fs, latencies: w.dice.fork(), recovering: true, cutSeed: w.dice.Uint64()}
	l.shift = w.newShift(l, w.dice, p.workload)
	return l
}

// live opens the broker, audits it, runs body and brings the ending about.
func (l *life) live(body func(*shift)) {
	if !l.beginsFull {
		clearDisk(l.disk)
	}
	l.disk.SetHook(l.hook)
	l.within("Open", l.open)
	if l.broker != nil {
		if l.prepare() {
			body(l.shift)
		}
		if l.closes || l.ending == closeCleanly {
			l.close()
		}
	}
	l.locked(func() { l.die("the end") })
	if l.broker != nil {
		l.close()
	}
	time.Sleep(l.dice.upTo(time.Second))
}

func (l *life) open() {
	opts := l.opts
	opts.FS, opts.Logger = l.disk, slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelWarn}))
	b, err := broker.Open(opts)
	if err != nil {
		l.note("  Open: %v", err)
	}
	l.vet("Open", err)
	l.locked(func() {
		if l.recovering = false; err == nil {
			l.broker = b
		}
	})
}

func (l *life) isGhost() bool { return l.ghost }

func (l *life) disks() []*disk.Mem { return []*disk.Mem{l.disk} }

func (l *life) excuses(err error) bool {
	return !errors.Is(err, api.ErrCorrupt) && (!l.failedAt.IsZero() ||
		errors.Is(err, api.ErrClosed) && l.resting.Err() != nil ||
		strings.Contains(err.Error(), disk.ErrNoSpace.Error()) && !l.onlyCuts)
}

// Write takes a line of the broker's log.
func (l *life) Write(line []byte) (int, error) {
	_, text, _ := strings.Cut(strings.TrimSpace(string(line)), " ")
	l.note("    %s", text)
	if strings.Contains(text, recoveredPanic) {
		l.failf("the broker logged a panic")
	}
	if strings.Contains(text, "torn tail from the log") {
		l.believe(func() { l.hearOfTornTail(text) })
	}
	return len(line), nil
}

// close relies on Close alone to end the calls that clients are waiting in.
func (l *life) close() {
	l.stop()
	l.within("Close", func() {
		err := l.broker.Close()
		l.vet("Close", err)
		l.locked(func() { l.closed = err == nil })
	})
	l.within("a client's call", l.clients.Wait)
}

func (l *life) hook(op disk.Op) error {
	if op.Path == otherFile {
		return nil
	}
	// The fault comes at the end of a slow sync, when others have had time to act too soon.
	if op.Kind == disk.OpSync || op.Kind == disk.OpSyncDir {
		time.Sleep(l.latency(op))
	}
	fill, err := l.befall(op)
	if fill {
		l.fillDisk()
	}
	return err
}

func (l *life) latency(op disk.Op) (latency time.Duration) {
	limit := l.logLatency
	if strings.Contains(op.Path, "index") {
		limit = l.indexLatency
	}
	l.believe(func() { latency = l.latencies.upTo(limit) })
	return latency
}

// befall brings about what the plan has for a call.
func (l *life) befall(op disk.Op) (fill bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.end.fires(op, l.recovering) {
		l.die(op.String())
	}
	if l.ghost || l.broken {
		return false, syscall.EIO
	}
	l.checkErased(op)
	if l.step.fires(op, l.recovering) {
		l.tally.clockSteps.Add(1)
		l.note("  the clock steps by %v", l.clock.step(l.stepBy))
	}
	if l.fail.fires(op, l.recovering) {
		l.tally.failedCalls.Add(1)
		l.note("  %v fails (for good: %t)", op, l.failForGood)
		l.failedAt, l.broken = time.Now(), l.failForGood
		return false, syscall.EIO
	}
	if op.Kind == disk.OpRemove && strings.HasSuffix(op.Path, ".seg") {
		l.tally.segmentsRemoved.Add(1)
	}
	return l.fill.fires(op, l.recovering), nil
}

func (l *life) fillDisk() {
	l.tally.fills.Add(1)
	l.note("  someone fills the disk to the last %d bytes, for %v", l.slack, l.fillFor)
	fillDisk(l.disk, l.slack)
	if l.fillFor > 0 {
		time.AfterFunc(l.fillFor, func() { clearDisk(l.disk) })
	}
}

// die leaves the world the disk that the ending would, and makes a ghost of the broker.
func (l *life) die(at string) {
	if l.ghost {
		return
	}
	l.ghost = true
	l.stop()
	l.note("  %s at %s (recovering: %t)", l.ending, at, l.recovering)
	switch {
	case !l.failedAt.IsZero():
		l.doubtAsync(l.failedAt)
	case !l.closed:
		l.doubtAsync(time.Now())
	}
	l.unsynced = nil
	if l.ending != cutPower {
		if l.fs = l.disk.Clone(); l.ending == killProcess {
			l.tally.kills.Add(1)
		}
		return
	}
	l.fs = l.disk.PowerCut(l.cutSeed)
	l.cuts++
	if l.tally.cuts.Add(1); l.recovering {
		l.tally.cutsInRecovery.Add(1)
	}
}

package simulation

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/disk"
)

// patience is the virtual time after which a call counts as hung.
const patience = 5 * time.Minute

// life is one run of the process.
//
// A goroutine cannot be killed, so the broker outlives a power cut as a ghost:
// its disk fails every call, and nothing that it says is believed.
type life struct {
	*world
	plan
	disk    *disk.Mem
	broker  *broker.Broker
	clients sync.WaitGroup
	// resting ends when the clients should make no new calls.
	resting context.Context
	stop    context.CancelFunc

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
	l := &life{world: w, plan: p, disk: w.fs, latencies: w.dice.fork(), recovering: true, cutSeed: w.dice.Uint64()}
	l.resting, l.stop = context.WithCancel(context.Background())
	return l
}

// live opens the broker, audits it, runs body and brings the ending about.
func (l *life) live(body func(*life)) {
	if !l.beginsFull {
		clearDisk(l.disk)
	}
	l.disk.SetHook(l.hook)
	l.within("Open", l.open)
	if l.broker != nil {
		ready := false
		l.within("the audit", func() { ready = l.audit() && l.declare() })
		if ready {
			body(l)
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
	l.locked(func() { l.broker, l.recovering = b, false })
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

func (l *life) within(what string, call func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		call()
	}()
	select {
	case <-done:
	case <-time.After(patience):
		l.failf("%s hangs", what)
		<-done // The bubble panics, and shows where.
	}
}

func (l *life) locked(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}

// believe runs learn, and reports true, unless the broker is a ghost.
func (l *life) believe(learn func()) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.ghost {
		learn()
	}
	return !l.ghost
}

// rest waits for up to limit, and reports whether the client should go on.
func (l *life) rest(d dice, limit time.Duration) bool { return l.sleep(d.upTo(limit)) }

func (l *life) sleep(wait time.Duration) bool {
	select {
	case <-time.After(wait):
	case <-l.resting.Done():
	}
	return l.resting.Err() == nil && !l.failed.Load()
}

// vet fails the seed for an error that no fault so far can excuse.
func (l *life) vet(what string, err error) {
	if err == nil {
		return
	}
	if strings.Contains(err.Error(), recoveredPanic) {
		l.failf("%s: %v", what, err)
	}
	l.believe(func() {
		switch {
		case errors.Is(err, api.ErrCorrupt):
		case !l.failedAt.IsZero(),
			errors.Is(err, api.ErrFull),
			errors.Is(err, context.DeadlineExceeded),
			errors.Is(err, api.ErrClosed) && l.resting.Err() != nil,
			strings.Contains(err.Error(), disk.ErrNoSpace.Error()) && !l.onlyCuts:
			return
		}
		l.failf("%s: %v", what, err)
	})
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

// work runs a changing cast of clients for the life's duration.
func (l *life) work() {
	start := func(client func(dice)) {
		d := l.dice.fork()
		l.clients.Go(func() { client(d) })
	}
	if l.asyncOnly {
		start(l.trickle)
		l.sleep(l.duration)
		return
	}
	for publisher := range 1 + l.dice.IntN(3) {
		start(func(d dice) { l.publish(d, publisher) })
	}
	for _, s := range l.subs {
		for range pick(l.dice, 0, 1, 1, 1, 2) {
			if s.topic.name != archive {
				start(func(d dice) { l.consume(d, s, false) })
			}
		}
	}
	start(l.operate)
	l.sleep(l.duration)
}

// submit calls learn with the Txn's result, the moment that there is one, unless a ghost gave it.
func (l *life) submit(d dice, txn *api.Txn, learn func(api.Result)) <-chan api.Result {
	ctx, cancel := context.Background(), func() {}
	if d.oneIn(4) {
		ctx, cancel = context.WithTimeout(ctx, d.upTo(l.pace))
	}
	results, answered := make(chan api.Result, 1), false
	l.clients.Add(1)
	l.broker.Submit(ctx, txn, func(r api.Result) {
		again := false
		if l.locked(func() { again, answered = answered, true }); again {
			l.failf("a Txn was answered twice")
			return
		}
		cancel()
		l.vet("Submit", r.Err)
		l.believe(func() { learn(r) })
		results <- r
		l.clients.Done()
	})
	return results
}

package simulation

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/disk"
)

// patience is the virtual time after which a call counts as hung.
const patience = 5 * time.Minute

// shift is the clients' work on one broker. No two overlap.
type shift struct {
	*world
	workload
	host    host
	dice    dice
	broker  api.Broker
	clients sync.WaitGroup
	// resting ends when the clients should make no new calls, and calling when they should give up on their Txns.
	resting, calling context.Context
	stop             context.CancelFunc
}

type workload struct {
	pace     time.Duration // The longest that a client rests between two calls.
	duration time.Duration
	// asyncOnly leaves the Async topic's publisher to work alone, so that nothing else syncs the log.
	asyncOnly bool
}

// host is the process that a broker runs in. Its methods need world.mu.
type host interface {
	isGhost() bool
	// excuses reports whether a fault so far can explain an error.
	excuses(error) bool
	// disks returns all that hold the queue.
	disks() []*disk.Mem
}

func (w *world) newShift(h host, d dice, load workload) *shift {
	l := &shift{world: w, workload: load, host: h, dice: d, calling: context.Background()}
	l.resting, l.stop = context.WithCancel(context.Background())
	return l
}

// prepare audits the broker and makes its topics. It reports false if a fault cut that short.
func (l *shift) prepare() (ready bool) {
	l.within("the audit", func() { ready = l.audit() && l.declare() })
	return ready
}

func (w *world) within(what string, call func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		call()
	}()
	select {
	case <-done:
	case <-time.After(patience):
		w.failf("%s hangs", what)
		<-done // The bubble panics, and shows where.
	}
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

// believe runs learn, and reports true, unless the broker is a ghost.
func (l *shift) believe(learn func()) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.host.isGhost() {
		learn()
	}
	return !l.host.isGhost()
}

// rest waits for up to limit, and reports whether the client should go on.
func (l *shift) rest(d dice, limit time.Duration) bool { return l.sleep(d.upTo(limit)) }

func (l *shift) sleep(wait time.Duration) bool {
	select {
	case <-time.After(wait):
	case <-l.resting.Done():
	}
	return l.resting.Err() == nil && !l.failed.Load()
}

// vetOn fails the seed for an error that no fault so far can excuse.
func (w *world) vetOn(h host, what string, err error) {
	if err == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	ordinary := !errors.Is(err, api.ErrCorrupt) && (errors.Is(err, api.ErrFull) || errors.Is(err, context.DeadlineExceeded))
	if strings.Contains(err.Error(), recoveredPanic) || !ordinary && !h.isGhost() && !h.excuses(err) {
		w.failf("%s: %v", what, err)
	}
}

func (l *shift) vet(what string, err error) { l.vetOn(l.host, what, err) }

// work runs a changing cast of clients for the shift's duration.
func (l *shift) work() {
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
func (l *shift) submit(d dice, txn *api.Txn, learn func(api.Result)) <-chan api.Result {
	ctx, cancel := l.calling, func() {}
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

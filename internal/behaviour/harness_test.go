package behaviour

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/logtest"
)

const (
	day  = 24 * time.Hour
	year = 365 * day

	// slack is how late anything may be that should happen at once, or on time.
	slack = 5 * time.Millisecond
	// noticed is how long a broker may take to see that the wall clock was set.
	noticed = time.Second
	// patience ends a test that would wait for ever, since virtual time never runs out.
	patience = 4 * day

	segmentBytes = 256 << 10 // Small, so that tests cross from one to the next.
)

// A setup is what a test asks of its broker.
type setup struct {
	broker        broker.Options
	volume        int64
	simulatedOnly bool

	// These are for a cluster.
	oneDisk bool
	tick    time.Duration
	telling bool
	skip    string
}

type need func(*setup)

// simulatedDisk runs a test only on the kinds whose disk it can reach.
func simulatedDisk(s *setup) { s.simulatedOnly = true }

// oneDisk is simulatedDisk, for a test that stalls or copies it. The nodes of a
// cluster then share it, so that a copy is of one instant, and all stop together.
func oneDisk(s *setup) { s.simulatedOnly, s.oneDisk = true, true }

// telling runs a test on every kind, with or without -cluster.
func telling(s *setup) { s.telling = true }

// slowTicks spares a cluster most of its heartbeats, in a test where hours pass. An election then takes minutes.
func slowTicks(s *setup) { s.tick = 5 * time.Second }

func notOnACluster(because string) need { return func(s *setup) { s.skip = because } }

// tinySegments is for tests that fill many.
func tinySegments(s *setup) { s.broker.SegmentBytes = 64 << 10 }

// roomy is for tests that store a great deal.
func roomy(s *setup) { s.volume, s.broker.SegmentBytes = 1<<30, 16<<20 }

func volume(bytes int64) need      { return func(s *setup) { s.volume = bytes } }
func diskFloor(bytes int64) need   { return func(s *setup) { s.broker.DiskFloor = bytes } }
func retainBytes(bytes int64) need { return func(s *setup) { s.broker.RetainBytes = bytes } }

// run runs a test on each kind of broker. Its queue is the subscription "billing"
// of the topic "orders", which exist and are empty.
func run(t *testing.T, test func(q *queue), needs ...need) {
	eachKind(t, needs, func(t *testing.T, k kind, s setup) { inBubble(t, k, s, closed, test) })
}

// acrossRestarts is run, for each way in which q.restart can stop that kind.
func acrossRestarts(t *testing.T, test func(q *queue), needs ...need) {
	eachKind(t, needs, func(t *testing.T, k kind, s setup) {
		for _, how := range k.stops {
			t.Run(string(how), func(t *testing.T) { inBubble(t, k, s, how, test) })
		}
	})
}

func eachKind(t *testing.T, needs []need, test func(*testing.T, kind, setup)) {
	t.Parallel()
	s := setupFor(needs...)
	for _, k := range kinds {
		cluster := k.name == clusterKind.name
		if s.simulatedOnly && !k.simulated || cluster != *onlyCluster && !s.telling {
			continue
		}
		t.Run(k.name, func(t *testing.T) {
			if cluster && s.skip != "" {
				t.Skip(s.skip)
			}
			test(t, k, s)
		})
	}
}

func setupFor(needs ...need) setup {
	s := setup{broker: broker.Options{SegmentBytes: segmentBytes, DiskFloor: 1 << 20}, volume: 64 << 20}
	for _, need := range needs {
		need(&s)
	}
	return s
}

func inBubble(t *testing.T, k kind, s setup, how stop, test func(*queue)) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(30 * year) // A bubble begins in 2000, before any time that an ID can hold.
		home := k.newSite(t, s)
		h := newHarness(t)
		h.setup, h.site, h.stop = s, home, how
		h.broker.Now = h.now
		h.open()
		test(h.declare("orders", "billing"))
	})
}

// A harness is one broker, with its disk and its wall clock, over all of its runs.
type harness struct {
	*weir.Client // Of the present run.
	setup
	t    *testing.T
	ctx  context.Context
	site site
	stop stop // How restart stops it.

	skew       atomic.Int64 // How far the wall clock is ahead of virtual time.
	log        logtest.Buffer
	consumers  []*consumer
	background sync.WaitGroup
}

func newHarness(t *testing.T) *harness {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	h := &harness{t: t, ctx: ctx}
	t.Cleanup(func() {
		cancel()
		h.cleanUp()
	})
	return h
}

func (h *harness) open(opts ...weir.Option) {
	h.t.Helper()
	log := weir.Logger(slog.New(slog.NewTextHandler(&h.log, nil)))
	client, err := h.site.open(h.broker, append(opts, log)...)
	h.must(err)
	h.Client = client
}

func (h *harness) cleanUp() {
	if h.Client != nil {
		if err := h.Close(); err != nil {
			h.t.Errorf("Close: %v", err)
		}
	}
	h.background.Wait()
	if h.t.Failed() {
		h.t.Logf("the end of the log:\n%s", tail(&h.log, 2000))
	}
}

// reopen closes the client, and opens one with other options.
func (h *harness) reopen(opts ...weir.Option) {
	h.t.Helper()
	h.must(h.Close())
	h.open(opts...)
}

// restart stops the broker in the way that this run of the test is for, and starts it.
func (h *harness) restart() {
	h.t.Helper()
	h.downFor(0)
}

// downFor is restart, with the wall clock moved in between.
func (h *harness) downFor(d time.Duration) {
	h.t.Helper()
	if h.stop == closed {
		h.must(h.Close())
		if c, ok := h.site.(*clusterSite); ok {
			c.stopLeader() // Before the clock moves.
		}
	} else {
		synctest.Wait()
		h.abandonFor(h.site.remains(h.t, h.stop))
	}
	h.skew.Add(int64(d))
	h.open()
}

// crash is restart after a kill.
func (h *harness) crash() {
	h.t.Helper()
	synctest.Wait()
	h.resumeFrom(h.site.remains(h.t, killed))
}

// resumeFrom starts the broker from a copy of its site.
func (h *harness) resumeFrom(copied site) {
	h.t.Helper()
	h.abandonFor(copied)
	h.open()
}

// abandonFor lets the present run wind down on the old site, where nothing that
// it does matters any more.
func (h *harness) abandonFor(copied site) {
	old := h.Client
	h.background.Go(func() { _ = old.Close() })
	for _, c := range h.consumers {
		c.abandon()
	}
	synctest.Wait()
	h.site, h.consumers, h.Client = copied, nil, nil
}

// disk is for tests that need a simulatedDisk.
func (h *harness) disk() *disk.Mem { return h.site.(simulatedSite).disk() }

// resumeOn is resumeFrom, for a copy of h.disk().
func (h *harness) resumeOn(fs *disk.Mem) {
	h.t.Helper()
	h.resumeFrom(h.site.(simulatedSite).on(fs))
}

func (h *harness) diskUsed() int64 {
	h.t.Helper()
	synctest.Wait()
	used, err := h.site.used()
	h.must(err)
	return used
}

// now is the broker's wall clock.
func (h *harness) now() time.Time { return time.Now().Round(0).Add(time.Duration(h.skew.Load())) }

// stepClock sets the wall clock, while next to no running time passes.
func (h *harness) stepClock(d time.Duration) {
	synctest.Wait()
	h.skew.Add(int64(d))
	sleep(noticed)
}

// sleep lets virtual time pass, and all that falls due in it happen.
func sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// soon reports whether something is true now, or comes true within slack.
func soon(ok func() bool) bool {
	synctest.Wait()
	for deadline := time.Now().Add(slack); !ok(); sleep(time.Millisecond) {
		if !time.Now().Before(deadline) {
			return false
		}
	}
	return true
}

// A call is one that may block, and so runs beside the test.
type call struct {
	h    *harness
	done chan struct{}
	err  error
}

// start returns once f has returned, or is blocked.
func (h *harness) start(f func() error) *call {
	c := &call{h: h, done: make(chan struct{})}
	h.background.Go(func() {
		defer close(c.done)
		c.err = f()
	})
	synctest.Wait()
	return c
}

func (c *call) returned() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (c *call) wantWaiting() {
	c.h.t.Helper()
	if soon(c.returned) {
		c.h.t.Fatalf("the call returned %v, want it to wait", c.err)
	}
}

// wantEnded wants the call to return now, with an error that matches every
// target, or with nil if there is none.
func (c *call) wantEnded(targets ...error) {
	c.h.t.Helper()
	if !soon(c.returned) {
		c.h.t.Fatalf("the call still waits, want it to end with %v", targets)
	}
	c.h.wantErr(c.err, targets...)
}

func tail(l *logtest.Buffer, bytes int) string {
	text := l.String()
	return text[max(0, len(text)-bytes):]
}

package queue

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/index"
	"github.com/weirmq/weir/internal/logpb"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

var (
	seeds     = flag.Uint64("seeds", 20, "how many seeds the replay test runs")
	firstSeed = flag.Uint64("first", 1, "the first seed")
)

// twins feeds the same entries to a queue that is left alone, and to one that is
// flushed, trimmed, read from, reopened and replayed at random.
type twins struct {
	*generator
	t              *testing.T
	calm, restless *Queue
	whim           *rand.Rand
	// The log since the restless one was last saved, and how to go back to then.
	log     []logged
	save    func()
	restore func() Store
	saved   holds
}

type logged struct {
	term, index uint64
	entry       []byte
	outcomes    string
}

func newTwins(t *testing.T, seed uint64) *twins {
	w := &twins{generator: newGenerator(seed), t: t, whim: rand.New(rand.NewPCG(seed, 1)), calm: Open(newMemStore(), holds{}), saved: holds{}}
	saved := newMemStore()
	w.save = func() { saved = w.restless.store.(*memStore).clone() }
	w.restore = func() Store { return saved.clone() }
	w.reopen()
	return w
}

// overIndex puts the restless twin on the real store.
func (w *twins) overIndex() {
	fs, store := disk.NewMem(1<<30), (*index.Store)(nil)
	closeStore := func() {
		if store != nil {
			w.must(store.Close())
		}
	}
	w.save = func() {
		store.Commit()
		w.must(store.Flush()())
	}
	w.restore = func() Store {
		closeStore()
		var err error
		store, err = index.Open(fs, "index", index.Options{})
		w.must(err)
		return store
	}
	w.t.Cleanup(closeStore)
	w.reopen()
}

func (w *twins) must(err error) {
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *twins) held() holds { return w.restless.payloads.(holds) }

// reopen goes back to what was last saved, with caches of another size, and replays the rest.
func (w *twins) reopen() {
	w.restless = Open(w.restore(), maps.Clone(w.saved))
	for _, limit := range []*int{&w.restless.pages.limit, &w.restless.marks.limit, &w.restless.lines.limit} {
		*limit = []int{0, 3, 600, *limit}[w.whim.IntN(4)]
	}
	for _, l := range w.log {
		w.repeat(l)
	}
}

func (w *twins) repeat(l logged) {
	outcomes, err := w.restless.Apply(l.term, l.index, l.entry)
	w.must(err)
	if got := describe(outcomes); got != l.outcomes {
		w.t.Fatalf("entry %d gave\n%.2000s\nand, left alone,\n%.2000s", l.index, got, l.outcomes)
	}
}

func (w *twins) apply(entry []byte) {
	l := logged{term: 1 + w.calm.Index()/20, index: w.calm.Index() + 1, entry: entry}
	outcomes, err := w.calm.Apply(l.term, l.index, entry)
	w.must(err)
	l.outcomes = describe(outcomes)
	w.log = append(w.log, l)
	w.repeat(l)
	switch q := w.restless; w.whim.IntN(25) {
	case 0, 1, 2:
		q.Flush()
		w.save()
		w.log, w.saved = nil, maps.Clone(w.held())
	case 3:
		w.reopen()
	case 4, 5:
		q.Flush()
	case 6, 7, 8:
		w.read(q)
	}
}

func (w *twins) do(after time.Duration, fill func()) { w.apply(w.entry(w.restless, after, fill)) }

func (w *twins) read(q *Queue) {
	for t := range q.Topics() {
		q.Locate(t, q.LastID())
		for _, s := range t.Subs {
			q.Oldest(s)
			q.Woken(s, Rank{}, 10)
			q.Line(s, HashKey([]byte("k")), 10)
			q.NextPlain(s, laneOf(0).Start())
			q.PreviewSeek(s, Point{}, w.wall, new(PageNo), new(int64), new(int64))
			q.Trim()
		}
	}
}

func (w *twins) audit() { runAudit(w.t, w.restless, w.held(), w.latest) }

// rest ticks until there is nothing to do.
func (w *twins) rest() {
	for n := 0; w.calm.Busy() || w.calm.NextTick(w.calm.Now()) == 0; n++ {
		if n == 1000 {
			w.t.Fatal("the queue never comes to rest")
		}
		w.do(0, func() { w.tickWithin(math.MaxInt64) })
	}
}

// finish compares the twins' whole state, and then deletes everything.
func (w *twins) finish() {
	w.audit()
	w.calm.Flush()
	if diff := difference(contents(w.restless.store), contents(w.calm.store)); diff != "" {
		w.t.Fatalf("the twins differ: %s", diff)
	}
	w.rest()
	w.audit()
	w.do(0, func() {
		w.delete("a", "")
		w.delete("b", "")
		w.deleteExchangesAndRouters()
	})
	w.do(30*24*time.Hour, w.tick)
	w.rest()
	w.audit()
	if left := contents(w.restless.store); len(left) != 1 || len(w.held()) != 0 {
		w.t.Fatalf("%d payloads are left, and these keys: %.1000q", len(w.held()), fmt.Sprint(left))
	}
}

func (w *twins) wander(entries, auditEvery int) {
	for i := range entries {
		if w.apply(w.random(w.restless)); i%auditEvery == 0 {
			w.audit()
		}
	}
}

func TestCachesAndReplayChangeNothing(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			w := newTwins(t, seed)
			if seed%20 == 0 {
				w.overIndex()
			}
			w.wander(250, 10)
			w.finish()
		})
	}
}

// Each case begins work that is too much for one entry, and random commands then interleave with the rest of it.
func TestLongWorkInterleaves(t *testing.T) {
	const records, pages, slots = stepBudget/recordCost*2 + 100, stepBudget/pageCost + 20, stepBudget/slotCost + 2000
	publish := func(w *twins, count int, message func(i int) api.Message) {
		w.do(0, func() { w.b.Txn([]api.Publish{batchOf("a", count, message)}, nil, nil) })
	}
	plain := func(int) api.Message { return api.Message{} }
	gapped := func(i int) api.Message { return api.Message{Key: "long", Seq: uint64(i + 2)} }
	first := func(w *twins) (*Sub, []uint64) {
		return w.restless.subByName[subName{"a", "s"}], []uint64{uint64(laneOf(0).Start())}
	}
	for name, begin := range map[string]func(w *twins){
		"a seek over parked messages": func(w *twins) {
			publish(w, records, gapped)
			w.do(0, func() { w.seek("a", "s", nil) })
			publish(w, 1, func(int) api.Message { return gapped(records) })
		},
		"a new subscription to many pages": func(w *twins) {
			publish(w, pages*PageSlots, plain)
			w.do(0, func() { w.subscribe("a", "t", nil, nil) })
		},
		"deleting a subscription": func(w *twins) {
			publish(w, pages*PageSlots, plain)
			w.do(0, func() { w.delete("a", "s") })
		},
		"deleting a topic": func(w *twins) {
			publish(w, pages*PageSlots, plain)
			w.do(0, func() { w.delete("a", "") })
		},
		"a gap that is filled": func(w *twins) {
			publish(w, records, gapped)
			publish(w, 1, func(int) api.Message { return gapped(-1) })
		},
		"many that come After one": func(w *twins) {
			publish(w, 1, plain)
			id := w.calm.LastID()
			publish(w, records, func(i int) api.Message { return api.Message{Key: fmt.Sprint(i % 3), After: []uint64{id}} })
			s, positions := first(w)
			w.do(0, func() { w.change(logpb.Change_OP_PURGE, s.Number, positions) })
		},
		"delays that end together": func(w *twins) {
			publish(w, slots, func(i int) api.Message { return api.Message{Delay: time.Duration(1+i%3) * time.Millisecond} })
			w.do(time.Second, w.tick)
		},
		"TTLs that end together, and then HoldKey": func(w *twins) {
			publish(w, records, func(i int) api.Message { return api.Message{Key: fmt.Sprint(i % 3), TTL: time.Millisecond} })
			w.do(time.Second, w.tick)
			w.rest()
			w.do(0, func() { w.subscribe("a", "s", &weirv1.SubscriptionSettings{HoldKey: new(false)}, nil) })
		},
		"DedupIDs that age together": func(w *twins) {
			publish(w, records*2, func(i int) api.Message { return api.Message{DedupID: fmt.Sprint(i)} })
			w.do(time.Hour, w.tick)
		},
	} {
		for seed := *firstSeed; seed < *firstSeed+max(*seeds/20, 1); seed++ {
			t.Run(fmt.Sprint(name, "/seed", seed), func(t *testing.T) {
				t.Parallel()
				w := newTwins(t, seed<<8+uint64(len(name)))
				w.do(0, func() { w.subscribe("a", "s", &weirv1.SubscriptionSettings{HoldKey: new(true)}, nil) })
				if begin(w); !w.calm.Busy() && w.calm.NextTick(w.calm.Now()) > 0 {
					t.Fatal("one entry did all the work")
				}
				w.wander(25, 12)
				w.finish()
			})
		}
	}
}

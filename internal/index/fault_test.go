package index

import (
	"errors"
	"flag"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir/internal/disk"
)

var rounds = flag.Int("rounds", 1, "multiplies the number of random faults tried")

// history records what a store may hold after a crash.
type history struct {
	mu      sync.Mutex
	commits []model // From the last one known to be durable onward.
}

func newHistory(start model) *history { return &history{commits: []model{start}} }

func (h *history) allowed() []model {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.commits)
}

// run opens a store twice and works on it enough to cause compactions. It
// returns at the first error, with the store closed.
func (h *history) run(fs disk.FS, seed uint64) error {
	r := rand.New(rand.NewPCG(seed, 1))
	for range 2 {
		s, err := Open(fs, testDir, Options{})
		if err != nil {
			return err
		}
		m := dump(s)
		for i := 0; i < 12 && err == nil; i++ {
			err = h.step(r, s, m)
		}
		if err := errors.Join(err, s.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (h *history) step(r *rand.Rand, s *Store, m model) error {
	for range 1 + r.IntN(2) {
		for range 10 {
			m.write(r, s)
		}
		if err := m.read(r, s); err != nil && s.Err() == nil {
			return err
		}
		h.mu.Lock()
		h.commits = append(h.commits, maps.Clone(m))
		h.mu.Unlock()
		s.Commit()
	}
	if err := s.Flush()(); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.commits = h.commits[len(h.commits)-1:]
	return nil
}

// wantOneOf opens the store, checks what it holds, and returns that.
func wantOneOf(t *testing.T, fs disk.FS, allowed []model) model {
	t.Helper()
	s := mustOpen(t, fs)
	got := dump(s)
	must(t, s.Close())
	if !slices.ContainsFunc(allowed, func(m model) bool { return maps.Equal(m, got) }) {
		t.Fatalf("the store's %d keys match none of the %d commits since the last flush", len(got), len(allowed))
	}
	return got
}

// bubble runs test on virtual time, where a hang or a leaked goroutine fails it.
func bubble(t *testing.T, about string, n int, test func(*testing.T)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() {
			if t.Failed() {
				t.Log(about, n)
			}
		})
		test(t)
	})
}

func TestPowerCutLeavesACommitNoOlderThanTheLastFlush(t *testing.T) {
	type crash struct {
		fs      *disk.Mem
		allowed []model
	}
	for seed := range uint64(2 * *rounds) {
		bubble(t, "seed", int(seed), func(t *testing.T) {
			var crashes []crash
			fs, h, r := disk.NewMem(roomy), newHistory(model{}), rand.New(rand.NewPCG(seed, 2))
			fs.SetHook(func(op disk.Op) error {
				h.mu.Lock()
				defer h.mu.Unlock()
				if op.Kind.Mutates() {
					after := fs.Clone()
					if r.IntN(4) > 0 {
						after = fs.PowerCut(r.Uint64())
					}
					crashes = append(crashes, crash{after, slices.Clone(h.commits)})
				}
				return nil
			})
			must(t, h.run(fs, seed))
			for _, c := range crashes {
				// What one Open has shown, a further power cut must not take back.
				shown := wantOneOf(t, c.fs, c.allowed)
				wantOneOf(t, c.fs.PowerCut(r.Uint64()), []model{shown})
			}
		})
	}
}

// countCalls returns how many calls a run makes when nothing fails.
func countCalls(t *testing.T) int {
	var calls atomic.Int64
	fs := disk.NewMem(roomy)
	fs.SetHook(func(disk.Op) error { calls.Add(1); return nil })
	must(t, newHistory(model{}).run(fs, 0))
	return int(calls.Load())
}

// countingFS counts the files and locks that it hands out.
type countingFS struct {
	disk.FS
	opened *atomic.Int64
}

func (c countingFS) Open(path string, mode disk.Mode) (disk.File, error) {
	f, err := c.FS.Open(path, mode)
	return f, c.count(err)
}

func (c countingFS) Lock(path string) (io.Closer, error) {
	lock, err := c.FS.Lock(path)
	return lock, c.count(err)
}

func (c countingFS) count(err error) error {
	if err == nil {
		c.opened.Add(1)
	}
	return err
}

func TestAnyCallMayFail(t *testing.T) {
	total, r := countCalls(t), rand.New(rand.NewPCG(3, 3))
	for i := range 150 * *rounds {
		n, forGood := i/2+1, i%2 == 0 // Every call of the first Open and flush, then a sample.
		if n > 35 {
			n = 1 + r.IntN(total)
		}
		bubble(t, "failed call", n, func(t *testing.T) {
			var calls, open atomic.Int64
			fs, h := disk.NewMem(roomy), newHistory(model{})
			fs.SetHook(func(op disk.Op) error {
				if op.Kind == disk.OpClose {
					open.Add(-1)
				}
				if call := int(calls.Add(1)); call == n || forGood && call > n {
					return syscall.EIO
				}
				return nil
			})
			if err := h.run(countingFS{fs, &open}, 0); err != nil && !errors.Is(err, syscall.EIO) {
				t.Fatalf("got %v, want the injected error", err)
			}
			if open.Load() != 0 {
				t.Fatalf("%d files were left open", open.Load())
			}
			fs.SetHook(nil)
			wantOneOf(t, fs.PowerCut(uint64(i)), h.allowed())
			shown := wantOneOf(t, fs, h.allowed())
			wantOneOf(t, fs.PowerCut(uint64(i)), []model{shown})
		})
	}
}

func TestFullDisk(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 4))
	for range 25 * *rounds {
		capacity := r.IntN(1 << r.IntN(17))
		bubble(t, "capacity", capacity, func(t *testing.T) {
			fs, h := disk.NewMem(int64(capacity)), newHistory(model{})
			if err := h.run(fs, 0); !errors.Is(err, disk.ErrNoSpace) {
				t.Fatalf("got %v, want ErrNoSpace", err)
			}
			fs.SetCapacity(roomy)
			must(t, newHistory(wantOneOf(t, fs, h.allowed())).run(fs, 1))
		})
	}
}

func TestOpenAndReadNeedNoSpace(t *testing.T) {
	fs := disk.NewMem(roomy)
	s := mustOpen(t, fs)
	s.Set([]byte("k"), []byte("v"))
	s.Commit()
	must(t, s.Flush()())
	must(t, s.Close())
	fs.SetCapacity(0)
	wantOneOf(t, fs, []model{{"k": "v"}})
}

func TestFailedStoreIsInertAndLeavesTheDiskAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs, key := disk.NewMem(roomy), []byte("k")
		s := mustOpen(t, fs)
		s.Set(key, key)
		s.Commit()
		fs.SetCapacity(0)
		first := s.Flush()()
		if !errors.Is(first, disk.ErrNoSpace) {
			t.Fatalf("got %v, want ErrNoSpace", first)
		}
		synctest.Wait()
		fs.SetHook(func(op disk.Op) error {
			if op.Kind.Mutates() {
				t.Errorf("%v after the fault", op)
			}
			return nil
		})
		time.Sleep(365 * 24 * time.Hour)
		wantInert(t, s, first)
		if err := s.Close(); !errors.Is(err, first) {
			t.Fatalf("Close gave %v, want %v", err, first)
		}
	})
}

func wantInert(t *testing.T, s *Store, cause error) {
	t.Helper()
	key := []byte("k")
	s.Set(key, key)
	s.Delete(key)
	s.DeleteRange(nil, nil)
	_, got := s.Get(key)
	_, probed := s.Probe(key)
	_, _, last := s.Last(nil, nil)
	if got || probed || last || len(dump(s)) > 0 || s.Pending() > 0 || s.Behind() {
		t.Fatal("the store still reads or writes")
	}
	s.Commit()
	if !errors.Is(s.Err(), cause) {
		t.Fatalf("Err gives %v, want %v", s.Err(), cause)
	}
}

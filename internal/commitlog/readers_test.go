package commitlog

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/weirmq/weir/internal/disk"
)

// watcher follows which files are open, and which have been dropped from the cache.
type watcher struct {
	mu      sync.Mutex
	open    map[string]int
	total   int
	most    int
	dropped []string
}

// watch also refuses to delete an open file, as Windows does.
func watch(mem *disk.Mem) *watcher {
	w := &watcher{open: make(map[string]int)}
	mem.SetHook(func(op disk.Op) error {
		w.mu.Lock()
		defer w.mu.Unlock()
		switch op.Kind {
		case disk.OpOpen, disk.OpCreate:
			w.open[op.Path]++
			w.total++
			w.most = max(w.most, w.total)
		case disk.OpClose:
			w.open[op.Path]--
			w.total--
		case disk.OpDropCache:
			w.dropped = append(w.dropped, op.Path)
		case disk.OpRemove:
			if w.open[op.Path] > 0 {
				return errors.New("the file is open")
			}
		default:
		}
		return nil
	})
	return w
}

func (w *watcher) wantDropped(t *testing.T, segments ...uint64) {
	t.Helper()
	synctest.Wait()
	var want []string
	for _, number := range segments {
		want = append(want, pathOf(number))
	}
	if slices.Sort(w.dropped); !slices.Equal(w.dropped, want) {
		t.Fatalf("dropped %v, want %v", w.dropped, want)
	}
	w.dropped = nil
}

func TestReadsRaceWithWritesAndRemovals(t *testing.T) {
	mem := disk.NewMem(roomyDisk)
	w := watch(mem)
	l := open(t, mem)
	frames := l.write(t, slices.Repeat([]int{3000}, 2*maxReadHandles)...)
	l.wantReadable(t, frames...)

	var group sync.WaitGroup
	for reader := range 2 * maxReadHandles {
		group.Go(func() {
			for i := range 30 {
				want := frames[(reader+i*7)%len(frames)]
				if got, err := l.ReadFrame(want.At, nil); !errors.Is(err, ErrRemoved) && (err != nil || !sameFrame(&got, want)) {
					t.Errorf("wrong frame at %v: %v", want.At, err)
				}
			}
		})
	}
	group.Go(func() {
		for _, f := range frames[:maxReadHandles] {
			if err := l.Remove(f.At.Segment); err != nil {
				t.Error(err)
			}
		}
	})
	l.write(t, slices.Repeat([]int{3000}, 20)...)
	group.Wait()
	check(t, l.Close(true))

	const others = 3 // The active segment, the next and the manifest.
	if w.total != 0 || w.most > maxReadHandles+others {
		t.Errorf("%d files are still open, and %d were open at once", w.total, w.most)
	}
}

func TestReadsDoNotWaitForSyncs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := disk.NewMem(roomyDisk)
		l := open(t, mem)
		frames := l.write(t, 3000, 3000, 3000)
		synctest.Wait()
		resume := make(chan struct{})
		mem.SetHook(func(op disk.Op) error {
			if op.Kind == disk.OpSync {
				<-resume
			}
			return nil
		})
		errs := make(chan error)
		go func() { errs <- l.Remove(1) }()
		go func() { errs <- l.Append(newFrame(1, 3, 3000)) }()
		synctest.Wait()

		l.wantReadable(t, frames...)
		if n := len(l.Segments()); n != 3 {
			t.Errorf("%d segments are listed", n)
		}
		close(resume)
		check(t, errors.Join(<-errs, <-errs))
	})
}

func TestRemoveWaitsForReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := disk.NewMem(roomyDisk)
		l := open(t, mem)
		frames := l.write(t, 3000, 3000)
		resume := make(chan struct{})
		mem.SetHook(func(op disk.Op) error {
			if op.Kind == disk.OpRead {
				<-resume
			}
			return nil
		})
		errs := make(chan error)
		go func() { errs <- l.ReadAt(make([]byte, 10), frames[0].At) }()
		synctest.Wait()
		go func() { errs <- l.Remove(1) }()
		synctest.Wait()

		_, err := mem.Stat(pathOf(1))
		check(t, err)
		close(resume)
		check(t, errors.Join(<-errs, <-errs))
	})
}

func TestPageCacheIsTrimmed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mem := disk.NewMem(roomyDisk)
		l := open(t, mem)
		w := watch(mem)
		frames := l.write(t, 3000, 3000, 3000, 3000, 3000)
		w.wantDropped(t, 1, 2, 3)

		read := func(segment int) { check(t, l.ReadAt(make([]byte, 400), frames[segment-1].At)) }
		for range 10 { // Two readers, far apart.
			read(1)
			read(3)
		}
		w.wantDropped(t)
		for range 10 {
			read(2)
			read(4)
		}
		w.wantDropped(t, 1, 3)
		for range 10 {
			read(5)
		}
		w.wantDropped(t, 2)
	})
}

package commitlog

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/weirmq/weir/internal/disk"
)

var seeds = flag.Uint64("seeds", 40, "how many seeds the crash simulation runs")

// promises is what a log has told its caller, and so must honour after any crash.
type promises struct {
	frames  []*Frame          // Every frame that may be in the main log.
	durable int               // How many were synced or visited.
	indexed int               // How many the caller's index covers.
	from    Position          // Where those end.
	kept    map[uint64]*Frame // A frame of each segment that must still be there.
	gone    []uint64          // Segments that must not be.
	dirty   bool              // Recover must not report a clean close.
	clean   bool              // It must.
}

func (p promises) clone() promises {
	p.frames, p.kept, p.gone = slices.Clone(p.frames), maps.Clone(p.kept), slices.Clone(p.gone)
	return p
}

// verify recovers a log and holds it to the promises.
func (p promises) verify(fsys disk.FS) (err error) {
	l, err := tryOpen(fsys, testDir, smallSegments, p.from)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close(false)) }()

	if n := p.indexed + len(l.visited); n < p.durable || n > len(p.frames) {
		return fmt.Errorf("%d frames survive, of %d written and %d synced", n, len(p.frames), p.durable)
	}
	for i, f := range l.visited {
		if !sameFrame(f, p.frames[p.indexed+i]) {
			return fmt.Errorf("the frame at %v was never written, or was cut", f.At)
		}
	}
	if (p.dirty && l.clean) || (p.clean && !l.clean) {
		return fmt.Errorf("clean is %t", l.clean)
	}
	for _, want := range p.kept {
		if got, err := l.ReadFrame(want.At, nil); err != nil || !sameFrame(&got, want) {
			return fmt.Errorf("the frame at %v is lost: %w", want.At, err)
		}
	}
	for _, number := range p.gone {
		if _, err := l.ReadFrame(Position{number, firstOffset}, nil); !errors.Is(err, ErrRemoved) {
			return fmt.Errorf("segment %d is back: %w", number, err)
		}
	}
	names, err := fsys.List(testDir)
	names = slices.DeleteFunc(names, func(name string) bool { _, ok := parseSegmentName(name); return !ok })
	if len(names) != len(l.Segments()) {
		return fmt.Errorf("the directory holds %v, but the log lists %v", names, l.Segments())
	}
	return err
}

// simulation runs a log through several lives on one disk. It tries a power cut
// before every call that changes the disk, and ends each life with a fault.
type simulation struct {
	t    *testing.T
	rand *rand.Rand // For the workload.
	term uint64

	mu       sync.Mutex
	promises promises
	cutSeed  uint64
	cuts     int
	next     *disk.Mem // Once this life has crashed, what it left.
}

func (s *simulation) promise(change func(*promises)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		change(&s.promises)
	}
}

type ending int

const (
	powerCut ending = iota
	kill
	failOnce
	failForGood
	fillDisk
	endings
)

// live runs one life, and returns the disk that it leaves.
func (s *simulation) live(mem *disk.Mem) *disk.Mem {
	end, countdown := ending(s.rand.IntN(int(endings))), s.rand.IntN(1<<(3+s.rand.IntN(6)))
	mem.SetHook(func(op disk.Op) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.next != nil {
			return errInjected
		}
		if op.Kind.Mutates() {
			s.tryPowerCut(mem, op.String())
		}
		countdown--
		switch due := countdown == -1; {
		case due && end == powerCut:
			s.next = mem.PowerCut(s.cutSeed + 1)
		case due && end == kill:
			s.next = mem.Clone()
		case due && end == fillDisk:
			mem.SetCapacity(0)
		case due && end == failOnce, countdown < 0 && end == failForGood:
			return errInjected
		}
		return nil
	})
	if err := s.work(mem); err != nil && !errors.Is(err, errInjected) && !errors.Is(err, disk.ErrNoSpace) {
		s.t.Errorf("life %d: %v", s.term, err)
	}
	mem.SetHook(nil)
	if s.next != nil {
		mem, s.next = s.next, nil
	}
	mem.SetCapacity(roomyDisk)
	s.tryPowerCut(mem, "the next life")
	return mem
}

func (s *simulation) tryPowerCut(mem *disk.Mem, before string) {
	s.cutSeed++
	s.cuts++
	after := mem.PowerCut(s.cutSeed)
	after.SetCapacity(roomyDisk)
	if err := s.promises.verify(after); err != nil && !s.t.Failed() {
		s.t.Errorf("life %d, power cut %d before %s: %v", s.term, s.cutSeed, before, err)
	}
}

func (s *simulation) work(mem *disk.Mem) (err error) {
	s.term++
	p := s.promises.clone()
	s.promise(func(p *promises) { p.clean = false })
	l, err := Open(mem, testDir, smallSegments)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close(false)) }()

	w := workload{simulation: s, log: l, frames: p.indexed, end: p.from}
	_, err = l.Recover(p.from, func(f *Frame) error {
		w.frames, w.end = w.frames+1, f.End()
		s.promise(func(p *promises) { p.durable = max(p.durable, w.frames) })
		return nil
	})
	if err != nil {
		return err
	}
	s.promise(func(p *promises) { p.frames, p.dirty = p.frames[:w.frames], true })

	steps := []func() error{w.append, w.append, w.append, w.append, w.append, w.sync, w.sync, w.side, w.remove}
	for range s.rand.IntN(40) {
		err := steps[s.rand.IntN(len(steps))]()
		if err != nil && (l.failed() != nil || !errors.Is(err, disk.ErrNoSpace)) {
			return err
		}
	}
	if s.rand.IntN(2) == 0 {
		return nil
	}
	s.promise(func(p *promises) { p.dirty = false })
	if err := l.Close(true); err != nil {
		return err
	}
	s.promise(func(p *promises) { p.durable, p.clean = w.frames, true })
	return nil
}

// workload is the calls that one life makes.
type workload struct {
	*simulation
	log    *Log
	frames int
	end    Position
	last   *Frame
}

func (w *workload) append() error {
	// With few sizes, a new frame often ends just where a cut one began.
	sizes := []int{0, 464, 464, 464, 464, 976, 976, 5000}
	f := newFrame(w.term, uint64(w.frames), sizes[w.rand.IntN(len(sizes))])
	w.promise(func(p *promises) { p.frames = append(p.frames, f) })
	err := w.log.Append(f)
	if errors.Is(err, ErrNotWritten) {
		w.promise(func(p *promises) { p.frames = p.frames[:w.frames] })
	} else if err == nil {
		w.frames, w.end, w.last = w.frames+1, f.End(), f
	}
	return err
}

func (w *workload) sync() error {
	if err := w.log.Sync(); err != nil {
		return err
	}
	flushIndex := w.rand.IntN(3) == 0
	w.promise(func(p *promises) {
		p.durable = w.frames
		if w.last != nil {
			p.kept[w.last.At.Segment] = w.last
		}
		if flushIndex {
			p.indexed, p.from = w.frames, w.end
		}
	})
	w.last = nil
	return nil
}

func (w *workload) side() error {
	side, err := w.log.NewSide()
	if err != nil {
		return err
	}
	defer side.Abort()
	f := newFrame(0, side.Number(), 700)
	if err := side.Append(f); err != nil || w.rand.IntN(4) == 0 {
		return err
	}
	if err := side.Commit(); err != nil {
		return err
	}
	w.promise(func(p *promises) { p.kept[side.Number()] = f })
	return nil
}

func (w *workload) remove() error {
	var doomed []uint64
	w.promise(func(p *promises) {
		for _, seg := range w.log.Segments() {
			if (seg.Side || seg.Number < p.from.Segment) && w.rand.IntN(4) > 0 {
				doomed = append(doomed, seg.Number)
				delete(p.kept, seg.Number)
			}
		}
	})
	if err := w.log.Remove(doomed...); err != nil {
		return err
	}
	w.promise(func(p *promises) { p.gone = append(p.gone, doomed...) })
	return nil
}

func TestCrashesLoseNothingSynced(t *testing.T) {
	cuts := 0
	for seed := range *seeds {
		s := simulation{t: t, rand: rand.New(rand.NewPCG(seed, 0)), cutSeed: seed * 1_000_003}
		s.promises.kept = make(map[uint64]*Frame)
		mem := disk.NewMem(roomyDisk)
		for range 8 {
			if mem = s.live(mem); t.Failed() {
				t.Fatalf("seed %d", seed)
			}
		}
		cuts += s.cuts
	}
	t.Logf("%d power cuts", cuts)
}

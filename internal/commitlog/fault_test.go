package commitlog

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/weirmq/weir/internal/disk"
)

func TestFailedWriteOrSyncIsNeverRetried(t *testing.T) {
	for _, kind := range []disk.Kind{disk.OpWrite, disk.OpSync} {
		for _, cause := range []error{errInjected, disk.ErrNoSpace} {
			mem := disk.NewMem(roomyDisk)
			l := open(t, mem)
			frames := l.write(t, 100)
			mem.SetHook(failOn(kind, pathOf(1), cause))
			err := errors.Join(l.Append(newFrame(1, 1, 100)), l.Sync())
			if !errors.Is(err, cause) || errors.Is(err, ErrNotWritten) {
				t.Fatalf("failed %s: got %v", kind, err)
			}

			mem.SetHook(func(op disk.Op) error {
				if op.Kind.Mutates() {
					t.Errorf("%v after a failed %s", op, kind)
				}
				return nil
			})
			wantError(t, l.Append(newFrame(1, 2, 100)), cause)
			wantError(t, l.Sync(), cause)
			wantError(t, l.Remove(1), cause)
			_, err = l.NewSide()
			wantError(t, err, cause)
			l.wantReadable(t, frames...)
			wantError(t, l.Close(true), cause)

			// After a failed sync, the page cache still shows the second frame.
			mem.SetHook(nil)
			l = open(t, mem)
			wantFrames(t, l.visited, frames)
			if l.clean {
				t.Error("a failed log was marked clean")
			}
		}
	}
}

func TestFailedVisitEndsRecovery(t *testing.T) {
	mem, frames, _ := closedLog(t)
	l, err := Open(mem, testDir, smallSegments)
	check(t, err)
	_, err = l.Recover(Position{}, func(f *Frame) error {
		_, err := l.ReadFrame(f.At, nil)
		check(t, err)
		return errInjected
	})
	wantError(t, err, errInjected)
	if l.Append(newFrame(1, 1, 0)) == nil {
		t.Error("appended to a log that was not recovered")
	}
	check(t, l.Close(true))
	wantFrames(t, open(t, mem).visited, frames)
}

// fill appends until the disk is full.
func (l opened) fill(t *testing.T) (frames []*Frame) {
	t.Helper()
	for {
		f := newFrame(2, uint64(len(frames)), 1000)
		if err := l.Append(f); err != nil {
			wantError(t, err, ErrNotWritten, disk.ErrNoSpace)
			check(t, l.Sync())
			return frames
		}
		frames = append(frames, f)
	}
}

func TestFullDiskCanBeReopenedDrainedAndRefilled(t *testing.T) {
	const capacity = 400 << 10
	mem, o := disk.NewMem(capacity), Options{SegmentBytes: 128 << 10}
	l := openFrom(t, mem, o, Position{})
	frames := l.fill(t)
	if used := len(frames) * 1000; used < capacity*8/10 {
		t.Errorf("only %d bytes fit: smaller segments were not tried", used)
	}
	frames = append(frames, l.write(t, 10)...) // A small one still fits.
	check(t, l.Close(false))

	end := frames[len(frames)-1].End()
	file, err := mem.Open(pathOf(end.Segment), disk.ReadWrite)
	check(t, err)
	_, err = file.WriteAt([]byte("torn"), end.Offset)
	check(t, errors.Join(err, file.Close()))

	mem.SetCapacity(0)
	l = openFrom(t, mem, o, Position{})
	wantFrames(t, l.visited, frames)
	_, err = l.NewSide()
	wantError(t, err, disk.ErrNoSpace)
	check(t, l.Remove(1, 2))

	mem.SetCapacity(capacity)
	frames = l.fill(t)
	check(t, l.Close(true))
	wantFrames(t, openFrom(t, mem, o, end).visited, frames)
	if len(frames) < 100 {
		t.Errorf("only %d frames fit after making room", len(frames))
	}
}

func TestRefusedAllocationFallsBackToSmallerSegment(t *testing.T) {
	mem := disk.NewMem(roomyDisk) // A quota does not show in the free space.
	refusals := 2
	mem.SetHook(func(op disk.Op) error {
		if op.Kind == disk.OpAllocate && refusals > 0 {
			refusals--
			return disk.ErrNoSpace
		}
		return nil
	})
	got := openFrom(t, mem, Options{}, Position{}).Segments()
	if want := []Segment{{Number: 1, Bytes: 256 << 10, Active: true}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestFullDiskSpoilsOnlyTheSideSegment(t *testing.T) {
	mem := disk.NewMem(roomyDisk)
	l := open(t, mem)
	side, err := l.NewSide()
	check(t, err)
	mem.SetCapacity(0)
	wantError(t, side.Append(newFrame(0, 0, 100)), disk.ErrNoSpace)
	mem.SetCapacity(roomyDisk)
	wantError(t, side.Commit(), disk.ErrNoSpace)
	if _, ok := contents(t, mem)[l.Path(side.Number())]; ok {
		t.Error("the side segment was left behind")
	}
	l.wantReadable(t, l.write(t, 100)...)
}

// The crash simulation never has enough segments for this.
func TestFaultsWhileManifestGrows(t *testing.T) {
	original := disk.NewMem(roomyDisk)
	l := open(t, original)
	frames := l.write(t, 10)
	for l.manifest.Load().encodedBytes()+entryBytes <= minSlotBytes {
		l.writeSide(t, 0)
	}
	check(t, l.Close(true))

	for _, cause := range []error{errInjected, disk.ErrNoSpace} {
		for failing, calls := 1, 0; calls >= failing-1; failing++ { // Until a run ends before its fault.
			mem := original.Clone()
			l := open(t, mem)
			calls = 0
			mem.SetHook(func(disk.Op) error {
				if calls++; calls == failing {
					return cause
				}
				return nil
			})
			if side, err := l.NewSide(); err == nil {
				side.Abort()
			}
			mem.SetHook(nil)
			wantFrames(t, open(t, mem.PowerCut(uint64(failing))).visited, frames)

			if l.failed() != nil {
				mem = mem.Clone()
				l = open(t, mem)
				wantDurableManifest(t, mem)
			}
			const side = 2
			check(t, l.Remove(side))
			after := open(t, mem.PowerCut(0))
			wantError(t, after.ReadAt(nil, Position{Segment: side}), ErrRemoved)
		}
	}
}

func wantDurableManifest(t *testing.T, mem *disk.Mem) {
	t.Helper()
	if !bytes.Equal(readFile(t, mem, manifestPath), readFile(t, mem.PowerCut(0), manifestPath)) {
		t.Fatal("the log relies on a manifest that is not on disk")
	}
}

func TestManifestInPageCacheIsNotProof(t *testing.T) {
	for failing := 1; failing <= 2; failing++ { // One sync for each slot.
		mem := disk.NewMem(roomyDisk)
		l := open(t, mem)
		syncs := 0
		mem.SetHook(func(op disk.Op) error {
			if op.Kind == disk.OpSync {
				if syncs++; syncs == failing {
					return errInjected
				}
			}
			return nil
		})
		_, err := l.NewSide()
		wantError(t, err, errInjected)

		mem = mem.Clone()
		reopened, err := Open(mem, testDir, smallSegments)
		check(t, err)
		wantDurableManifest(t, mem)
		check(t, reopened.Close(false))
	}
}

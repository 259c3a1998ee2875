package commitlog

import (
	"bytes"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/disk"
)

func TestRoundTrip(t *testing.T) {
	for name, fsys := range map[string]disk.FS{"memory": disk.NewMem(roomyDisk), "real": disk.OS} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "log")
			reopen := func(from Position, wantClean bool) opened {
				l, err := tryOpen(fsys, dir, smallSegments, from)
				check(t, err)
				if l.clean != wantClean {
					t.Errorf("clean is %t", l.clean)
				}
				return l
			}
			l := reopen(Position{}, true)
			store := l.StoreID()
			frames := l.write(t, 0, 1, 3000, 3000, 4096-firstOffset-HeaderBytes, 0, 3*windowBytes, 10)
			moved := l.writeSide(t, 9000)
			check(t, l.Close(true))

			l = reopen(Position{}, true)
			wantFrames(t, l.visited, frames)
			frames = append(frames, l.write(t, 20)...)
			check(t, l.Close(false))

			for i, f := range frames {
				l = reopen(f.End(), false)
				wantFrames(t, l.visited, frames[i+1:])
				l.wantReadable(t, f, moved)
				payload := make([]byte, len(f.Payload()))
				check(t, l.ReadAt(payload, Position{f.At.Segment, f.At.Offset + HeaderBytes}))
				if !bytes.Equal(payload, f.Payload()) || l.StoreID() != store {
					t.Errorf("the payload at %v or the store ID has changed", f.At)
				}
				check(t, l.Close(false))
			}
		})
	}
}

func TestExists(t *testing.T) {
	mem := disk.NewMem(roomyDisk)
	want := func(want bool) {
		t.Helper()
		if got, err := Exists(mem, testDir); got != want || err != nil {
			t.Fatalf("got %t, %v", got, err)
		}
	}
	want(false)
	check(t, disk.MkdirAll(mem, testDir))
	check(t, disk.WriteFile(mem, filepath.Join(testDir, "notes.seg"), nil))
	want(false)
	check(t, open(t, mem).Close(true))
	want(true)
	check(t, mem.Remove(manifestPath))
	want(true)
}

func TestSegmentsMatchTheFiles(t *testing.T) {
	mem := disk.NewMem(roomyDisk)
	l := open(t, mem)
	l.write(t, 100, 9000, 100)
	side := l.writeSide(t, 100).At.Segment
	want := []Segment{
		{Number: 1, Bytes: firstOffset + HeaderBytes + 100}, // Trimmed, as the next frame left it nearly empty.
		{Number: 2, Bytes: firstOffset + HeaderBytes + 9000},
		{Number: 3, Bytes: 4096, Active: true},
		{Number: side, Bytes: firstOffset + HeaderBytes + 100, Side: true},
	}
	for range 2 {
		if got := l.Segments(); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
		check(t, l.Close(true))
		for _, s := range want {
			if size := len(readFile(t, mem, l.Path(s.Number))); int64(size) != s.Bytes {
				t.Errorf("segment %d is %d bytes on disk", s.Number, size)
			}
		}
		l = open(t, mem)
	}
}

func TestManifestGrows(t *testing.T) {
	mem := disk.NewMem(roomyDisk)
	l := open(t, mem)
	frames := l.write(t, slices.Repeat([]int{3000}, 2*minSlotBytes/entryBytes+20)...)
	wantFrames(t, open(t, mem.PowerCut(0)).visited, frames)
}

func TestMisuseIsRefused(t *testing.T) {
	mem := disk.NewMem(roomyDisk)
	_, err := Open(mem, testDir, Options{SegmentBytes: -1})
	wantError(t, err, api.ErrInvalid)

	l, err := Open(mem, testDir, smallSegments)
	check(t, err)
	wantError(t, l.Append(newFrame(1, 1, 0)), api.ErrInvalid)
	wantError(t, l.Remove(1), api.ErrInvalid)
	_, err = l.Recover(Position{}, nil)
	check(t, err)
	_, err = l.Recover(Position{}, nil)
	wantError(t, err, api.ErrInvalid)

	wantError(t, l.Append(&Frame{Kind: Commands}), api.ErrInvalid)
	wantError(t, l.Append(&Frame{Buf: make([]byte, HeaderBytes)}), api.ErrInvalid)
	wantError(t, l.Append(&Frame{Kind: Commands, Buf: make([]byte, HeaderBytes+MaxPayloadBytes+1)}), api.ErrTooLarge)
	wantError(t, l.Remove(1), api.ErrInvalid)
	wantError(t, l.ReadAt(make([]byte, 1), Position{1, -1}), api.ErrInvalid)
	check(t, l.Append(newFrame(1, 1, 0)))
	side, err := l.NewSide()
	check(t, err)

	check(t, l.Close(true))
	check(t, l.Close(true))
	wantError(t, l.Append(newFrame(1, 2, 0)), api.ErrClosed)
	wantError(t, l.Sync(), api.ErrClosed)
	wantError(t, l.Remove(1), api.ErrClosed)
	wantError(t, l.ReadAt(nil, Position{1, 0}), api.ErrClosed)
	wantError(t, side.Commit(), api.ErrClosed)
}

func TestRemove(t *testing.T) {
	mem := disk.NewMem(roomyDisk)
	l := open(t, mem)
	frames := l.write(t, 3000, 3000, 3000)
	moved := l.writeSide(t, 10)

	check(t, l.Remove(moved.At.Segment))
	wantFrames(t, open(t, mem.Clone()).visited, frames)

	wantError(t, l.Remove(1, frames[2].At.Segment), api.ErrInvalid)
	l.wantReadable(t, frames...)
	check(t, l.Remove(2))
	check(t, l.Remove(1, 2))
	wantError(t, l.ReadAt(make([]byte, 1), frames[0].At), ErrRemoved)
	check(t, l.Close(true))

	wantCorrupt(t, openError(mem, Position{}), pathOf(2))
	wantCorrupt(t, openError(mem, frames[0].End()), pathOf(2))
	wantFrames(t, openFrom(t, mem, smallSegments, frames[1].End()).visited, frames[2:])
}

func TestOpenFinishesRemoveAndSparesOtherFiles(t *testing.T) {
	mem := disk.NewMem(roomyDisk)
	l := open(t, mem)
	frames := l.write(t, 3000, 3000, 3000)
	mem.SetHook(func(op disk.Op) error {
		if op.Kind == disk.OpRemove {
			return errInjected
		}
		return nil
	})
	wantError(t, l.Remove(1, 2), errInjected)
	check(t, l.Close(true))
	mem.SetHook(nil)

	strangers := []string{pathOf(2), pathOf(5), pathOf(6), filepath.Join(testDir, "notes.txt")}
	for _, path := range strangers {
		check(t, disk.WriteFile(mem, path, []byte("not weir's")))
	}
	l = openFrom(t, mem, smallSegments, frames[2].End())
	l.wantReadable(t, l.write(t, 3000, 3000, 3000)...)
	check(t, l.Close(true))

	files := contents(t, mem)
	if _, ok := files[pathOf(1)]; ok {
		t.Error("the removed segment is still there")
	}
	for _, path := range strangers {
		if files[path] != "not weir's" {
			t.Errorf("%s was touched", path)
		}
	}
}

func TestSyncedFrameCostsOneWriteAndOneSync(t *testing.T) {
	mem := disk.NewMem(roomyDisk)
	l := openFrom(t, mem, Options{}, Position{})
	l.write(t, 256)
	check(t, l.Sync()) // The first also primes the blocks ahead.
	var calls []disk.Kind
	mem.SetHook(func(op disk.Op) error {
		calls = append(calls, op.Kind)
		return nil
	})
	l.write(t, 256)
	check(t, l.Sync())
	if want := []disk.Kind{disk.OpWrite, disk.OpSync}; !slices.Equal(calls, want) {
		t.Errorf("got %v, want %v", calls, want)
	}
}

func TestHotPathDoesNotAllocate(t *testing.T) {
	l, err := tryOpen(disk.OS, t.TempDir(), Options{SegmentBytes: 1 << 20}, Position{})
	check(t, err)
	f := newFrame(1, 1, 256)
	buf := make([]byte, len(f.Buf))
	allocs := testing.AllocsPerRun(20, func() {
		check(t, l.Append(f))
		check(t, l.Sync())
		check(t, l.ReadAt(buf, f.At))
		_, err := l.ReadFrame(f.At, buf)
		check(t, err)
	})
	if allocs > 0 {
		t.Errorf("%v allocations for each frame", allocs)
	}
	check(t, l.Close(true))
}

func TestOpeningAfterCleanCloseScansNothing(t *testing.T) {
	mem := disk.NewMem(roomyDisk)
	l := openFrom(t, mem, Options{}, Position{})
	end := l.write(t, 256)[0].End()
	check(t, l.Close(true))

	var reads atomic.Int64
	mem.SetHook(func(op disk.Op) error {
		if op.Kind == disk.OpRead && op.Path == pathOf(1) {
			reads.Add(1)
		}
		return nil
	})
	if openFrom(t, mem, Options{}, end); reads.Load() > 2 {
		t.Errorf("the segment was read %d times", reads.Load())
	}
}

func BenchmarkAppendAndSync(b *testing.B) {
	for name, size := range map[string]int{"256B": 256, "2MiB": 2 << 20} {
		b.Run(name, func(b *testing.B) {
			l, err := tryOpen(disk.OS, b.TempDir(), Options{}, Position{})
			check(b, err)
			f := newFrame(1, 1, size)
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				check(b, l.Append(f))
				check(b, l.Sync())
			}
			check(b, l.Close(true))
		})
	}
}

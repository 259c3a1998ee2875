package commitlog

import (
	"bytes"
	"errors"
	"log/slog"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/disk"
)

// closedLog returns a cleanly closed log with several main segments and a side one.
func closedLog(t *testing.T) (mem *disk.Mem, frames []*Frame, moved *Frame) {
	mem = disk.NewMem(roomyDisk)
	l := open(t, mem)
	frames = l.write(t, 0, 100, 3000, 1000, 20, 0, 2900, 500, 30)
	moved = l.writeSide(t, 200)
	check(t, l.Close(true))
	return mem, frames, moved
}

// wantRefusal checks that opening fails, names a file and changes nothing.
func wantRefusal(t *testing.T, mem *disk.Mem, from Position, path string) {
	t.Helper()
	before := contents(t, mem)
	wantCorrupt(t, openError(mem, from), path)
	if !maps.Equal(before, contents(t, mem)) {
		t.Fatal("the directory was changed")
	}
}

func TestDamageIsNeverSilent(t *testing.T) {
	original, frames, moved := closedLog(t)
	files := contents(t, original)
	paths := slices.Sorted(maps.Keys(files))
	r := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		mem, path := original.Clone(), paths[r.IntN(len(paths))]
		written := int64(len(strings.TrimRight(files[path], "\x00")))
		offset := r.Int64N(min(written, 1<<(6+r.IntN(8)))) // Headers are small, so favour the start.
		switch r.IntN(10) {
		case 0:
			check(t, mem.Remove(path))
		case 1, 2:
			editFile(t, mem, path, func(b []byte) []byte { return b[:r.IntN(len(b))] })
		case 3:
			editFile(t, mem, path, func(b []byte) []byte { clear(b[offset:]); return b })
		default:
			flipBit(t, mem, path, offset)
		}

		l, err := tryOpen(mem, testDir, smallSegments, Position{})
		if err != nil {
			wantCorrupt(t, err, path)
			continue
		}
		wantFrames(t, l.visited, frames)
		if f, err := l.ReadFrame(moved.At, nil); err != nil {
			wantCorrupt(t, err, path)
		} else {
			wantFrames(t, []*Frame{&f}, []*Frame{moved})
		}
		check(t, l.Close(false))
	}
}

func TestEitherManifestSlotIsEnough(t *testing.T) {
	mem, frames, _ := closedLog(t)
	for _, offset := range []int64{8, minSlotBytes + 8, 100, minSlotBytes + 100} {
		flipBit(t, mem, manifestPath, offset)
		l, err := Open(mem, testDir, smallSegments) // This alone mends the slot.
		check(t, err)
		check(t, l.Close(false))
		mem = mem.PowerCut(0)
	}
	wantFrames(t, open(t, mem).visited, frames)
}

func TestForeignFilesAreRefused(t *testing.T) {
	original, _, _ := closedLog(t)
	other, _, _ := closedLog(t)
	for path := range contents(t, original) {
		mem := original.Clone()
		foreign, ok := contents(t, other)[path]
		if !ok || path == pathOf(2) {
			foreign = contents(t, original)[pathOf(1)]
		}
		check(t, disk.WriteFile(mem, path, []byte(foreign)))
		wantRefusal(t, mem, Position{}, path)
	}
}

func TestSegmentFromForkedCopyIsRefused(t *testing.T) {
	mem := disk.NewMem(roomyDisk)
	check(t, open(t, mem).Close(true))
	fork := mem.Clone()
	for _, fsys := range []*disk.Mem{mem, fork} {
		l := open(t, fsys)
		l.write(t, 3000, 3000)
		check(t, l.Close(true))
	}
	check(t, disk.WriteFile(mem, pathOf(2), readFile(t, fork, pathOf(2))))
	wantRefusal(t, mem, Position{}, pathOf(2))
}

func TestOldManifestLosesNothing(t *testing.T) {
	mem := disk.NewMem(roomyDisk)
	check(t, open(t, mem).Close(true))
	manifests := [][]byte{readFile(t, mem, manifestPath)}
	l := open(t, mem)
	frames := l.write(t, 3000)
	l.tasks.Wait()
	manifests = append(manifests, readFile(t, mem, manifestPath)) // It has the next segment as a draft.

	behind := mem.Clone()
	check(t, behind.Remove(pathOf(2)))
	check(t, disk.WriteFile(behind, manifestPath, manifests[0]))
	wantFrames(t, open(t, behind).visited, frames) // Its clean mark is not believed.

	l.write(t, 3000)
	check(t, l.Close(true))
	for _, old := range manifests {
		check(t, disk.WriteFile(mem, manifestPath, old))
		wantRefusal(t, mem, Position{}, manifestPath)
	}
}

func TestIndexAheadOfLogIsRefused(t *testing.T) {
	mem, frames, moved := closedLog(t)
	last := frames[len(frames)-1].End()
	for _, from := range []Position{{1, 4000}, {1, 1}, {last.Segment, last.Offset + 1}, {99, firstOffset}, moved.End()} {
		wantRefusal(t, mem, from, pathOf(from.Segment))
	}
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	original, _, _ := closedLog(t)
	for path, magic := range map[string]string{manifestPath: manifestMagic, pathOf(2): segmentMagic} {
		mem := original.Clone()
		editFile(t, mem, path, func(b []byte) []byte {
			copy(b, newPreamble(magic, FormatVersion+1))
			return b
		})
		before := contents(t, mem)
		err := openError(mem, Position{})
		wantError(t, err, ErrNewerFormat, api.ErrInvalid)
		if errors.Is(err, api.ErrCorrupt) || !strings.Contains(err.Error(), path) || !maps.Equal(before, contents(t, mem)) {
			t.Errorf("wrong error, or changed files: %v", err)
		}
	}
}

func TestUnknownKindIsNewerFormat(t *testing.T) {
	mem := disk.NewMem(roomyDisk)
	l := open(t, mem)
	check(t, l.active.append(&Frame{Kind: 3, Buf: make([]byte, HeaderBytes)}))
	wantError(t, openError(mem.Clone(), Position{}), ErrNewerFormat)
}

func TestOldDamageSpoilsOnlyItsFrame(t *testing.T) {
	mem, frames, _ := closedLog(t)
	flipBit(t, mem, pathOf(1), frames[1].End().Offset-1)
	l := openFrom(t, mem, smallSegments, frames[1].End())
	_, err := l.ReadFrame(frames[1].At, nil)
	wantCorrupt(t, err, pathOf(1))
	wantCorrupt(t, l.ReadAt(make([]byte, 5000), frames[1].At), pathOf(1))
	l.wantReadable(t, frames[0], frames[2])
}

func TestLaterFrameProvesDamage(t *testing.T) {
	// The sizes put the later frame's header on each side of the scanner's window's end, and across it.
	for size := windowBytes - 2*HeaderBytes - 2; size < windowBytes-HeaderBytes+10; size += 3 {
		mem := disk.NewMem(roomyDisk)
		l := openFrom(t, mem, Options{SegmentBytes: 3 * windowBytes}, Position{})
		zeros := &Frame{Kind: Commands, Buf: make([]byte, HeaderBytes+size)}
		check(t, l.Append(zeros))
		check(t, l.Sync())
		l.write(t, 10)
		check(t, l.Close(false))
		flipBit(t, mem, pathOf(1), firstOffset+int64(size%HeaderBytes))
		wantRefusal(t, mem, Position{}, pathOf(1)+" has a damaged frame at byte 56")
	}
}

func TestRecoveryProvesWhatItVisited(t *testing.T) {
	mem := disk.NewMem(roomyDisk)
	f := open(t, mem).write(t, 100)[0]
	mem = mem.Clone()
	check(t, open(t, mem).Close(false))
	flipBit(t, mem, pathOf(1), f.End().Offset-1)
	wantRefusal(t, mem, Position{}, pathOf(1))
}

func TestTornTailIsSetAsideAndCut(t *testing.T) {
	mem := disk.NewMem(roomyDisk)
	l := open(t, mem)
	synced := l.write(t, 100)
	torn, whole := newFrame(1, 1, 100), newFrame(1, 2, 100)
	check(t, l.Append(torn))
	check(t, l.Append(whole))
	check(t, l.Close(false))
	flipBit(t, mem, pathOf(1), torn.At.Offset)
	tail := readFile(t, mem, pathOf(1))[torn.At.Offset:whole.End().Offset]

	var report bytes.Buffer
	l = openFrom(t, mem, Options{Logger: slog.New(slog.NewTextHandler(&report, nil))}, Position{})
	wantFrames(t, l.visited, synced)
	saved := filepath.Join(testDir, "0000000000000001-000000000204-0001.torn")
	if !bytes.Equal(readFile(t, mem.PowerCut(0), saved), tail) {
		t.Error("the tail was not kept")
	}
	for _, want := range []string{pathOf(1), "offset=204", saved} {
		if !strings.Contains(report.String(), want) {
			t.Errorf("%q lacks %q", report.String(), want)
		}
	}

	if !allZero(readFile(t, mem.PowerCut(0), pathOf(1))[torn.At.Offset:]) {
		t.Error("the cut is not durable")
	}

	// This ends just where the whole frame began, which must not come back.
	synced = append(synced, l.write(t, 100)...)
	wantFrames(t, open(t, mem.PowerCut(0)).visited, synced)
}

func TestPayloadsDoNotPassForFrames(t *testing.T) {
	mem := disk.NewMem(roomyDisk)
	l := open(t, mem)
	frames := l.write(t, 10, 10)

	// One real frame at the wrong place, and one made for the right place with no knowledge of the salt.
	carrier := newFrame(1, 2, 200)
	copy(carrier.Payload(), frames[1].Buf)
	forged := Frame{Kind: Commands, Buf: carrier.Payload()[100:]}
	at := frames[1].End().Offset + HeaderBytes + 100
	forged.encodeHeader(segmentID{number: 1}, at, at)
	check(t, l.Append(carrier))
	check(t, l.Close(false))

	flipBit(t, mem, pathOf(1), carrier.At.Offset)
	wantFrames(t, open(t, mem).visited, frames)
}

func TestTornFilesAreBounded(t *testing.T) {
	mem := disk.NewMem(roomyDisk)
	check(t, open(t, mem).Close(false))
	for range maxTornFiles + 3 {
		flipBit(t, mem, pathOf(1), 1000)
		check(t, open(t, mem).Close(false))
	}
	names, err := mem.List(testDir)
	check(t, err)
	names = slices.DeleteFunc(names, func(name string) bool { return !isTornName(name) })
	if len(names) != maxTornFiles || !strings.HasSuffix(names[0], "-0004.torn") {
		t.Errorf("got %v", names)
	}
}

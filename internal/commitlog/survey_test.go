package commitlog

import (
	"bytes"
	"errors"
	"slices"
	"syscall"
	"testing"

	"github.com/weirmq/weir/internal/disk"
)

// survey verifies a log, and returns it with the frames that a replay gives.
func survey(t testing.TB, fsys disk.FS) (s *Survey, frames []*Frame, err error) {
	if s, err = Inspect(fsys, testDir); err != nil {
		return nil, nil, err
	}
	t.Cleanup(s.Close)
	if err := s.Verify(Verifier{Plausible: func([]byte) bool { return true }}); err != nil {
		return nil, nil, err
	}
	for _, seg := range s.Segments {
		check(t, s.Replay(seg, func(f *Frame) error {
			frames = append(frames, &Frame{f.Kind, f.Term, f.Index, f.Unsure, bytes.Clone(f.Buf), f.At})
			return nil
		}, func(*Flaw) error { return nil }))
	}
	return s, frames, nil
}

func TestSurveyTurnsBackAnyOneBitOfAFrame(t *testing.T) {
	original := disk.NewMem(roomyDisk)
	l := open(t, original)
	want := l.write(t, 10, 40, 10)
	check(t, l.Close(true))
	for bit := 8 * want[1].At.Offset; bit < 8*want[1].End().Offset; bit++ {
		mem := original.Clone()
		editFile(t, mem, pathOf(1), func(b []byte) []byte {
			flip(b, bit)
			return b
		})
		s, got, err := survey(t, mem)
		check(t, err)
		if wantFrames(t, got, want); len(s.Flaws) != 1 || !s.Flaws[0].Mended || s.FlawAt(want[1].At, 1) == nil || s.FlawAt(want[2].At, 1) != nil {
			t.Fatalf("bit %d: the flaws are %+v", bit, s.Flaws)
		}
	}
}

func TestLendingCopiesWhereThereAreNoLinks(t *testing.T) {
	mem := disk.NewMem(roomyDisk)
	l := open(t, mem)
	want := l.write(t, 10, 40, 10)
	check(t, l.Close(true))
	mem.SetHook(func(op disk.Op) error {
		if op.Kind == disk.OpLink {
			return syscall.EPERM
		}
		return nil
	})
	s, _, err := survey(t, mem)
	check(t, errors.Join(err, disk.MkdirAll(mem, "copy")))
	check(t, s.Lend(s.Segments[0], "copy"))
	assembled, err := Assemble(mem, "copy", s.Layout)
	check(t, err)
	check(t, assembled.Close(true))
	reopened, err := tryOpen(mem.PowerCut(0), "copy", smallSegments, Position{})
	check(t, err)
	wantFrames(t, reopened.visited, want)
	check(t, reopened.Close(true))
}

// FuzzSurvey overwrites or cuts a segment of a log that was killed. A survey must
// find damage just when opening does, and give every frame that was not touched.
func FuzzSurvey(f *testing.F) {
	original := disk.NewMem(roomyDisk)
	frames := open(f, original).write(f, 10, 0, 300, 10)
	f.Add([]byte{0xff}, uint16(100), false, false)
	f.Add(frames[0].Buf, uint16(frames[3].End().Offset), false, true)
	f.Add([]byte{}, uint16(200), true, false)
	f.Fuzz(func(t *testing.T, junk []byte, offset uint16, cut, noManifest bool) {
		mem := original.Clone()
		var after []byte
		editFile(t, mem, pathOf(1), func(b []byte) []byte {
			at := int(offset) % len(b)
			if copy(b[at:], junk); cut {
				b = b[:at]
			}
			after = b
			return b
		})
		if noManifest {
			check(t, mem.Remove(testDir+"/"+manifestName))
		}
		s, got, err := survey(t, mem)
		if errors.Is(err, ErrNewerFormat) {
			return
		}
		check(t, err)
		damaged := slices.ContainsFunc(s.Flaws, func(f *Flaw) bool { return !f.Harmless })
		l, err := tryOpen(mem, testDir, smallSegments, Position{})
		if damaged != (err != nil) {
			t.Fatalf("opening gives %v, and the flaws are %+v", err, s.Flaws)
		}
		if !damaged {
			wantFrames(t, got, l.visited)
			check(t, l.Close(true))
			return
		}
		for _, want := range frames {
			intact := want.End().Offset <= int64(len(after)) && bytes.Equal(after[want.At.Offset:want.End().Offset], want.Buf)
			if intact && !slices.ContainsFunc(got, func(f *Frame) bool { return sameFrame(f, want) }) && s.FlawAt(want.At, 1) == nil {
				t.Fatalf("the frame at byte %d is neither given nor within a flaw", want.At.Offset)
			}
		}
	})
}

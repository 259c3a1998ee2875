package commitlog

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/disk"
)

const (
	testDir   = "data/log"
	roomyDisk = 1 << 30
)

var (
	smallSegments = Options{SegmentBytes: 4096}
	errInjected   = errors.New("injected fault")
)

// newFrame returns a frame whose payload depends on its term and index.
func newFrame(term, index uint64, payloadBytes int) *Frame {
	f := &Frame{Kind: Commands, Term: term, Index: index, Buf: make([]byte, HeaderBytes+payloadBytes)}
	r := rand.NewPCG(term, index)
	for i := range f.Payload() {
		f.Payload()[i] = byte(r.Uint64()) | 1
	}
	return f
}

func sameFrame(a, b *Frame) bool {
	return a.Kind == b.Kind && a.Term == b.Term && a.Index == b.Index && bytes.Equal(a.Payload(), b.Payload())
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("got error %v, want %v", err, target)
		}
	}
}

func wantCorrupt(t testing.TB, err error, path string) {
	t.Helper()
	wantError(t, err, api.ErrCorrupt)
	if !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), "weir repair") {
		t.Fatalf("%q does not name %s and weir repair", err, path)
	}
}

// opened is a recovered log, and what its recovery found.
type opened struct {
	*Log
	visited []*Frame
	clean   bool
}

func tryOpen(fsys disk.FS, dir string, o Options, from Position) (opened, error) {
	l, err := Open(fsys, dir, o)
	if err != nil {
		return opened{}, err
	}
	r := opened{Log: l}
	r.clean, err = l.Recover(from, func(f *Frame) error {
		c := *f
		c.Buf = bytes.Clone(f.Buf)
		r.visited = append(r.visited, &c)
		return nil
	})
	if err != nil {
		return opened{}, errors.Join(err, l.Close(false))
	}
	return r, nil
}

func openFrom(t testing.TB, fsys disk.FS, o Options, from Position) opened {
	t.Helper()
	l, err := tryOpen(fsys, testDir, o, from)
	check(t, err)
	t.Cleanup(func() { _ = l.Close(false) })
	return l
}

func open(t testing.TB, fsys disk.FS) opened {
	t.Helper()
	return openFrom(t, fsys, smallSegments, Position{})
}

func openError(fsys disk.FS, from Position) error {
	l, err := tryOpen(fsys, testDir, smallSegments, from)
	if err != nil {
		return err
	}
	return l.Close(false)
}

// write appends and syncs one frame of each payload size.
func (l opened) write(t testing.TB, sizes ...int) (frames []*Frame) {
	t.Helper()
	for i, n := range sizes {
		f := newFrame(1, uint64(i), n)
		check(t, l.Append(f))
		check(t, l.Sync())
		frames = append(frames, f)
	}
	return frames
}

// writeSide commits a side segment that holds one frame.
func (l opened) writeSide(t testing.TB, payloadBytes int) *Frame {
	t.Helper()
	side, err := l.NewSide()
	check(t, err)
	defer side.Abort()
	f := newFrame(0, side.Number(), payloadBytes)
	f.Kind = Moved
	check(t, side.Append(f))
	check(t, side.Commit())
	return f
}

func wantFrames(t testing.TB, got, want []*Frame) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %d frames, want %d", len(got), len(want))
	}
	for i := range got {
		if !sameFrame(got[i], want[i]) || got[i].At != want[i].At {
			t.Fatalf("frame %d, at %v, is not the one written at %v", i, got[i].At, want[i].At)
		}
	}
}

func (l opened) wantReadable(t testing.TB, frames ...*Frame) {
	t.Helper()
	for _, want := range frames {
		got, err := l.ReadFrame(want.At, nil)
		check(t, err)
		wantFrames(t, []*Frame{&got}, []*Frame{want})
	}
}

func pathOf(segment uint64) string { return filepath.Join(testDir, segmentName(segment)) }

var manifestPath = filepath.Join(testDir, manifestName)

func readFile(t testing.TB, fsys disk.FS, path string) []byte {
	t.Helper()
	b, err := disk.ReadFile(fsys, path)
	check(t, err)
	return b
}

func editFile(t testing.TB, fsys disk.FS, path string, edit func([]byte) []byte) {
	t.Helper()
	check(t, disk.WriteFile(fsys, path, edit(readFile(t, fsys, path))))
}

func flipBit(t testing.TB, fsys disk.FS, path string, offset int64) {
	t.Helper()
	editFile(t, fsys, path, func(b []byte) []byte {
		b[offset] ^= 1 << (offset % 8)
		return b
	})
}

// contents returns the log's files, by path.
func contents(t testing.TB, fsys disk.FS) map[string]string {
	t.Helper()
	names, err := fsys.List(testDir)
	check(t, err)
	files := make(map[string]string)
	for _, name := range names {
		path := filepath.Join(testDir, name)
		files[path] = string(readFile(t, fsys, path))
	}
	return files
}

func failOn(kind disk.Kind, path string, err error) func(disk.Op) error {
	return func(op disk.Op) error {
		if op.Kind == kind && op.Path == path {
			return err
		}
		return nil
	}
}

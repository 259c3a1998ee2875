package salvage_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/salvage"
	"github.com/weirmq/weir/internal/sample"
)

func TestCheckOfASoundDirectory(t *testing.T) {
	for _, clean := range []bool{true, false} {
		fs := build(t, clean, sample.Aged)
		if r, want := check(t, fs), dump(t, fs); len(r.Faults) > 0 || r.Intact != int64(len(want.Messages)) {
			t.Errorf("found %d messages, want %d%s", r.Intact, len(want.Messages), describe(r))
		}
		before := files(t, fs, sample.Dir)
		if r := repair(t, fs); !r.Sound() || !slices.Equal(files(t, fs, sample.Dir), before) {
			t.Errorf("a repair did not leave it alone: %v", files(t, fs, sample.Dir))
		}
	}
}

func TestCheckFindsNoDamageAfterAPowerCut(t *testing.T) {
	var cuts []*disk.Mem
	build(t, true, func(t testing.TB) *sample.Sample {
		s := sample.New(t)
		var mu sync.Mutex
		s.FS.SetHook(func(op disk.Op) error {
			mu.Lock()
			defer mu.Unlock()
			if op.Kind == disk.OpSync {
				cuts = append(cuts, s.FS.PowerCut(uint64(len(cuts))))
			}
			return nil
		})
		for range 2 {
			s.Round()
			s.Fill()
		}
		return s
	})
	torn := 0
	for i, fs := range cuts {
		r := check(t, fs)
		if want := dump(t, fs); !r.Sound() || r.Intact != int64(len(want.Messages)) {
			t.Fatalf("cut %d: found %d messages, want %d%s", i, r.Intact, len(want.Messages), describe(r))
		}
		torn += strings.Count(describe(r), "torn")
	}
	if torn == 0 {
		t.Errorf("none of %d cuts left a torn tail", len(cuts))
	}
}

func TestTheSameBytesAreTornOrDamagedByWhatFollows(t *testing.T) {
	for _, c := range []struct {
		name            string
		clean, followed bool
		harmless        bool
	}{{name: "last write", harmless: true}, {name: "later write", followed: true}, {name: "clean close", clean: true}} {
		t.Run(c.name, func(t *testing.T) {
			var id uint64
			fs := build(t, c.clean, func(t testing.TB) *sample.Sample {
				s := sample.New(t)
				id = s.Publish("orders", api.Message{}, api.Message{Body: []byte("victim")}, api.Message{}) + 1
				if c.followed {
					s.Publish("orders", api.Message{})
				}
				return s
			})
			path, offset := locate(t, fs, []byte("victim"))
			garble(t, fs, path, offset, 3)
			r := check(t, fs)
			if len(r.Faults) != 1 || r.Sound() != c.harmless {
				t.Fatalf("got%s", describe(r))
			}
			f := r.Faults[0]
			if f.File != path || f.Offset > int64(offset) || f.Offset+f.Bytes <= int64(offset) {
				t.Errorf("byte %d of %s is damaged, and the fault is %+v", offset, path, f)
			}
			lost := []salvage.Messages{one("orders", id)}
			saved := []salvage.Messages{one("orders", id-1), one("orders", id+1)}
			if !c.harmless && (!slices.Equal(f.Lost, lost) || !slices.Equal(f.Salvaged, saved) || r.Lost != 1) {
				t.Errorf("got %+v, want %v lost and %v salvaged", f, lost, saved)
			}
		})
	}
}

func TestCheckNamesASegmentThatTheDiskCannotRead(t *testing.T) {
	fs := build(t, true, sample.Aged)
	path, _ := locate(t, fs, dump(t, fs).Messages[0].GetRecord())
	fs.SetHook(func(op disk.Op) error {
		if op.Kind == disk.OpRead && op.Path == path {
			return syscall.EIO
		}
		return nil
	})
	r, err := salvage.Check(t.Context(), optionsFor(fs), disk.NewMem(1<<30), "scratch")
	if must(t, err); r.Sound() || r.Lost == 0 || r.Faults[0].File != path {
		t.Fatalf("got%s", describe(r))
	}
}

func TestRefusals(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	both := func(ctx context.Context, t *testing.T, fs *disk.Mem, want error) {
		t.Helper()
		_, checkErr := salvage.Check(ctx, optionsFor(fs), disk.NewMem(1<<30), "scratch")
		_, repairErr := salvage.Repair(ctx, optionsFor(fs))
		if !errors.Is(checkErr, want) || !errors.Is(repairErr, want) {
			t.Errorf("got %v and %v, want %v", checkErr, repairErr, want)
		}
	}
	both(t.Context(), t, disk.NewMem(1<<20), api.ErrInvalid)
	fs := build(t, true, sample.Aged)
	before := files(t, fs, sample.Dir)
	if both(cancelled, t, fs, context.Canceled); !slices.Equal(files(t, fs, sample.Dir), before) {
		t.Errorf("a cancelled repair left %v", files(t, fs, sample.Dir))
	}
	synctest.Test(t, func(t *testing.T) {
		s := sample.New(t)
		both(t.Context(), t, s.FS, api.ErrLocked)
		must(t, s.Close())
	})
}

func TestProgressGoesThroughEveryStage(t *testing.T) {
	fs := build(t, true, sample.Aged)
	path, offset := locate(t, fs, []byte("message 1 "))
	garble(t, fs, path, offset, 2)
	var stages []string
	o := optionsFor(fs)
	o.Progress = func(stage string, done, total int64) {
		if stages = append(stages, stage); done > total {
			t.Errorf("%s: %d of %d", stage, done, total)
		}
	}
	_, err := salvage.Repair(t.Context(), o)
	must(t, err)
	if want := []string{salvage.StageIndex, salvage.StageVerify, salvage.StageReplay, salvage.StageMessages, salvage.StageMove}; !slices.Equal(slices.Compact(stages), want) {
		t.Errorf("got %q, want %q", stages, want)
	}
}

func one(topic string, id uint64) salvage.Messages {
	return salvage.Messages{Topic: topic, First: id, Last: id}
}

// meteredFS counts the bytes that are read from segments.
type meteredFS struct {
	disk.FS
	bytes *int
}

type meteredFile struct {
	disk.File
	bytes *int
}

func (m meteredFS) Open(path string, mode disk.Mode) (disk.File, error) {
	file, err := m.FS.Open(path, mode)
	if err == nil && strings.HasSuffix(path, ".seg") {
		file = meteredFile{file, m.bytes}
	}
	return file, err
}

func (m meteredFile) ReadAt(p []byte, offset int64) (int, error) {
	*m.bytes += len(p)
	return m.File.ReadAt(p, offset)
}

func TestCheckDoesNotReadTheLogOnceForEachLane(t *testing.T) {
	const messages, size = 1100, 1000
	fs := build(t, true, func(t testing.TB) *sample.Sample {
		s := sample.New(t)
		ms := make([]api.Message, messages)
		for i := range ms {
			ms[i] = api.Message{Priority: i % 10, Body: make([]byte, size)}
		}
		s.Publish("orders", ms...)
		return s
	})
	var bytes int
	r, err := salvage.Check(t.Context(), optionsFor(meteredFS{fs, &bytes}), disk.NewMem(1<<30), "scratch")
	if must(t, err); r.Intact != messages || bytes > 5*messages*size {
		t.Errorf("read %d bytes for %d messages of %d", bytes, r.Intact, size)
	}
}

package salvage_test

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/queue"
	"github.com/weirmq/weir/internal/salvage"
	"github.com/weirmq/weir/internal/sample"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

var must = sample.Must

func optionsFor(fs disk.FS) salvage.Options {
	return salvage.Options{FS: fs, Dir: sample.Dir, Now: sample.Later}
}

// build runs fill, and returns the disk as a clean close or a kill leaves it.
func build(t *testing.T, clean bool, fill func(testing.TB) *sample.Sample) (fs *disk.Mem) {
	synctest.Test(t, func(t *testing.T) {
		s := fill(t)
		synctest.Wait()
		fs = s.FS.Clone()
		if must(t, s.Close()); clean {
			fs = s.FS
		}
	})
	return fs
}

// tryDump opens a copy of a directory and reads all of it.
func tryDump(t *testing.T, fs *disk.Mem) (*sample.Dump, error) {
	b, err := sample.Open(fs.Clone())
	if err != nil {
		return nil, err
	}
	defer func() { _ = b.Close() }() // It repeats any fault that Read met.
	return sample.Read(t.Context(), b)
}

func dump(t *testing.T, fs *disk.Mem) *sample.Dump {
	t.Helper()
	d, err := tryDump(t, fs)
	must(t, err)
	return d
}

// check also makes sure that nothing on the disk is changed, or even synced.
func check(t *testing.T, fs *disk.Mem) *salvage.Report {
	t.Helper()
	fs.SetHook(func(op disk.Op) error {
		if op.Kind.Mutates() {
			t.Errorf("a check called %v", op)
		}
		return nil
	})
	defer fs.SetHook(nil)
	r, err := salvage.Check(t.Context(), optionsFor(fs), disk.NewMem(1<<30), "scratch")
	must(t, err)
	return r
}

// repair also makes sure that a check is clean afterwards.
func repair(t *testing.T, fs *disk.Mem) *salvage.Report {
	t.Helper()
	r, err := salvage.Repair(t.Context(), optionsFor(fs))
	must(t, err)
	if !r.Sound() {
		if after := check(t, fs); len(after.Faults) > 0 || after.Intact != r.Intact {
			t.Fatalf("a repair kept %d messages, and a check then found %d and: %s", r.Intact, after.Intact, describe(after))
		}
	}
	return r
}

func describe(r *salvage.Report) string {
	var b strings.Builder
	for _, f := range r.Faults {
		fmt.Fprintf(&b, "\n%+v", *f)
	}
	return b.String()
}

// files returns the paths of the files under a directory.
func files(t *testing.T, fs disk.FS, dir string) (paths []string) {
	names, err := fs.List(dir)
	must(t, err)
	for _, name := range names {
		path := filepath.Join(dir, name)
		info, err := fs.Stat(path)
		if must(t, err); info.IsDir {
			paths = append(paths, files(t, fs, path)...)
		} else {
			paths = append(paths, path)
		}
	}
	return paths
}

func read(t *testing.T, fs disk.FS, path string) []byte {
	t.Helper()
	b, err := disk.ReadFile(fs, path)
	must(t, err)
	return b
}

// locate finds the first segment that holds some bytes.
func locate(t *testing.T, fs disk.FS, want []byte) (path string, offset int) {
	t.Helper()
	for _, path := range files(t, fs, sample.Dir+"/log") {
		if offset := bytes.Index(read(t, fs, path), want); offset >= 0 {
			return path, offset
		}
	}
	t.Fatalf("no segment holds %q", want)
	return "", 0
}

// garble changes n bytes, and more than one bit of each.
func garble(t *testing.T, fs disk.FS, path string, offset, n int) {
	b := read(t, fs, path)
	for i := offset; i < min(offset+n, len(b)); i++ {
		b[i] ^= 0xa5
	}
	must(t, disk.WriteFile(fs, path, b))
}

func byName(d *sample.Dump) map[string]sample.Message {
	index := map[string]sample.Message{}
	for _, m := range d.Messages {
		index[m.Name()] = m
	}
	return index
}

// listsLoss reports whether a report names a message as lost, or a range of IDs that has it.
func listsLoss(r *salvage.Report, m sample.Message) bool {
	return slices.ContainsFunc(r.Faults, func(f *salvage.Fault) bool {
		return slices.ContainsFunc(f.Lost, func(run salvage.Messages) bool {
			return (run.Topic == m.Topic || run.Topic == "") && run.First <= m.GetId() && (m.GetId() <= run.Last || run.Last == 0)
		})
	})
}

func stateIn(m sample.Message, subscription string) weirv1.State {
	for _, s := range m.GetStandings() {
		if s.GetSubscription() == subscription {
			return s.GetState()
		}
	}
	return weirv1.State_STATE_UNSPECIFIED
}

// wantNothingElseLost holds a repair to what it promises whatever the damage: only
// messages that were touched are lost, each is listed, the rest are as they were
// and in the same order, and none that was unfinished has been finished.
func wantNothingElseLost(t *testing.T, want, got *sample.Dump, r *salvage.Report, touched func(sample.Message) bool) {
	t.Helper()
	kept := byName(got)
	for _, m := range want.Messages {
		g, ok := kept[m.Name()]
		switch {
		case !ok && !touched(m):
			t.Fatalf("%s was intact, and is lost%s", m.Content(), describe(r))
		case !ok && !listsLoss(r, m):
			t.Fatalf("%s is lost, and not listed%s", m.Content(), describe(r))
		case !ok:
			continue
		case g.Content() != m.Content():
			t.Fatalf("got %s, want %s%s", g.Content(), m.Content(), describe(r))
		}
		for _, s := range m.GetStandings() {
			if s.GetState() != weirv1.State_STATE_FINISHED && stateIn(g, s.GetSubscription()) == weirv1.State_STATE_FINISHED {
				t.Fatalf("%s was%s and is%s", m.Name(), m.Standing(), g.Standing())
			}
		}
	}
	wantSameOrder(t, want, got)
}

// wantSameOrder compares the order of each key's messages.
func wantSameOrder(t *testing.T, want, got *sample.Dump) {
	t.Helper()
	lines := func(d *sample.Dump, others map[string]sample.Message) map[string][]uint64 {
		lines := map[string][]uint64{}
		for _, m := range d.Messages {
			var f api.Fields
			must(t, api.Record(m.GetRecord()).Fields(&f))
			if _, both := others[m.Name()]; both && len(f.Key) > 0 && m.Topic != queue.LostAndFound {
				lines[m.Topic+" "+string(f.Key)] = append(lines[m.Topic+" "+string(f.Key)], m.GetId())
			}
		}
		return lines
	}
	gotLines := lines(got, byName(want))
	for key, ids := range lines(want, byName(got)) {
		if !slices.Equal(gotLines[key], ids) {
			t.Fatalf("key %s is in the order %v, want %v", key, gotLines[key], ids)
		}
	}
}

func wantSameSettings(t *testing.T, want, got *sample.Dump) {
	t.Helper()
	settings := slices.DeleteFunc(slices.Clone(got.Settings), func(s string) bool { return strings.HasPrefix(s, queue.LostAndFound) })
	if !slices.Equal(settings, want.Settings) {
		t.Fatalf("the settings are\n%s\nwant\n%s", strings.Join(settings, "\n"), strings.Join(want.Settings, "\n"))
	}
}

func wantSame(t *testing.T, want, got *sample.Dump) {
	t.Helper()
	w, g := strings.Split(want.String(), "\n"), strings.Split(got.String(), "\n")
	for i := range min(len(w), len(g)) {
		if w[i] != g[i] {
			t.Fatalf("line %d of the dump is\n%s\nwant\n%s", i+1, g[i], w[i])
		}
	}
}

func untouched(sample.Message) bool { return false }

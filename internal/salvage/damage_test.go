package salvage_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/queue"
	"github.com/weirmq/weir/internal/salvage"
	"github.com/weirmq/weir/internal/sample"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

var damageScale = flag.Int("damage-scale", 1, "multiplies the number of seeded cases of damage")

type harm string

const (
	flipped   harm = "flipped a bit of"
	truncated harm = "truncated"
	deleted   harm = "deleted"
	garbled   harm = "garbled"
	zeroed    harm = "zeroed a sector of"
)

// damage is one thing done to one file.
type damage struct {
	harm
	path          string
	offset        int
	before, after []byte
}

func (d damage) String() string { return fmt.Sprintf("%s %s at byte %d", d.harm, d.path, d.offset) }

// inflict harms a file within its written bytes.
func inflict(t *testing.T, fs *disk.Mem, rng *rand.Rand, paths []string, harms ...harm) damage {
	d := damage{harm: harms[rng.IntN(len(harms))], path: paths[rng.IntN(len(paths))]}
	if strings.HasSuffix(d.path, "reserve") || strings.EqualFold(filepath.Base(d.path), "lock") {
		d.harm = deleted // Nothing is written in them.
	} else {
		d.before = read(t, fs, d.path)
		d.after, d.offset = bytes.Clone(d.before), rng.IntN(len(bytes.TrimRight(d.before, "\x00")))
	}
	switch d.harm {
	case deleted:
		d.after = nil
		must(t, fs.Remove(d.path))
		return d
	case flipped:
		d.after[d.offset] ^= 1 << rng.IntN(8)
	case truncated:
		d.after = d.after[:d.offset]
	case garbled:
		for i := range d.after[d.offset:min(d.offset+2+rng.IntN(20), len(d.after))] {
			d.after[d.offset+i] ^= byte(1 + rng.IntN(255))
		}
	case zeroed:
		d.offset &^= 511
		clear(d.after[d.offset:min(d.offset+512, len(d.after))])
	}
	must(t, disk.WriteFile(fs, d.path, d.after))
	return d
}

func (d damage) touches(m sample.Message) bool {
	return d.harm != flipped && bytes.Contains(d.before, m.GetRecord()) && !bytes.Contains(d.after, m.GetRecord())
}

// touchesOrUnnames also allows for damage just before a record, which may leave
// nothing to say what ID its checksum is bound to.
func (d damage) touchesOrUnnames(m sample.Message) bool {
	const entryHeadBytes = 64
	at := bytes.Index(d.before, m.GetRecord())
	return d.touches(m) || d.harm != flipped && at > 0 && at < len(d.after) &&
		!bytes.Equal(d.before[at-entryHeadBytes:at], d.after[at-entryHeadBytes:at])
}

// eachDamage runs a test on many copies of a directory, each harmed in one place.
func eachDamage(t *testing.T, pristine *disk.Mem, paths []string, cases int, harms []harm, test func(*testing.T, *disk.Mem, damage)) {
	for seed := range uint64(cases * *damageScale) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			fs := pristine.Clone()
			d := inflict(t, fs, rand.New(rand.NewPCG(seed, 0)), paths, harms...)
			t.Log(d)
			test(t, fs, d)
		})
	}
}

func TestDamageToAClosedDirectory(t *testing.T) {
	pristine := build(t, true, sample.Aged)
	want := dump(t, pristine)
	harms := []harm{flipped, flipped, flipped, flipped, truncated, truncated, deleted}
	test := func(t *testing.T, fs *disk.Mem, d damage) {
		noticed := wantRecoveryOrName(t, fs, want, d)
		r := repair(t, fs)
		if r.Sound() {
			if noticed {
				t.Fatalf("the broker met damage, and a repair found none%s", describe(r))
			}
			return
		}
		if !slices.ContainsFunc(r.Faults, func(f *salvage.Fault) bool { return f.File == d.path }) {
			t.Fatalf("the report does not name the file%s", describe(r))
		}
		got := dump(t, fs)
		wantSameSettings(t, want, got)
		wantNothingElseLost(t, want, got, r, d.touches)
		if r.Rebuilt != strings.Contains(d.path, "index") {
			t.Fatalf("Rebuilt is %v%s", r.Rebuilt, describe(r))
		}
		if !r.Rebuilt {
			wantSameStandings(t, want, got, r)
		}
	}
	paths := files(t, pristine, sample.Dir)
	t.Run("flips, cuts and deletions", func(t *testing.T) { eachDamage(t, pristine, paths, 1000, harms, test) })
	t.Run("bad sectors", func(t *testing.T) { eachDamage(t, pristine, paths, 60, []harm{garbled, zeroed}, test) })
}

// wantRecoveryOrName opens the directory as it is, and reports whether the broker met the damage.
func wantRecoveryOrName(t *testing.T, fs *disk.Mem, want *sample.Dump, d damage) (noticed bool) {
	name := filepath.Base(d.path)
	got, err := tryDump(t, fs)
	if err != nil {
		if !errors.Is(err, api.ErrCorrupt) || !strings.Contains(err.Error(), name) {
			t.Fatalf("the error is not ErrCorrupt, or does not name the file: %v", err)
		}
		return true
	}
	records := byName(want)
	for _, m := range got.Messages {
		if m.GetDamage() != "" {
			if !strings.Contains(m.GetDamage(), name) {
				t.Fatalf("%s is damaged, and this does not name the file: %s", m.Name(), m.GetDamage())
			}
			m.Record, noticed = records[m.Name()].GetRecord(), true
		}
	}
	wantSame(t, want, got)
	return noticed
}

// wantSameStandings allows only that messages which waited for lost ones go ahead.
func wantSameStandings(t *testing.T, want, got *sample.Dump, r *salvage.Report) {
	t.Helper()
	if r.Lost == 0 {
		wantSame(t, want, got)
	}
	before := byName(want)
	for _, m := range got.Messages {
		old, ok := before[m.Name()]
		if !ok {
			t.Fatalf("%s has come back", m.Content())
		}
		for _, s := range old.GetStandings() {
			if was := s.GetState(); was != weirv1.State_STATE_BLOCKED && stateIn(m, s.GetSubscription()) != was {
				t.Fatalf("%s was%s and is%s", m.Name(), old.Standing(), m.Standing())
			}
		}
	}
}

// After a kill, the last rounds are in the log alone.
func TestDamageInTheReplayRange(t *testing.T) {
	var checkpointed *sample.Dump
	pristine := build(t, false, func(t testing.TB) *sample.Sample {
		s := sample.Aged(t)
		time.Sleep(time.Minute)
		var err error
		checkpointed, err = sample.Read(t.Context(), s)
		must(t, err)
		for range 6 {
			s.Round()
		}
		s.Publish("last", api.Message{Body: []byte("proves that the rest was synced")})
		return s
	})
	want, old := dump(t, pristine), byName(checkpointed)
	first, _ := locate(t, pristine, want.Messages[slices.IndexFunc(want.Messages, func(m sample.Message) bool {
		return m.Topic == "orders" && old[m.Name()].StoredMessage == nil
	})].GetRecord())
	paths := slices.DeleteFunc(files(t, pristine, sample.Dir+"/log"), func(path string) bool { return path < first })
	eachDamage(t, pristine, paths, 150, []harm{flipped, truncated, deleted, garbled, garbled, garbled, zeroed}, func(t *testing.T, fs *disk.Mem, d damage) {
		r := repair(t, fs)
		got := dump(t, fs)
		if r.Sound() { // It did no harm, or it looks like a torn last write.
			want := &sample.Dump{Messages: slices.DeleteFunc(slices.Clone(want.Messages), isLast)}
			wantSame(t, want, &sample.Dump{Messages: slices.DeleteFunc(got.Messages, isLast)})
			return
		}
		want := withoutStrays(t, want, got, d)
		wantNothingElseLost(t, want, got, r, d.touches)
		if d.harm == flipped {
			wantSame(t, want, got)
		}
		for _, m := range got.Messages {
			was, existed := old[m.Name()]
			if state := stateIn(was, "billing"); existed && (state == weirv1.State_STATE_FINISHED || state == weirv1.State_STATE_DEAD) && stateIn(m, "billing") != state {
				t.Fatalf("%s was%s and is%s", m.Name(), was.Standing(), m.Standing())
			}
		}
	})
}

func isLast(m sample.Message) bool { return m.Topic == "last" }

func TestDamageAsWellAsALostIndex(t *testing.T) {
	pristine := build(t, true, sample.Aged)
	want := dump(t, pristine)
	must(t, datadir.RemoveAll(pristine, indexDir))
	harms := []harm{flipped, truncated, deleted, garbled, garbled, zeroed}
	eachDamage(t, pristine, files(t, pristine, sample.Dir+"/log"), 100, harms, func(t *testing.T, fs *disk.Mem, d damage) {
		r := repair(t, fs)
		got := dump(t, fs)
		want := withoutStrays(t, want, got, d)
		wantSameSettings(t, want, got)
		wantNothingElseLost(t, want, got, r, d.touchesOrUnnames)
	})
}

// withoutStrays is for damage that can destroy an entry's header or a topic's name.
// It leaves out of want the messages just after it that were saved under another topic or time.
func withoutStrays(t *testing.T, want, got *sample.Dump, d damage) *sample.Dump {
	if d.harm != garbled && d.harm != zeroed {
		return want
	}
	rest := &sample.Dump{Settings: want.Settings}
	kept := byName(got)
	for _, m := range want.Messages {
		i := slices.IndexFunc(got.Messages, func(g sample.Message) bool {
			return bytes.Equal(g.GetRecord(), m.GetRecord()) && (g.Topic == m.Topic || kept[m.Name()].StoredMessage == nil && g.Topic == queue.LostAndFound)
		})
		if i < 0 || got.Messages[i].Content() == m.Content() {
			rest.Messages = append(rest.Messages, m)
			continue
		}
		g := got.Messages[i]
		if at := bytes.Index(d.before, m.GetRecord()); at < d.offset || at > d.offset+1024 {
			t.Fatalf("got %s, want %s, which is far from the damage", g.Content(), m.Content())
		}
		if off := g.GetPublished().AsTime().Sub(m.GetPublished().AsTime()).Abs(); off > 2*time.Second {
			t.Fatalf("got %s, want %s", g.Content(), m.Content())
		}
	}
	return rest
}

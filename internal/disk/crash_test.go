package disk

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"testing"
)

// failing runs call while every operation of a kind fails.
func failing(m *Mem, kind Kind, call func() error) error {
	m.SetHook(func(op Op) error {
		if op.Kind == kind {
			return syscall.EIO
		}
		return nil
	})
	defer m.SetHook(nil)
	return call()
}

// plainFile is the obvious model of a file: two whole copies and a state for each byte.
type plainFile struct {
	cache, disk []byte
	state       []byte // 'd' for dirty, 's' for stale, or 0.
	cut         int
}

func resized(b []byte, n int) []byte {
	return append(b[:min(n, len(b))], make([]byte, max(n-len(b), 0))...)
}

func (p *plainFile) resize(n int) {
	if n < len(p.cache) {
		p.cut = min(p.cut, n)
	}
	p.cache, p.state = resized(p.cache, n), resized(p.state, n)
}

func (p *plainFile) write(data []byte, off int) {
	if len(data) > 0 {
		p.resize(max(len(p.cache), off+len(data)))
		copy(p.cache[off:], data)
		copy(p.state[off:], bytes.Repeat([]byte{'d'}, len(data)))
	}
}

// onDisk returns the disk's bytes with the changes of length applied.
func (p *plainFile) onDisk() []byte {
	return resized(slices.Clone(p.disk[:min(p.cut, len(p.disk))]), len(p.cache))
}

// synced returns what a successful sync leaves on disk.
func (p *plainFile) synced() []byte {
	disk := p.onDisk()
	for i, state := range p.state {
		if state == 'd' {
			disk[i] = p.cache[i]
		}
	}
	return disk
}

func (p *plainFile) mark(from, to byte) {
	p.state = bytes.ReplaceAll(p.state, []byte{from}, []byte{to})
}

// step does one random thing to both f and p.
func (p *plainFile) step(t *testing.T, r *rand.Rand, m *Mem, f File) {
	switch off := r.IntN(1 << (8 + r.IntN(9))); r.IntN(10) {
	case 0:
		must(t, f.Truncate(int64(off)))
		p.resize(off)
	case 1, 2:
		must(t, f.Sync())
		p.disk, p.cut = p.synced(), 1<<30
		p.mark('d', 0)
	case 3:
		wantErr(t, failing(m, OpSync, f.Sync), syscall.EIO)
		p.mark('d', 's')
	case 4:
		f.DropCache()
		for i, b := range p.onDisk() {
			if p.state[i] == 's' {
				p.cache[i], p.state[i] = b, 0
			}
		}
	case 5:
		data := randomBytes(r, 1+r.IntN(2000))
		wantErr(t, failing(m, OpWrite, func() error {
			n, err := f.WriteAt(data, int64(off))
			p.write(data[:n], off)
			return err
		}), syscall.EIO)
	default:
		data := randomBytes(r, r.IntN(1<<r.IntN(16)))
		write(t, f, data, int64(off))
		p.write(data, off)
	}
}

func TestPowerCutKeepsWhatWasSynced(t *testing.T) {
	for seed := range uint64(30) {
		r, m, p := rand.New(rand.NewPCG(seed, 0)), NewMem(roomy), plainFile{cut: 1 << 30}
		f := create(t, m, "a")
		must(t, m.SyncDir("."))
		var cuts []func()
		for step := range 60 {
			p.step(t, r, m, f)
			check := func(what string, fsys FS, want []byte) {
				want = slices.Clone(want)
				cuts = append(cuts, func() { // Later, to show that later writes leave it alone.
					if !bytes.Equal(read(t, fsys, "a"), want) {
						t.Fatalf("seed %d, step %d: wrong bytes in %s", seed, step, what)
					}
				})
			}
			check("a clone", m.Clone(), p.cache)
			check("a cut that keeps nothing", m.Clone().PowerCut(0), p.disk)
			check("a cut that keeps everything", m.PowerCut(1), p.synced())

			got, safe := read(t, m.PowerCut(r.Uint64()), "a"), min(len(p.disk), p.cut)
			if len(got) < safe || len(got) > max(len(p.disk), len(p.cache)) {
				t.Fatalf("seed %d, step %d: a cut left %d bytes", seed, step, len(got))
			}
			for i := range safe {
				if p.state[i] != 'd' && got[i] != p.disk[i] {
					t.Fatalf("seed %d, step %d: a cut harmed synced byte %d", seed, step, i)
				}
			}
		}
		for _, check := range cuts {
			check()
		}
	}
}

func wantOutcomes(t *testing.T, m *Mem, describe func(*Mem) string, want ...string) {
	t.Helper()
	seen := map[string]bool{}
	for seed := range uint64(1000) {
		got := describe(m.PowerCut(seed))
		if again := describe(m.PowerCut(seed)); again != got {
			t.Fatalf("seed %d gave %s and then %s", seed, got, again)
		}
		seen[got] = true
	}
	slices.Sort(want)
	if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestSectorsAreKeptDroppedOrGarbledOneByOne(t *testing.T) {
	m := NewMem(roomy)
	sectors := func(b byte, n int) []byte { return bytes.Repeat([]byte{b}, n*sectorBytes) }
	must(t, WriteFile(m, "a", sectors('o', 2)))
	f, err := m.Open("a", ReadWrite)
	must(t, err)
	write(t, f, sectors('n', 2), 0)
	wantOutcomes(t, m, func(m *Mem) (fates string) {
		for sector := range slices.Chunk(read(t, m, "a"), sectorBytes) {
			if bytes.Equal(sector, sectors(sector[0], 1)) {
				fates += string(sector[:1])
			} else {
				fates += "?"
			}
		}
		return fates
	}, "oo", "on", "o?", "no", "nn", "n?", "?o", "?n", "??")
}

func TestDirectoryChangesAreKeptOrDroppedOneByOne(t *testing.T) {
	m := NewMem(roomy)
	must(t, WriteFile(m, "from", nil))
	must(t, WriteFile(m, "gone", nil))
	must(t, m.Rename("from", "to"))
	must(t, m.Remove("gone"))
	must(t, create(t, m, "new").Sync())
	wantOutcomes(t, m.Clone(), func(m *Mem) string {
		names, err := m.List(".")
		must(t, err)
		return fmt.Sprint(names)
	}, "[from]", "[from gone]", "[from new]", "[from gone new]", "[to]", "[gone to]", "[new to]", "[gone new to]")
}

func TestCloneReleasesLocksAndRemovedFiles(t *testing.T) {
	m := NewMem(10)
	_, err := m.Lock("lock")
	must(t, err)
	must(t, create(t, m, "a").Allocate(10))
	must(t, m.Remove("a"))
	next := m.Clone()
	_, err = next.Lock("lock")
	must(t, err)
	must(t, create(t, next, "b").Allocate(10))
}

func TestHelpersSurviveAKillOrPowerCutAtAnyCall(t *testing.T) {
	save := func(m *Mem, data string) {
		must(t, MkdirAll(m, "x/y/z"))
		must(t, WriteFile(m, "x/y/z/file", []byte(data)))
		if got := read(t, m.PowerCut(0), "x/y/z/file"); string(got) != data {
			t.Fatalf("got %q, want %q", got, data)
		}
	}
	m := NewMem(roomy)
	m.SetHook(func(Op) error {
		save(m.Clone(), "after a kill")
		return nil
	})
	save(m, "old")
	m.SetHook(func(op Op) error {
		for seed := range uint64(50) {
			if got := string(read(t, m.PowerCut(seed), "x/y/z/file")); got != "old" && got != "new" {
				t.Fatalf("a cut before %v left %q", op, got)
			}
		}
		return nil
	})
	save(m, "new")
}

func TestPowerCutWhileInUse(t *testing.T) {
	m := NewMem(roomy)
	must(t, WriteFile(m, "a", []byte("0000")))
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		for i := range 500 {
			if err := WriteFile(m, "a", bytes.Repeat([]byte{byte(i)}, 4)); err != nil {
				t.Error(err)
			}
		}
	})
	for seed := range uint64(500) {
		if got := read(t, m.PowerCut(seed), "a"); len(got) != 4 || bytes.Count(got, got[:1]) != 4 {
			t.Fatalf("seed %d left %q", seed, got)
		}
	}
}

package disk

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
)

const roomy = 1 << 40

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func create(t *testing.T, fsys FS, path string) File {
	t.Helper()
	f, err := fsys.Open(path, Create)
	must(t, err)
	return f
}

func write(t *testing.T, f File, data []byte, off int64) {
	t.Helper()
	_, err := f.WriteAt(data, off)
	must(t, err)
}

func read(t *testing.T, fsys FS, path string) []byte {
	t.Helper()
	data, err := ReadFile(fsys, path)
	must(t, err)
	return data
}

func randomBytes(r *rand.Rand, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(1 + r.IntN(255))
	}
	return b
}

// outcome keeps what callers may rely on in an error.
func outcome(err error) string {
	for _, known := range []error{nil, io.EOF, fs.ErrNotExist, fs.ErrExist, ErrLocked} {
		if errors.Is(err, known) {
			return fmt.Sprint(known)
		}
	}
	return "failed"
}

// randomCalls makes the seed's calls under root and describes their results.
func randomCalls(fsys FS, root string, seed uint64) (log []string) {
	r := rand.New(rand.NewPCG(seed, 0))
	pick := func(names ...string) string { return filepath.Join(root, names[r.IntN(len(names))]) }
	file := func() string { return pick("a", "b", "c", "d/a", "d/b", "d/../a") }
	offset := func() int64 { return r.Int64N(1 << r.IntN(18)) }
	note := func(call string, err error, results ...any) {
		log = append(log, fmt.Sprint(call, " ", outcome(err), results))
	}
	for range 400 {
		switch r.IntN(12) {
		case 0:
			note("remove", fsys.Remove(pick("a", "b", "d", "d/a", "d/b", "e")))
		case 1:
			note("rename", fsys.Rename(file(), file()))
		case 2:
			note("link", fsys.Link(file(), file()))
		case 3:
			note("mkdir", fsys.Mkdir(pick("d", "d", "e", "f/g")))
		case 4:
			names, err := fsys.List(pick("", "d", "e"))
			note("list", err, names)
		case 5:
			info, err := fsys.Stat(pick("a", "d", "d/a"))
			note("stat", err, info)
		default:
			mode := Mode(r.IntN(3))
			f, err := fsys.Open(file(), mode)
			if note("open", err); err != nil {
				continue
			}
			for range 4 {
				switch r.IntN(5) {
				case 0:
					note("truncate", f.Truncate(offset()))
				case 1:
					if mode != Read {
						note("allocate", f.Allocate(offset()))
					}
				case 2:
					buf := slices.Repeat([]byte{1}, int(offset()))
					n, err := f.ReadAt(buf, offset())
					note("read", err, n, crc32.ChecksumIEEE(buf[:n]))
				default:
					n, err := f.WriteAt(randomBytes(r, 1+int(offset())), offset())
					note("write", err, n)
				}
			}
			size, err := f.Size()
			note("size", err, size)
			f.DropCache()
			note("close", f.Close())
			note("close again", f.Close())
		}
	}
	return log
}

func TestMemMatchesOS(t *testing.T) {
	for seed := range uint64(8) {
		mem, actual := randomCalls(NewMem(roomy), "", seed), randomCalls(OS, t.TempDir(), seed)
		for i := range actual {
			if mem[i] != actual[i] {
				t.Fatalf("seed %d, call %d: Mem gave %s and OS gave %s", seed, i, mem[i], actual[i])
			}
		}
	}
}

func TestLockSpaceAndHelpers(t *testing.T) {
	for root, fsys := range map[string]FS{"": NewMem(roomy), t.TempDir(): OS} {
		dir := filepath.Join(root, "x", "y")
		path := filepath.Join(dir, "file")
		must(t, MkdirAll(fsys, dir))
		must(t, MkdirAll(fsys, dir))
		for _, want := range []string{"the first", "second", ""} {
			must(t, WriteFile(fsys, path, []byte(want)))
			if got := read(t, fsys, path); string(got) != want {
				t.Fatalf("read %q, want %q", got, want)
			}
		}
		wantErr(t, MkdirAll(fsys, path), syscall.ENOTDIR)

		for range 2 {
			lock, err := fsys.Lock(dir + "/lock")
			must(t, err)
			_, err = fsys.Lock(dir + "/../y/lock")
			wantErr(t, err, ErrLocked)
			must(t, lock.Close())
		}

		space, err := fsys.Space(path)
		must(t, err)
		if space.Free <= 0 || space.Free > space.Total {
			t.Fatalf("got %+v", space)
		}
	}
}

func TestEveryFullErrorMatchesErrNoSpace(t *testing.T) {
	for _, full := range append([]error{syscall.ENOSPC}, fullErrors...) {
		wantErr(t, classify(pathError("write", "file", full)), ErrNoSpace)
	}
}

func TestCapacity(t *testing.T) {
	m := NewMem(100)
	wantFree := func(want int64) {
		t.Helper()
		if space, err := m.Space("."); err != nil || space.Free != want {
			t.Fatalf("got %+v, %v; want %d free", space, err, want)
		}
	}
	f := create(t, m, "a")
	must(t, f.Allocate(60))
	wantErr(t, f.Allocate(101), ErrNoSpace)
	wantFree(40)
	if n, err := f.WriteAt(make([]byte, 70), 50); n != 50 || !errors.Is(err, ErrNoSpace) {
		t.Fatalf("wrote %d, %v; want 50 and ErrNoSpace", n, err)
	}
	m.SetCapacity(10)
	write(t, f, make([]byte, 100), 0) // Allocated space stays writable.
	m.SetCapacity(100)
	must(t, m.Link("a", "b"))
	must(t, m.Remove("a"))
	must(t, m.Remove("b"))
	wantFree(0)
	must(t, f.Close())
	wantFree(100)
}

func TestMemoryFollowsWrittenBytes(t *testing.T) {
	const written = 8 << 20
	f, data := create(t, NewMem(roomy), "a"), slices.Repeat([]byte{1}, 1000)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	must(t, f.Allocate(1<<30))
	for off := int64(0); off < written; off += int64(len(data)) {
		write(t, f, data, off)
		must(t, f.Sync())
	}
	runtime.ReadMemStats(&after)
	if got := after.TotalAlloc - before.TotalAlloc; got > written*5/4 {
		t.Fatalf("allocated %d bytes to hold %d", got, written)
	}
}

func TestHookSeesEveryCallAndMayUseTheMem(t *testing.T) {
	m := NewMem(roomy)
	var got []string
	m.SetHook(func(op Op) error {
		m.PowerCut(0)
		got = append(got, op.String())
		return nil
	})
	must(t, WriteFile(m, "a", []byte("x")))
	want := []string{"create a.tmp", "write a.tmp", "sync a.tmp", "close a.tmp", "rename a", "syncdir ."}
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

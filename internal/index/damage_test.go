package index

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/disk"
)

// closedStore returns a store of several small tables, what it holds, and its files.
func closedStore(t *testing.T) (fs *disk.Mem, m model, paths []string) {
	fs, m = disk.NewMem(roomy), model{}
	s, r := mustOpen(t, fs), rand.New(rand.NewPCG(5, 5))
	for range 4 {
		for range 30 {
			key := append(randomKey(r), 'k')
			s.Set(key, key)
			m[string(key)] = string(key)
		}
		s.Commit()
		must(t, s.Flush()())
	}
	must(t, s.Close())
	names, err := fs.List(testDir)
	must(t, err)
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return name == lockName }) {
		paths = append(paths, filepath.Join(testDir, name))
	}
	return fs, m, paths
}

// wantRightOrCorrupt reads everything, and accepts only m or an error that names path.
func wantRightOrCorrupt(t *testing.T, fs disk.FS, m model, path string) {
	t.Helper()
	s, err := Open(fs, testDir, Options{})
	if err == nil {
		for k, want := range m {
			if got, ok := s.Probe([]byte(k)); ok && string(got) != want || !ok && s.Err() == nil {
				t.Errorf("Probe(%q) = %q, %v; want %q", k, got, ok, want)
			}
		}
		if !maps.Equal(dump(s), m) && s.Err() == nil {
			t.Error("Scan gave wrong data and no error")
		}
		err = s.Close()
	}
	if err != nil {
		wantCorrupt(t, err, path)
	}
}

func wantCorrupt(t *testing.T, err error, path string) {
	t.Helper()
	if !errors.Is(err, api.ErrCorrupt) || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v, want ErrCorrupt naming %s", err, path)
	}
}

func damaged(t *testing.T, fs *disk.Mem, path string, change func([]byte) []byte) *disk.Mem {
	fs = fs.Clone()
	data, err := disk.ReadFile(fs, path)
	must(t, err)
	must(t, disk.WriteFile(fs, path, change(data)))
	return fs
}

func TestFlippedBit(t *testing.T) {
	const footerBits = 8 * 64 // Part of a table's footer is read before any checksum.
	fs, m, paths := closedStore(t)
	r := rand.New(rand.NewPCG(6, 6))
	for i := range footerBits + 300**rounds {
		path := paths[r.IntN(len(paths))]
		if i < footerBits {
			path = paths[0]
		}
		bubble(t, "flip", i, func(t *testing.T) {
			wantRightOrCorrupt(t, damaged(t, fs, path, func(data []byte) []byte {
				bit := i
				if i >= footerBits {
					bit = r.IntN(8 * len(data))
				}
				data[len(data)-1-bit/8] ^= 1 << (bit % 8)
				return data
			}), m, path)
		})
	}
}

func TestDamageFoundInTheBackground(t *testing.T) {
	fs, _, paths := closedStore(t)
	info, err := fs.Stat(paths[0])
	must(t, err)
	for at := 0; at < int(info.Size); at += max(40 / *rounds, 1) {
		bubble(t, "byte", at, func(t *testing.T) {
			s, err := Open(damaged(t, fs, paths[0], func(data []byte) []byte {
				data[at] ^= 1
				return data
			}), testDir, Options{})
			if err != nil { // The background can be that quick.
				wantCorrupt(t, err, paths[0])
				return
			}
			for range 12 { // Enough for a compaction to read every table.
				s.Set([]byte("\x00"), nil)
				s.Set([]byte("\xff\xff\xff\xff\xff"), nil)
				s.Commit()
				_ = s.Flush()()
				time.Sleep(time.Second)
			}
			err = s.Close()
			if err == nil && at > 0 {
				return // A compaction has no use for the filter.
			}
			wantCorrupt(t, err, paths[0])
		})
	}
}

func TestShortOrMissingFile(t *testing.T) {
	fs, m, paths := closedStore(t)
	r := rand.New(rand.NewPCG(7, 7))
	for _, path := range paths {
		for range 10 {
			short := damaged(t, fs, path, func(data []byte) []byte { return data[:r.IntN(len(data))] })
			wantRightOrCorrupt(t, short, m, path)
		}
		missing := fs.Clone()
		must(t, missing.Remove(path))
		missing.SetHook(func(op disk.Op) error {
			if op.Kind == disk.OpRemove || op.Kind == disk.OpCreate {
				t.Errorf("%v in a damaged store", op)
			}
			return nil
		})
		wantRightOrCorrupt(t, missing, m, path)
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	fs, _, _ := closedStore(t)
	fs = damaged(t, fs, filepath.Join(testDir, catalogName), func(data []byte) []byte {
		data = data[:len(data)-crc32.Size]
		data[len(catalogMagic)]++
		return binary.LittleEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
	})
	if _, err := Open(fs, testDir, Options{}); !errors.Is(err, errors.ErrUnsupported) {
		t.Fatalf("got %v, want ErrUnsupported", err)
	}
}

func FuzzDecodeCatalog(f *testing.F) {
	f.Add(encodeCatalog([]byte("manifest")))
	f.Add([]byte(catalogMagic))
	f.Fuzz(func(t *testing.T, data []byte) {
		if manifest, err := decodeCatalog("path", data); err == nil && !bytes.Equal(encodeCatalog(manifest), data) {
			t.Fatalf("accepted %q, which is not what its manifest encodes to", data)
		}
	})
}

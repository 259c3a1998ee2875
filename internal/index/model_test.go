package index

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/weirmq/weir/internal/disk"
)

const (
	testDir = "data/index"
	roomy   = 1 << 40
)

func mustOpen(t testing.TB, fs disk.FS) *Store {
	t.Helper()
	s, err := Open(fs, testDir, Options{})
	must(t, err)
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// model is what a store should hold.
type model map[string]string

func dump(s *Store) model {
	m := model{}
	s.Scan(nil, nil, func(key, value []byte) bool {
		m[string(key)] = string(value)
		return true
	})
	return m
}

func (m model) keys(lo, hi []byte) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m)), func(k string) bool {
		return k < string(lo) || hi != nil && k >= string(hi)
	})
}

// randomKey draws from a few hundred keys, some of them prefixes of others.
func randomKey(r *rand.Rand) []byte {
	key := make([]byte, r.IntN(5))
	for i := range key {
		key[i] = "\x00ab\xff"[r.IntN(4)]
	}
	return key
}

func randomRange(r *rand.Rand) (lo, hi []byte) {
	lo = randomKey(r)
	switch r.IntN(10) {
	case 0:
		return lo, nil
	case 1, 2, 3:
		return lo, randomKey(r)
	default:
		return lo, slices.Concat(lo, randomKey(r))
	}
}

// write makes one random change to both s and m.
func (m model) write(r *rand.Rand, s *Store) {
	switch key, n := randomKey(r), r.IntN(40); {
	case len(key) == 0:
	case n == 0:
		lo, hi := randomRange(r)
		s.DeleteRange(lo, hi)
		for _, k := range m.keys(lo, hi) {
			delete(m, k)
		}
	case n < 10:
		s.Delete(key)
		delete(m, string(key))
	default:
		value := strings.Repeat(fmt.Sprint(r.Uint32()), r.IntN(1<<r.IntN(11)))
		m[string(key)] = value
		buf := []byte(value)
		s.Set(key, buf)
		clear(key)
		clear(buf)
	}
}

// read makes one random read of s and returns how it differs from m.
func (m model) read(r *rand.Rand, s *Store) error {
	lo, hi := randomRange(r)
	var got, want []string
	op := []string{"Get", "Probe", "Scan", "Last"}[r.IntN(4)]
	switch op {
	case "Get", "Probe":
		get := s.Get
		if op == "Probe" {
			get = s.Probe
		}
		if value, ok := get(lo); ok {
			got = []string{string(value)}
		}
		if value, ok := m[string(lo)]; ok {
			want = []string{value}
		}
	case "Scan":
		limit, keys := 1+r.IntN(20), m.keys(lo, hi)
		s.Scan(lo, hi, func(key, value []byte) bool {
			got = append(got, string(key), string(value))
			return len(got) < 2*limit
		})
		for _, k := range keys[:min(limit, len(keys))] {
			want = append(want, k, m[k])
		}
	case "Last":
		if key, value, ok := s.Last(lo, hi); ok {
			got = []string{string(key), string(value)}
		}
		if keys := m.keys(lo, hi); len(keys) > 0 {
			want = []string{keys[len(keys)-1], m[keys[len(keys)-1]]}
		}
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("%s(%q, %q) = %.12q, want %.12q", op, lo, hi, got, want)
	}
	return nil
}

func TestStoreMatchesModel(t *testing.T) {
	for seed := range uint64(8) {
		synctest.Test(t, func(t *testing.T) {
			r, fs := rand.New(rand.NewPCG(seed, 0)), disk.NewMem(roomy)
			s := mustOpen(t, fs)
			defer func() { must(t, s.Close()) }()
			m, committed := model{}, model{}
			for step := range 6000 {
				switch n := r.IntN(1000); {
				case n < 500:
					m.write(r, s)
				case n < 965:
					if err := m.read(r, s); err != nil {
						t.Fatalf("seed %d, step %d: %v (store error: %v)", seed, step, err, s.Err())
					}
				case n < 985:
					s.Commit()
					committed = maps.Clone(m)
				case n < 998:
					must(t, s.Flush()())
				default:
					must(t, s.Flush()())
					must(t, s.Close())
					s, m = mustOpen(t, fs), maps.Clone(committed)
				}
			}
			if !maps.Equal(dump(s), m) {
				t.Fatalf("seed %d: the store and the model differ", seed)
			}
		})
	}
}

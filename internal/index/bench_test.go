package index

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/disk"
)

func openForBenchmark(b *testing.B) *Store {
	s, err := Open(disk.OS, b.TempDir(), Options{})
	must(b, err)
	b.Cleanup(func() { must(b, s.Close()) })
	b.ReportAllocs()
	return s
}

// pace commits and holds back as the broker does, and returns how long it waited.
func pace(s *Store) time.Duration {
	if s.Pending() < 1<<20 {
		return 0
	}
	s.Commit()
	start := time.Now()
	for s.Behind() {
		time.Sleep(time.Millisecond)
	}
	return time.Since(start)
}

// BenchmarkDedup stores as many keys as it runs, so give it -benchtime 10000000x.
func BenchmarkDedup(b *testing.B) {
	s, r := openForBenchmark(b), rand.New(rand.NewPCG(1, 1))
	key, value := append([]byte("d"), make([]byte, 24)...), make([]byte, 16)
	var held time.Duration
	for b.Loop() {
		binary.BigEndian.PutUint64(key[9:], r.Uint64())
		binary.BigEndian.PutUint64(key[17:], r.Uint64())
		if _, ok := s.Probe(key); ok {
			b.Fatal("found a new key")
		}
		s.Set(key, value)
		held += pace(s)
	}
	b.ReportMetric(float64(held)/float64(b.N), "held-ns/op")
	total := s.db.Metrics().Total()
	b.ReportMetric(total.WriteAmp(), "write-amp")
}

// BenchmarkQueue adds at the tail of a list and takes from its head.
func BenchmarkQueue(b *testing.B) {
	const backlog = 200_000
	s := openForBenchmark(b)
	key, end, value := make([]byte, 9), []byte{1}, make([]byte, 256)
	var held time.Duration
	for i := uint64(0); b.Loop(); i++ {
		binary.BigEndian.PutUint64(key[1:], i)
		s.Set(key, value)
		if i >= backlog {
			binary.BigEndian.PutUint64(key[1:], i-backlog)
			s.Scan(key, end, func(_, _ []byte) bool { return false })
			s.Delete(key)
		}
		held += pace(s)
	}
	b.ReportMetric(float64(held)/float64(b.N), "held-ns/op")
	total := s.db.Metrics().Total()
	b.ReportMetric(total.WriteAmp(), "write-amp")
}

package workload

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

func perSecond(n int, start time.Time) float64 { return float64(n) / time.Since(start).Seconds() }

func throughput(n int, start time.Time) Metrics { return Metrics{"msg_per_s": perSecond(n, start)} }

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// withLatency adds the percentiles of d, which it sorts.
func (m Metrics) withLatency(d []time.Duration) Metrics {
	if len(d) > 0 {
		slices.Sort(d)
		m["p50_ms"], m["p99_ms"], m["max_ms"] = millis(d[len(d)/2]), millis(d[len(d)*99/100]), millis(d[len(d)-1])
	}
	return m
}

// withPeakMemory adds the most that this process has had resident.
func (m Metrics) withPeakMemory() (_ Metrics, err error) {
	m["peak_mib"], err = memoryMiB(os.Getpid(), "VmHWM")
	return m, err
}

// samples gathers durations from many goroutines.
type samples struct {
	mu  sync.Mutex
	all []time.Duration
}

func (s *samples) addSince(t time.Time) {
	d := time.Since(t)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = append(s.all, d)
}

// busiestSecond is the most of times, which it sorts, in any one second.
func busiestSecond(times []time.Duration) (most int) {
	slices.Sort(times)
	for i, from := range times {
		end, _ := slices.BinarySearch(times, from+time.Second)
		most = max(most, end-i)
	}
	return most
}

func memoryMiB(pid int, field string) (float64, error) {
	kib, err := procField(pid, "status", field)
	return kib / 1024, err
}

// procField reads the number after a name in one of a process's files in /proc.
func procField(pid int, file, field string) (n float64, err error) {
	path := fmt.Sprintf("/proc/%d/%s", pid, file)
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(text), "\n"+field+":")
	if _, err := fmt.Sscan(rest, &n); err != nil {
		return 0, fmt.Errorf("reading %s in %s: %w", field, path, err)
	}
	return n, nil
}

// DirSize is the bytes under dir, whose files may come and go meanwhile. A file
// counts for its length or the space it takes, whichever is more.
func DirSize(dir string) (size int64, err error) {
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if err == nil {
			size += max(info.Size(), info.Sys().(*syscall.Stat_t).Blocks*512)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	return size, err
}

// addNodeMemory adds the peak of each node of a cluster, the largest first.
func (t *trial) addNodeMemory(m Metrics) error {
	var peaks []float64
	for _, pid := range t.server.Pids() {
		peak, err := memoryMiB(pid, "VmHWM")
		if err != nil {
			return err
		}
		peaks = append(peaks, peak)
	}
	slices.Sort(peaks)
	for i, peak := range peaks {
		m[fmt.Sprintf("node%d_mib", len(peaks)-i)] = peak
	}
	return nil
}

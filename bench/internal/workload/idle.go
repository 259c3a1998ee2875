package workload

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weirmq/weir"
)

// idle watches a broker with 1,000 topics for 30 seconds. Each has passed one
// message, and still has its consumer.
func idle(t *trial) (Metrics, error) {
	topics, stop, err := t.consumeTopics()
	if err != nil {
		return nil, err
	}
	t.fail(t.publish(load{goroutines: 64, batch: 1, count: len(topics)}, func(id int, _ [][]byte) error {
		return t.sendOne(topics[id], id, weir.Message{})
	}))
	t.await(t.sent)
	time.Sleep(t.span(5 * time.Second)) // For the last acks, and whatever they set off.

	start := time.Now()
	before, beforeErr := readUsage()
	time.Sleep(t.span(30 * time.Second))
	after, afterErr := readUsage()
	m := Metrics{
		"cpu_percent":   100 * float64(after.cpu-before.cpu) / float64(time.Since(start)),
		"written_bytes": after.written - before.written,
	}
	return m, errors.Join(beforeErr, afterErr, t.finish(t.sent, stop))
}

// usage is what this process has consumed so far.
type usage struct {
	cpu     time.Duration
	written float64 // Bytes bound for storage, in whole pages.
}

// cpuTime is what this process and the peer's server, if it has one, have used so far.
func (t *trial) cpuTime() (time.Duration, error) {
	own, err := readUsage()
	if err != nil || t.server == nil {
		return own.cpu, err
	}
	for _, pid := range t.server.Pids() {
		var server unix.Timespec
		err = errors.Join(err, unix.ClockGettime(int32(^pid<<3|2), &server)) // The clock that clock_getcpuclockid(3) names.
		own.cpu += time.Duration(server.Nano())
	}
	return own.cpu, err
}

func readUsage() (usage, error) {
	var r syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &r); err != nil {
		return usage{}, err
	}
	written, err := procField(os.Getpid(), "io", "write_bytes")
	return usage{time.Duration(r.Utime.Nano() + r.Stime.Nano()), written}, err
}

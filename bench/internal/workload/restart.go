package workload

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/weirmq/weir/bench/internal/peer"
)

// confirmedPath is the file in which dieWith lists the batches that were
// confirmed after the backlog, each by its first message.
func (t *trial) confirmedPath() string { return filepath.Join(filepath.Dir(t.Dir), "confirmed") }

// dieWith stores a backlog, and publishes on at full speed until it kills its own
// process. It does so at a random point, since the work of recovery depends on
// how long ago the index was flushed.
func dieWith(backlog int) func(*trial) error {
	return func(t *trial) error {
		confirmed, err := os.Create(t.confirmedPath())
		if err != nil {
			return err
		}
		if err := t.declare(peer.Topic, peer.Subscription); err != nil {
			return err
		}
		if err := t.publish(batches(t.count(backlog)), t.sendPlain); err != nil {
			return err
		}
		fatal := t.sent + rand.N(t.count(million))
		kill := sync.OnceFunc(func() {
			time.AfterFunc(rand.N(time.Millisecond), func() { t.fail(syscall.Kill(os.Getpid(), syscall.SIGKILL)) })
		})
		err = t.publish(batches(10*million), func(first int, bodies [][]byte) error {
			if err := t.q.PublishBatch(bodies); err != nil {
				return err
			}
			if first >= fatal {
				kill()
			}
			_, err := fmt.Fprintln(confirmed, first)
			return err
		})
		return errors.Join(errors.New("the process outlived its kill -9"), err)
	}
}

// restartWith follows dieWith. It times the first delivery from the start of this
// process, with the page cache still warm, and then drains the rest.
func restartWith(backlog int) func(*trial) (Metrics, error) {
	return func(t *trial) (Metrics, error) {
		// Batches that were not confirmed may have been stored too.
		stats, err := t.stats()
		if err != nil {
			return nil, err
		}
		t.sent = peer.Unfinished(stats)
		m := Metrics{}
		if err := t.drainAfterRestart(t.Spawned, m); err != nil {
			return nil, err
		}
		if err := t.checkConfirmed(t.count(backlog)); err != nil {
			return nil, err
		}
		return m.withPeakMemory()
	}
}

func (t *trial) checkConfirmed(backlog int) error {
	list, err := os.ReadFile(t.confirmedPath())
	if err != nil {
		return err
	}
	t.checkRange(0, backlog)
	for line := range strings.Lines(string(list)) {
		first, err := strconv.Atoi(strings.TrimSpace(line))
		if err != nil {
			return err
		}
		t.checkRange(first, peer.BatchSize)
	}
	return t.failure()
}

func (t *trial) checkRange(first, n int) {
	for id := first; id < first+n; id++ {
		if !t.seen.has(id) {
			t.fail(fmt.Errorf("message %d was confirmed, and then lost", id))
			return
		}
	}
}

// restartServer is w7: it reads a server's memory at rest with a backlog, kills
// it, and times the restart up to the first delivery.
func restartServer(t *trial) (Metrics, error) {
	m := Metrics{}
	readMemory := func(name, field string) {
		mib, err := memoryMiB(t.server.Pid(), field)
		m[name] = mib
		t.fail(err)
	}
	readMemory("empty_mib", "VmRSS")
	if err := t.publish(batches(t.count(5*million)), t.sendPlain); err != nil {
		return nil, err
	}
	time.Sleep(t.span(3 * time.Second))
	readMemory("rest_mib", "VmRSS")
	readMemory("peak_mib", "VmHWM")
	t.fail(t.q.Close())
	t.server.Kill()

	start := time.Now()
	if err := t.open(); err != nil {
		return nil, err
	}
	return m, t.drainAfterRestart(start, m)
}

func (t *trial) drainAfterRestart(restarted time.Time, m Metrics) error {
	var once sync.Once
	var first time.Duration
	t.onReceive = func(int) { once.Do(func() { first = time.Since(restarted) }) }
	start := time.Now()
	if err := t.drain(); err != nil {
		return err
	}
	m["first_delivery_ms"], m["drain_msg_per_s"] = millis(first), perSecond(t.sent, start)
	return nil
}

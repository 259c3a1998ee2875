package workload

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/bench/internal/peer"
)

// Each workload here reports the peak memory of the whole process, from its start
// until every message has been delivered or read back.

// held is how many messages are delayed, dead or stuck.
const held = 10 * million

var errRejected = weir.Permanent(errors.New("rejected by the benchmark"))

func holdBacklog(n int) func(*trial) (Metrics, error) {
	return func(t *trial) (Metrics, error) {
		if err := t.declare(peer.Topic, peer.Subscription); err != nil {
			return nil, err
		}
		m, err := t.fillAndDrain(batches(t.count(n)))
		if err != nil {
			return nil, err
		}
		return m.withPeakMemory()
	}
}

func holdDelayed(t *trial) (Metrics, error) {
	if err := t.publishFarOff(t.count(held)); err != nil {
		return nil, err
	}
	if err := t.receiveStored(0, t.sent, weir.StateDelayed); err != nil {
		return nil, err
	}
	return Metrics{}.withPeakMemory()
}

// publishFarOff stores n messages that fall due at random times, long after the trial.
func (t *trial) publishFarOff(n int) error {
	if err := t.declare(peer.Topic, peer.Subscription); err != nil {
		return err
	}
	return t.publish(batches(n), t.sendShaped(func(id int, m *weir.Message) { m.Delay = longWait + pick(id, longWait) }))
}

func holdDead(t *trial) (Metrics, error) {
	n := t.count(held)
	m, err := t.flow(batches(n), t.sendPlain, t.handle(n, func(_ context.Context, d *weir.Delivery) error {
		t.receive(d.Body)
		return errRejected
	}))
	if err != nil {
		return nil, err
	}
	if err := t.receiveStored(n, 2*n, weir.StateDead); err != nil {
		return nil, err
	}
	return m.withPeakMemory()
}

func holdDedupIDs(t *trial) (Metrics, error) {
	if err := t.fillDedupWindow(); err != nil {
		return nil, err
	}
	if err := t.checkDedupWindow(); err != nil {
		return nil, err
	}
	return Metrics{}.withPeakMemory()
}

// holdBehindKey piles messages up behind one that is snoozed. Meanwhile, and for
// a second after, 100 a second with other keys must get through, and it reports
// how long those took from publish to handler.
func holdBehindKey(t *trial) (Metrics, error) {
	const stuckKey = "stuck"
	stuck := 1 + t.count(held) // The others are numbered from here.
	sendStuck := t.sendShaped(func(_ int, m *weir.Message) { m.Key = stuckKey })
	if err := t.publish(batches(1), sendStuck); err != nil {
		return nil, err
	}

	var waits samples
	s := schedule{time.Now(), time.Second / 100}
	stop := t.handle(stuck, func(ctx context.Context, d *weir.Delivery) error {
		id := idOf(d.Body)
		if id >= stuck {
			waits.addSince(s.due(id - stuck))
			return t.accept(ctx, d)
		}
		if id != 0 {
			t.fail(fmt.Errorf("message %d overtook the one that holds up its key", id))
		}
		return weir.Snooze(longWait)
	})

	var piled atomic.Bool
	var wg sync.WaitGroup
	wg.Go(func() {
		t.fail(t.publish(batches(stuck-1), sendStuck))
		time.Sleep(t.span(time.Second))
		piled.Store(true)
	})
	others := t.pace(s, func(int) bool { return !piled.Load() }, func(i int) error {
		return t.sendOne(peer.Topic, stuck+i, weir.Message{Key: fmt.Sprint("other-", i)})
	})
	wg.Wait()
	t.sent += others

	if err := t.finish(others, stop); err != nil {
		return nil, fmt.Errorf("waiting for the other keys: %w", err)
	}
	if err := t.receiveStored(0, t.sent); err != nil {
		return nil, err
	}
	return Metrics{}.withLatency(waits.all).withPeakMemory()
}

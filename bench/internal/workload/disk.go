package workload

import (
	"context"
	"errors"
	"time"

	"github.com/weirmq/weir"
)

// passThrough sends 20 GB to a consumer, leaves one message in 100,000 delayed or
// dead by turns, and reports the directory's size. It then reopens the directory
// to read those back.
func passThrough(t *trial) (Metrics, error) {
	const every = 100_000
	left := max(t.count(800), 2) // One of each, at any scale.

	stop := t.handle(left, func(ctx context.Context, d *weir.Delivery) error {
		if idOf(d.Body)%(2*every) == every {
			return errRejected
		}
		return t.accept(ctx, d)
	})
	start := time.Now()
	t.fail(t.publish(batches(left*every), t.sendShaped(func(id int, m *weir.Message) {
		if id%(2*every) == 0 {
			m.Delay = longWait
		}
	})))
	if err := t.finish(t.sent-left, stop); err != nil {
		return nil, err
	}
	m := throughput(t.sent, start)

	end, endErr := DirSize(t.Dir)
	time.Sleep(t.span(5 * time.Second))
	later, laterErr := DirSize(t.Dir)
	m["end_gb"], m["later_gb"] = float64(end)/1e9, float64(later)/1e9

	if err := errors.Join(endErr, laterErr, t.q.Close(), t.open()); err != nil {
		return nil, err
	}
	return m, t.receiveStored(0, t.sent, weir.StateDelayed, weir.StateDead)
}

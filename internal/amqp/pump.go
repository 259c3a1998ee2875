package amqp

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/api"
)

// pump carries deliveries to the client until the stream is closed.
func (c *consumer) pump() {
	defer c.server.consumers.Add(-1)
	defer c.allowance.Release()
	renewer := renewer{stream: c.stream}
	defer renewer.stop()
	for {
		events, err := c.stream.Recv(c.server.ctx)
		if events.Link != 0 { // The client's own reconnecting puts everything right.
			c.interrupt(errAdrift)
			return
		}
		if err == nil {
			renewer.keep(events.Lease)
			err = c.deliver(unrevoked(&events))
		}
		if err != nil {
			c.later(func() { c.ended(err) })
			return
		}
		clear(events.Deliveries)
		c.allowance.Release()
	}
}

func unrevoked(events *api.Events) []api.Delivery {
	if len(events.Revoked) == 0 {
		return events.Deliveries
	}
	revoked := make(map[api.Lease]bool, len(events.Revoked))
	for _, r := range events.Revoked {
		revoked[r.Lease] = true
	}
	return slices.DeleteFunc(events.Deliveries, func(d api.Delivery) bool { return revoked[d.Lease] })
}

// deliver returns once they have left, which is what paces a consumer to its link.
func (c *consumer) deliver(deliveries []api.Delivery) error {
	for len(deliveries) > 0 {
		n, err := c.queueUp(deliveries)
		if n == 0 && err == nil {
			c.giveBack(deliveries)
			return nil
		}
		if c.noAck {
			c.ackAll(deliveries[:n])
		}
		if c.send(); err != nil {
			return err
		}
		deliveries = deliveries[n:]
	}
	return nil
}

// queueUp adds as many as the channel's shared prefetch has room for, waiting for one. It adds none once cancelled.
func (c *consumer) queueUp(deliveries []api.Delivery) (n int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	full := func() bool { return !c.noAck && c.sharedPrefetch > 0 && c.ledger.consumed >= c.sharedPrefetch }
	for full() && !c.cancelled {
		c.changed.Wait()
	}
	if c.cancelled || c.deaf.Load() || c.ctx.Err() != nil {
		return 0, nil
	}
	if len(deliveries) > 1 {
		c.expand()
	}
	before, due := len(c.out.Bytes), c.due()
	for ; n < len(deliveries) && !full(); n++ {
		if err = c.writeDelivery(&deliveries[n], c, due, 0); err != nil {
			break
		}
	}
	if c.deliveryBytes += len(c.out.Bytes) - before; c.noAck {
		c.holding += n
	}
	return n, err
}

func (c *consumer) ackAll(deliveries []api.Delivery) {
	txn := &api.Txn{Acks: make([]api.Lease, len(deliveries)), Lazy: true}
	for i := range deliveries {
		txn.Acks[i] = deliveries[i].Lease
	}
	c.server.tell(txn)
	c.mu.Lock()
	c.holding -= len(deliveries)
	c.mu.Unlock()
	c.closeIfIdle()
}

// giveBack releases what the client will never see, so that it does not count as redelivered.
func (c *consumer) giveBack(deliveries []api.Delivery) {
	txn := &api.Txn{Lazy: true}
	for i := range deliveries {
		txn.Settles = append(txn.Settles, api.Settle{Lease: deliveries[i].Lease, Kind: api.Release})
	}
	_ = c.stream.Send(api.Control{Window: noRoom}) // Or they would come straight back.
	c.server.tell(txn)
}

// renewer keeps a stream's leases, since in AMQP a delivery is held for as long as its channel is open.
type renewer struct {
	stream api.Stream
	lease  time.Duration
	timer  atomic.Pointer[time.Timer]
}

func (r *renewer) keep(lease time.Duration) {
	const leastPeriod = 100 * time.Millisecond
	if lease == 0 || lease == r.lease {
		return
	}
	r.stop()
	r.lease = lease
	period := max(lease/3, leastPeriod)
	r.timer.Store(time.AfterFunc(period, func() {
		if timer := r.timer.Load(); r.stream.Send(api.Control{}) == nil && timer != nil {
			timer.Reset(period)
		}
	}))
}

func (r *renewer) stop() {
	if timer := r.timer.Swap(nil); timer != nil {
		timer.Stop()
	}
}

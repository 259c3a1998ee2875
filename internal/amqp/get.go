package amqp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/amqp/frame"
	"github.com/weirmq/weir/internal/api"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// readyWait is how long a get waits while messages are ready and kept back, as behind a requeue.
const readyWait = 50 * time.Millisecond

// renewal keeps a pulled lease until well after the next review, even if the writer is stuck.
func renewal(l api.Lease) api.Settle {
	return api.Settle{Lease: l, Kind: api.Extend, Wait: stuckTimeout + time.Minute}
}

func (ch *channel) get(r *frame.Reader) error {
	_, name, noAck := r.Short(), r.ShortString(), r.Bits()[0]
	q, err := ch.findToConsume(name)
	if err := cmp.Or(r.Err(), err); err != nil {
		return err
	}
	ch.mu.Lock()
	fetched := ch.ledger.fetched
	ch.mu.Unlock()
	if fetched >= math.MaxUint16 {
		return frame.PreconditionFailed.Errorf("the channel holds %d unacknowledged messages from basic.get, which is its limit", fetched)
	}
	from, allowance := ch.sourceOf(q, noAck), ch.server.Budget.Allowance()
	defer allowance.Release()
	d, left, err := from.pull(allowance)
	if err != nil {
		return err
	}
	if d == nil {
		return ch.answer(false, frame.BasicGetEmpty, func(w *frame.Writer) { w.ShortString("") })
	}
	s := &submission{Txn: api.Txn{Settles: []api.Settle{renewal(d.Lease)}}}
	if noAck {
		s.Txn = api.Txn{Acks: []api.Lease{d.Lease}}
	}
	ch.submit(s, nil)
	ch.mu.Lock()
	err = from.writeDelivery(d, nil, from.due(), left)
	ch.mu.Unlock()
	ch.send()
	return err
}

// pull takes a message if one is ready, and counts those that are left.
func (s *source) pull(allowance api.Allowance) (d *api.Delivery, left int64, err error) {
	spec := s.spec(fmt.Sprintf("get-%x", s.id), api.Window{Messages: 1, Bytes: math.MaxInt}, patient{allowance, s.ctx})
	if spec.Pull = true; s.server.quiet.Load() {
		spec.Window = noRoom
	}
	stream, err := s.broker.Attach(s.ctx, spec)
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = stream.Close() }() // What Recv returned stays leased.
	// The broker hands out what is ready before it takes its next request, and a pull that it has
	// served is attached no more. So only a description can tell an empty queue from a slow link.
	for keptBack := false; ; {
		t, err := s.describe(s.queue.Topic)
		if err != nil {
			return nil, 0, err
		}
		sub := queueOf(t)
		if i := slices.IndexFunc(sub.GetAttached(), func(c *weirv1.AttachedConsumer) bool { return c.GetName() == spec.Name }); i >= 0 {
			if sub.GetReady() == 0 || keptBack {
				return nil, 0, nil
			}
			// A remote broker that has shut the window is stopping, and the next will serve it.
			keptBack = sub.GetAttached()[i].GetWindow() > 0 || spec.Window == noRoom
		}
		if d, err := s.receive(stream); d != nil || err != nil {
			return d, sub.GetReady(), err
		}
	}
}

// receive returns nil if nothing comes within readyWait.
func (s *source) receive(stream api.Stream) (*api.Delivery, error) {
	briefly, cancel := context.WithTimeout(s.ctx, readyWait)
	defer cancel()
	events, err := stream.Recv(briefly)
	if deliveries := unrevoked(&events); len(deliveries) > 0 {
		return &deliveries[0], nil
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = nil
	}
	return nil, err
}

// patient is an Allowance that waits for memory even in a Recv that soon gives up on a message.
type patient struct {
	api.Allowance
	ctx context.Context
}

func (p patient) Grant(_ context.Context, least, most int) (int, error) {
	return p.Allowance.Grant(p.ctx, least, most)
}

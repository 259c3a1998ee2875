package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/wire"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// maxNameBytes bounds a consumer's name, which is shown in stats.
const maxNameBytes = 512

// noRoom is a window for no messages. The zero Window would change nothing.
var noRoom = api.Window{Bytes: 1}

// A consumer is one attached stream, and the pump that carries its events.
type consumer struct {
	session *session
	id      uint64
	packed  bool
	cancel  context.CancelFunc
	stopped chan struct{} // The pump has.

	pulled     []api.Settle // The releases of what it pulled. The pump's, until it stops.
	pulledSent atomic.Bool

	mu     sync.Mutex
	stream api.Stream  // Nil until it is attached.
	early  api.Control // All that came before then.
}

func (s *session) attach(in *weirv1.Attach) error {
	if s.consumer(in.GetConsumer()) != nil {
		return fmt.Errorf("%w: the session has a consumer %d already", api.ErrInvalid, in.GetConsumer())
	}
	spec := api.Consumer{
		Topic: in.GetTopic(), Subscription: in.GetSubscription(), Number: in.GetSubscriptionNumber(),
		Name: in.GetName(), Process: cmp.Or(in.GetProcess(), s.process), Remote: true,
		Priority: in.GetPriority(), Exclusive: in.GetExclusive(), Existing: in.GetExisting(),
		Window: wire.DecodeWindow(in.GetWindow()), Pull: in.GetPull(), RunLength: int(min(max(in.GetRunLength(), 0), api.MaxHeld)),
	}
	if spec.Name == "" || len(spec.Name) > maxNameBytes {
		spec.Name = fmt.Sprintf("%s/%d", s.watch.peer, in.GetConsumer())
	}
	c := &consumer{session: s, id: in.GetConsumer(), packed: in.GetPacked(), stopped: make(chan struct{})}
	var ctx context.Context
	ctx, c.cancel = context.WithCancel(s.ctx)

	s.mu.Lock()
	own := len(s.consumers)
	s.consumers[c.id] = c
	s.mu.Unlock()
	if all := s.hub.consumers.Add(1); own >= 2*maxSessionConsumers {
		close(c.stopped)
		return fmt.Errorf("%w: the session has %d consumers that it has not detached", api.ErrInvalid, own)
	} else if own >= maxSessionConsumers || all > maxConsumers {
		close(c.stopped)
		c.report(fmt.Errorf("%w: the session has %d consumers and the server %d; the limits are %d and %d",
			api.ErrFull, own, all-1, maxSessionConsumers, maxConsumers))
		return nil
	}
	go func() {
		defer close(c.stopped)
		if err := c.pump(ctx, spec); err != nil && ctx.Err() == nil {
			c.report(err)
		}
	}()
	return nil
}

// report tells the client that the consumer has ended.
func (c *consumer) report(err error) {
	if errors.Is(err, api.ErrClosed) {
		c.session.end(api.Interrupted, absence(err))
		return
	}
	c.session.post(func(o *outbox) {
		o.Events = append(o.Events, &weirv1.Events{Consumer: c.id, Error: wire.EncodeError(err)})
	})
}

func (c *consumer) pump(ctx context.Context, spec api.Consumer) error {
	allowance := c.session.hub.budget.Allowance()
	defer allowance.Release()
	if spec.Allowance = allowance; c.session.hub.quiet.Load() {
		spec.Window = noRoom
	}
	stream, err := c.session.broker.Attach(ctx, spec)
	if err != nil {
		return err
	}
	c.begin(stream)
	number := stream.Number()
	if spec.Pull {
		c.session.post(func(o *outbox) {
			o.Events = append(o.Events, &weirv1.Events{Consumer: c.id, SubscriptionNumber: number})
		})
	}
	for len(c.pulled) == 0 {
		events, err := stream.Recv(ctx)
		if err != nil {
			return err
		}
		for i := 0; spec.Pull && i < len(events.Deliveries); i++ {
			c.pulled = append(c.pulled, api.Settle{Lease: events.Deliveries[i].Lease, Kind: api.Release})
		}
		if err := c.send(ctx, number, &events); err != nil {
			return err
		}
		allowance.Release()
	}
	c.pulledSent.Store(true)
	return nil
}

// buffers are for packing, so that an idle consumer holds none.
var buffers = sync.Pool{New: func() any { return new(weirv1.Events) }}

const maxPooledBytes = 2 << 20

// send returns once events have left, which is what paces a consumer to its link.
func (c *consumer) send(ctx context.Context, number uint64, events *api.Events) error {
	out := buffers.Get().(*weirv1.Events)
	*out = weirv1.Events{Consumer: c.id, SubscriptionNumber: number, Packed: out.GetPacked()[:0], Records: out.GetRecords()[:0]}
	if err := wire.EncodeEvents(out, events, c.packed); err != nil {
		return err
	}
	clear(events.Deliveries)
	var sent <-chan struct{}
	c.session.post(func(o *outbox) { o.Events, sent = append(o.Events, out), o.whenSent() })
	select {
	case <-sent:
		if out.Deliveries = nil; cap(out.GetRecords()) <= maxPooledBytes {
			buffers.Put(out)
		}
		return nil
	case <-ctx.Done():
		// If the writer has taken it, it may have arrived.
		c.pulledSent.Store(!c.session.unpost(func(e *weirv1.Events) bool { return e == out }))
		return ctx.Err()
	}
}

// unpost takes events out of the next frame, and reports whether there were any.
func (s *session) unpost(drop func(*weirv1.Events) bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.outbox.Events)
	s.outbox.Events = slices.DeleteFunc(s.outbox.Events, drop)
	return len(s.outbox.Events) < before
}

func (c *consumer) pulledWereSent() bool { return c.pulledSent.Load() }

// begin passes on the controls that came while it was being attached.
func (c *consumer) begin(stream api.Stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stream = stream
	if ctl := c.early; ctl.Resume || ctl.Window != (api.Window{}) || c.session.hub.quiet.Load() {
		c.pass(ctl)
	}
	c.early = api.Control{}
}

func (s *session) control(in *weirv1.Control) error {
	held, err := wire.UnpackLeases(in.GetHeld())
	if err != nil {
		return err
	}
	if len(held) > api.MaxHeld {
		return fmt.Errorf("%w: a consumer claims %d leases; the limit is %d", api.ErrInvalid, len(held), api.MaxHeld)
	}
	if c := s.consumer(in.GetConsumer()); c != nil {
		c.control(api.Control{Window: wire.DecodeWindow(in.GetWindow()), Report: in.GetReport(), Resume: in.GetResume(), Held: held, Retire: in.GetRetire()})
	}
	return nil
}

func (c *consumer) control(ctl api.Control) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stream != nil {
		c.pass(ctl)
		return
	}
	if c.early.Window = cmp.Or(ctl.Window, c.early.Window); ctl.Resume {
		c.early.Resume, c.early.Held = true, ctl.Held
	}
}

func (c *consumer) pass(ctl api.Control) {
	if c.session.hub.quiet.Load() {
		ctl.Window = noRoom
	}
	reported := ctl.Report != nil
	if c.stream.Send(ctl) != nil { // The pump reports a stream that has ended.
		return
	}
	if ctl.Resume {
		c.postOnce(&weirv1.Events{Consumer: c.id, Resumed: true}, (*weirv1.Events).GetResumed)
	}
	if reported {
		c.postOnce(&weirv1.Events{Consumer: c.id, Heard: true}, (*weirv1.Events).GetHeard)
	}
}

// postOnce sends an answer, unless one like it has yet to leave.
func (c *consumer) postOnce(answer *weirv1.Events, alike func(*weirv1.Events) bool) {
	c.session.post(func(o *outbox) {
		if !slices.ContainsFunc(o.Events, func(e *weirv1.Events) bool { return alike(e) && e.GetConsumer() == c.id }) {
			o.Events = append(o.Events, answer)
		}
	})
}

// detach ends the consumer. keep is asked, once the pump has stopped, whether its pulled leases stay.
func (c *consumer) detach(parting api.Parting, keep func() bool) {
	s := c.session
	c.cancel()
	<-c.stopped
	if c.stream != nil {
		if parting != 0 {
			_ = c.stream.Send(api.Control{Parting: parting}) // It fails only where nothing is held.
		}
		if len(c.pulled) > 0 && !keep() {
			s.broker.Submit(context.Background(), &api.Txn{Settles: c.pulled}, func(api.Result) {})
		}
		_ = c.stream.Close()
	}
	s.unpost(func(e *weirv1.Events) bool { return e.GetConsumer() == c.id })
	s.mu.Lock()
	delete(s.consumers, c.id)
	s.mu.Unlock()
	s.hub.consumers.Add(-1)
}

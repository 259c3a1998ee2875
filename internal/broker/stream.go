package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/logpb"
	"github.com/weirmq/weir/internal/payload"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// stream is an attached consumer: a dispatch.Outlet on the engine's side, and an
// api.Stream on the caller's, whose goroutine does the reading.
type stream struct {
	inbox *inbox
	wake  chan struct{}
	pull  bool

	// The engine's.
	engine   *engine
	sub      uint64
	consumer *dispatch.Consumer
	staged   parcel

	mu      sync.Mutex
	spec    api.Consumer // With its latest window.
	log     *commitlog.Log
	ready   parcel
	revoked []api.Revoked
	lease   time.Duration
	news    bool
	err     error

	// The caller's.
	current parcel
	reader  payload.Reader
}

// parcel is deliveries whose records have yet to be read.
type parcel struct {
	deliveries []api.Delivery
	places     []payload.Place
	keys       []uint64
}

func (p *parcel) reset() {
	clear(p.deliveries)
	*p = parcel{p.deliveries[:0], p.places[:0], p.keys[:0]}
}

// Attach implements api.Broker.
func (b *Broker) Attach(ctx context.Context, c api.Consumer) (api.Stream, error) {
	if c.Window.Messages < 0 || c.Window.Bytes < 0 || c.RunLength < 0 {
		return nil, fmt.Errorf("%w: a consumer's window and run length cannot be negative", api.ErrInvalid)
	}
	s := &stream{inbox: &b.inbox, wake: make(chan struct{}, 1), pull: c.Pull, spec: c}
	attach := func(e *engine, reply func(struct{}, error)) { reply(struct{}{}, s.attach(e)) }
	_, err := ask(ctx, b, attach)
	if errors.Is(err, api.ErrNotFound) {
		if _, err = (admin{b}).SetSubscription(ctx, &weirv1.SetSubscriptionRequest{Topic: c.Topic, Subscription: c.Subscription}); err == nil {
			_, err = ask(ctx, b, attach)
		}
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *stream) attach(e *engine) error {
	s.mu.Lock()
	spec, err := s.spec, s.err
	s.log = e.log
	s.ready.reset()
	s.mu.Unlock()
	if err != nil {
		return err
	}
	sub, err := e.q.FindSub(spec.Topic, spec.Subscription)
	if err == nil && s.sub != 0 && s.sub != sub.Number {
		err = fmt.Errorf("%w: subscription %q has been deleted", api.ErrNotFound, spec.Subscription)
	}
	if err != nil {
		return err
	}
	s.staged.reset()
	s.engine, s.sub, s.consumer = e, sub.Number, e.dispatcher.Attach(sub, spec, s)
	e.streams[s] = struct{}{}
	return nil
}

// reattach carries a stream over to a new engine.
func (s *stream) reattach(e *engine) {
	if err := s.attach(e); err != nil {
		delete(e.streams, s)
		s.End(err)
	}
}

// tell runs fn on the engine, if the stream is attached by then.
func (s *stream) tell(fn func(*engine)) {
	s.inbox.tell(func(e *engine) {
		if _, attached := e.streams[s]; attached {
			fn(e)
		}
	})
}

// Deliver implements dispatch.Outlet.
func (s *stream) Deliver(h *dispatch.Handout) {
	if h.Expires != 0 {
		h.Expires -= s.engine.skew
	}
	p := &s.staged
	p.deliveries = append(p.deliveries, h.Delivery)
	p.places = append(p.places, s.engine.payloads.Locate(h.ID, h.Offset, h.Size))
	p.keys = append(p.keys, h.Key)
}

// Flush implements dispatch.Outlet.
func (s *stream) Flush() {
	s.post(func() {
		if r, p := &s.ready, &s.staged; len(r.deliveries) == 0 {
			*r, *p = *p, *r
		} else {
			*r = parcel{append(r.deliveries, p.deliveries...), append(r.places, p.places...), append(r.keys, p.keys...)}
		}
	})
	s.staged.reset()
}

// Revoke implements dispatch.Outlet.
func (s *stream) Revoke(r api.Revoked) { s.post(func() { s.revoked = append(s.revoked, r) }) }

// SetLease implements dispatch.Outlet.
func (s *stream) SetLease(d time.Duration) { s.post(func() { s.lease = d }) }

// End implements dispatch.Outlet.
func (s *stream) End(err error) {
	s.post(func() {
		if s.err == nil {
			s.err = err
		}
	})
}

func (s *stream) post(change func()) {
	s.mu.Lock()
	change()
	s.news = true
	s.mu.Unlock()
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Recv implements api.Stream.
func (s *stream) Recv(ctx context.Context) (api.Events, error) {
	for {
		s.current.reset()
		s.mu.Lock()
		events, news, err := api.Events{Revoked: s.revoked, Lease: s.lease}, s.news, s.err
		if s.revoked, s.news = nil, false; err == nil {
			s.current, s.ready, s.reader.Log = s.ready, s.current, s.log
		}
		s.mu.Unlock()
		switch {
		case err != nil && len(events.Revoked) == 0:
			return api.Events{}, err
		case news:
			if events.Deliveries, err = s.readCurrent(); err != nil || !s.pull || len(events.Deliveries) > 0 {
				return events, err
			}
			s.tell(func(e *engine) { e.dispatcher.Rejoin(s.consumer) })
		}
		select {
		case <-s.wake:
		case <-ctx.Done():
			return api.Events{}, ctx.Err()
		}
	}
}

// readCurrent reads the records of the current parcel, and returns the deliveries that have one.
func (s *stream) readCurrent() ([]api.Delivery, error) {
	p := &s.current
	var failures map[int]error
	err := s.reader.Read(p.places, func(i int, record api.Record, err error) {
		if p.deliveries[i].Record = record; err != nil {
			if failures == nil {
				failures = map[int]error{}
			}
			failures[i] = err
		}
	})
	if err != nil {
		s.giveBack(slices.Clone(p.deliveries), nil)
		return nil, fmt.Errorf("weir: reading messages: %w", err)
	}
	if failures == nil {
		return p.deliveries, nil
	}
	var good, bad []api.Delivery
	damage, stopped, startsBatch := map[uint64]error{}, map[uint64]bool{}, false
	for i, d := range p.deliveries {
		startsBatch = startsBatch || d.StartsBatch
		// In an ordered run, what follows an unread message must not run either.
		if failures[i] == nil && !stopped[p.keys[i]] {
			d.StartsBatch, startsBatch = startsBatch, false
			good = append(good, d)
			continue
		}
		bad, stopped[p.keys[i]] = append(bad, d), p.keys[i] != 0
		if errors.Is(failures[i], api.ErrCorrupt) {
			damage[d.ID] = failures[i]
		}
	}
	s.giveBack(bad, damage)
	return good, nil
}

// giveBack releases deliveries that the caller will never see. Those with damage become dead letters.
func (s *stream) giveBack(deliveries []api.Delivery, damage map[uint64]error) {
	s.tell(func(e *engine) {
		for i := range deliveries {
			l := &deliveries[i].Lease
			if err := damage[l.ID]; err == nil {
				e.dispatcher.Release(l)
			} else if e.dispatcher.Pin(l) == nil {
				e.opts.Logger.Error("weir cannot read a message, and has made it a dead letter", "topic", s.consumer.Topic, "subscription", s.consumer.Subscription, "error", err)
				e.ProposeChange(&logpb.Change{Op: logpb.Change_OP_DAMAGED, Target: l.Sub, Positions: []uint64{l.Pos}, Error: err.Error()})
			}
		}
	})
}

// Send implements api.Stream.
func (s *stream) Send(ctl api.Control) error {
	s.mu.Lock()
	err := s.err
	s.spec.Window = cmp.Or(ctl.Window, s.spec.Window)
	s.mu.Unlock()
	if err == nil {
		s.tell(func(e *engine) { e.dispatcher.Control(s.consumer, ctl) })
	}
	return err
}

// Close implements api.Stream.
func (s *stream) Close() error {
	s.End(api.ErrClosed)
	s.tell(func(e *engine) {
		delete(e.streams, s)
		e.dispatcher.Detach(s.consumer)
		// Recv takes nothing from an ended stream, so these are the engine's again.
		for i := range s.ready.deliveries {
			e.dispatcher.Release(&s.ready.deliveries[i].Lease)
		}
	})
	return nil
}

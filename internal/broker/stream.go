package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/logpb"
	"github.com/weirmq/weir/internal/payload"
	"github.com/weirmq/weir/internal/queue"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// stream is an attached consumer: a dispatch.Outlet on the engine's side, and an
// api.Stream on the caller's, whose goroutine does the reading.
type stream struct {
	inbox         *inbox
	wake          chan struct{}
	pull, batched bool
	allowance     api.Allowance

	// The engine's.
	engine   *engine
	term     uint64
	consumer *dispatch.Consumer
	staged   parcel

	mu      sync.Mutex
	spec    api.Consumer // With its latest window, and its subscription's number.
	log     *commitlog.Log
	ready   parcel
	revoked []api.Revoked
	lease   time.Duration
	tuning  *weirv1.Tuning
	inquiry bool
	news    bool
	err     error

	// The caller's.
	current parcel
	reader  payload.Reader
}

// maxGrant is the most that a stream with an Allowance asks it for, unless one delivery is larger.
const maxGrant = 1 << 20

var errUnannounced = errors.New("the log does not say yet that there are remote consumers")

func remoteConsumers(present bool) *logpb.Control {
	return &logpb.Control{Command: &logpb.Control_Remote{Remote: &logpb.Remote{Present: present}}}
}

// Attach implements api.Broker.
func (b *Broker) Attach(ctx context.Context, c api.Consumer) (api.Stream, error) {
	if c.Window.Messages < 0 || c.Window.Bytes < 0 || c.RunLength < 0 {
		return nil, fmt.Errorf("%w: a consumer's window and run length cannot be negative", api.ErrInvalid)
	}
	s := &stream{inbox: &b.inbox, wake: make(chan struct{}, 1), pull: c.Pull, batched: c.RunLength > 0, allowance: c.Allowance, spec: c}
	attach := func() error {
		if c.Number != 0 { // What its last stream held must be free to take up.
			_, err := read(ctx, b, func(e *engine) (struct{}, error) { return struct{}{}, s.attach(e) })
			return err
		}
		_, err := ask(ctx, b, func(e *engine, reply func(struct{}, error)) { reply(struct{}{}, s.attach(e)) })
		return err
	}
	err := attach()
	if errors.Is(err, api.ErrNotFound) && c.Number == 0 && !c.Existing {
		if _, err = (admin{b}).SetSubscription(ctx, &weirv1.SetSubscriptionRequest{Topic: c.Topic, Subscription: c.Subscription}); err == nil {
			err = attach()
		}
	}
	if errors.Is(err, errUnannounced) {
		if err = b.commit(ctx, remoteConsumers(true)); err == nil {
			err = attach()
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
	switch {
	case err != nil:
		return err
	case spec.Number != 0 && spec.Number != sub.Number:
		return fmt.Errorf("%w: subscription %q has been deleted", api.ErrNotFound, spec.Subscription)
	case e.closing:
		return e.errClosing()
	case spec.Remote && !e.q.Remote():
		return errUnannounced
	}
	if err := e.dispatcher.CheckExclusive(sub, &spec); err != nil {
		return err
	}
	s.mu.Lock()
	s.spec.Number = sub.Number
	s.mu.Unlock()
	s.staged.reset()
	s.engine, s.term, s.consumer = e, e.term, e.dispatcher.Attach(sub, spec, s)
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
	s.post(func() { s.ready.takeFrom(&s.staged, len(s.staged.deliveries)) })
}

// Revoke implements dispatch.Outlet.
func (s *stream) Revoke(r api.Revoked) { s.post(func() { s.revoked = append(s.revoked, r) }) }

// SetTerms implements dispatch.Outlet.
func (s *stream) SetTerms(lease time.Duration, tuning queue.Tuning) {
	s.post(func() { s.lease, s.tuning = lease, tuning.Proto() })
}

// Inquire implements dispatch.Outlet.
func (s *stream) Inquire() { s.post(func() { s.inquiry = true }) }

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
		limit, err := s.awaitAllowance(ctx)
		if err != nil {
			return api.Events{}, err
		}
		events, news, err := s.take(limit)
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

// awaitAllowance returns how many bytes of records may be read now.
func (s *stream) awaitAllowance(ctx context.Context) (int, error) {
	if s.allowance == nil {
		return math.MaxInt, nil
	}
	s.mu.Lock()
	_, least := s.ready.measure(0, s.batched)
	_, most := s.ready.measure(maxGrant, s.batched)
	ended := s.err != nil
	s.mu.Unlock()
	if least == 0 || ended {
		return 0, nil
	}
	return s.allowance.Grant(ctx, least, most)
}

// take moves what is ready, up to limit bytes, into the current parcel.
func (s *stream) take(limit int) (events api.Events, news bool, err error) {
	s.current.reset()
	s.mu.Lock()
	defer s.mu.Unlock()
	events, news = api.Events{Revoked: s.revoked, Lease: s.lease, Tuning: s.tuning, Inquiry: s.inquiry}, s.news
	if s.revoked, s.tuning, s.inquiry, s.news = nil, nil, false, false; s.err != nil {
		return events, news, s.err
	}
	n := len(s.ready.deliveries)
	if limit == 0 && n > 0 { // They came after the allowance was asked, and have woken the stream.
		n, news = 0, len(events.Revoked) > 0 || events.Tuning != nil || events.Inquiry
	} else if limit < math.MaxInt {
		n, _ = s.ready.measure(limit, s.batched)
	}
	s.current.takeFrom(&s.ready, n)
	s.reader.Log, s.news = s.log, len(s.ready.deliveries) > 0
	if s.news && len(events.Revoked) > 0 { // A delivery must not come after its revocation.
		s.ready = s.ready.without(events.Revoked)
	}
	return events, news, nil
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
			} else if e.yieldsTo(err) {
				return
			} else if e.dispatcher.Pin(l) == nil {
				e.opts.Logger.Error("weir cannot read a message, and has made it a dead letter", "topic", s.consumer.Topic, "subscription", s.consumer.Subscription, "error", err)
				e.ProposeChange(&logpb.Change{Op: logpb.Change_OP_DAMAGED, Target: l.Sub, Positions: []uint64{l.Pos}, Error: err.Error()})
			}
		}
	})
}

// Send implements api.Stream.
func (s *stream) Send(ctl api.Control) error {
	if ctl.Undelivered {
		s.inbox.tell(func(e *engine) {
			if s.engine == e && s.term == e.term {
				e.dispatcher.Undelivered(s.consumer)
			}
		})
		return nil
	}
	s.mu.Lock()
	err := s.err
	s.spec.Window = cmp.Or(ctl.Window, s.spec.Window)
	s.mu.Unlock()
	if err == nil {
		s.tell(func(e *engine) { e.dispatcher.Control(s.consumer, ctl) })
	}
	return err
}

// Number implements api.Stream.
func (s *stream) Number() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.spec.Number
}

// Close implements api.Stream.
func (s *stream) Close() error {
	s.End(api.ErrClosed)
	s.tell(func(e *engine) {
		delete(e.streams, s)
		// Recv takes nothing from an ended stream, so these are the engine's again.
		for i := range s.ready.deliveries {
			e.dispatcher.Release(&s.ready.deliveries[i].Lease)
		}
		e.dispatcher.Detach(s.consumer)
	})
	return nil
}

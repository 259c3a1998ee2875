package uplink

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/wire"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// A stream is a consumer, over all the connections that it lives through.
type stream struct {
	broker *Broker
	id     uint64
	wake   chan struct{}
	events api.Events // The caller's.

	// The Broker's lock guards these.
	spec   api.Consumer // With its latest window, and its subscription's number once known.
	phase  phase
	inbox  []arrival
	link   api.Link
	fence  *time.Timer // Stops its keyed handlers, unless it has resumed by then.
	served bool        // It has been sent deliveries, so it may hold some.
	taken  bool        // Recv has returned them.
	err    error

	reported  time.Time // When the first report that the server has yet to hear was sent.
	roundTrip *durationpb.Duration
}

type arrival struct {
	events *weirv1.Events
	at     time.Time
}

type phase uint8

const (
	offline     phase = iota
	reattaching       // With no window, since it must first say what it still runs.
	resuming          // It has been asked to.
	flowing
)

// Attach implements api.Broker. Unless spec is Confirmed it does not wait for the server, and Recv reports a refusal.
func (b *Broker) Attach(ctx context.Context, spec api.Consumer) (api.Stream, error) {
	s, err := b.newStream(ctx, spec)
	if err != nil {
		return nil, err
	}
	for spec.Confirmed && s.Number() == 0 {
		b.mu.Lock()
		err := cmp.Or(s.err, ctx.Err())
		b.mu.Unlock()
		if err != nil {
			_ = s.Close() // It cannot fail.
			return nil, err
		}
		select {
		case <-s.wake:
		case <-ctx.Done():
		}
	}
	return s, nil
}

func (b *Broker) newStream(ctx context.Context, spec api.Consumer) (*stream, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, api.ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	b.lastNumber++
	s := &stream{broker: b, id: b.lastNumber, spec: spec, wake: make(chan struct{}, 1)}
	if b.streams[s.id] = s; b.conn == nil {
		b.need()
	} else {
		s.attach()
	}
	return s, nil
}

// attach needs the lock, and a connection.
func (s *stream) attach() {
	spec := &s.spec
	if spec.Pull && s.served {
		return
	}
	out := &weirv1.Attach{
		Consumer: s.id, Topic: spec.Topic, Subscription: spec.Subscription, SubscriptionNumber: spec.Number,
		Name: spec.Name, Process: spec.Process, Pull: spec.Pull, RunLength: int64(spec.RunLength), Packed: true,
		Priority: spec.Priority, Exclusive: spec.Exclusive, Existing: spec.Existing,
	}
	if s.phase = reattaching; !s.served {
		s.phase, out.Window = flowing, wire.EncodeWindow(spec.Window)
	}
	s.broker.conn.post(command{other: &weirv1.Command{Kind: &weirv1.Command_Attach{Attach: out}}})
}

// take needs the lock.
func (s *stream) take(in *weirv1.Events, at time.Time) {
	s.spec.Number = cmp.Or(s.spec.Number, in.GetSubscriptionNumber())
	switch {
	case in.GetError() != nil:
		s.end(wire.DecodeError(in.GetError()))
		return
	case in.GetHeard():
		if !s.reported.IsZero() {
			s.roundTrip, s.reported = durationpb.New(at.Sub(s.reported)), time.Time{}
		}
		return
	case in.GetResumed():
		s.stopFence()
		return
	case s.phase == reattaching:
		s.phase, s.link = resuming, s.link|api.LinkMended
	case s.spec.Pull && len(in.GetPacked()) == 0:
		poke(s.wake) // Attach may be waiting.
		return
	}
	s.served = s.served || len(in.GetPacked()) > 0
	s.inbox = append(s.inbox, arrival{in, at})
	poke(s.wake)
}

// lose is for when the connection has broken. It needs the lock.
func (s *stream) lose(lastHeard time.Time) {
	s.reported = time.Time{}
	if s.phase = offline; s.spec.Pull || !s.served {
		return
	}
	s.inbox, s.link = nil, s.link&^api.LinkMended|api.LinkBroken
	left := time.Until(lastHeard.Add(api.KeyedSilence))
	if left <= 0 {
		s.link |= api.LinkSilent
	} else if s.fence == nil {
		var fence *time.Timer
		fence = time.AfterFunc(left, func() {
			s.broker.mu.Lock()
			defer s.broker.mu.Unlock()
			if s.fence == fence {
				s.link, s.fence = s.link|api.LinkSilent, nil
				poke(s.wake)
			}
		})
		s.fence = fence
	}
	poke(s.wake)
}

func (s *stream) stopFence() {
	if s.fence != nil {
		s.fence.Stop()
		s.fence = nil
	}
}

// end needs the lock. What has come before err is still received.
func (s *stream) end(err error) {
	if s.err != nil {
		return
	}
	b := s.broker
	s.err = err
	s.stopFence()
	delete(b.streams, s.id)
	if s.phase != offline {
		b.detaches++
		b.conn.post(command{other: &weirv1.Command{Kind: &weirv1.Command_Detach{Detach: &weirv1.Detach{Consumer: s.id, Keep: s.taken}}}})
	}
	poke(s.wake)
}

// close needs the lock.
func (s *stream) close() {
	s.inbox, s.link = nil, 0
	s.end(api.ErrClosed)
}

// Recv implements api.Stream.
func (s *stream) Recv(ctx context.Context) (api.Events, error) {
	clear(s.events.Deliveries)
	for {
		next, link, err := s.next()
		switch {
		case link != 0:
			return api.Events{Link: link}, nil
		case next.events != nil:
			err := wire.DecodeEvents(&s.events, next.events, next.at)
			return s.events, err
		case err != nil:
			return api.Events{}, err
		}
		select {
		case <-s.wake:
		case <-ctx.Done():
			return api.Events{}, ctx.Err()
		}
	}
}

func (s *stream) next() (next arrival, link api.Link, err error) {
	s.broker.mu.Lock()
	defer s.broker.mu.Unlock()
	if link, s.link = s.link, 0; link == 0 && len(s.inbox) > 0 {
		next, s.inbox[0] = s.inbox[0], arrival{}
		s.inbox, s.taken = s.inbox[1:], true
	}
	return next, link, s.err
}

// Send implements api.Stream.
func (s *stream) Send(ctl api.Control) error {
	s.broker.mu.Lock()
	defer s.broker.mu.Unlock()
	s.spec.Window = cmp.Or(ctl.Window, s.spec.Window)
	if ctl.Resume && s.phase == resuming {
		s.phase, ctl.Window = flowing, s.spec.Window
	}
	if s.err == nil && s.phase == flowing {
		if ctl.Report != nil {
			if ctl.Report.RoundTrip = s.roundTrip; s.reported.IsZero() {
				s.reported = time.Now()
			}
		}
		s.broker.conn.post(command{other: &weirv1.Command{Kind: &weirv1.Command_Control{Control: &weirv1.Control{
			Consumer: s.id, Window: wire.EncodeWindow(ctl.Window), Report: ctl.Report, Resume: ctl.Resume, Held: wire.PackLeases(ctl.Held),
			Retire: ctl.Retire,
		}}}})
	}
	return s.err
}

// Number implements api.Stream.
func (s *stream) Number() uint64 {
	s.broker.mu.Lock()
	defer s.broker.mu.Unlock()
	return s.spec.Number
}

// Close implements api.Stream.
func (s *stream) Close() error {
	s.broker.mu.Lock()
	defer s.broker.mu.Unlock()
	s.close()
	return nil
}

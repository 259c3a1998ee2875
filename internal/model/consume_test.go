package model

import (
	"errors"
	"fmt"
	"slices"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir/internal/api"
)

func (r *run) namedSubs() []*sub { return filter(r.subs(), func(s *sub) bool { return s.name != "" }) }

func (r *run) window() api.Window {
	return api.Window{Messages: 1 + r.rand.IntN(pick(r, []int{1, 4, 4, 10, 400})), Bytes: pick(r, []int{2000, 1 << 30, 1 << 30})}
}

func (r *run) attach(s *sub, spec api.Consumer) *consumer {
	r.serial++
	spec.Topic, spec.Subscription, spec.Name = s.topic.name, s.name, fmt.Sprint("c", r.serial)
	r.logf("attach %+v", spec)
	stream, err := r.broker.Attach(r.t.Context(), spec)
	r.must(err)
	c := &consumer{Consumer: spec, sub: s, stream: stream}
	go func() {
		for c.ended == nil {
			var events api.Events
			events, c.ended = stream.Recv(r.t.Context())
			c.heard = append(c.heard, api.Events{Deliveries: slices.Clone(events.Deliveries), Revoked: slices.Clone(events.Revoked)})
		}
	}()
	s.consumers, s.owners = append(s.consumers, c), map[string]*consumer{}
	r.step(nothing)
	return c
}

func (r *run) detach(c *consumer) {
	r.logf("detach %s", c.Name)
	r.must(c.stream.Close())
	r.leave(c)
	r.step(nothing)
}

func (r *run) leave(c *consumer) {
	s := c.sub
	s.consumers, s.owners = without(s.consumers, c), map[string]*consumer{}
	for _, st := range s.inFlight() {
		if st.lease.consumer == c && !c.Pull {
			r.settle(s, st, api.Release, 0, "")
		}
	}
}

func (r *run) pull() {
	// A puller leaves a sticky subscription's ring halfway through a step.
	if s := pick(r, r.namedSubs()); s != nil && (!s.Sticky || len(s.consumers) == 0) {
		r.detach(r.attach(s, api.Consumer{Pull: true, Window: r.window()}))
	}
}

func (r *run) push() {
	s := pick(r, r.namedSubs())
	if s == nil {
		return
	}
	switch c := pick(r, s.consumers); {
	case c == nil || len(s.consumers) < 3 && r.chance(50):
		spec := api.Consumer{Window: r.window()}
		if r.sometimes("runs", 60) {
			spec.RunLength = 1 + r.rand.IntN(5)
		}
		r.attach(s, spec)
	case r.chance(50):
		r.detach(c)
	default:
		c.Window = r.window()
		r.logf("%s has window %v", c.Name, c.Window)
		r.must(c.stream.Send(api.Control{Window: c.Window}))
		r.step(nothing)
	}
}

// outcome is a settle, and what it forwards.
type outcome struct {
	api.Settle
	lease   *lease
	forward *draft
}

func (r *run) outcomeOf(l *lease, kind api.SettleKind) outcome {
	o := outcome{Settle: api.Settle{Lease: l.Lease, Kind: kind, Attempt: l.attempt}, lease: l}
	switch kind {
	case api.Fail, api.Reject, api.RetryAfter:
		o.Error = fmt.Sprint("error ", len(r.story))
	}
	switch kind {
	case api.RetryAfter, api.Snooze, api.Extend:
		o.Wait = r.duration(3 * time.Second)
	}
	return o
}

// settleSome ends a few deliveries in one Txn. Like the client, it settles a
// key's run in order, and gives back what follows a failure.
func (r *run) settleSome() {
	s := pick(r, filter(r.subs(), func(s *sub) bool { return len(s.inFlight()) > 0 }))
	if s == nil {
		return
	}
	var outcomes []outcome
	stopped, failed := map[string]bool{}, map[string]bool{}
	// No answer gives a forward's IDs. The test's clock is before their epoch, so within one start they only count up.
	forwards := r.lastPublish > r.opened && r.sometimes("forward", 30)
	var forwarding []outcome // Last, since making room for a forward may drop the others.
	share := pick(r, []int{30, 70, 100})
	for _, l := range filter(r.leases, func(l *lease) bool { return l.sub == s && l.current() }) {
		kind, key := api.Ack, l.of.stickTo()
		switch {
		case failed[key]:
			kind = api.Release
		case stopped[key] || !r.chance(share):
			stopped[key] = true
			continue
		case len(outcomes) < 8 && r.sometimes("fail", 50):
			kind = pick(r, []api.SettleKind{api.Fail, api.Fail, api.Fail, api.RetryAfter, api.Reject, api.Snooze, api.Release, api.Extend})
			failed[key], stopped[key] = kind != api.Extend, true
		}
		o := r.outcomeOf(l, kind)
		if kind == api.Ack && forwards && forwarding == nil {
			o.forward = new(r.newDraft())
			forwarding = []outcome{o}
		} else {
			outcomes = append(outcomes, o)
		}
	}
	if outcomes = append(outcomes, forwarding...); len(outcomes) == 0 {
		return
	}
	if res := r.send(outcomes); len(res.Refused) > 0 {
		r.fail("a current lease was refused: %v", res.Refused)
	}
	for _, o := range outcomes {
		if o.Kind == api.Release {
			r.apply(o) // It needs no entry, so it takes effect before the others.
		} else {
			o.lease.leaving = o.Kind != api.Extend
		}
	}
	r.step(func() {
		for _, o := range filter(outcomes, func(o outcome) bool { return o.Kind != api.Release }) {
			r.apply(o)
		}
	})
}

func (r *run) send(outcomes []outcome) api.Result {
	txn := &api.Txn{}
	for _, o := range outcomes {
		r.logf("%s %v in %v, attempt %d, wait %v, forward %v", kindNames[o.Kind], o.lease.of, o.lease.sub, o.Attempt, o.Wait, o.forward)
		if o.forward != nil {
			o.Forwards = []api.Publish{o.forward.encode()}
		}
		if o.Kind == api.Ack && o.forward == nil {
			txn.Acks = append(txn.Acks, o.Lease)
		} else {
			txn.Settles = append(txn.Settles, o.Settle)
		}
	}
	res := r.submit(txn)
	r.must(res.Err)
	return res
}

var kindNames = [...]string{
	api.Ack: "ack", api.Fail: "fail", api.RetryAfter: "retry", api.Reject: "reject", api.Snooze: "snooze", api.Release: "release", api.Extend: "extend",
}

func (r *run) apply(o outcome) {
	l := o.lease
	if o.Kind == api.Extend {
		if l.consumer.Pull {
			l.ends = r.now + o.Wait
		}
		return
	}
	l.settled = o.Kind
	if l.of.phase == finished {
		return
	}
	r.settle(l.sub, l.of, o.Kind, o.Wait, o.Error)
	if o.forward != nil {
		l.sub.feeds = append(l.sub.feeds, o.forward.topics...)
		r.storeDraft(*o.forward, r.lastID+1)
	}
}

// settleLate uses a lease that has been settled, has run out or has been overtaken.
func (r *run) settleLate() {
	l := pick(r, r.leases[max(len(r.leases)-12, 0):])
	if l == nil || l.current() {
		return
	}
	st := l.of
	o := r.outcomeOf(l, api.Ack)
	// A late failure is of the key's head, or it would be two messages' turn at once.
	if !l.void && st.phase != finished && len(l.sub.running(st.Key)) == 0 && l.sub.before(st) == nil && st.overdue == 0 && l.settled != api.Snooze && r.chance(40) {
		o = r.outcomeOf(l, api.Fail)
	}
	refused := r.send([]outcome{o}).Refused
	synctest.Wait()
	stored := slices.Contains(r.subs(), l.sub) && l.sub.standing(st.message) == st
	mayBeStale := !stored || st.lease != l || l.void || st.phase == finished && l.settled != api.Ack || l.moved
	switch {
	case len(refused) > 0 && (!mayBeStale || !errors.Is(refused[0].Err, api.ErrLeaseLost)):
		r.fail("the settle was refused: %v", refused[0].Err)
	case len(refused) == 0 && stored && st.phase == inFlight:
		r.fail("the settle was taken, though the message has been handed out again")
	}
	r.step(func() {
		if counts := o.Kind == api.Ack || st.phase == inLine && int32(st.attempts+1) == l.attempt; len(refused) == 0 && stored && counts {
			r.apply(o)
		}
	})
}

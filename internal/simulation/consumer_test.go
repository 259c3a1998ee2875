package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/api"
)

// consume is a consumer that attaches again and again. A diligent one acks everything.
func (l *shift) consume(d dice, s *sub, diligent bool) {
	for l.rest(d, l.pace) {
		spec := api.Consumer{
			Topic: s.topic.name, Subscription: s.name, Name: fmt.Sprint("consumer-", d.IntN(3)), Process: d.Uint64(),
			Pull: d.oneIn(3), Window: api.Window{Messages: pick(d, 2, 8, 64), Bytes: 1 << 20},
		}
		attachedAt := l.now()
		stream, err := l.broker.Attach(context.Background(), spec)
		if l.vet("Attach", err); err != nil {
			continue
		}
		for l.receive(d, s, stream, attachedAt, diligent) && !spec.Pull && !d.oneIn(10) && l.rest(d, l.pace) {
			l.vet("Send", stream.Send(api.Control{}))
		}
		l.vet("closing a stream", stream.Close())
	}
}

func (l *shift) now() (tick int) {
	l.locked(func() { tick = l.tick() })
	return tick
}

// receive settles one Recv's deliveries, and reports whether the stream is still good.
func (l *shift) receive(d dice, s *sub, stream api.Stream, attachedAt int, diligent bool) bool {
	ctx, cancel := context.WithTimeout(context.Background(), max(4*l.pace, time.Second))
	defer cancel()
	askedAt := l.now()
	events, err := stream.Recv(ctx)
	if l.vet("Recv", err); err != nil {
		return false
	}
	txn := &api.Txn{Lazy: d.oneIn(3)}
	var acks []ack
	believed := l.believe(func() {
		for i := range events.Deliveries {
			delivery := &events.Deliveries[i]
			askedAt := askedAt
			// One that waited in the stream until its lease ran out comes with its own revocation.
			if slices.ContainsFunc(events.Revoked, func(r api.Revoked) bool { return r.Lease == delivery.Lease }) {
				askedAt = attachedAt
			}
			switch st := l.delivered(s, delivery, attachedAt, askedAt); {
			case st == nil:
			case diligent || !d.oneIn(5):
				acks = append(acks, l.addAck(d, txn, st, delivery))
			case !d.oneIn(6):
				txn.Settles = append(txn.Settles, api.Settle{
					Lease: delivery.Lease, Attempt: delivery.Attempt, Error: "it failed", Wait: d.upTo(l.pace),
					Kind: pick(d, api.Fail, api.Fail, api.RetryAfter, api.Reject, api.Snooze, api.Release),
				})
			}
		}
	})
	if len(txn.Acks)+len(txn.Settles) > 0 {
		<-l.submit(d, txn, func(r api.Result) {
			for _, a := range acks {
				l.acked(a, settlesOf(txn, a.message.id), r)
			}
		})
	}
	return believed
}

// ack is an ack that has been sent.
type ack struct {
	*standing
	token  uint64
	seeks  int
	output *batch // What it forwards, if anything.
}

func (g *ledger) addAck(d dice, txn *api.Txn, st *standing, delivery *api.Delivery) ack {
	st.doubts++
	a := ack{standing: st, token: delivery.Token, seeks: st.sub.seeks}
	if !st.sub.forwards {
		txn.Acks = append(txn.Acks, delivery.Lease)
		return a
	}
	a.output = &batch{source: st, why: "forwarded in doubt"}
	for range pick(d, 1, 1, 2) {
		g.add(a.output, api.Message{}, d.IntN(200), shipped)
	}
	txn.Settles = append(txn.Settles, api.Settle{Lease: delivery.Lease, Kind: api.Ack, Attempt: delivery.Attempt, Forwards: a.output.publishes()})
	return a
}

// settlesOf counts a Txn's acks and other settles of one message.
func settlesOf(txn *api.Txn, id uint64) (n int) {
	for _, lease := range txn.Acks {
		if lease.ID == id {
			n++
		}
	}
	for i := range txn.Settles {
		if txn.Settles[i].ID == id {
			n++
		}
	}
	return n
}

// acked takes the answer to an ack, which was one of so many settles of its message in the Txn.
func (g *ledger) acked(a ack, settles int, r api.Result) {
	err := r.Err
	if i := slices.IndexFunc(r.Refused, func(f api.Refusal) bool { return f.ID == a.message.id }); i >= 0 {
		if err = r.Refused[i].Err; !errors.Is(err, api.ErrLeaseLost) {
			g.failf("the ack of %v: %v", a.standing, err)
		}
		// One Txn may settle two hand-outs of a message, and a Refusal does not say which it means.
		if settles > 1 {
			return
		}
	}
	switch {
	case errors.Is(err, api.ErrOutcomeUnknown) || a.seeks != a.sub.seeks:
	case err != nil:
		if a.doubts--; a.output != nil {
			g.deny(a.output, fmt.Sprintf("forwarded by an ack refused with %q", err))
		}
	default:
		// The sync of the ack has made its message durable too.
		a.message.batch.confirmedAt = time.Time{}
		if a.output != nil && a.doubts == 1 && a.finishedAt == 0 {
			g.confirm(a.output, "forwarded")
		}
		g.finish(a.standing)
		a.ackToken = max(a.ackToken, a.token)
	}
}

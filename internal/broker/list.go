package broker

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/codec"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/payload"
	"github.com/weirmq/weir/internal/queue"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

const (
	maxPageMessages = 1000
	maxPageBytes    = 4 << 20
)

var errCursor = fmt.Errorf("%w: the cursor is not one that this call gave", api.ErrInvalid)

// listing is messages that the engine has described, and the caller's goroutine has yet to read.
type listing struct {
	log       *commitlog.Log
	messages  []*weirv1.StoredMessage
	positions []queue.Pos
	places    []payload.Place
	bytes     int
}

func (l *listing) add(e *engine, m match) *weirv1.StoredMessage {
	msg := &weirv1.StoredMessage{
		Id: m.slot.ID, Published: timestamp(m.slot.Published), Due: timestamp(m.slot.Due), Expires: timestamp(m.slot.Expires),
	}
	l.log = e.log
	l.messages, l.positions = append(l.messages, msg), append(l.positions, m.pos)
	l.places = append(l.places, e.payloads.Locate(m.slot.ID, m.slot.Offset, m.slot.Size))
	l.bytes += int(m.slot.Size)
	return msg
}

// readRecords fills in the records, and keeps only those with the key, if one is
// given. It reports false if any has been moved, and the listing must be made again.
func (l *listing) readRecords(ctx context.Context, b *Broker, key []byte) (complete bool, err error) {
	var damage error
	complete = true
	err = (&payload.Reader{Log: l.log}).Read(l.places, func(i int, record api.Record, err error) {
		if l.messages[i].Record = record; errors.Is(err, commitlog.ErrRemoved) {
			complete = false
		} else if err != nil {
			l.messages[i].Damage, damage = err.Error(), err
		}
	})
	if err == nil && damage != nil {
		err = b.offerToYield(ctx, damage)
	}
	kept := 0
	for i, m := range l.messages {
		var f api.Fields
		if len(key) == 0 || api.Record(m.GetRecord()).Fields(&f) != nil || bytes.Equal(f.Key, key) {
			l.messages[kept], l.positions[kept] = m, l.positions[i]
			kept++
		}
	}
	l.messages, l.positions = l.messages[:kept], l.positions[:kept]
	return complete, err
}

// list takes one step of a scan, for up to limit messages, and reads them.
func (a admin) list(ctx context.Context, sc *scan, limit int, standings bool) (*listing, error) {
	for from := sc.at; ; sc.at = from {
		l, err := read(ctx, a.b, func(e *engine) (*listing, error) {
			t, subs, err := sc.scope(e)
			if err != nil {
				return nil, err
			}
			l := &listing{}
			sc.step(e, t, subs, func(m match) bool {
				if msg := l.add(e, m); standings {
					for _, s := range subs {
						msg.Standings = append(msg.Standings, e.standing(s, m.pos))
					}
				}
				return len(l.messages) < limit && l.bytes+len(l.messages)*len(subs)*64 < maxPageBytes
			})
			return l, nil
		})
		if err != nil {
			return nil, err
		}
		if complete, err := l.readRecords(ctx, a.b, sc.key); complete || err != nil {
			return l, err
		}
	}
}

func (a admin) ListMessages(ctx context.Context, req *weirv1.ListMessagesRequest) (*weirv1.ListMessagesResponse, error) {
	sc, err := newScan(req.GetSelector())
	if err != nil {
		return nil, err
	}
	if r := codec.NewReader(req.GetCursor()); r.Len() > 0 {
		sc.at, sc.topicNumber, sc.lastID, sc.lastDeath = queue.Pos(r.Uint()), r.Uint(), r.Uint(), r.Uint()
		if r.Failed() || sc.done() {
			return nil, errCursor
		}
	}
	limit := int(req.GetLimit())
	if limit <= 0 || limit > maxPageMessages {
		limit = maxPageMessages
	}
	res := &weirv1.ListMessagesResponse{}
	for len(res.Messages) == 0 && !sc.done() {
		l, err := a.list(ctx, sc, limit, true)
		if err != nil {
			return nil, err
		}
		res.Messages = l.messages
	}
	if !sc.done() {
		var w codec.Writer
		for _, n := range []uint64{uint64(sc.at), sc.topicNumber, sc.lastID, sc.lastDeath} {
			w.Uint(n)
		}
		res.Cursor = w
	}
	return res, nil
}

func (e *engine) standing(s *queue.Sub, pos queue.Pos) *weirv1.Standing {
	state, x := e.stateOf(s, pos)
	st := &weirv1.Standing{Subscription: s.Name, State: state}
	if consumer, _ := e.dispatcher.Whereabouts(s, pos); consumer != nil {
		st.Consumer = consumer.Name
	}
	if x == nil {
		return st
	}
	st.Attempts = x.Attempts
	for _, f := range x.Failures {
		st.Failures = append(st.Failures, &weirv1.Failure{Time: timestamp(f.Time), Error: f.Error})
	}
	switch x.Gate {
	case queue.GateDead:
		st.Reason, st.Died = x.Reason, timestamp(x.Since)
	case queue.GateTime:
		st.RetryAt = timestamp(x.RetryAt(e.now))
	case queue.GateSeq:
		st.AwaitsSeq = e.q.AwaitedSeq(s, pos)
	case queue.GateAfter:
		st.AwaitsId = x.Awaits
	}
	return st
}

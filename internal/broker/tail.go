package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/codec"
	"github.com/weirmq/weir/internal/queue"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// tailCursor is a place in every lane of one topic.
type tailCursor struct {
	topic uint64
	lanes [queue.DueLanes]queue.Pos
}

func (c *tailCursor) encode() []byte {
	var w codec.Writer
	w.Uint(c.topic)
	for l, pos := range c.lanes {
		w.Uint(uint64(pos - queue.Lane(l).Start()))
	}
	return w
}

func (c *tailCursor) decode(b []byte) error {
	r := codec.NewReader(b)
	c.topic = r.Uint()
	for l := range c.lanes {
		if c.lanes[l] = queue.Lane(l).Start() + queue.Pos(r.Uint()); c.lanes[l].Lane() != queue.Lane(l) {
			r.Fail()
		}
	}
	if r.Failed() {
		return errCursor
	}
	return nil
}

func (a admin) Tail(ctx context.Context, req *weirv1.TailRequest) (*weirv1.TailResponse, error) {
	name := req.GetTopic()
	if len(req.GetCursor()) == 0 {
		return read(ctx, a.b, func(e *engine) (*weirv1.TailResponse, error) {
			t, err := e.q.FindTopic(name)
			if err != nil {
				return nil, err
			}
			now := tailCursor{t.Number, [queue.DueLanes]queue.Pos(t.Tails()[:queue.DueLanes])}
			return &weirv1.TailResponse{Cursor: now.encode()}, nil
		})
	}
	var from tailCursor
	if err := from.decode(req.GetCursor()); err != nil {
		return nil, err
	}
	waitCtx := ctx
	if wait := req.GetWait().AsDuration(); wait > 0 {
		var cancel context.CancelFunc
		waitCtx, cancel = context.WithTimeout(ctx, wait)
		defer cancel()
	}
	for {
		to := from
		l, err := ask(waitCtx, a.b, func(e *engine, reply func(*listing, error)) {
			e.await(waitCtx, func(err error) { reply(nil, err) }, func() bool {
				l, err := e.tail(name, &to)
				if l != nil || err != nil {
					reply(l, err)
				}
				return l != nil || err != nil
			})
		})
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			return &weirv1.TailResponse{Cursor: from.encode()}, nil
		}
		if err != nil {
			return nil, err
		}
		if complete, err := l.readRecords(ctx, a.b, nil); complete || err != nil {
			return &weirv1.TailResponse{Messages: l.messages, Cursor: to.encode()}, err
		}
	}
}

// tail lists the messages past a cursor in the order they fell due, and moves
// the cursor on. It returns nil if there are none.
func (e *engine) tail(name string, c *tailCursor) (*listing, error) {
	t, err := e.q.FindTopic(name)
	if err != nil {
		return nil, err
	}
	if t.Number != c.topic {
		return nil, fmt.Errorf("%w: topic %q has been deleted", api.ErrNotFound, name)
	}
	l := &listing{}
	for len(l.messages) < maxPageMessages && l.bytes < maxPageBytes {
		var first match
		for lane, pos := range c.lanes {
			n, which, ok := e.q.Next(t, nil, pos, queue.Stored)
			if !ok {
				c.lanes[lane] = t.Tails()[lane]
				continue
			}
			next := match{n.Pos(which.First()), e.q.Slots(t, n)[which.First()]}
			if first.slot.ID == 0 || cmp.Or(cmp.Compare(next.slot.FellDue(), first.slot.FellDue()), cmp.Compare(next.slot.ID, first.slot.ID)) < 0 {
				first = next
			}
		}
		if first.slot.ID == 0 {
			break
		}
		l.add(e, first)
		c.lanes[first.pos.Lane()] = first.pos + 1
	}
	if len(l.messages) == 0 {
		return nil, nil
	}
	return l, nil
}

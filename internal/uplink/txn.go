package uplink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/wire"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// withdrawWait is how long a publish whose context has ended waits to hear whether it was stored.
const withdrawWait = 500 * time.Millisecond

// A txn is a Txn that has no answer yet. The Broker's lock guards it.
type txn struct {
	*api.Txn
	ctx       context.Context
	done      func(api.Result)
	unwatch   func() bool
	number    uint64
	bytes     int
	submitted time.Time

	lane       *lane
	prev, next *txn
	stage      stage
	waits      bool        // For room, at the server.
	doubtful   bool        // It was sent on a connection that broke, or to a leader that was deposed.
	firstCut   time.Time   // When, unless the server has spoken of it since.
	withdrawal *time.Timer // Set once its context has ended.

	carrier *txn   // Set while it rides, and so is not in its lane.
	alone   bool   // It has ridden once, and that was refused.
	riders  []*txn // Of a carrier.
	aboard  int    // Those of them that have no answer yet.
}

type stage uint8

const (
	queued stage = iota // In its lane only.
	posted              // In the connection's outbox too.
	sent
)

// An answer is given once the lock has been let go.
type answer struct {
	done   func(api.Result)
	result api.Result
}

func deliver(answers []answer) {
	for i := range answers {
		answers[i].done(answers[i].result)
	}
}

// Submit implements api.Broker.
func (b *Broker) Submit(ctx context.Context, in *api.Txn, done func(api.Result)) {
	t := &txn{Txn: in, ctx: ctx, done: done, bytes: in.Bytes(), submitted: time.Now()}
	err := ctx.Err()
	b.mu.Lock()
	if b.closed {
		err = api.ErrClosed
	}
	if err != nil {
		b.mu.Unlock()
		done(api.Result{Err: err})
		return
	}
	defer b.mu.Unlock()
	b.lastNumber++
	t.number, b.txns[b.lastNumber] = b.lastNumber, t
	l := b.laneFor(in)
	if l.add(t); l.full != nil {
		t.tellFull(l.full)
	}
	if ctx.Done() != nil {
		t.unwatch = context.AfterFunc(ctx, func() { b.abandon(t) })
	}
	if b.advance(l); b.conn == nil {
		b.watchOutage(t)
	}
}

func (t *txn) tellFull(full error) {
	if t.Guard != nil {
		_ = t.Guard.Waits(full) // It is too late to refuse.
	}
}

// conclude forgets a Txn. It needs the lock.
func (b *Broker) conclude(t *txn, r api.Result) answer {
	delete(b.txns, t.number)
	if t.unwatch != nil {
		t.unwatch()
	}
	if t.withdrawal != nil {
		t.withdrawal.Stop()
	}
	if t.carrier != nil {
		b.alight(t)
		return answer{t.done, r}
	}
	l := t.lane
	if l.remove(t); r.Err == nil && l.waiting == 0 && !l.bounced {
		l.full = nil
	}
	if l.first != nil || l.bounced || l.restart { // The server must hear of the restart.
		b.advance(l)
	} else {
		delete(b.lanes, l.topic)
	}
	return answer{t.done, r}
}

// verdict says, of a Txn that ends with no answer from the server, whether it may be stored.
func (t *txn) verdict(cause error) error {
	if t = cmp.Or(t.carrier, t); t.doubtful || t.stage == sent {
		return fmt.Errorf("%w: it may have been stored: %w", api.ErrOutcomeUnknown, cause)
	}
	if errors.Is(cause, api.ErrUnavailable) {
		return fmt.Errorf("%w; it was not stored", cause)
	}
	return cause
}

// abandon is for a Txn whose context has ended. Only the server knows whether one that it has can be withdrawn.
func (b *Broker) abandon(t *txn) {
	b.mu.Lock()
	if b.txns[t.number] != t {
		b.mu.Unlock()
		return
	}
	if cmp.Or(t.carrier, t).stage == sent && t.lane.topic != "" && t.withdrawal == nil {
		t.withdrawal = time.AfterFunc(withdrawWait, func() { b.abandon(t) })
		b.conn.post(command{other: &weirv1.Command{Kind: &weirv1.Command_Withdraw{Withdraw: t.number}}})
		b.mu.Unlock()
		return
	}
	a := b.conclude(t, api.Result{Err: b.abandoned(t)})
	b.mu.Unlock()
	a.done(a.result)
}

func (b *Broker) abandoned(t *txn) error {
	err := t.ctx.Err()
	switch {
	case b.conn == nil:
		err = withContext(b.unreachable(b.downCause), err)
	case t.lane.full != nil && t.stage != sent && !t.doubtful && t.carrier == nil:
		err = withContext(t.lane.full, err)
	}
	return t.verdict(err)
}

// takeResult acts on what the server says of a Txn, and appends to answers if that is the end of it. It needs the lock.
func (b *Broker) takeResult(in *weirv1.Result, answers []answer) []answer {
	t := b.txns[in.GetNumber()]
	if t == nil || t.stage != sent {
		return answers
	}
	if e := in.GetError(); e != nil && t.withdrawal != nil && slices.Contains(e.GetCodes(), "canceled") {
		retell(e, t.ctx.Err())
	}
	l, r := t.lane, wire.DecodeResult(in)
	t.firstCut = time.Time{}
	switch {
	case in.GetWaiting():
		if !t.waits {
			l.waiting++
		}
		t.waits, t.doubtful = true, false // The server has looked for an earlier try.
		l.noteFull(r.Err)
		t.tellFull(r.Err)
		return answers
	case in.GetAgain():
		l.requeue(t)
		t.doubtful = t.doubtful || errors.Is(r.Err, api.ErrOutcomeUnknown)
		if l.bounced = true; errors.Is(r.Err, api.ErrFull) {
			l.noteFull(r.Err)
			t.tellFull(r.Err)
		}
		if t.riders != nil && !t.doubtful { // While they wait, each must be free to give up.
			return b.land(t, api.Result{Err: api.ErrFull}, answers)
		}
		if t.withdrawal == nil {
			b.advance(l)
			return answers
		}
		r.Err = b.abandoned(t)
	case t.doubtful && r.Err != nil && !errors.Is(r.Err, api.ErrOutcomeUnknown) && (len(t.Publishes) == 0 || errors.Is(r.Err, api.ErrDenied)):
		// The server has not looked for the earlier try.
		r.Err = t.verdict(r.Err)
	}
	if t.riders != nil {
		return b.land(t, r, answers)
	}
	return append(answers, b.conclude(t, r))
}

// retell puts the end of the caller's context in the place of the server's own.
func retell(e *weirv1.Error, ctxErr error) {
	e.Codes[slices.Index(e.GetCodes(), "canceled")] = wire.KindOf(ctxErr).Code
	e.Message = strings.Replace(e.GetMessage(), context.Canceled.Error(), ctxErr.Error(), 1)
}

// stamp fills in what depends on the Txn's lane, as it leaves. It needs the lock.
func (t *txn) stamp(out *weirv1.Txn) {
	l := t.lane
	t.stage = sent
	out.Number, out.Floor, out.Repeat, out.Restart = t.number, l.first.number, t.doubtful, l.restart
	out.NoWait = t.riders != nil
	if l.restart = false; l.full != nil {
		out.Waited = int64(time.Since(later(t.submitted, l.fullSince)))
	}
}

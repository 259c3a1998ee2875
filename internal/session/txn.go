package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/budget"
	"github.com/weirmq/weir/internal/wire"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// errBehind refuses a publish that would overtake one which could not wait.
var errBehind = fmt.Errorf("%w: it is behind another for its topic", budget.ErrCrowded)

// errWouldWait becomes ErrFull only on its way out, so that the broker does not count a refusal.
var errWouldWait = errors.New("the publish would have to wait for room")

// A txn is a Txn between its arrival and its answer, and that Txn's api.Guard.
type txn struct {
	api.Txn
	session *session
	ticket  budget.Ticket
	cancel  context.CancelFunc // Nil if it cannot wait.
	noWait  bool
	waits   bool // The session's lock guards it.

	publishes [1]api.Publish
	result    weirv1.Result
}

func (t *txn) topic() string { return t.Publishes[0].Topics[0] }

func (s *session) submit(in *weirv1.Txn) error {
	t := &txn{session: s, noWait: in.GetNoWait()}
	t.Publishes, t.result.Number = t.publishes[:0], in.GetNumber()
	refusal := wire.DecodeTxn(&t.Txn, in)
	publishes := refusal == nil && len(t.Publishes) > 0 && len(t.Publishes[0].Topics) > 0
	ctx := context.Background()
	if refusal == nil {
		if err := t.ticket.Take(s.ctx, s.hub.budget, &t.Txn); err != nil {
			return err
		}
	}
	if publishes {
		t.Guard, t.Stamp.Producer = t, s.client
		if !t.noWait {
			ctx, t.cancel = context.WithCancel(ctx)
		}
	}

	s.mu.Lock()
	if in.GetNumber() == 0 || s.txns[in.GetNumber()] != nil {
		s.mu.Unlock()
		t.ticket.Release()
		return fmt.Errorf("%w: a Txn has the number %d; it must be 1 or more, and not that of an unanswered one", api.ErrInvalid, in.GetNumber())
	}
	s.txns[in.GetNumber()] = t
	if publishes && in.GetRestart() {
		delete(s.bounced, t.topic())
	}
	s.mu.Unlock()

	if refusal != nil {
		t.answer(api.Result{Err: refusal})
	} else {
		s.broker.Submit(ctx, &t.Txn, t.answer)
	}
	return nil
}

func (t *txn) answer(r api.Result) {
	s := t.session
	t.ticket.Release()
	if r.Err != nil {
		r.Err = s.explain(r.Err)
		t.result.Again = errors.Is(r.Err, budget.ErrCrowded) || errors.Is(r.Err, api.ErrUnavailable)
	}
	wire.EncodeResult(&t.result, &r)
	s.mu.Lock()
	delete(s.txns, t.result.GetNumber())
	s.outbox.Results = append(s.outbox.Results, &t.result)
	s.mu.Unlock()
	s.poke()
}

// explain tells a refusal that is the end of the session, or of the broker, from one that is the Txn's own.
func (s *session) explain(err error) error {
	if errors.Is(err, errWouldWait) {
		return fmt.Errorf("%w: %w", api.ErrFull, err)
	}
	if errors.Is(err, api.ErrClosed) && !errors.Is(err, errClientClosed) {
		cause := absence(err)
		s.end(api.Interrupted, cause)
		if errors.Is(err, api.ErrOutcomeUnknown) {
			return fmt.Errorf("%w: it may have been stored: %w", api.ErrOutcomeUnknown, cause)
		}
		return cause
	}
	if s.ctx.Err() != nil && errors.Is(err, context.Canceled) && errors.Is(err, api.ErrFull) {
		return s.endError()
	}
	return err
}

var errClientClosed = fmt.Errorf("%w: the session was closed while the publish waited for room", api.ErrClosed)

// endError is for once the session is ending.
func (s *session) endError() error {
	if s.parting == 0 {
		return errClientClosed
	}
	return errShutdown
}

// refusal is why the Txn may go no further. It needs the session's lock.
//
// It is asked in the broker's own order. So once a session is lost, what it
// stored of each topic is a prefix of what it was given, and the resends keep order.
func (t *txn) refusal() error {
	s := t.session
	if s.ending && (s.parting != 0 || t.waits) {
		return s.endError()
	}
	if first, ok := s.bounced[t.topic()]; ok && t.Stamp.Number > first {
		return errBehind
	}
	return nil
}

// Writes implements api.Guard.
func (t *txn) Writes() error {
	t.session.mu.Lock()
	defer t.session.mu.Unlock()
	err := t.refusal()
	t.waits = false
	return err
}

// Waits implements api.Guard.
func (t *txn) Waits(full error) error {
	if t.noWait {
		return errWouldWait
	}
	s := t.session
	s.mu.Lock()
	defer s.mu.Unlock()
	t.waits = true
	if err := t.refusal(); err != nil {
		return err
	}
	if err := t.ticket.Waits(full); err != nil {
		if s.bounced == nil {
			s.bounced = map[string]uint64{}
		}
		s.bounced[t.topic()] = t.Stamp.Number
		return err
	}
	s.outbox.Results = append(s.outbox.Results, &weirv1.Result{Number: t.Stamp.Number, Waiting: true, Error: wire.EncodeError(full)})
	s.poke()
	return nil
}

func (s *session) withdraw(number uint64) {
	s.mu.Lock()
	t := s.txns[number]
	s.mu.Unlock()
	if t != nil && t.cancel != nil {
		t.cancel()
	}
}

// withdrawWaiting is for once the session is ending, when no more can begin to wait.
func (s *session) withdrawWaiting() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.txns {
		if t.waits {
			t.cancel()
		}
	}
}

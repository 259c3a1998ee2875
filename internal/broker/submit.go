package broker

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/queue"
)

// submission is a Txn on its way through the engine.
type submission struct {
	txn   *api.Txn
	done  func(api.Result)
	lazy  bool
	stage atomic.Int32
	// full is why it waits. It is set before the stage is stageWaiting.
	full    atomic.Pointer[shortage]
	unwatch func() bool
	// unjudged says that it is a repeat, and has yet to be looked up.
	unjudged atomic.Bool

	notBefore    uint64 // The index that must be applied before it is admitted.
	arrived      int64  // An uptime.
	waitingSince int64  // The same, but it counts what it waited before it came.
	bookings     []booking
	result       api.Result
}

// The stages that a submission's caller can tell apart when its context ends.
const (
	stageQueued = iota
	stageWaiting
	stageWriting
	stageAnswered
)

// Submit implements api.Broker.
func (b *Broker) Submit(ctx context.Context, txn *api.Txn, done func(api.Result)) {
	s := &submission{txn: txn, done: done, lazy: txn.Lazy}
	err := checkTxn(txn)
	if err == nil {
		s.unjudged.Store(txn.Stamp.Repeat && txn.Stamp.Producer != 0 && len(txn.Publishes) > 0)
		err = ctx.Err()
	}
	if err != nil {
		s.answer(api.Result{Err: err})
		return
	}
	if ctx.Done() != nil {
		s.unwatch = context.AfterFunc(ctx, func() { s.abandon(ctx.Err(), &b.inbox) })
	}
	b.inbox.post(request{term: b.term, submission: s})
}

// checkTxn refuses what could not be written as a well-formed entry.
func checkTxn(txn *api.Txn) error {
	if txn.Divisible && (len(txn.Publishes) != 1 || len(txn.Acks)+len(txn.Settles) > 0) {
		return fmt.Errorf("%w: a divisible transaction must have one publish and nothing else", api.ErrInvalid)
	}
	count, bytes := len(txn.Acks)+len(txn.Settles), 0
	check := func(ps []api.Publish) error {
		for i := range ps {
			count += ps[i].Count
			bytes += len(ps[i].Records) + len(ps[i].Topics)*api.MaxNameBytes/8
			if err := checkPublish(&ps[i]); err != nil {
				return err
			}
		}
		return nil
	}
	if err := check(txn.Publishes); err != nil {
		return err
	}
	for i := range txn.Settles {
		st := &txn.Settles[i]
		if st.Kind < api.Ack || st.Kind > api.Requeue || st.Kind != api.Ack && len(st.Forwards) > 0 {
			return fmt.Errorf("%w: the settle of message %d is of no known kind", api.ErrInvalid, st.ID)
		}
		if err := api.CheckWait("the wait", st.Wait); err != nil {
			return err
		}
		if err := check(st.Forwards); err != nil {
			return err
		}
		bytes += len(st.Error)
	}
	// Encoding adds to what the limit counts, so this is only a backstop.
	return api.CheckBatch(count/2, bytes/3)
}

func checkPublish(p *api.Publish) error {
	if n := len(p.Topics); n == 0 || n > api.MaxFanOut || n > 1 && len(slices.Compact(slices.Sorted(slices.Values(p.Topics)))) < n {
		return fmt.Errorf("%w: a publish must name from 1 to %d different topics", api.ErrInvalid, api.MaxFanOut)
	}
	rest, err := p.Records, error(nil)
	for i := 0; i < p.Count && err == nil; i++ {
		_, rest, err = api.NextRecord(rest)
	}
	if err != nil || len(rest) > 0 || p.Count < 0 {
		return fmt.Errorf("%w: a publish to %s does not hold the %d messages it claims", api.ErrInvalid, quoted(p.Topics), p.Count)
	}
	return nil
}

func quoted(names []string) string { return strings.Trim(fmt.Sprintf("%q", names), "[]") }

func (s *submission) advance(to int32) bool {
	for {
		from := s.stage.Load()
		if from == stageAnswered || s.stage.CompareAndSwap(from, to) {
			return from != stageAnswered
		}
	}
}

func (s *submission) answered() bool { return s.stage.Load() == stageAnswered }

func (s *submission) answer(r api.Result) {
	if s.advance(stageAnswered) {
		if s.unwatch != nil {
			s.unwatch()
		}
		r.Err = s.doubt(r.Err)
		s.done(r)
	}
}

// doubt keeps the refusal of a repeat from promising that the first was not stored.
func (s *submission) doubt(err error) error {
	if err == nil || !s.unjudged.Load() {
		return err
	}
	return fmt.Errorf("%w: an earlier try may have been stored: %w", api.ErrOutcomeUnknown, err)
}

// answerRepeat gives the answer that the first try got.
func (s *submission) answerRepeat(r *queue.Receipt) {
	s.answer(api.Result{Stored: r.Stored, FirstID: r.FirstID, Duplicates: r.Duplicates})
}

// abandon answers a submission whose context has ended.
func (s *submission) abandon(cause error, in *inbox) {
	switch s.stage.Swap(stageAnswered) {
	case stageQueued:
		s.done(api.Result{Err: s.doubt(cause)})
	case stageWaiting:
		in.tell(func(e *engine) { e.leaveLines(s, true) })
		s.done(api.Result{Err: fmt.Errorf("%w: %w", s.full.Load().err, cause)})
	case stageWriting:
		s.done(api.Result{Err: fmt.Errorf("%w: it was being written, and may be stored: %w", api.ErrOutcomeUnknown, cause)})
	}
}

// write adds an admitted submission to the open entry. publishes may be fewer than it has.
func (e *engine) write(s *submission, publishes []api.Publish) {
	if s.txn.Strict {
		if err := e.checkHeld(s.txn); err != nil {
			s.answer(api.Result{Err: err})
			return
		}
	}
	if guard := s.txn.Guard; guard != nil {
		if err := guard.Writes(); err != nil {
			s.answer(api.Result{Err: err})
		}
	}
	if !s.advance(stageWriting) {
		return
	}
	acks, settles := e.pinSettles(s)
	if len(publishes)+len(acks)+len(settles) == 0 && (!s.txn.Proves || e.replica == nil) {
		s.answer(s.result)
		return
	}
	async := len(acks)+len(settles) == 0
	for i := range publishes {
		s.result.Stored += publishes[i].Count
		async = e.book(s, &publishes[i], false) && async
		e.lastPublish = e.uptime()
	}
	for i := range settles {
		for j := range settles[i].Forwards {
			e.book(s, &settles[i].Forwards[j], true)
		}
	}
	g := e.openEntryFor(async)
	s.result.FirstID = e.builder.NextID()
	if s.txn.Stamp.Producer != 0 && len(publishes) > 0 {
		e.builder.Stamp(s.txn.Stamp)
	}
	e.builder.Txn(publishes, acks, settles)
	g.settles += len(acks) + len(settles)
	e.added(waiter{submission: s}, !s.lazy, async)
	if e.builder.Len() >= entryBytes || g.settles >= entryBytes/16 {
		e.seal()
	}
}

func (e *engine) checkHeld(txn *api.Txn) (err error) {
	for i := 0; i < len(txn.Acks) && err == nil; i++ {
		err = e.dispatcher.CheckHeld(&txn.Acks[i])
	}
	for i := 0; i < len(txn.Settles) && err == nil; i++ {
		err = e.dispatcher.CheckHeld(&txn.Settles[i].Lease)
	}
	return err
}

// pinSettles checks a submission's leases, and returns the settles that go in the log.
func (e *engine) pinSettles(s *submission) (acks []api.Lease, settles []api.Settle) {
	d := e.dispatcher
	took := func(l *api.Lease, err error) bool {
		if err != nil {
			s.result.Refused = append(s.result.Refused, api.Refusal{ID: l.ID, Err: err})
		}
		return err == nil
	}
	var allowedSub uint64
	allowed := func(l *api.Lease) bool {
		if s.txn.MaySettle == nil || l.Sub == allowedSub {
			return true
		}
		if sub := e.q.Sub(l.Sub); sub != nil && !s.txn.MaySettle(sub.Topic.Name) {
			return took(l, fmt.Errorf("%w: the token may not consume the topic of message %d", api.ErrDenied, l.ID))
		}
		allowedSub = l.Sub
		return true
	}
	acks = filter(s.txn.Acks, func(l *api.Lease) bool { return allowed(l) && took(l, d.PinAck(l)) })
	var failures []api.Settle // As judged, which must not change the caller's.
	var ackedSub uint64       // A failure that comes with a success is no sign of an outage.
	if len(acks) > 0 {
		ackedSub = acks[0].Sub
	}
	settles = filter(s.txn.Settles, func(st *api.Settle) bool {
		if !allowed(&st.Lease) {
			return false
		}
		switch st.Kind {
		case api.Ack:
			ackedSub = st.Sub
			return took(&st.Lease, d.PinAck(&st.Lease))
		case api.Fail:
			if judged, err := d.PinFailure(*st, st.Sub != ackedSub); took(&st.Lease, err) {
				failures = append(failures, judged)
			}
			return false
		case api.Release:
			d.Release(&st.Lease)
			return false
		case api.Requeue:
			return took(&st.Lease, d.PinRequeue(&st.Lease))
		case api.Extend:
			took(&st.Lease, d.Extend(&st.Lease, st.Wait))
			return false
		default:
			return took(&st.Lease, d.PinVerdict(st))
		}
	})
	return acks, append(settles, failures...)
}

// filter calls keep on each element in order, and copies only if one is left out.
func filter[T any](all []T, keep func(*T) bool) []T {
	for i := range all {
		if keep(&all[i]) {
			continue
		}
		kept := slices.Clone(all[:i])
		for i++; i < len(all); i++ {
			if keep(&all[i]) {
				kept = append(kept, all[i])
			}
		}
		return kept
	}
	return all
}

// conclude answers a submission whose entry has been applied.
func (e *engine) conclude(s *submission, out *queue.Outcome) {
	if e.unbook(s); !s.lazy {
		e.gathering.answered()
	}
	for _, route := range out.Forwarded {
		e.refreshSpace()
		e.dispatcher.Forwarded(route)
	}
	if out.Err != nil {
		s.answer(api.Result{Err: out.Err})
		return
	}
	if out.Repeat != nil {
		s.answerRepeat(out.Repeat)
		return
	}
	if s.result.Stored > 0 {
		e.publishTime.Add(time.Duration(e.uptime()-s.arrived), 1)
	}
	s.result.Duplicates = out.Duplicates
	s.result.Refused = append(s.result.Refused, out.Refused...)
	if len(out.Missed) > 0 {
		e.explainMissed(s, out.Missed)
	}
	s.answer(s.result)
}

// explainMissed sorts the settles of messages that were no longer there. A repeat
// of a stored ack is fine; anything else has lost its lease.
func (e *engine) explainMissed(s *submission, refs []queue.Ref) {
	missed := make(map[queue.Ref]bool, len(refs))
	for _, ref := range refs {
		missed[ref] = true
	}
	check := func(l *api.Lease, ack bool) {
		if missed[queue.Ref{Sub: l.Sub, Pos: queue.Pos(l.Pos)}] && (!ack || e.dispatcher.Superseded(l)) {
			s.result.Refused = append(s.result.Refused, api.Refusal{ID: l.ID, Err: dispatch.Lost(l)})
		}
	}
	for i := range s.txn.Acks {
		check(&s.txn.Acks[i], true)
	}
	for i := range s.txn.Settles {
		if st := &s.txn.Settles[i]; st.Kind != api.Release && st.Kind != api.Extend {
			check(&st.Lease, st.Kind == api.Ack)
		}
	}
}

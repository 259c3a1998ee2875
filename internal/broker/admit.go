package broker

import (
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/queue"
	"github.com/weirmq/weir/internal/throttle"
)

const (
	// pollPeriod is how often a publish that waits for the index or for free disk looks again.
	pollPeriod = 20 * time.Millisecond
	// refusalLogPeriod is the least time between two warnings about one topic.
	refusalLogPeriod = int64(10 * time.Second)
)

// admission decides, before the commit, which publishes go ahead and which wait.
type admission struct {
	// held waits for the engine itself to catch up, in order.
	held []*submission
	// lines are the publishes that wait for room or for a throttle, by topic and in order.
	lines map[string][]*submission
	// pending is what has been admitted to topics with a limit and not yet applied.
	pending      map[*queue.Topic]load
	throttles    map[*queue.Topic]*throttle.Throttle
	refusals     map[uint64]*refusals // By topic number; 0 for those that do not exist.
	admissionDue int64
}

type load struct{ messages, bytes int64 }

type booking struct {
	topic *queue.Topic
	load
}

type refusals struct{ count, nextLog int64 }

func loadOf(p *api.Publish) load {
	return load{int64(p.Count), int64(len(p.Records) - p.Count*api.RecordOverhead)}
}

func (l load) plus(o load, sign int64) load {
	return load{l.messages + sign*o.messages, l.bytes + sign*o.bytes}
}

func (a *admission) beginAdmitting() {
	*a = admission{
		lines: map[string][]*submission{}, pending: map[*queue.Topic]load{}, refusals: map[uint64]*refusals{},
		throttles: map[*queue.Topic]*throttle.Throttle{}, admissionDue: queue.Never,
	}
}

// topics yields the names that a submission publishes to, perhaps more than once.
func (s *submission) topics() iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range s.txn.Publishes {
			for _, name := range s.txn.Publishes[i].Topics {
				if !yield(name) {
					return
				}
			}
		}
	}
}

func (e *engine) overloaded() bool { return e.uncommitted >= maxUncommittedBytes || e.index.Behind() }

func (e *engine) submit(s *submission) {
	s.arrived = e.uptime()
	if s.unjudged.Load() { // The first try may still be on its way to the disk.
		s.notBefore = e.barrier()
	}
	switch {
	case len(s.txn.Publishes) == 0:
		e.write(s, nil)
	case len(e.held) > 0 || e.overloaded() || s.notBefore > e.q.Index():
		e.held = append(e.held, s)
		e.admissionDue = min(e.admissionDue, e.after(pollPeriod))
	default:
		e.admit(s)
	}
}

// admit writes a submission that is new to admission, or puts it in line.
func (e *engine) admit(s *submission) {
	if s.unjudged.Load() {
		if receipt, err := e.q.Recall(e.q.Topic(s.txn.Publishes[0].Topics[0]), s.txn.Stamp); receipt != nil {
			s.answerRepeat(receipt)
			return
		} else if s.unjudged.Store(false); err != nil {
			s.answer(api.Result{Err: err})
			return
		}
	}
	s.waitingSince = e.uptime() - int64(min(max(s.txn.Waited, 0), api.MaxDelay))
	var full *shortage
	if len(e.lines) > 0 {
		for name := range s.topics() {
			if line := e.lines[name]; len(line) > 0 {
				full = line[0].full.Load().behind()
			}
		}
	}
	if full == nil || e.onlyRepeats(s) {
		if full = e.tryWrite(s); full == nil {
			return
		}
	}
	s.full.Store(full)
	for name := range s.topics() {
		if line := e.lines[name]; len(line) == 0 || line[len(line)-1] != s {
			e.lines[name] = append(line, s)
		}
	}
	if !s.advance(stageWaiting) {
		e.leaveLines(s, false)
	}
	if e.keepWaiting(s) {
		e.tellGuard(s)
	}
}

// tellGuard says why a submission waits, and refuses it if its Guard will not have that.
func (e *engine) tellGuard(s *submission) {
	if s.txn.Guard == nil || s.answered() {
		return
	}
	if err := s.txn.Guard.Waits(s.full.Load().err); err != nil {
		e.leaveLines(s, errors.Is(err, api.ErrFull))
		s.answer(api.Result{Err: err})
	}
}

// giveUpAt is the uptime at which a submission's FullWait is over.
func (e *engine) giveUpAt(s *submission) int64 {
	at := int64(queue.Never)
	for name := range s.topics() {
		if t := e.q.Topic(name); t != nil && t.Settings.FullWait != 0 {
			at = min(at, s.waitingSince+int64(max(t.Settings.FullWait, 0)))
		}
	}
	return at
}

// keepWaiting refuses a submission whose FullWait is over, and reports whether it is not.
func (e *engine) keepWaiting(s *submission) bool {
	if giveUpAt := e.giveUpAt(s); giveUpAt > e.uptime() {
		e.admissionDue = min(e.admissionDue, giveUpAt)
		return true
	}
	e.leaveLines(s, !s.answered())
	s.answer(api.Result{Err: s.full.Load().err})
	return false
}

// admitWaiting lets in, in order, all that now has room.
func (e *engine) admitWaiting() {
	e.admissionDue = queue.Never
	if e.dispatcher.AwaitsDisk() {
		e.refreshSpace()
		e.admissionDue = e.measureAt
	}
	for moved := true; moved; {
		moved = false
		for name := range e.lines {
			for len(e.lines[name]) > 0 && e.admitFirst(e.lines[name][0]) {
				moved = true
			}
		}
	}
	for len(e.held) > 0 && !e.overloaded() && e.held[0].notBefore <= e.q.Index() {
		s := e.held[0]
		e.held[0], e.held = nil, e.held[1:]
		e.admit(s)
	}
	if len(e.held) > 0 {
		e.admissionDue = min(e.admissionDue, e.after(pollPeriod))
	}
}

// admitFirst tries the first submission of a line, and reports whether it has left.
func (e *engine) admitFirst(s *submission) bool {
	first := true
	for name := range s.topics() {
		first = first && e.lines[name][0] == s
	}
	if first && e.overloaded() {
		e.admissionDue = min(e.admissionDue, e.after(pollPeriod))
	} else if first && !e.persists(s) {
		// Once it is written, its Txn may be reused at any moment.
		names := slices.Collect(s.topics())
		short := e.tryWrite(s)
		if short == nil {
			e.removeFromLines(s, slices.Values(names))
			return true
		}
		if s.full.Swap(short).throttled != short.throttled && !e.retell(s, names) {
			return true
		}
	}
	return !e.keepWaiting(s)
}

// retell passes on that the first of some lines now waits for a throttle instead of
// for room, or the reverse. It reports whether that one is still in line.
func (e *engine) retell(first *submission, topics []string) bool {
	behind := first.full.Load().behind()
	e.tellGuard(first)
	for _, name := range topics {
		for _, s := range slices.Clone(e.lines[name]) {
			if s.full.Load().throttled != behind.throttled {
				s.full.Store(behind)
				e.tellGuard(s)
			}
		}
	}
	return slices.Contains(e.lines[topics[0]], first)
}

// leaveLines takes a submission that will not be written out of every line.
func (e *engine) leaveLines(s *submission, refused bool) {
	e.removeFromLines(s, s.topics())
	if !refused {
		return
	}
	for name := range s.topics() {
		var number uint64
		if t := e.q.Topic(name); t != nil {
			number = t.Number
		}
		r := e.refusals[number]
		if r == nil {
			r = &refusals{}
			e.refusals[number] = r
		}
		if r.count++; e.uptime() >= r.nextLog {
			r.nextLog = e.uptime() + refusalLogPeriod
			e.opts.Logger.Warn("weir refused a publish as full", "topic", name, "refused", r.count, "cause", s.full.Load().err)
		}
	}
	e.inbox.poke() // Those behind it may fit.
}

func (e *engine) removeFromLines(s *submission, topics iter.Seq[string]) {
	for name := range topics {
		line := e.lines[name]
		if len(line) > 0 && line[0] == s {
			line[0], line = nil, line[1:]
		} else if i := slices.Index(line, s); i >= 0 {
			line = slices.Delete(line, i, i+1)
		}
		if e.lines[name] = line; len(line) == 0 {
			delete(e.lines, name)
		}
	}
}

func (e *engine) refuseWaiting(err error) {
	for _, line := range e.lines {
		e.held = append(e.held, line...)
	}
	for _, s := range e.held {
		s.answer(api.Result{Err: err})
	}
	e.held = nil
	clear(e.lines)
}

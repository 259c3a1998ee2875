package chaos

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"
)

// A message is known by its number, which is its body.
type message struct {
	key    string
	number int
}

// line names the messages that have an order among them: a key's, or one with no key.
func (m message) line() string {
	if m.key == "" {
		return "#" + strconv.Itoa(m.number)
	}
	return m.key
}

type action string

const (
	publish action = "publish"
	receive action = "receive" // From the subscription that is pulled.
	ack     action = "ack"
	handle  action = "handle"  // In the subscription that is consumed.
	drained action = "drained" // Both are empty, and all else is over.
)

type outcome string

const (
	confirmed outcome = "confirmed"
	unknown   outcome = "unknown"
	refused   outcome = "refused"
)

// An event is a call that a client made, with the times of its start and its end.
type event struct {
	action action
	message
	outcome  outcome
	from, to time.Duration
}

// A history is all that the clients saw.
type history struct {
	mu     sync.Mutex
	events []event
}

func (h *history) add(e event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.events = append(h.events, e)
}

// String counts the events of each kind.
func (h *history) String() string {
	counts := map[string]int{}
	for _, e := range h.events {
		counts[fmt.Sprint(e.action, " ", e.outcome)]++
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(kind, " ", counts[kind]))
	}
	return strings.Join(parts, ", ")
}

// progress is the state of a line: how many of its messages have got how far.
type progress struct{ published, acked, handled int }

// A step is an event, with what its line turned out to hold. Knowing the order
// in which that was stored leaves the checker next to nothing to search.
type step struct {
	event
	stored []int
}

// apply is the queue's promises.
func (s step) apply(p progress) (bool, progress) {
	place := slices.Index(s.stored, s.number)
	exists := place >= 0 && place < p.published
	switch s.action {
	case publish:
		if place < 0 {
			return s.outcome != confirmed, p
		}
		p.published++
		return s.outcome != refused && place == p.published-1, p
	case receive:
		return exists && place == p.acked, p
	case ack:
		if s.outcome == refused {
			return true, p
		}
		ok := exists && place <= p.acked // An ack may be repeated.
		p.acked = max(p.acked, place+1)
		return ok, p
	case handle:
		ok := exists && (place == p.handled || place == p.handled-1) // Delivery is at least once.
		p.handled = place + 1
		return ok, p
	}
	// A second copy, or a message that nobody sent, has no publish to count it.
	n := len(s.stored)
	return p == progress{n, n, n}, p
}

var model = porcupine.Model{
	Init: func() any { return progress{} },
	Step: func(state, input, _ any) (bool, any) { return input.(step).apply(state.(progress)) },
	DescribeOperation: func(input, _ any) string {
		s := input.(step)
		return fmt.Sprint(s.action, " ", s.number, ": ", s.outcome)
	},
}

// A line is one part of a history, which is checked by itself.
type line struct {
	name   string
	stored []int
	events []event
}

// faults returns the lines that break a promise, given all that was stored, in order, and when the queue had drained.
func (h *history) faults(stored []message, end time.Duration) (bad []*line) {
	lines := map[string]*line{}
	lineOf := func(m message) *line {
		name := m.line()
		if lines[name] == nil {
			lines[name] = &line{name: name, events: []event{{action: drained, outcome: confirmed, from: end, to: end}}}
		}
		return lines[name]
	}
	for _, m := range stored {
		l := lineOf(m)
		l.stored = append(l.stored, m.number)
	}
	for _, e := range h.events {
		l := lineOf(e.message)
		l.events = append(l.events, e)
	}
	for _, name := range slices.Sorted(maps.Keys(lines)) {
		if l := lines[name]; porcupine.CheckOperationsTimeout(model, l.operations(), time.Minute) != porcupine.Ok {
			bad = append(bad, l)
		}
	}
	return bad
}

func (l *line) operations() (ops []porcupine.Operation) {
	for _, e := range l.events {
		op := porcupine.Operation{Input: step{e, l.stored}, Call: int64(e.from), Return: int64(e.to)}
		// It may take effect at any later time, and after the end that is the same as never.
		if e.outcome == unknown && slices.Contains(l.stored, e.number) {
			op.Return = math.MaxInt64
		}
		ops = append(ops, op)
	}
	return ops
}

func (l *line) String() string {
	text := fmt.Sprintf("%s holds %v, and had:", l.name, l.stored)
	for _, e := range slices.SortedFunc(slices.Values(l.events), func(a, b event) int { return int(a.from - b.from) }) {
		text += fmt.Sprintf("\n%9.4f to %9.4f s: %s %d, %s", e.from.Seconds(), e.to.Seconds(), e.action, e.number, e.outcome)
	}
	return text
}

package sampler

import (
	"slices"
	"time"
)

// What happened lately is kept in slices of time, and so covers a minute and at most one slice more.
const lately, slice = time.Minute, 20 * time.Second

// figures are two levels of one subject, which go both ways, and then its counters.
type figures [9]int64

const levelCount = 2

// The figures of a subscription.
const (
	backlog = iota
	_
	acked
	failed // From here on they start again with the broker.
	died
	attached
	detached
	runs
	runMicros
)

// The figures of a topic.
const (
	messages = iota
	bytes
	published
	refused
)

// The figures of the broker.
const (
	diskUsed = iota
	retained
	opened // When, which is as good as a counter.
)

// A window follows one subject's figures.
type window struct {
	last   figures
	slices []change // Nil while nothing has changed lately.
}

type change struct {
	from time.Duration
	by   figures
}

// advance takes the figures of now, and returns how they changed since the sample before.
func (w *window) advance(before, now time.Duration, f figures) (step figures) {
	for i := range f {
		if step[i] = f[i] - w.last[i]; i >= levelCount {
			step[i] = max(step[i], 0) // It has been counted afresh.
		}
	}
	w.last = f
	if len(w.slices) == 0 && step == (figures{}) {
		return step
	}
	if len(w.slices) == 0 || before-w.slices[len(w.slices)-1].from >= slice {
		w.slices = append(w.slices, change{from: before})
	}
	w.slices[len(w.slices)-1].by.add(step)
	for len(w.slices) > 1 && now-w.slices[1].from >= lately {
		w.slices = slices.Delete(w.slices, 0, 1)
	}
	if !slices.ContainsFunc(w.slices, func(c change) bool { return c.by != figures{} }) {
		w.slices = nil
	}
	return step
}

// lately returns how the figures have changed, and in what time.
func (w *window) lately(now time.Duration) (sum figures, span time.Duration) {
	span = lately
	for _, c := range w.slices {
		sum.add(c.by)
		span = max(span, now-c.from)
	}
	return sum, span
}

func (f *figures) add(other figures) {
	for i, n := range other {
		f[i] += n
	}
}

package dispatch

import (
	"container/heap"

	"github.com/weirmq/weir/internal/queue"
)

// alarm is a place in a timeline, embedded in what it is for.
type alarm struct {
	due   int64 // An uptime.
	place int   // One more than its index, or 0 if it is not set.
}

type timed interface{ alarm() *alarm }

// timeline orders things by when they are due.
type timeline[T timed] []T

func (t timeline[T]) Len() int           { return len(t) }
func (t timeline[T]) Less(i, j int) bool { return t[i].alarm().due < t[j].alarm().due }

func (t timeline[T]) Swap(i, j int) {
	t[i], t[j] = t[j], t[i]
	t[i].alarm().place, t[j].alarm().place = i+1, j+1
}

func (t *timeline[T]) Push(v any) {
	*t = append(*t, v.(T))
	v.(T).alarm().place = len(*t)
}

func (t *timeline[T]) Pop() any {
	var zero T
	last := len(*t) - 1
	v := (*t)[last]
	(*t)[last], *t = zero, (*t)[:last]
	v.alarm().place = 0
	return v
}

func (t *timeline[T]) set(v T, due int64) {
	a := v.alarm()
	if a.due = due; a.place == 0 {
		heap.Push(t, v)
	} else {
		heap.Fix(t, a.place-1)
	}
}

func (t *timeline[T]) remove(a *alarm) {
	if a.place != 0 {
		heap.Remove(t, a.place-1)
	}
}

func (t timeline[T]) next() int64 {
	if len(t) == 0 {
		return queue.Never
	}
	return t[0].alarm().due
}

func (t *timeline[T]) popDue(now int64) (v T, ok bool) {
	if t.next() > now {
		return v, false
	}
	return heap.Pop(t).(T), true
}

package queue

import (
	"slices"
	"time"

	"github.com/weirmq/weir/internal/logpb"
)

// Background work is done in steps, so that no entry keeps the others waiting.
// The units are very roughly tenths of a microsecond.
const (
	stepBudget = 32 << 10
	recordCost = 32 // To change one message's own records.
	pageCost   = 64 // To change a page's worth of plain messages.
	slotCost   = 2  // To move one slot.
)

// Busy reports whether a tick has work to do whatever the time.
func (q *Queue) Busy() bool { return len(q.busyTopics)+len(q.busySubs) > 0 }

// NextTick is how long from now until a tick has a timer to fire, or Never.
func (q *Queue) NextTick(now Clocks) time.Duration {
	wait := int64(Never)
	heads := q.timerHead
	heads[Wall] = min(heads[Wall], q.delayHead)
	for c, head := range heads {
		if head != Never {
			wait = min(wait, head-now[c])
		}
	}
	return time.Duration(max(wait, 0))
}

// ExpiryDue reports whether a tick at this wall time may expire messages.
func (q *Queue) ExpiryDue(wall int64) bool { return q.timerHead[Wall] <= wall }

// tick gives each kind of work its own budget, so that none can starve another.
func (q *Queue) tick(t *logpb.Tick) {
	q.releaseDelayed(new(stepBudget))
	running := newRunningSet(t.GetRunning())
	for c := range clocks {
		q.fireTimers(c, new(stepBudget), running)
	}
	q.shedRetained(t.GetRetainBytes(), new(stepBudget))

	budget := stepBudget
	for _, number := range slices.Clone(q.busyTopics[:min(len(q.busyTopics), 64)]) {
		q.continueWalk(q.topicByNumber[number], &budget)
	}
	budget = stepBudget
	for _, number := range slices.Clone(q.busySubs[:min(len(q.busySubs), 64)]) {
		s := q.subByNumber[number]
		if s.Sweeping() {
			q.continueSweep(s, &budget)
		}
		q.doChores(s, &budget)
	}
}

func (q *Queue) updateBusy(s *Sub) { setBusy(&q.busySubs, s.Number, s.Sweeping() || s.chores > 0) }

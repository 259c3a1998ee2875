package queue

import (
	"slices"
	"time"

	"github.com/weirmq/weir/internal/codec"
)

// finishedRowPages bounds a row of tableFinished, which is forgotten as a whole.
const finishedRowPages = 16

// retain keeps messages that every subscription has just finished, for the topic's Retain.
func (q *Queue) retain(t *Topic, n PageNo, which Bits) {
	if which.Empty() {
		return
	}
	if t.Settings.Retain < 0 {
		q.drop(t, n, which)
		return
	}
	// Acks come nearly in order, so the page is usually among the last few.
	for i := len(t.finished) - 1; i >= max(len(t.finished)-2*DueLanes, 0); i-- {
		if f := &t.finished[i]; f.page == n {
			f.bits = f.bits.or(which)
			return
		}
	}
	t.finished = append(t.finished, pageBits{n, which})
}

// logFinished writes down what the entry being applied finished.
func (q *Queue) logFinished(t *Topic) {
	if len(t.finished) == 0 || t.Deleted {
		return
	}
	if t.finishedLog.head == t.finishedLog.tail {
		q.armRetain(t, q.now[Uptime])
	}
	for row := range slices.Chunk(t.finished, finishedRowPages) {
		w := q.value()
		w.Int(q.now[Uptime])
		for _, f := range row {
			w.Uint(uint64(f.page))
			f.bits.encode(w)
		}
		q.store.Set(*q.row(t.Number, tableFinished, t.finishedLog.tail), *w)
		t.finishedLog.tail++
	}
	if t.finished = t.finished[:0]; cap(t.finished) > 4 {
		t.finished = nil
	}
}

func (q *Queue) armRetain(t *Topic, finishedAt int64) {
	q.arm(timer{kind: timerRetain, owner: t.Number, due: ageDeadline(finishedAt, max(t.Settings.Retain, 0))})
}

// ageDeadline is when to forget what has been kept since an uptime. It rounds
// up, so that a steady stream of such things needs a tick a second and no more.
func ageDeadline(since int64, keep time.Duration) int64 {
	return roundUp(since+int64(keep), min(max(keep/8, time.Millisecond), time.Second))
}

// forgetFinished drops a topic's retained messages, oldest first, for as long as
// more agrees. It returns when the oldest that is left was finished.
func (q *Queue) forgetFinished(t *Topic, more func(finishedAt int64, pages int) bool) (oldest int64, left bool) {
	var rows uint64
	var which []pageBits
	q.scan(q.row(t.Number, tableFinished, t.finishedLog.head), ownedPrefix, func(_, r *codec.Reader) bool {
		if oldest = r.Int(); !more(oldest, len(which)) {
			left = true
			return false
		}
		for rows++; r.Len() > 0; {
			which = append(which, pageBits{PageNo(r.Uint()), decodeBits(r)})
		}
		return true
	})
	for ; rows > 0; rows-- {
		q.store.Delete(*q.row(t.Number, tableFinished, t.finishedLog.head))
		t.finishedLog.head++
		q.topicChanged(t)
	}
	for _, f := range which {
		// A seek or a new subscription may have taken some up again.
		q.drop(t, f.page, f.bits.and(q.marksOf(&t.track, f.page).aside))
	}
	return oldest, left
}

func (q *Queue) forgetAged(t *Topic, budget *int) {
	start := *budget
	oldest, left := q.forgetFinished(t, func(finishedAt int64, pages int) bool {
		*budget = start - pages*pageCost
		return (pages == 0 || *budget > 0) && q.now[Uptime]-finishedAt >= int64(t.Settings.Retain)
	})
	if left {
		q.armRetain(t, oldest)
	}
}

// shedRetained forgets finished messages until they fit in limit. The topic that
// retains the most gives way, so that logs cannot push out a day's orders.
func (q *Queue) shedRetained(limit int64, budget *int) {
	for q.retainedBytes > limit && *budget > 0 {
		var largest *Topic
		for _, t := range q.topicByNumber {
			if t.finishedLog.head == t.finishedLog.tail || t.Deleted {
				continue
			}
			if largest == nil || t.RetainedBytes > largest.RetainedBytes ||
				t.RetainedBytes == largest.RetainedBytes && t.Number < largest.Number {
				largest = t
			}
		}
		if largest == nil {
			return
		}
		*budget -= len(q.topicByNumber) / 8
		// It gives up an eighth before the others are looked at again.
		floor := largest.RetainedBytes - largest.RetainedBytes/8
		for first, left := true, true; left && (first || q.retainedBytes > limit && largest.RetainedBytes > floor && *budget > 0); first = false {
			_, left = q.forgetFinished(largest, func(_ int64, pages int) bool { return pages == 0 })
			*budget -= finishedRowPages * pageCost / 4
		}
	}
}

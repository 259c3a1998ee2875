package queue

import (
	"bytes"
	"time"

	"github.com/weirmq/weir/internal/codec"
)

// dedupState schedules the pass that forgets a topic's old DedupIDs. Passing
// over them all once a window is far cheaper than a timer for each.
type dedupState struct {
	armed bool
	again bool // Some will be left when the current pass ends.
}

const minDedupPass = 10 * time.Second

// FirstWith returns the message that a DedupID stands for, if it is within the window at now.
func (q *Queue) FirstWith(t *Topic, dedupID []byte, now Clocks) (id uint64, ok bool) {
	window := int64(t.Settings.DedupWindow)
	if len(dedupID) == 0 || window < 0 || !t.dedup.armed {
		return 0, false
	}
	value, ok := q.store.Probe(*q.dedupKey(t, dedupID))
	if !ok {
		return 0, false
	}
	r := codec.NewReader(value)
	id, wall, uptime := r.Uint(), r.Int(), r.Int()
	mustDecode(&r, "a DedupID")
	// Either clock ends the window: a duplicate is better than a loss.
	return id, now[Wall]-wall < window && now[Uptime]-uptime < window
}

func (q *Queue) dedupKey(t *Topic, dedupID []byte) *codec.Writer {
	k := q.row(t.Number, tableDedup)
	*k = append(*k, dedupID...)
	return k
}

// deduplicate records that a DedupID stands for id, unless it stands for an earlier message.
func (q *Queue) deduplicate(t *Topic, dedupID []byte, id uint64) (first uint64, repeat bool) {
	if len(dedupID) == 0 || t.Settings.DedupWindow < 0 {
		return 0, false
	}
	if first, repeat = q.FirstWith(t, dedupID, q.now); repeat {
		return first, true
	}
	w := q.value()
	w.Uint(id)
	w.Int(q.now[Wall])
	w.Int(q.now[Uptime])
	q.store.Set(*q.dedupKey(t, dedupID), *w)
	if t.dedup.again = true; !t.dedup.armed {
		q.armDedupPass(t)
	}
	return 0, false
}

func (q *Queue) armDedupPass(t *Topic) {
	t.dedup.armed = true
	q.arm(timer{kind: timerDedup, owner: t.Number, due: q.now[Uptime] + int64(max(t.Settings.DedupWindow, minDedupPass))})
}

func (q *Queue) forgetDedupIDs(t *Topic, from []byte, budget *int) {
	q.topicChanged(t)
	if len(from) == 0 {
		t.dedup.again = false
	}
	var old [][]byte
	var next []byte
	*budget = max(*budget, 1)
	q.scan(q.dedupKey(t, from), ownedPrefix, func(key, value *codec.Reader) bool {
		if *budget <= 0 {
			next = bytes.Clone(key.Rest())
			return false
		}
		*budget -= slotCost
		if _, _, uptime := value.Uint(), value.Int(), value.Int(); q.now[Uptime]-uptime < int64(t.Settings.DedupWindow) {
			t.dedup.again = true
		} else {
			old = append(old, bytes.Clone(key.Rest()))
			*budget -= recordCost / 4
		}
		return true
	})
	for _, dedupID := range old {
		q.store.Delete(*q.dedupKey(t, dedupID))
	}
	switch {
	case next != nil:
		q.arm(timer{kind: timerDedup, owner: t.Number, due: q.now[Uptime], name: next})
	case t.dedup.again:
		q.armDedupPass(t)
	default:
		t.dedup.armed = false
	}
}

package queue

import (
	"bytes"

	"github.com/weirmq/weir/internal/codec"
	"github.com/weirmq/weir/internal/entry"
	"github.com/weirmq/weir/internal/logpb"
)

// This file holds the changes that only a repair makes, outside any entry. Those
// that take a spill call it between steps, and it may Flush.

// enter applies an entry with no commands. That sets the clocks, and completes
// whatever has been changed since the last.
func (q *Queue) enter(term, index uint64, h entry.Header) {
	var b entry.Builder
	b.Begin(nil, h.FirstID)
	_, _ = q.Apply(term, index, b.Seal(h.Time, h.Uptime, h.Jitter)) // It is well formed.
}

// tickGently is a tick that expires nothing, and deletes nothing by age or for room.
func (q *Queue) tickGently() {
	q.releaseDelayed(new(stepBudget)) // Beforehand, since it arms timers.
	heads, delayHead := q.timerHead, q.delayHead
	q.timerHead[Wall], q.timerHead[Uptime], q.delayHead = Never, Never, Never
	q.tick(&logpb.Tick{RetainBytes: Never})
	q.timerHead[Wall], q.timerHead[Uptime], q.delayHead = min(q.timerHead[Wall], heads[Wall]), min(q.timerHead[Uptime], heads[Uptime]), delayHead
}

// CatchUp finishes all background work, and lets in the delayed messages that are due.
func (q *Queue) CatchUp(spill func()) {
	for {
		q.enter(q.term, q.index, entry.Header{Time: q.now[Wall], Uptime: q.now[Uptime]})
		if spill(); !q.Busy() && q.delayHead > q.now[Wall] {
			return
		}
		q.tickGently()
	}
}

// SkipIDs makes sure that no ID up to this one is given out.
func (q *Queue) SkipIDs(upTo uint64) { q.lastID = max(q.lastID, upTo) }

// Forget removes a stored message, finished or not, as if it had been cancelled.
func (q *Queue) Forget(t *Topic, pos Pos) {
	if !q.cancel(t, pos) {
		q.drop(t, pos.Page(), oneBit(pos.Slot()))
	}
}

// PassGaps counts as passed every Seq that is missing below a key's last.
func (q *Queue) PassGaps(t *Topic, spill func()) {
	const batch = 256
	for from := bytes.Clone(*q.row(t.Number, tableSeqs)); from != nil; q.CatchUp(spill) {
		var keys [][]byte
		q.scan((*codec.Writer)(&from), ownedPrefix, func(key, _ *codec.Reader) bool {
			keys = append(keys, bytes.Clone(key.Bytes()))
			return len(keys) < batch
		})
		if from = nil; len(keys) == batch {
			from = append(bytes.Clone(*q.namedRow(t.Number, tableSeqs, keys[batch-1])), 0)
		}
		for _, key := range keys {
			if s := q.seqsOf(t, key); s.holes > 0 {
				q.deletePrefix(*q.namedRow(t.Number, tableHoles, key))
				s.holes, s.whole = 0, s.last
				q.putSeqs(t, key, &s)
				for _, sub := range t.Subs {
					q.advanceSeq(sub, key)
				}
			}
		}
	}
}

// SetOffset says that a stored message's record is now at this offset of another
// entry. SyncDelayed must follow the last call.
func (q *Queue) SetOffset(t *Topic, pos Pos, offset uint32) {
	slot := q.slot(t, pos)
	slot.Offset = offset
	q.pages.changed(q.page(t, pos.Page()))
	if slot.Due != 0 && pos.Lane() != DelayLane {
		q.SetOffset(t, slot.delayPos, offset)
	}
}

// SyncDelayed carries SetOffset's changes to the copies of slots that wait to fall due.
func (q *Queue) SyncDelayed(spill func()) {
	q.flushDelays()
	for due, serial := int64(0), uint64(0); ; serial++ {
		var chunk []delayed
		q.scan(q.delayKey(due, serial), 1, func(key, value *codec.Reader) bool {
			due, serial, chunk = int64(key.Fixed()), key.Fixed(), appendDelayChunk(nil, value)
			return false
		})
		if len(chunk) == 0 {
			return
		}
		changed := false
		for i := range chunk {
			d := &chunk[i]
			if t := q.topicByNumber[d.topic]; t != nil {
				if now, stored := q.Slot(t, d.slot.delayPos); stored && now.Offset != d.slot.Offset {
					d.slot.Offset, changed = now.Offset, true
				}
			}
		}
		if changed {
			q.putDelayChunk(due, serial, chunk)
		}
		q.Trim()
		spill()
	}
}

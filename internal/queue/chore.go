package queue

import (
	"bytes"
	"encoding/binary"

	"github.com/weirmq/weir/internal/codec"
)

// choreKind is work in a subscription that was too much for one entry, or that
// must wait for a seek to end. Ticks carry it on.
type choreKind byte

const (
	choreSeq        choreKind = iota + 1 // Advance a key; ref is the Key.
	choreDependants                      // Wake those that wait for an ID.
	choreRevise                          // Apply changed settings to what is parked.
)

func idRef(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

// refID is the reverse of idRef, and 0 for nothing.
func refID(ref []byte) uint64 {
	r := codec.NewReader(ref)
	return r.Fixed()
}

func (q *Queue) choreRow(s *Sub, name []byte) *codec.Writer {
	k := q.row(s.Number, tableChores)
	*k = append(*k, name...)
	return k
}

// addChore schedules work from a cursor on. Of two cursors for one chore, the lower stands.
func (q *Queue) addChore(s *Sub, kind choreKind, ref, cursor []byte) {
	name := append([]byte{byte(kind)}, ref...)
	row := q.choreRow(s, name)
	old, exists := q.store.Get(*row)
	if exists && bytes.Compare(old, cursor) <= 0 {
		return
	}
	q.store.Set(*row, cursor)
	if !exists {
		if s.chores++; s.chores == 1 || bytes.Compare(name, s.choreAt) < 0 {
			s.choreAt = name
		}
		q.subChanged(s)
		q.updateBusy(s)
	}
}

func (q *Queue) doChores(s *Sub, budget *int) {
	for s.chores > 0 && !s.restating() && *budget > 0 {
		var name, cursor []byte
		q.scan(q.choreRow(s, s.choreAt), ownedPrefix, func(key, value *codec.Reader) bool {
			name, cursor = bytes.Clone(key.Rest()), bytes.Clone(value.Rest())
			return false
		})
		if len(name) == 0 {
			panic(fault("lacks the pending work of subscription %q", s.Name))
		}
		q.store.Delete(*q.choreRow(s, name))
		s.chores--
		s.choreAt = name
		q.subChanged(s)
		switch ref := name[1:]; choreKind(name[0]) {
		case choreSeq:
			q.advanceSeqWithin(s, ref, budget)
		case choreDependants:
			q.wakeDependantsFrom(s, refID(ref), Pos(refID(cursor)), budget)
		case choreRevise:
			q.revise(s, Pos(refID(cursor)), budget)
		}
		*budget -= recordCost
	}
	q.updateBusy(s)
}

// eachParked visits the parked messages from a position on, within the budget.
// It returns where to go on from, if it did not reach the end.
func (q *Queue) eachParked(s *Sub, from Pos, budget *int, visit func(*Parked)) (next Pos, more bool) {
	var batch []Pos
	q.scan(q.row(s.Number, tableParked, uint64(from)), ownedPrefix, func(key, _ *codec.Reader) bool {
		if next, more = Pos(key.Fixed()), *budget <= 0; !more {
			batch = append(batch, next)
			*budget -= recordCost
		}
		return !more
	})
	for _, pos := range batch {
		if x := q.parkedAt(s, pos); x != nil {
			visit(x)
		}
	}
	return next, more
}

// revise frees the keys that dead letters no longer hold, and times the gaps anew.
func (q *Queue) revise(s *Sub, from Pos, budget *int) {
	next, more := q.eachParked(s, from, budget, func(x *Parked) {
		switch {
		case x.Gate == GateDead && x.inLine && !s.holdsKey(x):
			q.leaveLine(s, x)
			q.save(s, x)
		case x.Gate == GateSeq:
			q.addChore(s, choreSeq, q.gatesAt(s.Topic, x.Pos).key, nil)
		}
	})
	if more {
		q.addChore(s, choreRevise, nil, idRef(uint64(next)))
	}
}

package salvage

import (
	"cmp"
	"slices"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/queue"
)

// readMessages reads every stored message where the state says it is. It forgets
// those that are not intact and, for a repair, lists those in damaged segments.
func (x *exam) readMessages() error {
	topics := slices.SortedFunc(x.q.Topics(), func(a, b *queue.Topic) int { return cmp.Compare(a.Number, b.Number) })
	var total int64
	for _, t := range topics {
		total += t.Bytes + t.Messages*api.RecordOverhead + t.RetainedBytes
	}
	x.begin(StageMessages, total)
	r := messageReader{exam: x, unexplained: map[uint64]*Fault{}}
	for _, t := range topics {
		for lane := range queue.Lane(queue.Lanes) {
			if err := r.readLane(t, lane); err != nil {
				return err
			}
		}
	}
	x.q.CatchUp(x.spill)
	x.done = x.total
	x.tell()
	return nil
}

type messageReader struct {
	*exam
	// unexplained has a fault for each segment that lacks a message for no reason found before.
	unexplained map[uint64]*Fault
	slots       []queue.Slot
}

func (r *messageReader) readLane(t *queue.Topic, lane queue.Lane) error {
	for from := lane.Start(); ; {
		page, stored, ok := r.q.Next(t, nil, from, queue.Stored)
		if !ok {
			return nil
		}
		r.slots = append(r.slots[:0], r.q.Slots(t, page)...) // Forgetting a message may delete its page.
		for i := range stored.All() {
			if err := r.read(t, page.Pos(i), &r.slots[i]); err != nil {
				return err
			}
		}
		from = (page + 1).Pos(0)
		r.q.Trim()
		r.spill()
	}
}

func (r *messageReader) read(t *queue.Topic, pos queue.Pos, slot *queue.Slot) error {
	at, size := r.payloads.Locate(slot.ID, slot.Offset, slot.Size).At, int64(slot.Size)
	record, err := r.survey.ReadAt(at, size)
	if err != nil {
		return err
	}
	m, fault := Messages{t.Name, slot.ID, slot.ID}, r.ledger.byFlaw[r.survey.FlawAt(at, size)]
	if !api.Record(record).Intact(slot.ID) {
		if fault == nil {
			fault = r.blame(at)
		}
		r.ledger.lose(fault, m)
		r.q.Forget(t, pos)
		return r.advance(int(size))
	}
	if r.ledger.Intact++; fault != nil {
		r.ledger.list(&fault.Salvaged, m)
	}
	if r.losses != nil && r.survey.Damaged(at.Segment) {
		r.planMove(t, pos, slot, at)
	}
	return r.advance(int(size))
}

func (r *messageReader) blame(at commitlog.Position) *Fault {
	if r.unexplained[at.Segment] == nil {
		r.unexplained[at.Segment] = r.ledger.add(&Fault{
			File: r.survey.Path(at.Segment), Offset: at.Offset, Problem: "is missing, or lacks messages that the index places in it",
		})
	}
	return r.unexplained[at.Segment]
}

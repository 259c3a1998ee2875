package queue

// cancel removes a message from the topic and every subscription, for good. It
// reports whether any of them was still to finish it.
func (q *Queue) cancel(t *Topic, pos Pos) bool {
	if !t.taken(pos) || !q.marksOf(&t.track, pos.Page()).held.Has(pos.Slot()) {
		return false
	}
	if pos.Lane() == DelayLane {
		if pos, _ = q.follow(t, pos); pos.Lane() == DelayLane {
			q.removeDelayed(t, pos)
			return true
		}
	}
	if q.marksOf(&t.track, pos.Page()).aside.Has(pos.Slot()) {
		return false
	}
	for _, s := range t.Subs {
		q.finishOne(s, pos, Removed)
	}
	q.drop(t, pos.Page(), oneBit(pos.Slot()))
	return true
}

// removeDelayed drops a message that has not fallen due. Its Seq counts as
// passed, and it counts as finished for those that come After it.
func (q *Queue) removeDelayed(t *Topic, pos Pos) {
	id, g := q.slot(t, pos).ID, q.gatesAt(t, pos)
	q.drop(t, pos.Page(), oneBit(pos.Slot()))
	arrived := g.seq != 0 && q.arrive(t, g)
	for _, s := range t.Subs {
		q.wakeDependants(s, id)
		if arrived {
			q.advanceSeq(s, g.key)
		}
	}
}

// dropOldest brings a topic back within its caps. Dead letters count against
// none, and stay.
func (q *Queue) dropOldest(t *Topic) {
	for budget := 64 * stepBudget; t.Over(0, 0) && budget > 0; budget -= slotCost {
		var oldest Pos
		var oldestID uint64
		for lane := range Lane(Lanes) {
			if t.tails[lane] == lane.Start() {
				continue
			}
			if pos, ok := q.firstOpen(t, &t.track, lane); ok {
				if id := q.slot(t, pos).ID; oldestID == 0 || id < oldestID {
					oldest, oldestID = pos, id
				}
			}
		}
		if oldestID == 0 {
			return
		}
		t.Dropped++
		if oldest.Lane() == DelayLane {
			q.removeDelayed(t, oldest)
			continue
		}
		n, bit := oldest.Page(), oneBit(oldest.Slot())
		for _, s := range t.Subs {
			q.finish(s, n, bit.and(q.marksOf(&s.track, n).open()), Removed)
		}
		q.reconcile(t, n, bit) // A deleted subscription may have been all that held it.
		// Were it retained, the next subscription would take it up again, past the cap.
		q.drop(t, n, bit.and(q.marksOf(&t.track, n).aside))
	}
}

package cluster

import (
	"context"
	"math"
	"slices"

	"github.com/weirmq/weir/internal/commitlog"
)

// How much log is kept for a node that is away, and for one that is there and catching up.
const keptForAbsent, keptForPresent = 1 << 30, 64 << 30

// reckonKept works out what Kept returns. Followers keep log too, since any may be the next leader.
func (r *replica) reckonKept() {
	kept, lent := uint64(math.MaxUint64), uint64(math.MaxUint64)
	for _, m := range r.store.members.GetMembers() {
		if m.GetId() == 0 || m.GetId() == r.id {
			continue
		}
		h, reachable := r.node.roster.from(m.GetId())
		limit := int64(keptForAbsent)
		if reachable {
			limit = keptForPresent
		}
		// A copy is of no use unless the log goes on from it, and another would take more disk still.
		if index, recent := r.node.lending.recent(m.GetId(), r.node.ticks(loanTicks)); recent && reachable {
			lent = min(lent, r.withinBytes(r.store.segmentAfter(max(index, h.GetCommitIndex())), limit), r.activeSegment())
		}
		if wanted := r.store.segmentAfter(h.GetCommitIndex()); wanted < kept {
			kept = min(kept, r.withinBytes(wanted, limit))
		}
	}
	r.kept.Store(min(kept, r.activeSegment()))
	r.lent.Store(lent)
}

// activeSegment is always kept, since what is being written there was not yet wanted at the last reckoning.
func (r *replica) activeSegment() uint64 { return max(r.store.end.Segment, r.opened.end.Segment) }

// withinBytes returns the first segment, from wanted on, after which the log is no larger than limit.
func (r *replica) withinBytes(wanted uint64, limit int64) uint64 {
	if wanted >= r.store.end.Segment && r.store.end.Segment != 0 {
		return wanted
	}
	for _, seg := range slices.Backward(r.store.log.Segments()) {
		if !seg.Side && seg.Number >= wanted {
			if limit -= seg.Bytes; limit < 0 {
				return seg.Number + 1
			}
		}
	}
	return wanted
}

// reachBack reports whether the log has the entries after an index. A replica starts
// out knowing only those after its checkpoint, and looks for older ones here, on the caller's goroutine.
func (r *replica) reachBack(ctx context.Context, index uint64) bool {
	var base uint64
	switch {
	case !r.run(ctx, func() { base = r.store.base.index }):
		return false
	case base <= index:
		return true
	case base > r.opened.last.index: // It has forgotten them for good reason.
		return false
	}
	older, ok := scanBack(ctx, r.store.log, r.opened.end, index)
	var joined bool
	return ok && older.last == r.opened.last && r.run(ctx, func() { joined = r.store.prepend(older) }) && joined
}

// scanBack finds the entries from an index, or a little before, up to a position.
func scanBack(ctx context.Context, log *commitlog.Log, upTo commitlog.Position, index uint64) (s spans, ok bool) {
	layout := log.Layout(upTo)
	segments := slices.DeleteFunc(layout.Segments, func(e commitlog.Extent) bool {
		return e.Side || e.Number <= layout.Trimmed.Segment || e.End == commitlog.FirstOffset
	})
	var f commitlog.Frame
	var err error
	first := len(segments)
	for f.Index = math.MaxUint64; f.Index > index; {
		if first--; first < 0 {
			return s, false
		}
		if f, err = log.ReadFrame(commitlog.Position{Segment: segments[first].Number, Offset: commitlog.FirstOffset}, f.Buf); err != nil {
			return s, false
		}
	}
	for _, e := range segments[first:] {
		for at := (commitlog.Position{Segment: e.Number, Offset: commitlog.FirstOffset}); at.Offset < e.End; at = f.End() {
			// If a frame is damaged, the copy that is made instead says so.
			if f, err = log.ReadFrame(at, f.Buf); err != nil || ctx.Err() != nil || len(s.list) > maxSpans {
				return s, false
			}
			// The first entry serves only for its term.
			if e := (lastEntry{f.Term, f.Index}); s.last.index == 0 || f.Index <= s.base.index || f.Index > s.last.index+1 {
				s = spans{base: e, last: e}
			} else {
				s.add(f.Mark())
			}
		}
	}
	return s, s.base.index <= index
}

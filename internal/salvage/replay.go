package salvage

import (
	"fmt"
	"math"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/entry"
	"github.com/weirmq/weir/internal/queue"
)

// unapplied follows the problem of log that was still to be replayed.
const unapplied = "; any settings, subscriptions, seeks, redrives and acks there may be lost, and later acks, purges and deletions of subscriptions are undone"

// replayer applies the main log from where the index left off: exactly up to the
// first gap, and from there on as well as can be done.
type replayer struct {
	*exam
	salvage *queue.Salvage    // Nil until the first gap.
	flaws   []*commitlog.Flaw // Since the last intact frame.
	entries commitlog.Undecided
	buf     []byte
	// nextRun is where in spaceRuns to go on from.
	nextRun []byte
}

func (x *exam) replay() error {
	r := &replayer{exam: x}
	due := func(e commitlog.Extent) bool { return !e.Side && e.Number >= x.covered.Segment }
	x.begin(StageReplay, x.logBytes(due))
	if x.ledger.Rebuilt {
		if err := r.beginSalvage(); err != nil {
			return err
		}
	}
	r.entries = commitlog.Undecided{Read: x.survey.Frame, Visit: r.apply}
	for _, seg := range x.survey.Segments {
		if due(seg) {
			if err := x.survey.Replay(seg, r.frame, r.flaw); err != nil {
				return err
			}
		}
	}
	if err := r.entries.Flush(); err != nil {
		return err
	}
	if r.salvage != nil || len(r.flaws) > 0 || x.catalog.Index > x.q.Index() {
		r.explainGap(commitlog.Position{}, x.catalog.Index+1)
		if err := r.bridge(nil); err != nil {
			return err
		}
		r.salvage.Finish()
	}
	x.store.DeleteRange([]byte{spaceRuns}, []byte{spaceRuns + 1})
	x.q.SkipIDs(x.catalog.LastID)
	x.q.CatchUp(x.spill)
	if x.ledger.Rebuilt { // The numbers that are missing were most likely finished.
		for t := range x.q.Topics() {
			x.q.PassGaps(t, x.spill)
		}
	}
	return nil
}

func (r *replayer) flaw(f *commitlog.Flaw) error {
	if !r.covered.Before(commitlog.Position{Segment: f.At.Segment, Offset: f.At.Offset + f.Bytes}) {
		return nil
	}
	err := r.entries.Flush() // What would have decided them may be lost.
	r.flaws = append(r.flaws, f)
	return err
}

func (r *replayer) frame(f *commitlog.Frame) error {
	if err := r.advance(len(f.Buf)); err != nil || !r.covered.Before(f.End()) || f.Index <= r.q.Index() {
		return err
	}
	return r.entries.Add(f)
}

func (r *replayer) apply(f *commitlog.Frame) (err error) {
	h := entry.HeaderOf(f.Payload())
	if len(r.flaws) > 0 || f.Index != r.q.Index()+1 {
		if h == entry.Blank { // It does not say when the gap ended.
			return nil
		}
		r.explainGap(f.At, f.Index)
		if err := r.bridge(&h); err != nil {
			return err
		}
		if *f, err = r.survey.Frame(f.At); err != nil { // Other reads have used its buffer.
			return err
		}
	}
	r.payloads.BeginEntry(f.At, h.FirstID)
	if r.salvage == nil {
		_, err = r.q.Apply(f.Term, f.Index, f.Payload())
	} else {
		err = r.salvage.Apply(f.Term, f.Index, f.Payload())
	}
	if err != nil {
		return fmt.Errorf("%s at byte %d: %w", r.survey.Path(f.At.Segment), f.At.Offset, err)
	}
	r.payloads.EndEntry()
	r.spill()
	return nil
}

// explainGap blames the log for entries that are missing before one, if neither
// damage nor reclaiming accounts for them. at is zero at the end of the log.
func (r *replayer) explainGap(at commitlog.Position, index uint64) {
	if len(r.flaws) > 0 || r.ledger.Rebuilt || index <= r.q.Index()+1 {
		return
	}
	flaw := &commitlog.Flaw{Path: r.survey.Path(at.Segment), At: at, Problem: fmt.Sprintf("follows a gap: entries %d to %d are missing", r.q.Index()+1, index-1)}
	if at == (commitlog.Position{}) {
		flaw.Path, flaw.Problem = r.path(datadir.LogName), fmt.Sprintf("ends too soon: entries %d to %d are missing, if not more", r.q.Index()+1, index-1)
	}
	r.ledger.byFlaw[flaw] = r.ledger.add(&Fault{File: flaw.Path, Offset: at.Offset, Problem: flaw.Problem})
	r.flaws = append(r.flaws, flaw)
}

// beginSalvage also lists the messages in side segments, which may fill any gap.
func (r *replayer) beginSalvage() error {
	r.salvage, r.nextRun = r.q.Salvage(r.catalog, r.spill), []byte{spaceRuns}
	for _, seg := range r.survey.Segments {
		if !seg.Side {
			continue
		}
		var flaws []*commitlog.Flaw
		if err := r.survey.Replay(seg, r.noteMoved, func(f *commitlog.Flaw) error { flaws = append(flaws, f); return nil }); err != nil {
			return err
		}
		if !r.ledger.Rebuilt {
			continue // The index says what they held.
		}
		for _, f := range flaws {
			if _, err := r.rescue(f, bounds{lowID: 1, highID: math.MaxInt64, latest: r.now()}, true); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *replayer) noteMoved(f *commitlog.Frame) error {
	h := entry.HeaderOf(f.Payload())
	_, err := eachPublish(f.Payload(), func(p *entry.Publish) {
		r.note(f.At, &run{
			Header: entry.Header{Time: h.Time, Uptime: h.Uptime, FirstID: p.FirstID},
			topics: names(p.Topics), count: p.Count, offset: p.Offset, bytes: len(p.Records),
		})
	})
	r.spill()
	return err
}

func names(topics [][]byte) []string {
	list := make([]string, len(topics))
	for i, name := range topics {
		list[i] = string(name)
	}
	return list
}

// bridge crosses a gap to the entry with this header, or to the end of the log if
// it is nil, by way of all the messages from within it that can be found.
func (r *replayer) bridge(next *entry.Header) error {
	if r.salvage == nil {
		if err := r.beginSalvage(); err != nil {
			return err
		}
	}
	now := r.q.Now()
	b := bounds{lowID: r.q.LastID() + 1, highID: math.MaxInt64, earliest: now[queue.Wall], latest: max(r.now(), now[queue.Wall]), uptime: math.MaxInt64}
	if next != nil {
		b.highID, b.latest, b.uptime = next.FirstID, next.Time, next.Uptime
	}
	for _, f := range r.flaws {
		r.ledger.byFlaw[f].Problem += unapplied
		var err error
		if b.lowID, err = r.rescue(f, b, false); err != nil {
			return err
		}
	}
	r.flaws = nil
	if err := r.adoptRuns(b.highID); err != nil {
		return err
	}
	if next != nil {
		r.salvage.Gap(*next)
	}
	return nil
}

// rescue lists the intact messages in a damaged part of a segment, and reports
// the others. It returns the lowest ID that can come after them.
func (r *replayer) rescue(f *commitlog.Flaw, b bounds, side bool) (lowID uint64, err error) {
	start := f.At
	if start.Offset = max(start.Offset, commitlog.FirstOffset); start.Before(r.covered) && !side {
		start = r.covered
	}
	data, err := r.survey.ReadAt(start, max(f.At.Offset+f.Bytes-start.Offset, 0))
	if err != nil {
		return 0, err
	}
	whole := int64(len(data)) == f.Bytes
	data = data[min(len(data), commitlog.HeaderBytes):]
	// A topic that is not known yet can have been made only since the settings were saved.
	w := newWreck(data, b, func(name []byte) bool { return r.q.Topic(string(name)) != nil }, r.q.Index() >= r.catalog.Index)
	runs := w.rescue()
	for i := range runs {
		r.note(start, &runs[i])
	}
	for _, m := range w.losses(runs, whole) {
		r.ledger.lose(r.ledger.byFlaw[f], m)
	}
	return w.nextID, nil
}

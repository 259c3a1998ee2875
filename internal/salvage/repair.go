package salvage

import (
	"context"
	"errors"
	"slices"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/entry"
	"github.com/weirmq/weir/internal/queue"
)

// idMargin is skipped past the last ID that is known of and the present time, in
// case lost entries ran ahead of both.
const idMargin = 2 * entry.IDsPerSecond

// Repair makes a damaged directory sound, and leaves a sound one alone. It keeps
// the originals. If it is cut short, the directory is either as it was or refuses
// to open, and another Repair finishes the work.
func Repair(ctx context.Context, o Options) (report *Report, err error) {
	if err := o.checkIsData(); err != nil {
		return nil, err
	}
	lock, err := datadir.Lock(o.FS, o.Dir)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if err := datadir.CheckAlone(o.FS, o.Dir); err != nil {
		return nil, err
	}
	if p, err := o.pending(); err != nil {
		return nil, err
	} else if p != nil {
		return p.Report, o.swap(p)
	}
	if err := datadir.CheckFinished(o.FS, o.Dir); err != nil {
		return nil, err
	}
	if err := o.unstage(); err != nil {
		return nil, err
	}
	if report, err = o.stage(ctx); err != nil || report.Sound() {
		return report, errors.Join(err, o.unstage())
	}
	p, err := o.decide(report)
	if err != nil {
		return nil, err
	}
	return report, o.swap(p)
}

// stage examines the directory and, unless it is sound, builds its replacement.
func (o *Options) stage(ctx context.Context) (*Report, error) {
	losses, err := createLossFile(o.FS, o.path(lossesName+stagedSuffix))
	if err != nil {
		return nil, err
	}
	x, err := examine(ctx, &job{Options: *o, workFS: o.FS, workDir: o.path(datadir.IndexName + stagedSuffix), losses: losses})
	if err != nil {
		return nil, errors.Join(err, losses.close())
	}
	report := x.ledger.report()
	if err = losses.close(); err == nil && !report.Sound() {
		err = datadir.Guard(x.rebuild)
	}
	if closeErr := x.close(); err == nil {
		err = closeErr
	}
	if err != nil {
		return nil, err
	}
	return report, nil
}

// rebuild makes a log of the undamaged segments that are needed and of the
// messages from the others, and completes the working index to go with it.
func (x *exam) rebuild() (err error) {
	if err := x.vacate(); err != nil {
		return err
	}
	log, err := x.assemble(x.path(datadir.LogName + stagedSuffix))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close(true)) }()
	if err := x.moveTo(log); err != nil {
		return err
	}

	// This entry leaves a gap before it, so no later repair takes the old ones for the whole story.
	x.q.SkipIDs(entry.NextID(x.q.LastID(), x.now()) + idMargin)
	var b entry.Builder
	b.Begin(make([]byte, commitlog.HeaderBytes), x.q.LastID()+1)
	f := commitlog.Frame{Kind: commitlog.Empty, Term: x.q.Term() + 1, Index: max(x.q.Index(), x.catalog.Index) + 2}
	f.Buf = b.Seal(x.q.Now()[queue.Wall], x.q.Now()[queue.Uptime], 0)
	if err := log.Append(&f); err != nil {
		return err
	}
	if _, err := x.q.Apply(f.Term, f.Index, f.Payload()); err != nil {
		return err
	}
	x.store.Cover(log.StoreID(), f.End())
	x.commit()
	if err := x.store.Flush()(); err != nil {
		return err
	}
	return x.saveSettings(x.path(datadir.SettingsName + stagedSuffix))
}

func (x *exam) assemble(dir string) (*commitlog.Log, error) {
	if err := disk.MkdirAll(x.FS, dir); err != nil {
		return nil, err
	}
	// As if a segment had been removed: the new log cannot be replayed without its index.
	removed := max(x.survey.Next, x.covered.Segment+1)
	layout := commitlog.Layout{Store: x.survey.Store, Next: removed + 1, Trimmed: commitlog.Position{Segment: removed}}
	layout.Segments = slices.DeleteFunc(slices.Clone(x.survey.Segments), func(e commitlog.Extent) bool { return !x.payloads.Needed(e.Number) })
	for _, e := range layout.Segments {
		if err := x.ctx.Err(); err != nil {
			return nil, err
		}
		if err := x.survey.Lend(e, dir); err != nil {
			return nil, err
		}
	}
	return commitlog.Assemble(x.FS, dir, layout)
}

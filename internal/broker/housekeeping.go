package broker

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/payload"
	"github.com/weirmq/weir/internal/queue"
)

const (
	// checkpointWork bounds the replay after a crash, in bytes of plain log.
	checkpointWork = 128 << 20
	// A checkpoint follows any change within the first of these, and one that frees a segment within the second.
	checkpointPeriod, reclaimPeriod = 30 * time.Second, 200 * time.Millisecond
	// quietPeriod without a change brings the checkpoint forward, so that an idle broker is soon done writing.
	quietPeriod = 3 * time.Second
	// movePeriod is how long a segment's use must stand still before it is worth copying from.
	movePeriod = time.Second
)

// housekeeping makes checkpoints, and gives back the disk that they free.
type housekeeping struct {
	background sync.WaitGroup

	checkpointAt  int64 // An uptime, or queue.Never while nothing has changed.
	quietAt       int64 // The same, but each change puts it off.
	checkpointing bool
	mustSync      bool   // A checkpoint waits for async entries.
	checkpointed  uint64 // The segment that the last checkpoint ended in.
	settingsCopy

	backups map[uint64]*backupSession // While any runs, no segment is deleted.

	planAt   int64
	stopMove context.CancelFunc // Set while a move runs.
}

func (h *housekeeping) beginHousekeeping() {
	h.checkpointAt, h.quietAt, h.planAt, h.backups = queue.Never, queue.Never, 0, map[uint64]*backupSession{}
}

func (e *engine) housekeepingDue() int64 {
	due := int64(queue.Never)
	if len(e.backups) > 0 {
		due = e.backupsDue()
	}
	if !e.checkpointing && !e.mustSync {
		due = min(due, e.checkpointDue())
	}
	if e.stopMove == nil {
		due = min(due, e.planAt)
	}
	return due
}

func (h *housekeeping) checkpointDue() int64 { return min(h.checkpointAt, h.quietAt) }

func (e *engine) noteApplied() {
	e.quietAt = e.after(quietPeriod)
	period := checkpointPeriod
	if e.payloads.Emptied() || e.applied.Segment != e.checkpointed && e.shortBy() > 0 {
		period = reclaimPeriod
	}
	e.checkpointAt = min(e.checkpointAt, e.after(period))
	e.planAt = min(e.planAt, e.after(movePeriod))
	e.meters.wake(e.uptime())
}

func (e *engine) keepHouse() {
	if e.meters.due <= e.uptime() {
		e.meters.sample(e.q, e.uptime())
		e.pruneThrottles()
		e.advisors.prune()
	}
	if len(e.backups) > 0 {
		e.expireBackups()
	}
	checkpoint := !e.checkpointing && (e.work >= checkpointWork || e.checkpointDue() <= e.uptime())
	if checkpoint || e.index.Pending() >= datadir.CommitBytes {
		wasWaiting := e.mustSync
		switch e.mustSync = e.synced < e.q.Index(); {
		case e.mustSync && !wasWaiting:
			e.committer.Sync()
		case e.mustSync:
		case checkpoint:
			e.startCheckpoint()
		default:
			e.commit()
		}
	}
	if e.stopMove == nil && e.planAt <= e.uptime() {
		e.startMove()
	}
}

// checkpoint commits the state, and returns a function that waits until that is
// durable and then deletes the segments that it does not need.
func (e *engine) checkpoint() (finish func() error) {
	e.commit()
	e.work, e.checkpointAt, e.quietAt, e.checkpointed = 0, queue.Never, queue.Never, e.applied.Segment
	var unneeded []uint64
	spent := e.spentBefore()
	for _, seg := range e.log.Segments() {
		// A running move's side segment is listed before the engine hears what is in it.
		if done := seg.Side && e.stopMove == nil || !seg.Side && seg.Number < spent; done && !e.payloads.Needed(seg.Number) {
			unneeded = append(unneeded, seg.Number)
		}
	}
	if len(e.backups) > 0 {
		unneeded = nil
	}
	flushed, saveSettings, log := e.index.Flush(), e.settingsSaver(), e.log
	return func() error {
		if err := flushed(); err != nil {
			return err
		}
		// The segments may hold commands that the settings file lacks. But on a
		// full disk they must go first, and the index alone has those for a moment.
		err := saveSettings()
		full := errors.Is(err, disk.ErrNoSpace)
		if len(unneeded) == 0 || err != nil && !full {
			return nil
		}
		if err = log.Remove(unneeded...); err == nil && full {
			_ = saveSettings() // The next checkpoint tries again.
		}
		return err
	}
}

// spentBefore is the first main segment that has entries still to be applied, here or on another node.
// Nothing says when the other nodes have caught up, or the disk is short, so while they hold any back it plans to look again.
func (e *engine) spentBefore() uint64 {
	kept := e.keptFrom()
	if kept < e.applied.Segment {
		e.planAt = min(e.planAt, e.after(movePeriod))
	}
	return min(e.applied.Segment, kept)
}

func (e *engine) startCheckpoint() {
	e.checkpointing = true
	e.measureSpace()
	e.inBackground(e.checkpoint(), func(err error) {
		e.checkpointing, e.fault = false, cmp.Or(e.fault, err)
		if e.settingsUnsaved() {
			e.checkpointAt = min(e.checkpointAt, e.after(checkpointPeriod))
		}
		e.measureSpace()
	})
}

func (e *engine) lastCheckpoint() error {
	e.background.Wait()
	return e.checkpoint()()
}

// inBackground runs work beside the engine, and then done on it, if it is still running.
func (e *engine) inBackground(work func() error, done func(error)) {
	e.background.Go(func() {
		err := guard(work)
		e.inbox.tell(func(current *engine) {
			if current == e {
				done(err)
			}
		})
	})
}

// startMove copies forward the few live messages of old segments, if there are such.
func (e *engine) startMove() {
	// During a backup, copying would only take more disk.
	if e.planAt = queue.Never; e.closing || len(e.backups) > 0 {
		return
	}
	var sealed []commitlog.Segment
	spent := e.spentBefore()
	if spent < e.applied.Segment {
		e.measureSpace()
	}
	for _, seg := range e.log.Segments() {
		if seg.Side || seg.Number < spent {
			if sealed = append(sealed, seg); !e.payloads.Needed(seg.Number) {
				e.checkpointAt = min(e.checkpointAt, e.after(reclaimPeriod))
			}
		}
	}
	move, settling := e.payloads.Plan(sealed, e.opts.SegmentBytes, e.shortBy() > 0)
	if settling {
		e.planAt = e.after(movePeriod)
	}
	if move == nil {
		return
	}
	var ctx context.Context
	ctx, e.stopMove = context.WithCancel(context.Background())
	e.inBackground(func() error { return move.Copy(ctx, e.log) }, func(err error) { e.finishMove(move, err) })
}

func (e *engine) finishMove(move *payload.Move, err error) {
	e.stopMove()
	e.stopMove = nil
	e.payloads.Finish(move)
	e.checkpointAt, e.planAt = e.uptime(), e.after(reclaimPeriod)
	if err != nil && !errors.Is(err, context.Canceled) && !e.yieldsTo(err) {
		e.opts.Logger.Warn("weir could not copy live messages out of an old segment, which stays", "error", err)
		e.planAt = e.after(checkpointPeriod)
	}
}

func (e *engine) cancelMove() {
	if e.stopMove != nil {
		e.stopMove()
	}
}

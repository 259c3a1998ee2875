package broker

import (
	"fmt"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/queue"
)

// spacePeriod is how old a reading of the free space may be when a publish relies on it.
const spacePeriod = 200 * time.Millisecond

// space keeps publishes from using up the disk.
type space struct {
	free      int64 // As last measured, less what has been admitted since.
	volume    int64
	spent     int64 // What has been admitted since.
	measureAt int64 // An uptime.
	// hog is the topic that holds most of the bytes, while the disk is nearly full.
	hog *queue.Topic
	// retainLimit is RetainBytes, or less while the disk is short.
	retainLimit int64
}

// nearFloor is the free space below which the largest topic is refused.
func (e *engine) nearFloor() int64 {
	return e.opts.DiskFloor + min(e.opts.DiskFloor, 8*e.opts.SegmentBytes)
}

// shortBy is how far the free space is below where finished messages begin to go.
func (e *engine) shortBy() int64 { return e.nearFloor() + 2*e.opts.SegmentBytes - e.free }

func (e *engine) measureSpace() {
	e.spent, e.measureAt = 0, e.after(spacePeriod)
	// If the disk cannot be measured, writing to it will say why.
	if s, err := e.opts.FS.Space(e.opts.Dir); err == nil {
		e.volume, e.free = s.Total, e.reserve.adjust(s.Free)-int64(e.uncommitted)
	}
	if e.replica != nil {
		e.free = min(e.free, e.replica.Room()-int64(e.uncommitted))
	}
	e.hog, e.retainLimit = nil, e.opts.RetainBytes
	short := e.shortBy()
	if short <= 0 {
		return
	}
	e.retainLimit = min(e.retainLimit, max(e.q.RetainedBytes()-short, 0))
	var total, most int64
	for t := range e.q.Topics() {
		held := t.StoredBytes - t.RetainedBytes
		if total += held; held > most {
			e.hog, most = t, held
		}
	}
	if 2*most <= total || most < e.opts.DiskFloor/4 {
		e.hog = nil
	}
}

func (e *engine) spend(bytes int) {
	e.free -= int64(bytes)
	e.spent += int64(bytes)
}

// refreshSpace measures again if the last reading is old.
func (e *engine) refreshSpace() {
	if e.uptime() >= e.measureAt || e.spent >= e.opts.SegmentBytes/4 {
		e.measureSpace()
	}
	// Forwards stop early, so that those already running do not take the publishes' room.
	e.dispatcher.SetDiskFull(e.free < max(e.nearFloor(), e.reserve.bytes))
}

// floorFor is the free space that a publish must leave. t is nil for a new topic.
func (e *engine) floorFor(t *queue.Topic) int64 {
	floor := e.opts.DiskFloor
	if t != nil && t == e.hog {
		floor = e.nearFloor()
	}
	return max(floor, e.reserve.bytes) // Even with no floor, a checkpoint needs room to free anything.
}

func (e *engine) hasSpace(t *queue.Topic, bytes int) bool {
	if e.refreshSpace(); e.free-int64(bytes) >= e.floorFor(t) {
		return true
	}
	e.admissionDue = min(e.admissionDue, e.measureAt)
	return false
}

// lackOfSpace describes why a publish does not have space.
func (e *engine) lackOfSpace(t *queue.Topic, bytes int) *shortage {
	if room := e.volume - min(e.floorFor(nil), e.volume/2) - e.reserve.bytes; int64(bytes) > room {
		return &shortage{never: true, err: fmt.Errorf("%w: %w: the publish is %d bytes, and all of %s has room for %d",
			api.ErrTooLarge, api.ErrFull, bytes, e.opts.Dir, max(room, 0))}
	}
	why := ""
	if t != nil && t == e.hog {
		why = " from the topic that holds most of the bytes"
	}
	return &shortage{topic: t, diskBytes: bytes, err: fmt.Errorf(
		"%w: the disk of %s has %d bytes free, and weir keeps %d%s; consume or purge the backlog, or free some space",
		api.ErrFull, e.opts.Dir, max(e.free, 0), e.floorFor(t), why)}
}

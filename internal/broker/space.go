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
		e.free = e.reserve.adjust(s.Free) - int64(e.uncommitted)
	}
	e.hog, e.retainLimit = nil, e.opts.RetainBytes
	short := e.shortBy()
	if short <= 0 {
		return
	}
	e.retainLimit = min(e.retainLimit, max(e.q.RetainedBytes()-short, 0))
	var total int64
	for t := range e.q.Topics() {
		if total += t.Bytes; e.hog == nil || t.Bytes > e.hog.Bytes {
			e.hog = t
		}
	}
	if e.hog != nil && (2*e.hog.Bytes <= total || e.hog.Bytes < e.opts.DiskFloor/4) {
		e.hog = nil
	}
}

func (e *engine) spend(bytes int) {
	e.free -= int64(bytes)
	e.spent += int64(bytes)
}

// checkSpace says why the disk has no room for a publish. t is nil for a new topic.
func (e *engine) checkSpace(t *queue.Topic, bytes int) error {
	if e.uptime() >= e.measureAt || e.spent >= e.opts.SegmentBytes/4 {
		e.measureSpace()
	}
	floor, why := e.opts.DiskFloor, ""
	if t != nil && t == e.hog {
		floor, why = e.nearFloor(), " from the topic that holds most of the bytes"
	}
	// Even with no floor, a checkpoint needs room to free anything.
	if floor = max(floor, e.reserve.bytes); e.free-int64(bytes) >= floor {
		return nil
	}
	e.admissionDue = min(e.admissionDue, e.measureAt)
	return fmt.Errorf("%w: the disk of %s has %d bytes free, and weir keeps %d%s; consume or purge the backlog, or free some space",
		api.ErrFull, e.opts.Dir, max(e.free, 0), floor, why)
}

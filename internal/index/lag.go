package index

import (
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

const (
	maxUnflushedBytes = 4 << 20
	maxSublevels      = 32

	entryOverheadBytes = 24 // What Pebble adds to each key of a batch that waits to be flushed.
)

// lag tracks how far Pebble's background work is behind the writes.
type lag struct {
	// Running totals of the memory handed to Pebble: in all, as of the start
	// of the latest flush, and as of the start of the latest that has ended.
	handed, flushing, flushed atomic.Int64

	sublevels atomic.Int32  // How many flushes deep level 0 is.
	changed   chan struct{} // Signalled when a flush or compaction ends.
}

func newLag() *lag { return &lag{changed: make(chan struct{}, 1)} }

func (l *lag) addBatch(b *pebble.Batch) {
	l.handed.Add(int64(b.Len()) + int64(b.Count())*entryOverheadBytes)
}

func (l *lag) addMemtable() { l.handed.Add(memtableBytes) }

func (l *lag) flushBegan(pebble.FlushInfo) { l.flushing.Store(l.handed.Load()) }

func (l *lag) flushEnded(pebble.FlushInfo) {
	l.flushed.Store(l.flushing.Load())
	l.signal()
}

func (l *lag) compactionEnded(pebble.CompactionInfo) { l.signal() }

func (l *lag) signal() {
	select {
	case l.changed <- struct{}{}:
	default:
	}
}

// behind never stays true by itself: Pebble starts work well short of either limit.
func (l *lag) behind() bool {
	return l.handed.Load()-l.flushed.Load() > maxUnflushedBytes || l.sublevels.Load() > maxSublevels
}

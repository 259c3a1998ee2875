package commit

import (
	"errors"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/commitlog"
)

// An async entry is synced within this time, or once this many bytes have built up.
const (
	asyncWindow = 50 * time.Millisecond
	asyncBytes  = 8 << 20
)

// Local commits to this node's log alone. One goroutine writes all that has been
// proposed and then syncs once, however many entries that was.
type Local struct {
	log    *commitlog.Log
	sink   Sink
	timing *Timing
	wake   chan struct{}
	done   chan struct{}

	mu             sync.Mutex
	queue          []*Entry
	syncNow, close bool

	written, synced uint64
	unsyncedBytes   int
	asyncTimer      *time.Timer
}

// StartLocal begins the term after that of the last entry in a recovered log.
func StartLocal(log *commitlog.Log, lastTerm, lastIndex uint64, sink Sink, timing *Timing) *Local {
	l := &Local{log: log, sink: sink, timing: timing, wake: make(chan struct{}, 1), done: make(chan struct{}), written: lastIndex, synced: lastIndex}
	sink.Lead(lastTerm+1, lastIndex+1)
	go l.run()
	return l
}

// Propose implements Committer.
func (l *Local) Propose(e *Entry) { l.tell(func() { l.queue = append(l.queue, e) }) }

// Sync implements Committer.
func (l *Local) Sync() { l.tell(func() { l.syncNow = true }) }

// Close implements Committer.
func (l *Local) Close() {
	l.tell(func() { l.syncNow, l.close = true, true })
	<-l.done
}

func (l *Local) tell(change func()) {
	l.mu.Lock()
	change()
	l.mu.Unlock()
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *Local) run() {
	defer close(l.done)
	defer l.stopTimer()
	var batch []*Entry
	for closing := false; !closing; {
		<-l.wake
		l.mu.Lock()
		batch, l.queue = l.queue, batch[:0]
		syncNow := l.syncNow
		l.syncNow, closing = false, l.close
		l.mu.Unlock()
		if !l.commit(batch, syncNow) {
			return
		}
		clear(batch)
	}
}

// commit reports whether the term goes on.
func (l *Local) commit(batch []*Entry, syncNow bool) bool {
	var refusal error
	wasSynced := l.synced
	l.timing.Begin()
	for i, e := range batch {
		if err := l.log.Append(&e.Frame); errors.Is(err, commitlog.ErrNotWritten) {
			batch, refusal, syncNow = batch[:i], err, true
			break
		} else if err != nil {
			l.sink.Depose(err, e.Index+1)
			return false
		}
		l.written = e.Index
		l.unsyncedBytes += len(e.Buf)
		syncNow = syncNow || !e.Async || l.unsyncedBytes >= asyncBytes
	}
	switch {
	case l.synced == l.written:
	case syncNow:
		if err := l.log.Sync(); err != nil {
			l.sink.Depose(err, l.written+1)
			return false
		}
		l.synced, l.unsyncedBytes = l.written, 0
		l.stopTimer()
	case l.asyncTimer == nil:
		l.asyncTimer = time.AfterFunc(asyncWindow, l.Sync)
	}
	l.timing.End(l.synced > wasSynced)
	l.sink.Committed(batch, l.synced)
	if refusal != nil {
		l.sink.Depose(refusal, l.written+1)
	}
	return refusal == nil
}

func (l *Local) stopTimer() {
	if l.asyncTimer != nil {
		l.asyncTimer.Stop()
		l.asyncTimer = nil
	}
}

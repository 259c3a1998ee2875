package commitlog

import (
	"crypto/rand"
	"errors"
	"io/fs"

	"github.com/weirmq/weir/internal/disk"
)

const (
	// shrinkFactor is how much smaller each try at a segment is on a nearly full disk.
	shrinkFactor = 16
	blockBytes   = 4 << 10
)

// newDraft takes a number, and creates a file for it that is not yet part of the log.
func (l *Log) newDraft(side bool) (*segmentWriter, error) {
	var salt [8]byte
	rand.Read(salt[:])
	w := &segmentWriter{segmentID: segmentID{salt: le.Uint64(salt[:]), side: side}, end: firstOffset}
	err := l.commit(func(m *manifest) (err error) {
		if w.number, err = l.unusedNumber(m.next); err == nil {
			m.next = w.number + 1
			m.entries = append(m.entries, entry{segmentID: w.segmentID, state: draft})
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if w.file, err = l.fs.Open(l.Path(w.number), disk.Create); err == nil {
		_, err = w.file.WriteAt(segmentHeader{l.StoreID(), w.segmentID}.encode(), 0)
		err = l.failUnlessFull(err)
	}
	if err != nil {
		l.discard(w)
		return nil, err
	}
	return w, nil
}

// unusedNumber steps over numbers whose names somebody else's files have taken.
func (l *Log) unusedNumber(number uint64) (uint64, error) {
	for ; ; number++ {
		if _, err := l.fs.Stat(l.Path(number)); errors.Is(err, fs.ErrNotExist) {
			return number, nil
		} else if err != nil {
			return 0, err
		}
	}
}

// persist makes a draft's bytes and name durable, so that the manifest may list it.
func (l *Log) persist(w *segmentWriter) error {
	err := w.sync()
	if err == nil {
		err = l.fs.SyncDir(l.dir)
	}
	return l.failUnlessFull(err)
}

// discard closes and deletes a draft. What it cannot delete, the next Open does.
func (l *Log) discard(w *segmentWriter) {
	if w.file != nil {
		_ = w.file.Close() // Nothing in it is wanted.
	}
	if l.failed() != nil {
		return // The manifest on disk may list it after all.
	}
	if err := l.deleteFiles(w.number); err != nil {
		l.logger.Warn("could not delete an unused segment", "err", err)
	}
}

// newMainSegment returns a durable, preallocated draft of at least minBytes.
func (l *Log) newMainSegment(minBytes int64) (*segmentWriter, error) {
	w, err := l.newDraft(false)
	if err != nil {
		return nil, err
	}
	if err = l.failUnlessFull(l.allocate(w, minBytes)); err == nil {
		err = l.persist(w)
	}
	if err != nil {
		l.discard(w)
		return nil, err
	}
	return w, nil
}

// allocate gives a draft its full size or, on a nearly full disk, a much smaller one.
func (l *Log) allocate(w *segmentWriter, minBytes int64) error {
	smallest := max(minBytes, min(l.segmentBytes, roundUp(minBytes, blockBytes)))
	// Leave half of what is free to the index, which must flush before any segment can go.
	space, err := l.fs.Space(l.dir)
	size := l.segmentBytes
	for err == nil && size > space.Free/2 {
		size /= shrinkFactor
	}
	for ; ; size /= shrinkFactor {
		w.size = max(size, smallest)
		if err := w.file.Allocate(w.size); !errors.Is(err, disk.ErrNoSpace) || w.size == smallest {
			return err
		}
		// A failed allocation may keep what it got.
		if err := w.file.Truncate(firstOffset); err != nil {
			return err
		}
	}
}

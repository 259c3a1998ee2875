package commitlog

import (
	"errors"
	"fmt"

	"github.com/weirmq/weir/internal/disk"
)

// warmSegments is how many sealed segments stay in the page cache, for consumers
// that are a little behind, when the active one is half full. A cache left to
// grow makes writing several times slower.
const warmSegments = 1

// Append writes f and sets f.At. The frame is durable once Sync has returned.
//
// An error that matches ErrNotWritten, api.ErrInvalid or api.ErrTooLarge leaves
// the log as it was. After any other, the frame may or may not be stored.
func (l *Log) Append(f *Frame) error {
	if err := l.writable(); err != nil {
		return err
	}
	if err := f.validate(); err != nil {
		return err
	}
	if n := int64(len(f.Buf)); n > l.active.size-l.active.end {
		if err := l.roll(firstOffset + n); err != nil {
			return err
		}
	}
	if err := l.active.append(f); err != nil {
		return l.fail(err)
	}
	if l.spare == nil && l.active.end > l.active.size/2 {
		l.prepareSpare()
	}
	return nil
}

// Sync makes every appended frame durable.
func (l *Log) Sync() error {
	if err := l.writable(); err != nil {
		return err
	}
	if err := l.active.sync(); err != nil {
		return l.fail(err)
	}
	return nil
}

func (l *Log) writable() error {
	if l.active == nil {
		return l.refusal()
	}
	return l.failed()
}

// spare is the next main segment, made ahead of need. It has no writer if that failed.
type spare struct{ writer *segmentWriter }

// prepareSpare starts the slow parts of moving on to a new segment.
func (l *Log) prepareSpare() {
	ready := make(chan spare, 1)
	l.spare = ready
	cold := l.takeCold()
	l.tasks.Go(func() {
		w, _ := l.newMainSegment(firstOffset) // Unless this stopped the log, roll tries again.
		ready <- spare{w}
		l.readers.cool(cold)
	})
}

// takeCold returns the segments that have stayed in the page cache long enough.
func (l *Log) takeCold() (cold []uint64) {
	n := max(0, len(l.warm)-warmSegments)
	cold, l.warm = l.warm[:n], l.warm[n:]
	return cold
}

func (l *Log) takeSpare() (s spare) {
	if l.spare != nil {
		s, l.spare = <-l.spare, nil
	}
	return s
}

// roll seals the active segment, and starts one of at least minBytes.
func (l *Log) roll(minBytes int64) error {
	next, err := l.nextSegment(minBytes)
	if errors.Is(err, disk.ErrNoSpace) && l.failed() == nil {
		return fmt.Errorf("%w: no room in %s for a segment of %d bytes: %w", ErrNotWritten, l.dir, minBytes, err)
	} else if err != nil {
		return l.fail(err)
	}
	if err = l.Sync(); err == nil {
		err = l.activate(next)
	}
	if err != nil {
		l.discard(next)
		return err
	}
	old := l.active
	l.active, l.warm = next, append(l.warm, old.number)
	l.retire(old)
	return nil
}

func (l *Log) nextSegment(minBytes int64) (*segmentWriter, error) {
	if w := l.takeSpare().writer; w != nil {
		if w.size >= minBytes {
			return w, nil
		}
		l.discard(w)
	}
	return l.newMainSegment(minBytes)
}

// activate makes a draft the active segment, and seals the last one, which must be synced.
func (l *Log) activate(next *segmentWriter) error {
	return l.commit(func(m *manifest) error {
		if e := m.active(); e != nil {
			e.state, e.synced = sealed, l.active.end
		}
		*m.find(next.number) = entry{segmentID: next.segmentID, state: active, synced: firstOffset, size: next.size}
		return nil
	})
}

// retire closes a segment that has just been sealed. If a large frame left much
// of it unused, it gives that part back. Failure costs only space.
func (l *Log) retire(w *segmentWriter) {
	var err error
	if w.size-w.end > w.size/8 {
		if err = w.file.Truncate(w.end); err == nil {
			l.amend(func(m *manifest) {
				if e := m.find(w.number); e != nil {
					e.size = w.end
				}
			})
		}
	}
	if err = errors.Join(err, w.file.Close()); err != nil {
		l.logger.Warn("could not trim and close a sealed segment", "file", l.Path(w.number), "err", err)
	}
}

package commitlog

import (
	"errors"
	"fmt"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/disk"
)

// Recover replays the main log and readies it for appending. It is called once,
// after Open; if it fails, the log can only be read and closed.
//
// from is the End of the last frame that the caller's durable state covers, or
// zero for none. Every later frame is passed to visit, in order and once it is
// durable. Its buffer is valid only during that call, in which the log may be read.
//
// A torn tail is set aside and cut. Damage to frames that were synced is
// api.ErrCorrupt, and nothing is cut. clean reports whether the log is new or
// was last closed with Close(true).
func (l *Log) Recover(from Position, visit func(*Frame) error) (clean bool, err error) {
	if err := l.failed(); err != nil {
		return false, err
	}
	if err := l.refusal(); err == nil {
		return false, fmt.Errorf("%w: the log has already been recovered", api.ErrInvalid)
	} else if !errors.Is(err, errNotRecovered) {
		return false, err
	}
	r := recovery{log: l, visit: visit}
	if clean, err = r.run(from); err != nil {
		_ = l.fail(err) // The caller has seen part of the log, so it must start over.
		return false, err
	}
	_ = l.setRefusal(nil)
	return clean, nil
}

// recovery is the state of one call to Recover.
type recovery struct {
	log     *Log
	visit   func(*Frame) error
	scanner scanner
	frame   Frame // Here so that visiting allocates nothing.
}

func (r *recovery) run(from Position) (clean bool, err error) {
	l, m := r.log, r.log.manifest.Load()
	if err := l.checkStart(m, from); err != nil {
		return false, err
	}
	for _, e := range m.entries {
		if !e.live() || e.side {
			continue
		}
		offset := int64(firstOffset)
		if e.number == from.Segment {
			offset = from.Offset
		}
		switch {
		case e.number < from.Segment:
			l.readers.setLastCold(e.number)
		case e.state == sealed:
			err = r.replaySealed(e, offset)
		default:
			clean, err = r.resumeActive(e, offset, m.clean)
		}
		if err != nil {
			return false, err
		}
	}
	return clean, nil
}

// checkStart makes sure that the log holds from and everything after it.
func (l *Log) checkStart(m *manifest, from Position) error {
	if from.Before(m.trimmed) {
		return corrupt(l.Path(m.trimmed.Segment), "has been removed, but the index is lost or out of date and needs it")
	}
	if from == m.trimmed || from == (Position{}) {
		return nil
	}
	e := m.find(from.Segment)
	if e == nil || !e.live() || e.side {
		return corrupt(l.manifestFile.path, "does not list %s, which the index has read", l.Path(from.Segment))
	}
	if from.Offset < firstOffset || from.Offset > e.size || (e.state == sealed && from.Offset > e.synced) {
		return l.indexAhead(from)
	}
	return nil
}

func (l *Log) indexAhead(from Position) error {
	return corrupt(l.Path(from.Segment), "has no frame that ends at byte %d, where the index left off", from.Offset)
}

func (r *recovery) replaySealed(e entry, offset int64) error {
	l := r.log
	file, err := l.fs.Open(l.Path(e.number), disk.Read)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	r.scanner.reset(e.segmentID, file, e.synced)
	if _, err := r.replay(offset, e.synced); err != nil {
		return err
	}
	l.warm = append(l.warm, e.number)
	if len(l.warm) > warmSegments+1 { // A long replay must not fill the page cache.
		l.readers.cool(l.takeCold())
	}
	return nil
}

// resumeActive replays the active segment and hands it to the writer.
func (r *recovery) resumeActive(e entry, offset int64, markedClean bool) (clean bool, err error) {
	l := r.log
	file, err := l.fs.Open(l.Path(e.number), disk.ReadWrite)
	if err != nil {
		return false, err
	}
	defer func() {
		if err != nil {
			_ = file.Close() // The first error says more.
		}
	}()

	if markedClean {
		if clean, err = endsAtMark(file, e); err != nil {
			return false, err
		}
	}
	var end int64
	switch {
	case !clean:
		end, err = r.replayUnclean(e, file, offset)
	case offset > e.synced:
		err = l.indexAhead(Position{e.number, offset})
	default:
		r.scanner.reset(e.segmentID, file, e.synced)
		end, err = r.replay(offset, e.synced)
	}
	if err != nil {
		return false, err
	}
	err = l.commit(func(m *manifest) error {
		m.active().synced, m.clean = end, false
		return nil
	})
	if err != nil {
		return false, err
	}
	l.active = &segmentWriter{segmentID: e.segmentID, file: file, size: e.size, end: end, synced: end}
	return clean, nil
}

// endsAtMark reports whether nothing follows a clean-close mark. Something does
// if the manifest was copied before the segment was.
func endsAtMark(file disk.File, e entry) (bool, error) {
	b := make([]byte, min(HeaderBytes, e.size-e.synced))
	if n, err := file.ReadAt(b, e.synced); n < len(b) {
		return false, err
	}
	return allZero(b), nil
}

func (r *recovery) replayUnclean(e entry, file disk.File, offset int64) (end int64, err error) {
	if err := distrustCache(file); err != nil {
		return 0, err
	}
	r.scanner.reset(e.segmentID, file, e.size)
	if end, err = r.replay(offset, e.synced); err != nil {
		return 0, err
	}
	return end, r.log.cutTail(&r.scanner, end)
}

// replay visits frames from offset until there is none, and returns where that
// was. It is damage if that is before synced.
func (r *recovery) replay(offset, synced int64) (end int64, err error) {
	s := &r.scanner
	for {
		var ok bool
		switch r.frame, ok, err = s.frame(offset); {
		case err != nil:
			return 0, err
		case !ok && offset < synced:
			return 0, r.log.damagedFrame(Position{s.number, offset})
		case !ok:
			return offset, nil
		case !r.frame.Kind.known():
			return 0, newerFormat(r.log.Path(s.number), fmt.Sprintf("a frame of kind %d at byte %d", r.frame.Kind, offset))
		}
		offset = r.frame.End().Offset
		if err := r.visit(&r.frame); err != nil {
			return 0, err
		}
	}
}

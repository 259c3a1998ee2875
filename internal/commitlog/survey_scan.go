package commitlog

import (
	"fmt"
	"slices"

	"github.com/weirmq/weir/internal/disk"
)

// Verifier follows a Verify. Neither function may call the Survey.
type Verifier struct {
	// Synced is a position that the log is known to have been synced up to.
	Synced Position
	// Frame is given each frame that is intact or mended.
	Frame func(*Frame) error
	// Plausible is the second opinion on a payload whose checksum one flipped bit would explain.
	Plausible func(payload []byte) bool
}

// Verify reads every frame of every segment, and adds to Flaws.
func (s *Survey) Verify(v Verifier) error {
	for i := range s.Segments {
		seg := &s.Segments[i]
		f := s.found[seg.Number]
		if f.number == v.Synced.Segment && f.growing {
			f.synced = max(f.synced, v.Synced.Offset)
		}
		if f.size == 0 {
			continue
		}
		if err := s.aim(f); err != nil {
			return err
		}
		var err error
		if seg.End, err = s.verify(f, &v); err != nil {
			return err
		}
	}
	return nil
}

func (s *Survey) verify(f *found, v *Verifier) (end int64, err error) {
	for end = firstOffset; f.growing || end < f.synced; {
		frame, ok, err := s.scanner.frame(end)
		switch {
		case err != nil:
			return 0, err
		case ok && !frame.Kind.known():
			return 0, newerFormat(s.Path(f.number), fmt.Sprintf("a frame of kind %d at byte %d", frame.Kind, end))
		case ok:
			if end = frame.End().Offset; v.Frame != nil {
				err = v.Frame(&frame)
			}
		default:
			var next int64
			if next, err = s.diagnose(f, end, v); next < 0 {
				return end, err
			}
			end = next
		}
		if err != nil {
			return 0, err
		}
	}
	return end, nil
}

// diagnose deals with bytes that are no frame, and returns where to go on from, or -1.
func (s *Survey) diagnose(f *found, offset int64, v *Verifier) (next int64, err error) {
	sc := &s.scanner
	spoil := func(end int64, problem string) *Flaw {
		f.spoilt = append(f.spoilt, s.flaw(f, offset, end-offset, problem))
		return f.spoilt[len(f.spoilt)-1]
	}
	if offset >= f.synced {
		written, err := sc.writtenEnd(offset)
		if err != nil || written == offset {
			return -1, err
		}
		proven, err := sc.syncedPast(offset, written)
		if err != nil {
			return -1, err
		}
		if f.synced = max(f.synced, proven); proven <= offset && !f.unlisted {
			spoil(written, "ends in a torn write, which nothing shows was ever synced; the next start sets it aside").Harmless = true
			return -1, nil
		}
	}
	if bit, bytes, err := sc.flippedBit(offset, v.Plausible); err != nil {
		return -1, err
	} else if bytes > 0 {
		spoil(offset+bytes, fmt.Sprintf("has a flipped bit in byte %d, which repair can turn back", bit/8)).Mended = true
		f.flips, sc.window = append(f.flips, bit), sc.window[:0]
		return offset, nil
	}
	h, hasHeader, err := sc.header(offset)
	if err != nil {
		return -1, err
	}
	if hasHeader && h.frameBytes <= sc.limit-offset {
		spoil(offset+h.frameBytes, "has a damaged frame")
		return offset + h.frameBytes, nil
	}
	switch h, ok, err := sc.nextHeader(offset+1, sc.limit); {
	case err != nil:
		return -1, err
	case ok:
		spoil(h.at.Offset, "has damaged frames")
		return h.at.Offset, nil
	case f.size < f.synced:
		spoil(f.synced, cutShort(f.size, f.synced))
		return -1, nil
	}
	written, err := sc.writtenEnd(offset)
	spoil(max(f.synced, written), "has damaged frames")
	return -1, err
}

// Replay goes through a segment that has been verified, in order. It gives visit
// each frame, and damaged each flaw that is in the place of frames. Both may call
// ReadAt, which ends the life of the frame's buffer.
func (s *Survey) Replay(seg Extent, visit func(*Frame) error, damaged func(*Flaw) error) error {
	f := s.found[seg.Number]
	flaws := slices.DeleteFunc(slices.Clone(f.spoilt), func(flaw *Flaw) bool { return flaw.Mended || flaw.Harmless })
	for offset := int64(firstOffset); len(flaws) > 0 || f.size > 0 && offset < seg.End; {
		if len(flaws) > 0 && flaws[0].At.Offset <= offset {
			if err := damaged(flaws[0]); err != nil {
				return err
			}
			offset, flaws = flaws[0].At.Offset+flaws[0].Bytes, flaws[1:]
			continue
		}
		frame, err := s.Frame(Position{f.number, offset})
		if err != nil {
			return err
		}
		offset = frame.End().Offset
		if err := visit(&frame); err != nil {
			return err
		}
	}
	return nil
}

// Frame reads again a frame that Verify found. Its buffer is valid until the next call on s.
func (s *Survey) Frame(at Position) (Frame, error) {
	if err := s.aim(s.found[at.Segment]); err != nil {
		return Frame{}, err
	}
	frame, ok, err := s.scanner.frame(at.Offset)
	if !ok && err == nil {
		err = s.Unsteady(at)
	}
	return frame, err
}

// Unsteady is the error for bytes that were intact when first read, and now are not.
func (s *Survey) Unsteady(at Position) error {
	return fmt.Errorf("weir: %s read differently the second time at byte %d; copy the directory to a sound disk", s.Path(at.Segment), at.Offset)
}

// ReadAt returns the n bytes at a position, or as many as there are, unverified.
// They are valid until the next call on s.
func (s *Survey) ReadAt(at Position, n int64) ([]byte, error) {
	f := s.found[at.Segment]
	if f == nil || at.Offset < 0 || at.Offset >= f.size {
		return nil, nil
	}
	if err := s.aim(f); err != nil || at.Offset >= s.scanner.limit {
		return nil, err
	}
	// Reading ahead by what was of use last time keeps all the reading within a
	// small multiple of what is wanted, however that is scattered.
	window := min(2*s.used, windowBytes)
	if !s.scanner.holds(at.Offset, n) {
		s.used = 0
	}
	s.used += n
	return s.scanner.peekAhead(at.Offset, n, window)
}

// aim points the scanner at a segment.
func (s *Survey) aim(f *found) error {
	if s.scanner.file != nil && s.scanner.number == f.number {
		return nil
	}
	s.Close()
	file, err := s.fs.Open(s.Path(f.number), disk.Read)
	if err != nil {
		return err
	}
	limit := f.size
	if !f.growing {
		limit = min(limit, f.synced)
	}
	s.scanner.reset(f.segmentID, mendedFile{file, f}, limit)
	return nil
}

// Close closes the file that was last read. The Survey may still be used.
func (s *Survey) Close() {
	if s.scanner.file != nil {
		_ = s.scanner.file.Close() // It was only read.
		s.scanner.file = nil
	}
}

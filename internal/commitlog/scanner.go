package commitlog

import (
	"bytes"

	"github.com/weirmq/weir/internal/disk"
)

// windowBytes is how much a scanner reads at once, unless a frame is larger.
const windowBytes = 256 << 10

// scanner reads through a segment by way of one buffer.
type scanner struct {
	segmentID
	file   disk.File
	limit  int64  // Nothing is read past here.
	window []byte // The file's bytes from start on.
	start  int64
}

// reset points the scanner at another segment, and keeps the buffer.
func (s *scanner) reset(id segmentID, file disk.File, limit int64) {
	*s = scanner{segmentID: id, file: file, limit: limit, window: s.window[:0]}
}

// peek returns the n bytes at offset, or as many as come before the limit. They
// are valid until the next call.
func (s *scanner) peek(offset, n int64) ([]byte, error) { return s.peekAhead(offset, n, windowBytes) }

// peekAhead is peek with a choice of how much to read, if it must read at all.
func (s *scanner) peekAhead(offset, n, window int64) ([]byte, error) {
	if n = min(n, s.limit-offset); n == 0 {
		return nil, nil
	}
	if !s.holds(offset, n) {
		if err := s.slide(offset, min(max(n, window), s.limit-offset)); err != nil {
			return nil, err
		}
	}
	i := offset - s.start
	return s.window[i : i+n : i+n], nil
}

func (s *scanner) holds(offset, n int64) bool {
	return offset >= s.start && offset+n <= s.start+int64(len(s.window))
}

// slide makes the window the n bytes at offset.
func (s *scanner) slide(offset, n int64) error {
	var kept []byte
	if i := offset - s.start; i >= 0 && i < int64(len(s.window)) {
		kept = s.window[i:]
	}
	if n > int64(cap(s.window)) {
		s.window = make([]byte, n, n+n/8) // Frames tend to be of similar sizes.
	}
	s.window, s.start = s.window[:n], offset
	have := copy(s.window, kept)
	if got, err := s.file.ReadAt(s.window[have:], offset+int64(have)); got < int(n)-have {
		return err
	}
	return nil
}

// header reports whether there is a valid frame header at offset.
func (s *scanner) header(offset int64) (frameHeader, bool, error) {
	b, err := s.peek(offset, HeaderBytes)
	h, ok := decodeFrameHeader(b, s.segmentID, offset)
	return h, ok, err
}

// frame reports whether there is a whole, valid frame at offset.
func (s *scanner) frame(offset int64) (Frame, bool, error) {
	h, ok, err := s.header(offset)
	if !ok || h.frameBytes > s.limit-offset {
		return Frame{}, false, err
	}
	b, err := s.peek(offset, h.frameBytes)
	f, ok := h.frame(b)
	return f, ok, err
}

// nextHeader finds the first valid frame header that starts in [offset, end).
func (s *scanner) nextHeader(offset, end int64) (frameHeader, bool, error) {
	salt := le.AppendUint64(nil, s.salt)
	for offset < end && offset+HeaderBytes <= s.limit {
		if h, ok, err := s.header(offset); ok || err != nil {
			return h, ok, err
		}
		rest := s.window[offset+1-s.start:]
		if i := bytes.Index(rest, salt); i >= 0 {
			offset += 1 + int64(i)
		} else {
			offset += int64(len(rest) - len(salt)) // A salt may straddle the window's end.
		}
	}
	return frameHeader{}, false, nil
}

// syncedPast looks among the frames that start in [offset, end) for proof that
// the segment was synced beyond offset. It returns how far, or 0.
func (s *scanner) syncedPast(offset, end int64) (int64, error) {
	for from := offset; ; {
		h, ok, err := s.nextHeader(from, end)
		if !ok {
			return 0, err
		}
		if h.synced > offset {
			return h.synced, nil
		}
		from = h.at.Offset + h.frameBytes
	}
}

// writtenEnd returns the offset just past the last byte, from offset on, that is not zero.
func (s *scanner) writtenEnd(offset int64) (int64, error) {
	end := offset
	for offset < s.limit {
		b, err := s.peek(offset, windowBytes)
		if err != nil {
			return 0, err
		}
		if !allZero(b) {
			end = offset + int64(len(bytes.TrimRight(b, "\x00")))
		}
		offset += int64(len(b))
	}
	return end, nil
}

func allZero(b []byte) bool { return bytes.Count(b, []byte{0}) == len(b) }

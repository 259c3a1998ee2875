package commitlog

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/weirmq/weir/internal/api"
)

// ReadAt fills p with the bytes at a position, which the caller must verify. It
// returns ErrRemoved if the segment is gone.
func (l *Log) ReadAt(p []byte, at Position) error {
	h, err := l.readers.acquire(at.Segment)
	if err != nil {
		return err
	}
	defer l.readers.release(h, len(p))
	return l.read(h, p, at.Offset)
}

// ReadFrame reads and verifies the frame at a position, into buf if that has the
// capacity. It returns ErrRemoved if the segment is gone.
func (l *Log) ReadFrame(at Position, buf []byte) (Frame, error) {
	h, err := l.readers.acquire(at.Segment)
	if err != nil {
		return Frame{}, err
	}
	defer func() { l.readers.release(h, len(buf)) }()

	buf = slices.Grow(buf[:0], HeaderBytes)[:HeaderBytes]
	if err := l.read(h, buf, at.Offset); err != nil {
		return Frame{}, err
	}
	if header, ok := decodeFrameHeader(buf, h.segmentID, at.Offset); ok && header.frameBytes <= h.size-at.Offset {
		buf = slices.Grow(buf, int(header.frameBytes)-HeaderBytes)[:header.frameBytes]
		if err := l.read(h, buf[HeaderBytes:], at.Offset+HeaderBytes); err != nil {
			return Frame{}, err
		}
		if f, ok := header.frame(buf); ok {
			return f, nil
		}
	}
	return Frame{}, l.damagedFrame(at)
}

func (l *Log) read(h *handle, p []byte, offset int64) error {
	if offset < 0 {
		return fmt.Errorf("%w: byte %d of %s cannot be read", api.ErrInvalid, offset, l.Path(h.number))
	}
	switch n, err := h.file.ReadAt(p, offset); {
	case n == len(p):
		return nil
	case errors.Is(err, io.EOF):
		return corrupt(l.Path(h.number), "ends short of the %d bytes wanted at byte %d", len(p), offset)
	default:
		return err
	}
}

func (l *Log) damagedFrame(at Position) error {
	return corrupt(l.Path(at.Segment), "has a damaged frame at byte %d", at.Offset)
}

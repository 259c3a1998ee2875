package backup

import (
	"bytes"

	"github.com/weirmq/weir/internal/codec"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/index"
)

// Source makes a backup, a page at a time, of an index and of a log that reaches
// at least as far. No segment may be deleted meanwhile. It is for one goroutine.
type Source struct {
	log    *commitlog.Log
	layout commitlog.Layout
	rows   *index.Snapshot
	held   map[commitlog.Extent]bool

	encoder
	step func() ([]byte, error) // Makes the next page. Nil after the last.

	offset      int64  // In layout.Segments[0], of the frames after these:
	frames      []byte // Verified, and not yet sent.
	buf         []byte
	nextKey     []byte
	done, total int64
}

// NewSource reads nothing yet. It leaves out the frames of the segments that its reader holds.
func NewSource(log *commitlog.Log, layout commitlog.Layout, rows *index.Snapshot, held []commitlog.Extent) *Source {
	s := &Source{log: log, layout: layout, rows: rows, held: map[commitlog.Extent]bool{}}
	for _, e := range held {
		s.held[e] = true
	}
	for _, e := range layout.Segments {
		s.total += e.End - commitlog.FirstOffset
	}
	s.step = s.begin
	return s
}

// Next returns the next page, of about 1 MiB at most. It must not be called once Done.
func (s *Source) Next() ([]byte, error) { return s.step() }

// Done reports whether the last page has been returned.
func (s *Source) Done() bool { return s.step == nil }

// Progress returns how many bytes of the log have been sent. The index, far smaller, follows it.
func (s *Source) Progress() (done, total int64) { return s.done, s.total }

func (s *Source) begin() ([]byte, error) {
	var w codec.Writer
	w.Bytes(s.layout.Store[:])
	w.Uint(s.layout.Next)
	w.Uint(s.layout.Trimmed.Segment)
	w.Int(s.layout.Trimmed.Offset)
	w.Int(s.total)
	s.step = s.beginSegment
	return s.append(append([]byte(magic), version), kindLog, w), nil
}

func (s *Source) beginSegment() ([]byte, error) {
	if len(s.layout.Segments) == 0 {
		s.step, s.buf = s.sendRows, nil
		return s.step()
	}
	e := s.layout.Segments[0]
	var w codec.Writer
	w.Uint(e.Number)
	w.Uint(e.Salt)
	w.Bool(e.Side)
	w.Int(e.End)
	if s.step, s.offset = s.sendFrames, commitlog.FirstOffset; s.held[e] {
		s.offset, s.done = e.End, s.done+e.End-commitlog.FirstOffset
		return s.append(nil, kindHeld, w), nil
	}
	return s.append(nil, kindSegment, w), nil
}

func (s *Source) sendFrames() (page []byte, err error) {
	if e := s.layout.Segments[0]; len(s.frames) == 0 {
		if s.offset >= e.End {
			s.layout.Segments = s.layout.Segments[1:]
			return s.beginSegment()
		}
		if s.buf == nil {
			s.buf = make([]byte, min(chunkBytes, s.total))
		}
		if s.frames, err = s.log.ReadFrames(e, s.offset, s.buf); err != nil {
			return nil, err
		}
		s.offset += int64(len(s.frames))
	}
	n := min(len(s.frames), chunkBytes)
	page = s.append(make([]byte, 0, n+2*headBytes), kindFrames, s.frames[:n])
	s.frames, s.done = s.frames[n:], s.done+int64(n)
	return page, nil
}

func (s *Source) sendRows() ([]byte, error) {
	var w codec.Writer
	var nextKey []byte
	err := s.rows.Scan(s.nextKey, func(key, value []byte) bool {
		if len(w) >= chunkBytes {
			nextKey = bytes.Clone(key)
			return false
		}
		w.Bytes(key)
		w.Bytes(value)
		return true
	})
	if err != nil {
		return nil, err
	}
	page := s.append(nil, kindRows, w)
	if s.nextKey = nextKey; nextKey == nil {
		s.step, page = nil, s.append(page, kindEnd, nil)
	}
	return page, nil
}

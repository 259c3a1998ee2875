package commitlog

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/disk"
)

// FirstOffset is where a segment's first frame starts.
const FirstOffset = firstOffset

// assembledBytes is the size of the active segment of an assembled log. Whoever
// opens the log next chooses the size of those that follow.
const assembledBytes = 64 << 10

// Layout is all that it takes to make a log of some segments' frames.
type Layout struct {
	Store    [16]byte
	Next     uint64   // Above every segment number that has been used.
	Trimmed  Position // The end of the last frame removed from the main log.
	Segments []Extent // By number.
}

// Extent is the frames of one segment.
type Extent struct {
	Number, Salt uint64
	Side         bool
	End          int64
}

func (e Extent) id() segmentID { return segmentID{e.Number, e.Salt, e.Side} }

// Layout describes the log as far as upTo, the End of a frame that has been written.
func (l *Log) Layout(upTo Position) Layout {
	m := l.manifest.Load()
	layout := Layout{Store: m.store, Next: m.next, Trimmed: m.trimmed}
	for _, e := range m.entries {
		if e.number == upTo.Segment {
			e.synced = upTo.Offset
		}
		if e.live() && (e.side || e.number <= upTo.Segment) {
			layout.Segments = append(layout.Segments, Extent{e.number, e.salt, e.side, e.synced})
		}
	}
	return layout
}

// ReadFrames reads and verifies whole frames from a position in an extent: as
// many as fit in buf's capacity, or else one.
func (l *Log) ReadFrames(e Extent, offset int64, buf []byte) ([]byte, error) {
	buf = buf[:min(int64(cap(buf)), e.End-offset)]
	if err := l.ReadAt(buf, Position{e.Number, offset}); err != nil {
		return nil, err
	}
	var n int64
	for {
		h, ok := decodeFrameHeader(buf[n:], e.id(), offset+n)
		if ok = ok && h.frameBytes <= int64(len(buf))-n; ok {
			_, ok = h.frame(buf[n : n+h.frameBytes])
		}
		if !ok {
			break
		}
		n += h.frameBytes
	}
	if n > 0 {
		return buf[:n], nil
	}
	frame, err := l.ReadFrame(Position{e.Number, offset}, buf)
	return frame.Buf, err
}

// WriteSegment makes an extent's file in dir from its frames, for Assemble.
func WriteSegment(fsys disk.FS, dir string, store [16]byte, e Extent, frames io.Reader) error {
	file, err := fsys.Open(filepath.Join(dir, segmentName(e.Number)), disk.Create)
	if err != nil {
		return err
	}
	w := io.NewOffsetWriter(file, 0)
	if _, err = w.Write(segmentHeader{store, e.id()}.encode()); err == nil {
		_, err = io.CopyN(w, frames, e.End-firstOffset)
	}
	if err == nil {
		err = distrustCache(file)
	}
	return errors.Join(err, file.Close())
}

// Held returns the segments that WriteSegment has left in dir, each as long as its
// file, and makes them durable. It has not verified their frames.
func Held(fsys disk.FS, dir string) (held []Extent, err error) {
	names, err := fsys.List(dir)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		number, ok := parseSegmentName(name)
		if !ok {
			continue
		}
		path := filepath.Join(dir, name)
		s, err := inspectSegment(fsys, path)
		if err == nil && s.hasHeader && s.header.number == number {
			held, err = append(held, Extent{number, s.header.salt, s.header.side, s.size}), syncFile(fsys, path)
		}
		if err != nil {
			return nil, err
		}
	}
	return held, nil
}

// Prune deletes every file in dir but those of some segments.
func Prune(fsys disk.FS, dir string, keep []Extent) error {
	names, err := fsys.List(dir)
	kept := map[string]bool{}
	for _, e := range keep {
		kept[segmentName(e.Number)] = true
	}
	for _, name := range names {
		if !kept[name] {
			err = errors.Join(err, fsys.Remove(filepath.Join(dir, name)))
		}
	}
	return err
}

// syncFile is for a file that a process which was killed may have left unsynced, or whose sync has failed.
func syncFile(fsys disk.FS, path string) error {
	file, err := fsys.Open(path, disk.ReadWrite)
	if err != nil {
		return err
	}
	return errors.Join(distrustCache(file), file.Close())
}

// Lend puts an undamaged segment in dir, for Assemble, and leaves it where it is too.
func (s *Survey) Lend(e Extent, dir string) error {
	path := filepath.Join(dir, segmentName(e.Number))
	if s.fs.Link(s.Path(e.Number), path) == nil {
		return syncFile(s.fs, path)
	}
	if err := s.aim(s.found[e.Number]); err != nil {
		return err
	}
	return WriteSegment(s.fs, dir, s.Store, e, io.NewSectionReader(s.scanner.file, firstOffset, e.End))
}

// Assemble makes a log of segments whose files are in dir, and returns it ready
// for appending. They are all sealed, and so never written again. A crash part
// way leaves no usable log.
func Assemble(fsys disk.FS, dir string, layout Layout) (*Log, error) {
	m := &manifest{store: layout.Store, next: layout.Next, trimmed: layout.Trimmed, clean: true}
	for _, e := range layout.Segments {
		m.entries = append(m.entries, entry{segmentID: e.id(), state: sealed, synced: e.End, size: e.End})
	}
	whole := m.clone()
	whole.entries = append(whole.entries, entry{segmentID: segmentID{number: m.next}, state: active, synced: firstOffset, size: firstOffset})
	if whole.next++; !whole.consistent() || m.trimmed.Segment >= m.next {
		return nil, fmt.Errorf("%w: the segments for %s are out of order, or do not fit together", api.ErrCorrupt, dir)
	}
	o := Options{SegmentBytes: assembledBytes}
	l := newLog(fsys, dir, o)
	l.manifest.Store(m)
	if err := l.createFirstSegment(); err != nil { // Which writes the manifest.
		return nil, err
	}
	end := Position{l.manifest.Load().active().number, firstOffset}
	l, err := Open(fsys, dir, o)
	if err != nil {
		return nil, err
	}
	if _, err := l.Recover(end, nil); err != nil {
		return nil, errors.Join(err, l.Close(false))
	}
	return l, nil
}

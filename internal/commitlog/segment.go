package commitlog

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/weirmq/weir/internal/disk"
)

const (
	segmentMagic  = "weir.seg"
	segmentSuffix = ".seg"
	// firstOffset is the size of a segment's header, and so where its frames start.
	firstOffset = 56
)

func segmentName(number uint64) string { return fmt.Sprintf("%016d%s", number, segmentSuffix) }

func parseSegmentName(name string) (number uint64, ok bool) {
	number, err := strconv.ParseUint(strings.TrimSuffix(name, segmentSuffix), 10, 64)
	return number, err == nil && name == segmentName(number)
}

// segmentID tells a segment from every other, even from one of the same number
// in a restored copy of the same store.
type segmentID struct {
	number uint64
	salt   uint64 // Random.
	side   bool
}

// segmentHeader lets a segment be read with no other file at hand.
type segmentHeader struct {
	store [16]byte
	segmentID
}

// encode lays the header out. The role is 0 for a main segment and 1 for a side one.
//
//	0          16         32       40     48     52       56
//	+----------+----------+--------+------+------+--------+
//	| preamble | store ID | number | salt | role | CRC32C |
//	+----------+----------+--------+------+------+--------+
func (h segmentHeader) encode() []byte {
	b := append(newPreamble(segmentMagic, FormatVersion), h.store[:]...)
	b = le.AppendUint64(b, h.number)
	b = le.AppendUint64(b, h.salt)
	b = le.AppendUint32(b, uint32(encodeBool(h.side)))
	return appendChecksum(b)
}

func decodeSegmentHeader(b []byte) (segmentHeader, bool) {
	if len(b) < firstOffset || decodeVersion(b, segmentMagic) != FormatVersion ||
		!endsInChecksum(b[:firstOffset]) || le.Uint32(b[48:]) > 1 {
		return segmentHeader{}, false
	}
	return segmentHeader{
		store:     [16]byte(b[16:32]),
		segmentID: segmentID{number: le.Uint64(b[32:]), salt: le.Uint64(b[40:]), side: b[48] == 1},
	}, true
}

func encodeBool(v bool) byte {
	if v {
		return 1
	}
	return 0
}

// segmentFile is what a glance at a file shows.
type segmentFile struct {
	header    segmentHeader
	hasHeader bool
	hasFrames bool
	size      int64
}

func inspectSegment(fsys disk.FS, path string) (segmentFile, error) {
	file, err := fsys.Open(path, disk.Read)
	if err != nil {
		return segmentFile{}, err
	}
	defer func() { _ = file.Close() }()

	b := make([]byte, firstOffset+HeaderBytes)
	if _, err := file.ReadAt(b, 0); err != nil && !errors.Is(err, io.EOF) {
		return segmentFile{}, err
	}
	if err := refuseNewer(path, b, segmentMagic); err != nil {
		return segmentFile{}, err
	}
	var s segmentFile
	if s.header, s.hasHeader = decodeSegmentHeader(b); s.hasHeader {
		_, s.hasFrames = decodeFrameHeader(b[firstOffset:], s.header.segmentID, firstOffset)
	}
	s.size, err = file.Size()
	return s, err
}

// segmentWriter is a segment that is open for appending.
type segmentWriter struct {
	segmentID
	file   disk.File
	size   int64 // Bytes allocated.
	end    int64 // Where the next frame goes.
	synced int64
	primed int64 // The blocks up to here have been written to.
}

func (w *segmentWriter) append(f *Frame) error {
	f.encodeHeader(w.segmentID, w.end, w.synced)
	if _, err := w.file.WriteAt(f.Buf, w.end); err != nil {
		return err
	}
	f.At = Position{w.number, w.end}
	w.end += int64(len(f.Buf))
	return nil
}

func (w *segmentWriter) sync() error {
	if w.synced == w.end {
		return nil
	}
	if err := w.prime(); err != nil {
		return err
	}
	if err := w.file.Sync(); err != nil {
		return err
	}
	w.synced = w.end
	return nil
}

// Syncs of under primeBelow bytes are primed for, this much at a time.
const primeBelow, minPrime, maxPrime = 48 << 10, 64 << 10, 512 << 10

var primer [maxPrime]byte

// prime writes zeros ahead of small syncs. The first sync of a preallocated block
// must also record that it is in use, which doubles its time; this way many blocks
// share that cost. Large syncs do not notice it, and would pay for every byte twice.
func (w *segmentWriter) prime() error {
	pending, from := w.end-w.synced, max(w.primed, w.end)
	n := min(max(32*pending, minPrime), maxPrime, w.size/16, w.size-from)
	if pending >= primeBelow || w.end+pending <= w.primed || n <= 0 {
		return nil
	}
	w.primed = from + n
	_, err := w.file.WriteAt(primer[:n], from)
	return err
}

// distrustCache makes later reads of file show only what is durable. A sync
// alone would not: after a failed one, Linux keeps the pages and calls them clean.
func distrustCache(file disk.File) error {
	if err := file.Sync(); err != nil {
		return err
	}
	file.DropCache()
	return nil
}

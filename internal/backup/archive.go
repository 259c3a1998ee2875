// Package backup is the format of a backup, and the two ends of it: reading one
// out of a live broker, and making a data directory of one.
//
// A backup is a stream, written and read once from start to end:
//
//	"weir.bak" | version, 1 byte | chunks
//	chunk:  kind, 1 byte | length, 4 bytes | body | CRC32C, 4 bytes
//
// Each checksum is seeded with the one before, so no chunk can be dropped,
// repeated or moved. A backup holds no file names. Restoring makes them from
// segment numbers, so nothing in one can lead outside the directory.
package backup

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/weirmq/weir/internal/api"
)

const (
	magic   = "weir.bak"
	version = 1

	headBytes = 5
	// chunkBytes is the size at which a chunk is full. maxChunkBytes leaves room for a last row of the index.
	chunkBytes, maxChunkBytes = 1 << 20, 4 << 20
)

// kind says what a chunk holds. They come in this order, in varints.
type kind byte

const (
	kindLog     kind = iota + 1 // Store ID, next segment number, trimmed position, bytes of frames in all.
	kindSegment                 // Number, salt, role, end. Its frames follow.
	kindFrames                  // The next bytes of that segment.
	kindRows                    // Keys and values of the index.
	kindEnd
	kindHeld // In the place of kindSegment and its frames, in a copy for a node that has them.
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// encoder writes chunks.
type encoder struct{ crc uint32 }

func (e *encoder) append(buf []byte, k kind, body []byte) []byte {
	start := len(buf)
	buf = append(binary.LittleEndian.AppendUint32(append(buf, byte(k)), uint32(len(body))), body...)
	e.crc = crc32.Update(e.crc, castagnoli, buf[start:])
	return binary.LittleEndian.AppendUint32(buf, e.crc)
}

// decoder reads chunks.
type decoder struct {
	r      *bufio.Reader
	crc    uint32
	offset int64 // Of the chunk after this one.
	start  int64 // Of this one.
	kind   kind
	body   []byte // What has not been taken of it.
	buf    []byte
}

func newDecoder(r io.Reader) (*decoder, error) {
	d := &decoder{r: bufio.NewReader(r), offset: int64(len(magic)) + 1}
	head, err := d.r.Peek(len(magic) + 1)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case err != nil || string(head[:len(magic)]) != magic:
		return nil, fmt.Errorf("%w: this is not a weir backup", api.ErrInvalid)
	case head[len(magic)] != version:
		return nil, fmt.Errorf("%w: the backup has format version %d, and this release reads %d (upgrade weir)", api.ErrInvalid, head[len(magic)], version)
	}
	_, err = d.r.Discard(len(head))
	return d, err
}

func (d *decoder) damaged(problem string) error {
	return fmt.Errorf("%w: the backup %s at byte %d", api.ErrCorrupt, problem, d.start)
}

// next moves on to the next chunk, and verifies it.
func (d *decoder) next() error {
	d.start, d.buf = d.offset, d.buf[:0]
	if err := d.fill(headBytes); err != nil {
		return err
	}
	n := binary.LittleEndian.Uint32(d.buf[1:])
	if n > maxChunkBytes {
		return d.damaged("is damaged")
	}
	if err := d.fill(int(n) + crc32.Size); err != nil {
		return err
	}
	end := headBytes + int(n)
	if d.crc = crc32.Update(d.crc, castagnoli, d.buf[:end]); d.crc != binary.LittleEndian.Uint32(d.buf[end:]) {
		return d.damaged("is damaged")
	}
	d.kind, d.body, d.offset = kind(d.buf[0]), d.buf[headBytes:end], d.offset+int64(len(d.buf))
	return nil
}

func (d *decoder) fill(n int) error {
	have := len(d.buf)
	d.buf = slices.Grow(d.buf, n)[:have+n]
	_, err := io.ReadFull(d.r, d.buf[have:])
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return d.damaged("is cut short")
	}
	return err
}

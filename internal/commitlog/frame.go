package commitlog

import (
	"cmp"
	"fmt"
	"hash/crc32"

	"github.com/weirmq/weir/internal/api"
)

const (
	// HeaderBytes is the size of a frame's header.
	HeaderBytes = 48
	// MaxPayloadBytes is the most that one frame can carry.
	MaxPayloadBytes = 256 << 20
)

// Kind says what a frame's payload is.
type Kind uint8

// The kinds of frame.
const (
	Commands Kind = 1 // A group of commands.
	Empty    Kind = 2 // Takes up an index and changes nothing.
	Members  Kind = 4 // Commands, of which the first changes a cluster's members.
	Moved    Kind = 5 // Live data copied out of an old segment.
)

func (k Kind) known() bool { return k == Commands || k == Empty || k == Members || k == Moved }

// Position is a place in the log.
type Position struct {
	Segment uint64
	Offset  int64
}

// Before reports whether p comes before q.
func (p Position) Before(q Position) bool {
	return cmp.Or(cmp.Compare(p.Segment, q.Segment), cmp.Compare(p.Offset, q.Offset)) < 0
}

// Frame is the unit of writing: after a crash it is whole or it is absent.
type Frame struct {
	Kind        Kind
	Term, Index uint64
	// Unsure is how many entries, counting back from this one, were not known to be
	// committed when it was written. A later frame may replace those. On a single node it is 0.
	Unsure uint32
	Buf    []byte   // HeaderBytes of room, which Append fills in, then the payload.
	At     Position // Where the frame starts. Its payload is at At.Offset+HeaderBytes.
}

// maxUnsure stands for any number from there up.
const maxUnsure = 1<<24 - 1

// SetCommitted sets Unsure from the last index that is known to be committed.
func (f *Frame) SetCommitted(index uint64) {
	f.Unsure = uint32(min(f.Index-min(index, f.Index), maxUnsure))
}

// Payload returns the part of Buf after the header.
func (f *Frame) Payload() []byte { return f.Buf[HeaderBytes:] }

// End returns the position just past the frame.
func (f *Frame) End() Position { return Position{f.At.Segment, f.At.Offset + int64(len(f.Buf))} }

func (f *Frame) validate() error {
	switch n := len(f.Buf) - HeaderBytes; {
	case n < 0:
		return fmt.Errorf("%w: a frame of %d bytes has no room for its header of %d", api.ErrInvalid, len(f.Buf), HeaderBytes)
	case n > MaxPayloadBytes:
		return fmt.Errorf("%w: a frame's payload is %d bytes, and the limit is %d", api.ErrTooLarge, n, MaxPayloadBytes)
	case !f.Kind.known():
		return fmt.Errorf("%w: unknown frame kind %d", api.ErrInvalid, f.Kind)
	}
	return nil
}

// encodeHeader fills in the header of a frame that is to be written at offset
// in segment s, of which the first synced bytes are durable.
//
//	0      8      16      24       32       36     37       40        44       48
//	+------+------+-------+--------+--------+------+--------+---------+--------+---------+
//	| salt | term | index | synced | length | kind | unsure | payload | header | payload |
//	|      |      |       |        |        |      |        | CRC32C  | CRC32C |         |
//	+------+------+-------+--------+--------+------+--------+---------+--------+---------+
//
// The header has its own checksum, so its length can be trusted before the
// payload is read. Both checksums are seeded with the position, so a frame is
// valid nowhere else. The salt marks where frames start for a search past
// damage, and as publishers cannot know it, no payload can pass for a frame.
func (f *Frame) encodeHeader(s segmentID, offset, synced int64) {
	h, seed := f.Buf[:HeaderBytes], s.seed(offset)
	le.PutUint64(h[0:], s.salt)
	le.PutUint64(h[8:], f.Term)
	le.PutUint64(h[16:], f.Index)
	le.PutUint64(h[24:], uint64(synced))
	le.PutUint32(h[32:], uint32(len(f.Payload())))
	le.PutUint32(h[36:], uint32(f.Kind)|f.Unsure<<8)
	le.PutUint32(h[40:], crc32.Update(seed, castagnoli, f.Payload()))
	le.PutUint32(h[44:], crc32.Update(seed, castagnoli, h[:44]))
}

// seed starts the checksums of the frame at offset.
func (s segmentID) seed(offset int64) uint32 {
	const spread = 0x9e3779b1 // Keeps neighbouring segments' seeds far apart.
	return uint32(s.number)*spread + uint32(offset) + uint32(offset>>32)
}

// frameHeader is a header whose checksum has been verified.
type frameHeader struct {
	kind        Kind
	unsure      uint32
	term, index uint64
	at          Position
	synced      int64
	frameBytes  int64 // Header and payload.
	seed, crc   uint32
}

// decodeFrameHeader reports whether b starts with a header written at offset in s.
func decodeFrameHeader(b []byte, s segmentID, offset int64) (frameHeader, bool) {
	seed := s.seed(offset)
	if len(b) < HeaderBytes || le.Uint64(b) != s.salt || le.Uint32(b[44:]) != crc32.Update(seed, castagnoli, b[:44]) {
		return frameHeader{}, false
	}
	synced, length := le.Uint64(b[24:]), le.Uint32(b[32:])
	if synced > uint64(offset) || length > MaxPayloadBytes {
		return frameHeader{}, false
	}
	return frameHeader{
		kind:       Kind(b[36]),
		unsure:     le.Uint32(b[36:]) >> 8,
		term:       le.Uint64(b[8:]),
		index:      le.Uint64(b[16:]),
		at:         Position{s.number, offset},
		synced:     int64(synced),
		frameBytes: HeaderBytes + int64(length),
		seed:       seed,
		crc:        le.Uint32(b[40:]),
	}, true
}

// frame reports whether buf is the whole of the frame that h heads, undamaged.
func (h *frameHeader) frame(buf []byte) (Frame, bool) {
	if int64(len(buf)) != h.frameBytes || crc32.Update(h.seed, castagnoli, buf[HeaderBytes:]) != h.crc {
		return Frame{}, false
	}
	return Frame{Kind: h.kind, Term: h.term, Index: h.index, Unsure: h.unsure, Buf: buf, At: h.at}, true
}

package commitlog

import (
	"bytes"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"testing"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/disk"
)

var (
	sampleID       = segmentID{number: 7, salt: 0x0123456789abcdef}
	sampleStore    = [16]byte([]byte("0123456789abcdef"))
	sampleManifest = manifest{store: sampleStore, generation: 9, next: 9, trimmed: Position{3, 4000}, clean: true, entries: []entry{
		{segmentID: sampleID, state: active, synced: 100, size: 4096},
		{segmentID: segmentID{number: 8, salt: 1, side: true}, state: draft},
	}}
)

func sampleFrame() []byte {
	f := Frame{Kind: Commands, Term: 2, Index: 3, Buf: append(make([]byte, HeaderBytes), "weir"...)}
	f.encodeHeader(sampleID, 1000, 900)
	return f.Buf
}

// A change here needs a new FormatVersion.
func TestFormatIsStable(t *testing.T) {
	for _, c := range []struct {
		name string
		got  []byte
		want string
	}{
		{"frame", sampleFrame(), "" +
			"efcdab8967452301020000000000000003000000000000008403000000000000" +
			"04000000010000005b8219f095486c9e77656972"},
		{"segment header", segmentHeader{sampleStore, sampleID}.encode(), "" +
			"776569722e736567010000003d7d51e630313233343536373839616263646566" +
			"0700000000000000efcdab8967452301000000005870589a"},
		{"manifest", sampleManifest.encode(minSlotBytes), "" +
			"776569722e6c6f67010000009d72489230313233343536373839616263646566" +
			"090000000000000009000000000000000300000000000000a00f000000000000" +
			"001000000000000001000000020000000700000000000000efcdab8967452301" +
			"6400000000000000001000000000000000020800000000000000010000000000" +
			"000000000000000000000000000000000000010133e5213c"},
	} {
		if got := hex.EncodeToString(c.got); got != c.want {
			t.Errorf("%s: got %s", c.name, got)
		}
	}
}

// The targets below mend checksums, or the fuzzer would never get past them.

func FuzzFrame(f *testing.F) {
	f.Add(sampleFrame(), int64(1000))
	f.Fuzz(func(t *testing.T, b []byte, offset int64) {
		if b = bytes.Clone(b); len(b) >= HeaderBytes {
			le.PutUint32(b[44:], crc32.Update(sampleID.seed(offset), castagnoli, b[:44]))
		}
		h, ok := decodeFrameHeader(b, sampleID, offset)
		if !ok {
			return
		}
		if h.frameBytes < HeaderBytes || h.frameBytes > HeaderBytes+MaxPayloadBytes {
			t.Fatalf("accepted a length of %d", h.frameBytes)
		}
		if frame, ok := h.frame(bytes.Clone(b)); ok {
			if frame.encodeHeader(sampleID, offset, h.synced); !bytes.Equal(frame.Buf, b) {
				t.Fatalf("%x encodes back as %x", b, frame.Buf)
			}
		}
	})
}

func FuzzSegmentHeader(f *testing.F) {
	f.Add(segmentHeader{sampleStore, sampleID}.encode()[:firstOffset-checksumBytes])
	f.Fuzz(func(t *testing.T, b []byte) {
		b = appendChecksum(bytes.Clone(b))
		if h, ok := decodeSegmentHeader(b); ok && !bytes.HasPrefix(b, h.encode()) {
			t.Fatalf("%x encodes back as %x", b, h.encode())
		}
	})
}

func FuzzManifest(f *testing.F) {
	size := sampleManifest.encodedBytes()
	f.Add(sampleManifest.encode(size)[:size-checksumBytes])
	f.Fuzz(func(t *testing.T, b []byte) {
		b = appendChecksum(bytes.Clone(b))
		if m := decodeManifest(b); m != nil && !bytes.HasPrefix(b, m.encode(int64(len(b)))) {
			t.Fatalf("%x encodes back as %x", b, m.encode(int64(len(b))))
		}
	})
}

// FuzzRecover overwrites part of the active segment of a log that was killed.
func FuzzRecover(f *testing.F) {
	original := disk.NewMem(roomyDisk)
	frames := open(f, original).write(f, 10, 0, 300, 10)
	f.Add([]byte{0xff}, uint16(100))
	f.Add(frames[0].Buf, uint16(frames[3].End().Offset))
	f.Fuzz(func(t *testing.T, junk []byte, offset uint16) {
		mem := original.Clone()
		editFile(t, mem, pathOf(1), func(b []byte) []byte {
			copy(b[int(offset)%len(b):], junk)
			return b
		})
		l, err := tryOpen(mem, testDir, smallSegments, Position{})
		if errors.Is(err, api.ErrCorrupt) || errors.Is(err, ErrNewerFormat) {
			return
		}
		check(t, err)
		wantFrames(t, l.visited, frames[:min(len(frames), len(l.visited))])
		check(t, l.Close(true))
	})
}

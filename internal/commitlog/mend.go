package commitlog

import (
	"bytes"
	"hash/crc32"

	"github.com/weirmq/weir/internal/disk"
)

// flippedBit looks for one bit whose turning would make a frame of the bytes at
// offset. It returns the bit's place in the file and the frame's size, or zeros.
func (s *scanner) flippedBit(offset int64, plausible func([]byte) bool) (bit, frameBytes int64, err error) {
	b, err := s.peek(offset, HeaderBytes)
	if err != nil || len(b) < HeaderBytes {
		return 0, 0, err
	}
	b = bytes.Clone(b)
	h, ok := decodeFrameHeader(b, s.segmentID, offset)
	for bit = -1; !ok && bit+1 < 8*HeaderBytes; {
		bit++
		flip(b, bit)
		h, ok = decodeFrameHeader(b, s.segmentID, offset)
		flip(b, bit)
	}
	if !ok || h.frameBytes > s.limit-offset {
		return 0, 0, nil
	}
	if b, err = s.peek(offset, h.frameBytes); err != nil {
		return 0, 0, err
	}
	payload := b[HeaderBytes:]
	syndrome := crc32.Update(h.seed, castagnoli, payload) ^ h.crc
	if bit >= 0 {
		ok = syndrome == 0
	} else if bit, ok = locateBit(syndrome, len(payload)); ok {
		flip(payload, bit)
		ok = plausible(payload)
		flip(payload, bit)
		bit += 8 * HeaderBytes
	}
	if !ok {
		return 0, 0, nil
	}
	return 8*offset + bit, h.frameBytes, nil
}

func flip(b []byte, bit int64) { b[bit/8] ^= 1 << (bit % 8) }

// locateBit finds which one bit of n bytes changes their CRC32C by syndrome. In
// a frame of any size that we write, each bit changes it differently.
func locateBit(syndrome uint32, n int) (bit int64, ok bool) {
	change := uint32(1)
	for bit = 8*int64(n) - 1; bit >= 0; bit-- {
		if change = change>>1 ^ crc32.Castagnoli*(change&1); change == syndrome {
			return bit, true
		}
	}
	return 0, false
}

// mendedFile reads a segment with its flipped bits turned back, and with zeros
// for the blocks that the disk refuses.
type mendedFile struct {
	disk.File
	segment *found
}

func (f mendedFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	if unreadable(err) {
		n, err = f.readBlocks(p, offset)
	}
	for _, bit := range f.segment.flips {
		if bit -= 8 * offset; bit >= 0 && bit/8 < int64(n) {
			flip(p, bit)
		}
	}
	return n, err
}

func (f mendedFile) readBlocks(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		at := offset + int64(n)
		block := p[n:min(len(p), n+int(blockBytes-at%blockBytes))]
		if got, err := f.File.ReadAt(block, at); unreadable(err) {
			clear(block)
		} else if got < len(block) {
			return n + got, err
		}
		n += len(block)
	}
	return n, nil
}

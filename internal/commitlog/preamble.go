package commitlog

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

// FormatVersion is the version of the files that this package reads and writes.
const FormatVersion = 1

const (
	checksumBytes = 4
	preambleBytes = 16
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// appendChecksum appends the CRC32C of b.
func appendChecksum(b []byte) []byte {
	return le.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

// endsInChecksum reports whether b ends in the CRC32C of the rest of it.
func endsInChecksum(b []byte) bool {
	n := len(b) - checksumBytes
	return n >= 0 && le.Uint32(b[n:]) == crc32.Checksum(b[:n], castagnoli)
}

// newPreamble returns the start of a manifest or segment, which no version may
// change. It has a checksum of its own so that a flipped bit is not taken for a
// newer format. All integers in all files are little-endian.
//
//	0       8         12       16
//	+-------+---------+--------+
//	| magic | version | CRC32C |
//	+-------+---------+--------+
func newPreamble(magic string, version uint32) []byte {
	return appendChecksum(le.AppendUint32([]byte(magic), version))
}

// decodeVersion returns the version in b's preamble, or zero if it has none.
func decodeVersion(b []byte, magic string) uint32 {
	if len(b) < preambleBytes || string(b[:8]) != magic || !endsInChecksum(b[:preambleBytes]) {
		return 0
	}
	return le.Uint32(b[8:])
}

// refuseNewer returns an error if b starts with the preamble of a later format.
func refuseNewer(path string, b []byte, magic string) error {
	if v := decodeVersion(b, magic); v > FormatVersion {
		return newerFormat(path, fmt.Sprintf("format version %d", v))
	}
	return nil
}

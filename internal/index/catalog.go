package index

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// The catalog is the one file that says which tables make up the store. It is
// replaced atomically, so it is never torn and any flaw in it is damage:
//
//	"weir-idx" | version, 4 bytes | Pebble's MANIFEST | CRC32C of all before, 4 bytes
//
// Pebble on its own would take a damaged or shortened MANIFEST for a torn one,
// go back in time without a word, and delete the newer tables.
const (
	catalogName    = "CATALOG"
	catalogMagic   = "weir-idx"
	catalogVersion = 1

	catalogHeadBytes = len(catalogMagic) + 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func encodeCatalog(manifest []byte) []byte {
	b := make([]byte, 0, catalogHeadBytes+len(manifest)+crc32.Size)
	b = binary.LittleEndian.AppendUint32(append(b, catalogMagic...), catalogVersion)
	b = append(b, manifest...)
	return binary.LittleEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

func decodeCatalog(path string, b []byte) (manifest []byte, err error) {
	end := len(b) - crc32.Size
	if end <= catalogHeadBytes || !bytes.HasPrefix(b, []byte(catalogMagic)) {
		return nil, corrupt(path, errors.New("not a catalog"))
	}
	if crc32.Checksum(b[:end], castagnoli) != binary.LittleEndian.Uint32(b[end:]) {
		return nil, corrupt(path, errors.New("checksum mismatch"))
	}
	if v := binary.LittleEndian.Uint32(b[len(catalogMagic):]); v != catalogVersion {
		return nil, fmt.Errorf("%s has format version %d and this weir reads %d (use a newer weir): %w",
			path, v, catalogVersion, errors.ErrUnsupported)
	}
	return b[catalogHeadBytes:end], nil
}

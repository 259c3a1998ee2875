package datadir

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/disk"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// writeChecked durably replaces a small file with b and its checksum.
func writeChecked(fsys disk.FS, path string, b []byte) error {
	return disk.WriteFile(fsys, path, binary.LittleEndian.AppendUint32(b, crc32.Checksum(b, castagnoli)))
}

// readChecked decodes what lies between such a file's magic, which ends in a version, and its checksum.
func readChecked[T any](fsys disk.FS, path, magic string, decode func([]byte) (*T, bool)) (*T, error) {
	b, err := disk.ReadFile(fsys, path)
	if err != nil {
		return nil, err
	}
	if end := len(b) - crc32.Size; end >= 0 && crc32.Checksum(b[:end], castagnoli) == binary.LittleEndian.Uint32(b[end:]) {
		name, version := magic[:len(magic)-1], magic[len(magic)-1]
		switch body, ok := bytes.CutPrefix(b[:end], []byte(name)); {
		case !ok || len(body) == 0:
		case body[0] > version:
			return nil, fmt.Errorf("%w: %s was %w (upgrade weir)", api.ErrInvalid, path, commitlog.ErrNewerFormat)
		case body[0] == version:
			if value, ok := decode(body[1:]); ok {
				return value, nil
			}
		}
	}
	return nil, fmt.Errorf("%w: %s is damaged", api.ErrCorrupt, path)
}

package commitlog

import (
	"errors"
	"io"

	"github.com/weirmq/weir/internal/disk"
)

const (
	manifestName = "manifest"
	minSlotBytes = 4 << 10
	maxSlotBytes = 256 << 20 // Room for nearly eight million segments.
)

// manifestFile stores the manifest twice, in the two halves of one file.
//
// A change overwrites and syncs the first slot and then the second, so a power
// cut leaves one of them whole, and at rest either covers for damage to the
// other. Replacing the file at each change would be simpler, but takes free
// space, and a full disk is just when segments must be removed.
type manifestFile struct {
	fs        disk.FS
	path      string
	slotBytes int64
	// stale is the slot that read found damaged or behind, or -1.
	stale int
}

// read returns the newer of the two copies, and changes nothing.
func (f *manifestFile) read() (*manifest, error) {
	file, err := f.fs.Open(f.path, disk.ReadWrite)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()

	// A newer release's file is not even to be synced.
	if err := f.checkVersion(file); err != nil {
		return nil, err
	}
	if err := distrustCache(file); err != nil {
		return nil, err
	}
	return f.decode(file)
}

// peek is read for those who may not even sync.
func (f *manifestFile) peek() (*manifest, error) {
	file, err := f.fs.Open(f.path, disk.Read)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if err := f.checkVersion(file); err != nil {
		return nil, err
	}
	return f.decode(file)
}

func (f *manifestFile) checkVersion(file disk.File) error {
	preamble := make([]byte, preambleBytes)
	if _, err := file.ReadAt(preamble, 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return refuseNewer(f.path, preamble, manifestMagic)
}

func (f *manifestFile) decode(file disk.File) (*manifest, error) {
	size, err := file.Size()
	if err != nil {
		return nil, err
	}
	if size < 2*minSlotBytes || size > 2*maxSlotBytes {
		return nil, corrupt(f.path, "is %d bytes long, which no manifest is", size)
	}
	b := make([]byte, size)
	if _, err := file.ReadAt(b, 0); err != nil {
		return nil, err
	}
	f.slotBytes = size / 2
	return f.choose(b[:f.slotBytes], b[f.slotBytes:])
}

func (f *manifestFile) choose(firstSlot, secondSlot []byte) (*manifest, error) {
	if err := refuseNewer(f.path, secondSlot, manifestMagic); err != nil {
		return nil, err
	}
	switch first, second := decodeManifest(firstSlot), decodeManifest(secondSlot); {
	case first == nil && second == nil:
		return nil, corrupt(f.path, "is damaged, cut short or not a manifest")
	case first == nil || (second != nil && first.generation < second.generation):
		f.stale = 0
		return second, nil
	case second == nil || second.generation < first.generation:
		f.stale = 1
		return first, nil
	default:
		f.stale = -1
		return first, nil
	}
}

// mend makes both slots hold m, which read returned. Until then, overwriting
// the good slot would risk the only copy.
func (f *manifestFile) mend(m *manifest) error {
	if f.stale < 0 {
		return nil
	}
	return f.writeSlots(m, int64(f.stale))
}

// write stores m, which must fit.
func (f *manifestFile) write(m *manifest) error { return f.writeSlots(m, 0, 1) }

func (f *manifestFile) writeSlots(m *manifest, slots ...int64) error {
	file, err := f.fs.Open(f.path, disk.ReadWrite)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()

	b := m.encode(f.slotBytes)
	for _, slot := range slots {
		if _, err := file.WriteAt(b, slot*f.slotBytes); err != nil {
			return err
		}
		if err := file.Sync(); err != nil {
			return err
		}
	}
	return nil
}

// replace stores m in a new file with room for as many entries again.
func (f *manifestFile) replace(m *manifest) error {
	slotBytes := roundUp(2*m.encodedBytes(), minSlotBytes)
	b, encoded := make([]byte, 2*slotBytes), m.encode(slotBytes)
	copy(b, encoded)
	copy(b[slotBytes:], encoded)
	if err := disk.WriteFile(f.fs, f.path, b); err != nil {
		return err
	}
	f.slotBytes = slotBytes
	return nil
}

// unreplaced reports whether a failed replace left the old file in place.
func (f *manifestFile) unreplaced() bool {
	info, err := f.fs.Stat(f.path)
	return err == nil && info.Size == 2*f.slotBytes
}

func roundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }

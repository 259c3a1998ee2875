package commitlog

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/weirmq/weir/internal/disk"
)

// Glimpse is a log that another program may have open, as of one manifest.
type Glimpse struct {
	// Segments has the names of the files that hold its frames.
	Segments []string

	manifest *manifest
}

// Glance only reads. If it meets a change to the manifest, it may give api.ErrCorrupt.
func Glance(fsys disk.FS, dir string) (*Glimpse, error) {
	f := manifestFile{fs: fsys, path: filepath.Join(dir, manifestName)}
	m, err := f.peek()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, corrupt(f.path, "is missing")
	} else if err != nil {
		return nil, err
	}
	g := &Glimpse{manifest: m}
	for _, e := range m.entries {
		if e.live() {
			g.Segments = append(g.Segments, segmentName(e.number))
		}
	}
	return g, nil
}

// Save makes a log of a directory that has the Segments, and seals them all, so
// that it never writes to one. The log has every frame that was written before the
// Glance, and the other program may go on appending.
func (g *Glimpse) Save(fsys disk.FS, dir string) error {
	m := g.manifest
	layout := Layout{Store: m.store, Next: m.next, Trimmed: m.trimmed}
	for _, e := range m.entries {
		if e.state == active {
			var err error
			if e.synced, err = framesEnd(fsys, filepath.Join(dir, segmentName(e.number)), e); err != nil {
				return err
			}
		}
		if e.live() {
			layout.Segments = append(layout.Segments, Extent{e.number, e.salt, e.side, e.synced})
		}
	}
	log, err := Assemble(fsys, dir, layout)
	if err != nil {
		return err
	}
	return log.Close(true)
}

// framesEnd returns where the whole frames of a segment that was active end.
func framesEnd(fsys disk.FS, path string, e entry) (end int64, err error) {
	file, err := fsys.Open(path, disk.Read)
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	if end, err = scanGrowing(file, path, e); errors.Is(err, io.EOF) {
		return scanGrowing(file, path, e) // It was sealed and trimmed meanwhile, which happens once.
	}
	return end, err
}

func scanGrowing(file disk.File, path string, e entry) (end int64, err error) {
	size, err := file.Size()
	if err != nil {
		return 0, err
	}
	var s scanner
	s.reset(e.segmentID, file, size)
	for end = e.synced; end < size; {
		frame, ok, err := s.frame(end)
		if err != nil {
			return 0, err
		} else if !ok {
			break
		}
		end = frame.End().Offset
	}
	if synced, err := s.syncedPast(end, size); err != nil || synced == 0 {
		return end, err
	}
	// What is there has been synced. Unless it is damaged, it was written only just now.
	s.reset(e.segmentID, file, size)
	if _, ok, err := s.frame(end); err != nil || ok {
		return end, err
	}
	return 0, corrupt(path, "has a damaged frame at byte %d", end)
}

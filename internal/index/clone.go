package index

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"

	"github.com/cockroachdb/pebble/v2/sstable"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/disk"
)

// Clone copies the closed store in dir, of which it changes nothing, and opens
// the copy once every block of it has been verified. An absent store is an empty
// one. Damage gives api.ErrCorrupt, and Blame says where. progress hears of each
// file's bytes twice: once copied, and once verified.
func Clone(ctx context.Context, from disk.FS, dir string, to disk.FS, toDir string, progress func(done, total int64)) (*Store, error) {
	names, err := listFiles(from, dir)
	if err != nil {
		return nil, err
	}
	if err := disk.MkdirAll(to, toDir); err != nil {
		return nil, err
	}
	var done, total int64
	sizes := map[string]int64{}
	for _, name := range names {
		info, err := from.Stat(filepath.Join(dir, name))
		if err != nil {
			return nil, err
		}
		sizes[name], total = info.Size, total+2*info.Size
	}
	advance := func(name string) {
		done += sizes[name]
		progress(done, total)
	}
	for _, name := range names {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := copyFile(from, filepath.Join(dir, name), to, filepath.Join(toDir, name)); err != nil {
			return nil, err
		}
		advance(name)
	}
	s, err := Open(to, toDir, Options{})
	if err != nil {
		return nil, err
	}
	if s.fault.set(s.verify(ctx, advance)); s.Err() != nil {
		return nil, s.Close()
	}
	progress(total, total)
	return s, nil
}

// listFiles returns the names of the catalog and the tables.
func listFiles(fsys disk.FS, dir string) ([]string, error) {
	names, err := fsys.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return slices.DeleteFunc(names, func(name string) bool { return name != catalogName && !isTable(name) }), err
}

var fileName = regexp.MustCompile(`\b\d{6,}\` + tableSuffix + `|\b` + catalogName + `\b`)

// Blame returns the name of the store's file that an error is about, or "".
func Blame(err error) string { return fileName.FindString(err.Error()) }

func copyFile(from disk.FS, path string, to disk.FS, toPath string) error {
	in, err := from.Open(path, disk.Read)
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	size, err := in.Size()
	if err != nil {
		return err
	}
	out, err := to.Open(toPath, disk.Create)
	if err != nil {
		return err
	}
	if _, err = io.CopyN(io.NewOffsetWriter(out, 0), io.NewSectionReader(original{in, path}, 0, size), size); err == nil {
		err = out.Sync()
	}
	return errors.Join(err, out.Close())
}

// original counts a block that the disk refuses as damage.
type original struct {
	file disk.File
	path string
}

func (o original) ReadAt(p []byte, offset int64) (int, error) {
	n, err := o.file.ReadAt(p, offset)
	if errors.Is(err, syscall.EIO) {
		n, err = o.file.ReadAt(p, offset) // One failure does not prove a bad sector.
	}
	if errors.Is(err, syscall.EIO) {
		err = corrupt(o.path, err)
	}
	return n, err
}

// verify checks every block of every table in use. No scan would: it skips the filters.
func (s *Store) verify(ctx context.Context, verified func(name string)) error {
	levels, err := s.db.SSTables()
	if err != nil {
		return err
	}
	options := s.pebbleOptions(Options{})
	options.EnsureDefaults()
	for _, tables := range levels {
		for i := range tables {
			if err := ctx.Err(); err != nil {
				return err
			}
			name := tables[i].BackingSSTNum.String() + tableSuffix
			if err := s.verifyTable(ctx, name, options.MakeReaderOptions()); err != nil {
				return err
			}
			verified(name)
		}
	}
	return nil
}

func (s *Store) verifyTable(ctx context.Context, name string, options sstable.ReaderOptions) error {
	path := s.fs.path(name)
	defer s.fault.catch(path)
	file, err := s.fs.disk.Open(path, disk.Read)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // Open saw it, so a compaction has since replaced it.
	} else if err != nil {
		return err
	}
	t := &table{fs: s.fs, path: path, file: file}
	s.fs.open.Store(t, nil)
	defer func() { _ = t.Close() }()
	readable, err := sstable.NewSimpleReadable(t)
	if err != nil {
		return err
	}
	reader, err := sstable.NewReader(ctx, readable, options)
	if err == nil {
		err = errors.Join(reader.ValidateBlockChecksums(), reader.Close())
	}
	if err != nil && !errors.Is(err, api.ErrCorrupt) {
		err = corrupt(path, err) // Had the disk failed, that would be the fault already.
	}
	return err
}

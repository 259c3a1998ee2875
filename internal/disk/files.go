package disk

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"syscall"
)

// TempSuffix ends the name of the file that WriteFile fills before renaming
// it. A crash can leave one behind; the next WriteFile replaces it.
const TempSuffix = ".tmp"

// MkdirAll makes a directory and any missing parents, durably.
func MkdirAll(fsys FS, path string) error {
	path = filepath.Clean(path)
	parent := filepath.Join(path, "..")
	info, err := fsys.Stat(path)
	switch {
	case err == nil && !info.IsDir:
		return &fs.PathError{Op: "mkdir", Path: path, Err: syscall.ENOTDIR}
	case err == nil:
		// An earlier run may have crashed between making it and syncing its
		// parent, unless the parent is not ours to open.
		if err := fsys.SyncDir(parent); !errors.Is(err, fs.ErrPermission) {
			return err
		}
		return nil
	case !errors.Is(err, fs.ErrNotExist) || filepath.Dir(path) == path:
		return err
	}
	if err := MkdirAll(fsys, filepath.Dir(path)); err != nil {
		return err
	}
	if err := fsys.Mkdir(path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return fsys.SyncDir(parent)
}

// ReadFile returns the whole of a file.
func ReadFile(fsys FS, path string) ([]byte, error) {
	f, err := fsys.Open(path, Read)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	n, err := f.ReadAt(data, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return data[:n], nil
}

// WriteFile replaces a file durably. After an error or a crash the file holds
// either all of data or what it held before.
func WriteFile(fsys FS, path string, data []byte) error {
	return WriteVia(fsys, path+TempSuffix, path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// TempName returns a hidden name beside path that nobody else will use, for a
// directory in which others may write too.
func TempName(path string) string { return filepath.Join(filepath.Dir(path), ".weir-"+rand.Text()) }

// WriteVia is WriteFile for what write produces. It fills temp, which must be beside path, and renames it.
func WriteVia(fsys FS, temp, path string, write func(io.Writer) error) error {
	f, err := fsys.Open(temp, Create)
	if err != nil {
		return err
	}
	if err = write(io.NewOffsetWriter(f, 0)); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = fsys.Rename(temp, path)
	}
	if err != nil {
		_ = fsys.Remove(temp)
		return err
	}
	if err := fsys.SyncDir(filepath.Dir(path)); err != nil {
		return fmt.Errorf("%s is whole, but a power cut may undo it: %w", path, err)
	}
	return nil
}

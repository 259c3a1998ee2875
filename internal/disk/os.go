package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/gofrs/flock"
)

// OS is the machine's file system.
var OS FS = osFS{}

const (
	filePerm = 0o600
	dirPerm  = 0o700
)

type osFS struct{}

func (osFS) Open(path string, mode Mode) (File, error) {
	flag := os.O_RDONLY
	switch mode {
	case Read:
	case ReadWrite:
		flag = os.O_RDWR
	case Create:
		flag = os.O_RDWR | os.O_CREATE | os.O_TRUNC
	}
	f, err := os.OpenFile(path, flag, filePerm)
	if err != nil {
		return nil, classify(err)
	}
	return osFile{f}, nil
}

func (osFS) Remove(path string) error             { return classify(os.Remove(path)) }
func (osFS) Rename(oldPath, newPath string) error { return classify(os.Rename(oldPath, newPath)) }
func (osFS) Link(oldPath, newPath string) error   { return classify(os.Link(oldPath, newPath)) }
func (osFS) Mkdir(path string) error              { return classify(os.Mkdir(path, dirPerm)) }
func (osFS) SyncDir(path string) error            { return classify(syncDir(path)) }

func (osFS) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	return names, nil
}

func (osFS) Stat(path string) (Info, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return Info{}, err
	case info.IsDir():
		return Info{IsDir: true}, nil
	}
	return Info{Size: info.Size()}, nil
}

func (osFS) Lock(path string) (io.Closer, error) {
	lock := flock.New(path, flock.SetPermissions(filePerm))
	ok, err := lock.TryLock()
	switch {
	case err != nil:
		return nil, classify(err)
	case !ok:
		return nil, pathError("lock", path, ErrLocked)
	}
	return lock, nil
}

func (osFS) Space(path string) (Space, error) {
	s, err := space(path)
	return s, pathError("statfs", path, err)
}

type osFile struct{ *os.File }

func (f osFile) WriteAt(p []byte, off int64) (int, error) {
	n, err := f.File.WriteAt(p, off)
	return n, classify(err)
}

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f osFile) Close() error              { return classify(f.File.Close()) }
func (f osFile) Truncate(size int64) error { return classify(f.File.Truncate(size)) }
func (f osFile) Sync() error               { return classify(syncData(f.File)) }
func (f osFile) DropCache()                { dropCache(f.File) }

func (f osFile) Allocate(size int64) error {
	if size <= 0 {
		return nil
	}
	if err := reserve(f.File, size); !errors.Is(err, errors.ErrUnsupported) {
		return classify(err)
	}
	if have, err := f.Size(); err != nil || have >= size {
		return err
	}
	return f.Truncate(size)
}

// classify makes each of the system's ways to say "full" match ErrNoSpace.
func classify(err error) error {
	if err != nil && slices.ContainsFunc(fullErrors, func(full error) bool { return errors.Is(err, full) }) {
		return fmt.Errorf("%w (%w)", err, ErrNoSpace)
	}
	return err
}

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

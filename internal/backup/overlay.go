package backup

import (
	"io/fs"
	"path/filepath"
	"slices"
	"sync"

	"github.com/weirmq/weir/internal/disk"
)

// Overlay is a file system that also shows files borrowed from elsewhere. They are
// open only for reading, so nothing that is done through it can change one.
type Overlay struct {
	disk.FS

	mu       sync.Mutex
	borrowed map[string]disk.File // By the path at which each is shown.
	hidden   []disk.File          // Removed, and maybe still being read.
}

func newOverlay(fsys disk.FS) *Overlay { return &Overlay{FS: fsys, borrowed: map[string]disk.File{}} }

// borrow shows a file at a path, unless one is shown there. It must come before any other use.
func (o *Overlay) borrow(from, path string) error {
	if o.borrowed[path] != nil {
		return nil
	}
	file, err := o.FS.Open(from, disk.Read)
	if err == nil {
		o.borrowed[path] = file
	}
	return err
}

// keepOnly gives back every file but those at some paths. None may be in use.
func (o *Overlay) keepOnly(paths map[string]bool) {
	for path, file := range o.borrowed {
		if !paths[path] {
			_ = file.Close() // It was only read.
			delete(o.borrowed, path)
		}
	}
}

// Close gives back every borrowed file. None may be in use.
func (o *Overlay) Close() {
	o.keepOnly(nil)
	for _, file := range o.hidden {
		_ = file.Close() // It was only read.
	}
	o.hidden = nil
}

func (o *Overlay) find(path string) disk.File {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.borrowed[path]
}

// Open implements disk.FS.
func (o *Overlay) Open(path string, mode disk.Mode) (disk.File, error) {
	switch file := o.find(path); {
	case file == nil:
		return o.FS.Open(path, mode)
	case mode != disk.Read:
		return nil, &fs.PathError{Op: "open", Path: path, Err: fs.ErrPermission}
	default:
		return borrowedFile{file}, nil
	}
}

// Stat implements disk.FS.
func (o *Overlay) Stat(path string) (disk.Info, error) {
	file := o.find(path)
	if file == nil {
		return o.FS.Stat(path)
	}
	size, err := file.Size()
	return disk.Info{Size: size}, err
}

// Remove implements disk.FS.
func (o *Overlay) Remove(path string) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	file := o.borrowed[path]
	if file == nil {
		return o.FS.Remove(path)
	}
	o.hidden = append(o.hidden, file)
	delete(o.borrowed, path)
	return nil
}

// List implements disk.FS.
func (o *Overlay) List(dir string) ([]string, error) {
	names, err := o.FS.List(dir)
	o.mu.Lock()
	defer o.mu.Unlock()
	for path := range o.borrowed {
		if filepath.Dir(path) == filepath.Clean(dir) {
			names = append(names, filepath.Base(path))
		}
	}
	slices.Sort(names)
	return names, err
}

// borrowedFile leaves the file open, and its pages cached for its owner.
type borrowedFile struct{ disk.File }

func (borrowedFile) Close() error { return nil }
func (borrowedFile) DropCache()   {}

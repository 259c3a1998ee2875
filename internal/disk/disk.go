// Package disk is the file system as weir uses it: the real one, and one in
// memory that backs memory brokers and can lose power in tests.
package disk

import "io"

// FS is a file system. Errors match fs.ErrNotExist, fs.ErrExist, ErrNoSpace
// and ErrLocked where those are the cause.
//
// Creating, renaming or removing a name is durable only after SyncDir of its
// parent, and a file's bytes only after Sync.
type FS interface {
	Open(path string, mode Mode) (File, error)
	Remove(path string) error
	// Rename replaces newPath if it exists.
	Rename(oldPath, newPath string) error
	Link(oldPath, newPath string) error
	// Mkdir makes one directory, readable by its owner alone.
	Mkdir(path string) error
	SyncDir(path string) error
	// List returns the names in a directory, sorted.
	List(dir string) ([]string, error)
	Stat(path string) (Info, error)
	// Lock takes an exclusive lock on a file, which it creates if need be. It
	// does not wait, and also shuts out this process.
	Lock(path string) (io.Closer, error)
	// Space describes the volume that holds path.
	Space(path string) (Space, error)
}

// Mode says how a file is opened.
type Mode uint8

// The ways to open a file.
const (
	Read      Mode = iota // It must exist.
	ReadWrite             // It must exist.
	Create                // For reading and writing; replaces what was there.
)

// File is an open file. Reads may run concurrently with each other and with a write.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	// Allocate grows the file to size with zeros and, where the system can,
	// reserves the space.
	Allocate(size int64) error
	// Sync makes the file's bytes and length durable.
	Sync() error
	// DropCache asks the system to forget the file's clean cached pages.
	DropCache()
}

// Info describes a file or directory.
type Info struct {
	Size  int64
	IsDir bool
}

// Space is the size of a volume and how much of it this process may still use, in bytes.
type Space struct{ Total, Free int64 }

package disk

import (
	"io"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
)

// Mem is a file system in memory that knows what has been synced, and so what
// a power cut would leave. Relative paths start at its root.
//
// A removed file stops counting against capacity once it is closed, but holds
// its memory until SyncDir, because a power cut could bring it back.
type Mem struct {
	hook atomic.Pointer[func(Op) error]

	mu       sync.RWMutex
	root     *node
	capacity int64
	used     int64
	calls    uint64
}

// NewMem returns an empty file system whose files may total capacity bytes.
func NewMem(capacity int64) *Mem {
	return &Mem{root: newDir(), capacity: capacity}
}

// SetCapacity changes the capacity. While more than that is in use, no file can grow.
func (m *Mem) SetCapacity(capacity int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.capacity = capacity
}

// SetHook has hook called before every operation, on the caller's goroutine
// and with no lock held. Nil removes it.
//
// An error from the hook fails the operation, which then changes nothing,
// except that a write may store a prefix, Close still closes, DropCache still
// drops, and Sync behaves as on Linux: the unsynced bytes stay readable until
// DropCache, but no later Sync makes them durable unless they are written again.
//
// In a synctest bubble a hook should not sleep in OpClose. Pebble closes files
// while it holds a mutex, and virtual time stands still while others wait for it.
func (m *Mem) SetHook(hook func(Op) error) { m.hook.Store(&hook) }

func (m *Mem) callHook(op Op) error {
	if hook := m.hook.Load(); hook != nil && *hook != nil {
		return (*hook)(op)
	}
	return nil
}

// do runs the hook and then, if that allows, the operation under the lock.
func (m *Mem) do(op Op, run func() error) error {
	err := m.callHook(op)
	if err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.calls++
		err = run()
	}
	return op.wrap(err)
}

func (op Op) wrap(err error) error { return pathError(string(op.Kind), op.Path, err) }

// place is where a path leads.
type place struct {
	dir  *node // Nil for the root.
	name string
	node *node // Nil if the name is free.
}

func canonical(name string) string { return path.Clean("/" + filepath.ToSlash(name)) }

func (m *Mem) resolve(name string) (place, error) {
	at := place{node: m.root}
	for part := range strings.FieldsFuncSeq(canonical(name), func(r rune) bool { return r == '/' }) {
		switch {
		case at.node == nil:
			return place{}, fs.ErrNotExist
		case !at.node.isDir():
			return place{}, syscall.ENOTDIR
		}
		at = place{at.node, part, at.node.entries[part]}
	}
	return at, nil
}

func (m *Mem) existing(name string) (place, error) {
	at, err := m.resolve(name)
	if err == nil && at.node == nil {
		err = fs.ErrNotExist
	}
	return at, err
}

// bind points a name at n, or removes it if n is nil.
func (m *Mem) bind(at place, n *node) {
	if n != nil {
		n.refs++
	}
	if at.node != nil {
		m.release(at.node)
	}
	e := edit{m.calls, at.name, n}
	e.apply(at.dir.entries)
	at.dir.edits = append(at.dir.edits, e)
}

func (m *Mem) bindNew(name string, n *node) error {
	at, err := m.resolve(name)
	switch {
	case err != nil:
		return err
	case at.node != nil:
		return fs.ErrExist
	}
	m.bind(at, n)
	return nil
}

func (m *Mem) release(n *node) {
	if n.refs--; n.refs == 0 {
		m.used -= n.size
	}
}

func (m *Mem) free() int64 { return max(m.capacity-m.used, 0) }

func (m *Mem) resize(n *node, size int64) error {
	if size-n.size > m.free() {
		return ErrNoSpace
	}
	m.used += size - n.size
	n.resize(size)
	return nil
}

func (m *Mem) file(name string, create bool) (*node, error) {
	at, err := m.resolve(name)
	switch {
	case err != nil:
		return nil, err
	case at.node == nil && create:
		n := newFile()
		m.bind(at, n)
		return n, nil
	case at.node == nil:
		return nil, fs.ErrNotExist
	case at.node.isDir():
		return nil, syscall.EISDIR
	}
	return at.node, nil
}

// Open implements FS.
func (m *Mem) Open(path string, mode Mode) (File, error) {
	op := Op{OpOpen, path}
	if mode == Create {
		op.Kind = OpCreate
	}
	var f File
	err := m.do(op, func() error {
		n, err := m.file(path, mode == Create)
		if err != nil {
			return err
		}
		n.refs++
		f = &memFile{fs: m, path: path, writable: mode != Read, node: n}
		if mode == Create {
			return m.resize(n, 0)
		}
		return nil
	})
	return f, err
}

// Remove implements FS.
func (m *Mem) Remove(path string) error {
	return m.do(Op{OpRemove, path}, func() error {
		at, err := m.existing(path)
		switch {
		case err != nil:
			return err
		case at.dir == nil:
			return fs.ErrInvalid
		case len(at.node.entries) > 0:
			return syscall.ENOTEMPTY
		}
		m.bind(at, nil)
		return nil
	})
}

// Rename implements FS.
func (m *Mem) Rename(oldPath, newPath string) error {
	return m.do(Op{OpRename, newPath}, func() error {
		from, err := m.existing(oldPath)
		if err != nil {
			return err
		}
		to, err := m.resolve(newPath)
		switch {
		case err != nil:
			return err
		case to.node != nil && to.node.isDir():
			return fs.ErrExist
		case to.node == from.node:
			return nil
		case from.dir == nil || strings.HasPrefix(canonical(newPath), canonical(oldPath)+"/"):
			return fs.ErrInvalid
		case to.node != nil && from.node.isDir():
			return syscall.ENOTDIR
		}
		m.bind(to, from.node)
		m.bind(from, nil)
		return nil
	})
}

// Link implements FS.
func (m *Mem) Link(oldPath, newPath string) error {
	return m.do(Op{OpLink, newPath}, func() error {
		n, err := m.file(oldPath, false)
		if err != nil {
			return err
		}
		return m.bindNew(newPath, n)
	})
}

// Mkdir implements FS.
func (m *Mem) Mkdir(path string) error {
	return m.do(Op{OpMkdir, path}, func() error { return m.bindNew(path, newDir()) })
}

// inspect runs visit on the node at the operation's path.
func (m *Mem) inspect(op Op, wantDir bool, visit func(*node)) error {
	return m.do(op, func() error {
		at, err := m.existing(op.Path)
		switch {
		case err != nil:
			return err
		case wantDir && !at.node.isDir():
			return syscall.ENOTDIR
		}
		visit(at.node)
		return nil
	})
}

// SyncDir implements FS.
func (m *Mem) SyncDir(path string) error {
	return m.inspect(Op{OpSyncDir, path}, true, (*node).syncDir)
}

// List implements FS.
func (m *Mem) List(dir string) (names []string, err error) {
	err = m.inspect(Op{OpList, dir}, true, func(n *node) { names = slices.Sorted(maps.Keys(n.entries)) })
	return names, err
}

// Stat implements FS.
func (m *Mem) Stat(path string) (info Info, err error) {
	err = m.inspect(Op{OpStat, path}, false, func(n *node) { info = Info{Size: n.size, IsDir: n.isDir()} })
	return info, err
}

// Space implements FS.
func (m *Mem) Space(path string) (space Space, err error) {
	err = m.inspect(Op{OpSpace, path}, false, func(*node) { space = Space{Total: m.capacity, Free: m.free()} })
	return space, err
}

// Lock implements FS.
func (m *Mem) Lock(path string) (lock io.Closer, err error) {
	err = m.do(Op{OpLock, path}, func() error {
		n, err := m.file(path, true)
		switch {
		case err != nil:
			return err
		case n.locked:
			return ErrLocked
		}
		n.locked = true
		n.refs++
		lock = &memFile{fs: m, path: path, holdsLock: true, node: n}
		return nil
	})
	return lock, err
}

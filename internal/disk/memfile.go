package disk

import (
	"io"
	"io/fs"
)

// memFile is an open file of a Mem.
type memFile struct {
	fs        *Mem
	path      string
	writable  bool
	holdsLock bool
	node      *node // Nil once closed. Guarded by fs.mu.
}

// check says whether the file can take an operation at an offset.
func (f *memFile) check(write bool, off int64) error {
	switch {
	case f.node == nil:
		return fs.ErrClosed
	case write && !f.writable:
		return fs.ErrPermission
	case off < 0:
		return fs.ErrInvalid
	}
	return nil
}

// do runs the hook and then the operation under the lock. Some operations have
// an effect even when the hook fails them, so run is given its verdict.
func (f *memFile) do(kind Kind, off int64, run func(fault error) error) error {
	op := Op{kind, f.path}
	fault := f.fs.callHook(op)
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if err := f.check(kind.Mutates() && kind != OpSync, off); err != nil {
		return op.wrap(err)
	}
	return op.wrap(run(fault))
}

func (f *memFile) ReadAt(p []byte, off int64) (int, error) {
	op := Op{OpRead, f.path}
	if err := f.fs.callHook(op); err != nil {
		return 0, op.wrap(err)
	}
	f.fs.mu.RLock()
	defer f.fs.mu.RUnlock()
	if err := f.check(false, off); err != nil {
		return 0, op.wrap(err)
	}
	n := int(min(int64(len(p)), max(f.node.size-off, 0)))
	f.node.data.read(p[:n], off)
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *memFile) WriteAt(p []byte, off int64) (n int, err error) {
	err = f.do(OpWrite, off, func(fault error) error {
		n = len(p)
		if fault != nil && n > 0 {
			n = int(mix(uint64(off), uint64(n)) % uint64(n))
		}
		size := f.node.size
		if room := max(size+min(f.fs.free(), never-size)-off, 0); int64(n) > room {
			n = int(room)
			if fault == nil {
				fault = ErrNoSpace
			}
		}
		f.node.write(p[:n], off)
		f.fs.used += f.node.size - size
		return fault
	})
	return n, err
}

func (f *memFile) Size() (size int64, err error) {
	err = f.do(OpSize, 0, func(fault error) error {
		if fault == nil {
			size = f.node.size
		}
		return fault
	})
	return size, err
}

func (f *memFile) Truncate(size int64) error {
	return f.do(OpTruncate, size, func(fault error) error {
		if fault != nil {
			return fault
		}
		return f.fs.resize(f.node, size)
	})
}

func (f *memFile) Allocate(size int64) error {
	return f.do(OpAllocate, 0, func(fault error) error {
		if fault != nil {
			return fault
		}
		return f.fs.resize(f.node, max(size, f.node.size))
	})
}

func (f *memFile) Sync() error {
	return f.do(OpSync, 0, func(fault error) error {
		if fault != nil {
			f.node.failSync()
		} else {
			f.node.sync()
		}
		return fault
	})
}

func (f *memFile) DropCache() {
	_ = f.do(OpDropCache, 0, func(error) error {
		f.node.dropCache()
		return nil
	})
}

func (f *memFile) Close() error {
	return f.do(OpClose, 0, func(fault error) error {
		if f.holdsLock {
			f.node.locked = false
		}
		f.fs.release(f.node)
		f.node = nil
		return fault
	})
}

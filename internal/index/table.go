package index

import (
	"errors"
	"io/fs"
	"runtime"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/weirmq/weir/internal/disk"
)

// table is one of Pebble's sorted files, which is written once and then only read.
type table struct {
	fs   *guardFS
	path string
	file disk.File
	end  int64 // Where the next Write goes.
}

func (g *guardFS) openTable(name string, mode disk.Mode) (vfs.File, error) {
	t := &table{fs: g, path: g.path(name)}
	err := t.do(func() (err error) {
		t.file, err = g.disk.Open(t.path, mode)
		return err
	})
	if err != nil {
		return nil, err
	}
	g.open.Store(t, nil)
	return t, nil
}

// closeTables closes what Pebble has not: it forgets a table on some of its error paths.
func (g *guardFS) closeTables() {
	for t := range g.open.Range {
		_ = t.(*table).Close()
	}
}

func (t *table) do(call func() error) error { return t.fs.onTable(t.path, call) }

func (t *table) ReadAt(p []byte, off int64) (n int, err error) {
	err = t.do(func() error {
		n, err = t.file.ReadAt(p, off)
		return err
	})
	return n, err
}

const tableSyncBytes = 512 << 10

func (t *table) Write(p []byte) (n int, err error) {
	err = t.do(func() error {
		n, err = t.file.WriteAt(p, t.end)
		return err
	})
	before := t.end
	t.end += int64(n)
	// Tables are background work, and must not keep the log waiting: for a
	// processor, or for a disk that is busy with one long sync.
	runtime.Gosched()
	if err == nil && before/tableSyncBytes != t.end/tableSyncBytes {
		err = t.Sync()
	}
	return n, err
}

func (t *table) Stat() (vfs.FileInfo, error) {
	var info tableInfo
	err := t.do(func() (err error) {
		info.size, err = t.file.Size()
		return err
	})
	return info, err
}

func (t *table) Sync() error     { return t.do(t.file.Sync) }
func (t *table) SyncData() error { return t.Sync() }

func (t *table) Close() error {
	if _, open := t.fs.open.LoadAndDelete(t); open {
		t.fs.fault.set(t.file.Close())
	}
	return nil
}

func (*table) Read([]byte) (int, error)           { return 0, errors.ErrUnsupported }
func (*table) WriteAt([]byte, int64) (int, error) { return 0, errors.ErrUnsupported }
func (*table) SyncTo(int64) (bool, error)         { return false, nil }
func (*table) Preallocate(_, _ int64) error       { return nil }
func (*table) Prefetch(_, _ int64) error          { return nil }
func (*table) Fd() uintptr                        { return vfs.InvalidFd }

// tableInfo is what Pebble asks about a table: its size.
type tableInfo struct{ size int64 }

func (i tableInfo) Size() int64          { return i.size }
func (tableInfo) Name() string           { return "" }
func (tableInfo) Mode() fs.FileMode      { return 0 }
func (tableInfo) ModTime() time.Time     { return time.Time{} }
func (tableInfo) IsDir() bool            { return false }
func (tableInfo) Sys() any               { return nil }
func (tableInfo) DeviceID() vfs.DeviceID { return vfs.DeviceID{} }

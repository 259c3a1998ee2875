package index

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/weirmq/weir/internal/disk"
)

// Pebble's file names.
const (
	pebbleDir            = "" // It works in the root of a file system of its own.
	tableSuffix          = ".sst"
	manifestPrefix       = "MANIFEST-"
	manifestMarkerPrefix = "marker.manifest."
	formatMarkerPattern  = "marker.format-version.000001.%03d"

	// The name under which Pebble is shown the catalog's contents. Its first
	// manifest had this number, so no table does.
	loadedManifest = manifestPrefix + "000001"
)

const minPause = 10 * time.Millisecond

// guardFS is the file system that Pebble sees.
//
// Pebble survives an error on a table, but exits or panics at one on its
// other files. So only tables are real. The rest live in memory, where nothing
// fails, and whenever Pebble makes its manifest durable, that is saved as the
// catalog.
//
// After the first fault the disk is left alone, as if power had gone: calls on
// tables fail, and all others pretend to succeed.
type guardFS struct {
	vfs.FS // In memory.
	disk   disk.FS
	dir    string
	fault  *fault
	closed <-chan struct{}

	current   string      // The manifest that the marker points to. Pebble's manifest lock guards it.
	newTables atomic.Bool // Whether any was created since the directory was last synced.
	open      sync.Map    // The set of open tables.
}

func newGuardFS(fsys disk.FS, dir string, f *fault, closed <-chan struct{}) *guardFS {
	return &guardFS{FS: vfs.NewMem(), disk: fsys, dir: dir, fault: f, closed: closed}
}

// load turns the catalog into the files that Pebble expects to find.
func (g *guardFS) load() error {
	// A process that was killed may have left a catalog that is not durable yet.
	if err := g.disk.SyncDir(g.dir); err != nil {
		return err
	}
	files := map[string][]byte{fmt.Sprintf(formatMarkerPattern, uint64(pebbleFormat)): nil}
	path := g.path(catalogName)
	switch catalog, err := disk.ReadFile(g.disk, path); {
	case err == nil:
		files[manifestMarkerPrefix+"000001."+loadedManifest] = nil
		if files[loadedManifest], err = decodeCatalog(path, catalog); err != nil {
			return err
		}
	case errors.Is(err, fs.ErrNotExist):
		if tables, err := g.tables(); err != nil {
			return err
		} else if len(tables) > 0 {
			return corrupt(path, errors.New("missing"))
		}
	default:
		return err
	}
	for name, data := range files {
		f, err := g.FS.Create(name, vfs.WriteCategoryUnspecified)
		if err != nil {
			return err
		}
		_, err = f.Write(data)
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	return nil
}

// save writes the current manifest as the catalog.
func (g *guardFS) save() {
	g.quietly(func() error {
		// The catalog must not outlive the name of a table that it lists.
		if g.newTables.Swap(false) {
			if err := g.disk.SyncDir(g.dir); err != nil {
				return err
			}
		}
		f, err := g.FS.Open(g.current)
		if err != nil {
			return err
		}
		manifest, err := io.ReadAll(f)
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
		return disk.WriteFile(g.disk, g.path(catalogName), encodeCatalog(manifest))
	})
}

// quietly makes a change whose failure Pebble must not hear of.
func (g *guardFS) quietly(change func() error) {
	if g.fault.get() == nil {
		g.fault.set(change())
	}
}

// onTable makes a call whose failure Pebble can take.
func (g *guardFS) onTable(path string, call func() error) error {
	if err := g.fault.get(); err != nil {
		g.pause()
		return err
	}
	err := call()
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) {
		err = corrupt(path, err)
	}
	g.fault.set(err)
	return err
}

// pause slows Pebble's background jobs, which retry a failure at once and for
// ever. It grows with the age of the fault, so it is short for the only read
// of the store's own that can meet it: one that was already under way.
func (g *guardFS) pause() {
	time.Sleep(minPause)
	select {
	case <-time.After(g.fault.age()):
	case <-g.closed:
	}
}

func (g *guardFS) path(name string) string { return filepath.Join(g.dir, name) }

func isTable(name string) bool { return strings.HasSuffix(name, tableSuffix) }

func (g *guardFS) tables() ([]string, error) {
	names, err := g.disk.List(g.dir)
	return slices.DeleteFunc(names, func(name string) bool { return !isTable(name) }), err
}

func (g *guardFS) List(dir string) ([]string, error) {
	tables, err := g.tables()
	if err != nil {
		g.fault.set(err)
		return nil, err
	}
	others, err := g.FS.List(dir)
	return append(tables, others...), err
}

func (g *guardFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if isTable(name) {
		defer g.newTables.Store(true)
		return g.openTable(name, disk.Create)
	}
	f, err := g.FS.Create(name, category)
	switch {
	case err != nil:
		return nil, err
	case strings.HasPrefix(name, manifestPrefix):
		return manifestFile{f, g, name}, nil
	case strings.HasPrefix(name, manifestMarkerPrefix):
		g.current = name[strings.LastIndexByte(name, '.')+1:]
		g.save()
	}
	return f, nil
}

func (g *guardFS) Open(name string, opts ...vfs.OpenOption) (vfs.File, error) {
	if isTable(name) {
		return g.openTable(name, disk.Read)
	}
	return g.FS.Open(name, opts...)
}

func (g *guardFS) Stat(name string) (vfs.FileInfo, error) {
	if !isTable(name) {
		return g.FS.Stat(name)
	}
	var info disk.Info
	path := g.path(name)
	err := g.onTable(path, func() (err error) {
		info, err = g.disk.Stat(path)
		return err
	})
	return tableInfo{size: info.Size}, err
}

func (g *guardFS) Remove(name string) error {
	if !isTable(name) {
		return g.FS.Remove(name)
	}
	g.quietly(func() error { return g.disk.Remove(g.path(name)) })
	return nil
}

// manifestFile is a manifest that Pebble is writing.
type manifestFile struct {
	vfs.File
	fs   *guardFS
	name string
}

// Sync leaves a new manifest alone: it counts only once the marker points to it.
func (f manifestFile) Sync() error {
	if f.name == f.fs.current {
		f.fs.save()
	}
	return nil
}

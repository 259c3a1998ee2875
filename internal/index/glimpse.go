package index

import (
	"bytes"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/weirmq/weir/internal/disk"
)

// Glimpse is a store that another program may have open, as of one catalog.
type Glimpse struct {
	// Tables has the names of all that the catalog lists, and maybe of others. The
	// other program may delete those others at once, and the rest once it is not Current.
	Tables []string

	fs      disk.FS
	dir     string
	catalog []byte // Nil if there is none.
}

// Glance only reads. An absent store is an empty one.
func Glance(fsys disk.FS, dir string) (g *Glimpse, err error) {
	g = &Glimpse{fs: fsys, dir: dir}
	if g.catalog, err = g.readCatalog(); err != nil {
		return nil, err
	}
	names, err := listFiles(fsys, dir)
	for _, name := range names {
		if isTable(name) {
			g.Tables = append(g.Tables, name)
		}
	}
	return g, err
}

func (g *Glimpse) readCatalog() ([]byte, error) {
	b, err := disk.ReadFile(g.fs, filepath.Join(g.dir, catalogName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return b, err
}

// Current reports whether nothing newer has been made durable since the Glance.
func (g *Glimpse) Current() (bool, error) {
	b, err := g.readCatalog()
	return bytes.Equal(b, g.catalog), err
}

// Save makes a store of a directory that has the Tables.
func (g *Glimpse) Save(fsys disk.FS, dir string) error {
	if g.catalog == nil {
		return nil
	}
	return disk.WriteFile(fsys, filepath.Join(dir, catalogName), g.catalog)
}

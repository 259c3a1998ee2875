package sample

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"testing"

	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
)

// Save writes the data in a file system's Dir under a real directory.
func Save(t *testing.T, mem *disk.Mem, to string) {
	var save func(name string)
	save = func(name string) {
		if names, err := mem.List(name); err == nil {
			Must(t, os.MkdirAll(filepath.Join(to, name), 0o750))
			for _, child := range names {
				save(path.Join(name, child))
			}
		} else if base := path.Base(name); base != datadir.LockName && base != datadir.ReserveName {
			b, err := disk.ReadFile(mem, name)
			Must(t, errors.Join(err, os.WriteFile(filepath.Join(to, name), b, 0o600)))
		}
	}
	save(Dir)
}

// Load reads what Save wrote.
func Load(t *testing.T, from string) *disk.Mem {
	mem, files := disk.NewMem(64<<20), os.DirFS(from)
	Must(t, fs.WalkDir(files, Dir, func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return errors.Join(err, mem.Mkdir(name))
		}
		b, err := fs.ReadFile(files, name)
		return errors.Join(err, disk.WriteFile(mem, name, b))
	}))
	return mem
}

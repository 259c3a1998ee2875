// Package datadir is what a broker and the tools that check, repair and restore
// its data must agree on: the names in a data directory, the settings file, and
// how the index is tied to the log.
package datadir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/disk"
)

// The names in a data directory.
const (
	LockName     = "lock"
	LogName      = "log"
	IndexName    = "index"
	SettingsName = "settings"
	ReserveName  = "reserve"
	// NodeName is there only in the directory of a member of a cluster.
	NodeName = "node"
	// IncomingSuffix follows the names of a log, an index and settings that are being copied from another node.
	IncomingSuffix = ".incoming"
	// ControlName holds the socket of a program that runs a monitor. It is no part of the data.
	ControlName = "control"

	// While either of these exists, the directory is not whole and must not be opened.
	RepairMarker  = "repair.pending"
	RestoreMarker = "restore.pending"
)

// Has reports whether dir holds a name.
func Has(fsys disk.FS, dir, name string) (bool, error) {
	_, err := fsys.Stat(filepath.Join(dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// HasData reports whether a broker has ever opened dir.
func HasData(fsys disk.FS, dir string) (bool, error) {
	for _, name := range []string{LogName, IndexName, SettingsName} {
		if has, err := Has(fsys, dir, name); has || err != nil {
			return has, err
		}
	}
	return false, nil
}

// Lock shuts brokers and other tools out of dir.
func Lock(fsys disk.FS, dir string) (io.Closer, error) {
	lock, err := fsys.Lock(filepath.Join(dir, LockName))
	if errors.Is(err, disk.ErrLocked) {
		return nil, fmt.Errorf("%w: %s is open in another program, or elsewhere in this one; close it there first", api.ErrLocked, dir)
	}
	return lock, err
}

// RemoveAll removes a file, or a directory with all it holds, if there is one.
func RemoveAll(fsys disk.FS, path string) error {
	info, err := fsys.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var names []string
	if err == nil && info.IsDir {
		names, err = fsys.List(path)
	}
	for _, name := range names {
		err = errors.Join(err, RemoveAll(fsys, filepath.Join(path, name)))
	}
	if err != nil {
		return err
	}
	return fsys.Remove(path)
}

// CheckFinished refuses a directory in which a restore or a repair was cut short.
func CheckFinished(fsys disk.FS, dir string) error {
	for _, m := range [...]struct{ marker, work, cure string }{
		{RestoreMarker, "restore", "empty the directory and run weir restore again"},
		{RepairMarker, "repair", "run weir repair again"},
	} {
		if found, err := Has(fsys, dir, m.marker); err != nil {
			return err
		} else if found {
			return fmt.Errorf("%w: %s shows that a %s did not finish (%s)", api.ErrCorrupt, filepath.Join(dir, m.marker), m.work, m.cure)
		}
	}
	return nil
}

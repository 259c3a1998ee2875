// Package datadir is what a broker and the tools that check, repair and restore
// its data must agree on: the names in a data directory, the settings file, and
// how the index is tied to the log.
package datadir

import (
	"errors"
	"fmt"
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

package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/index"
)

// maxAttempts bounds the tries at an image. Each takes well under the time between
// two checkpoints, since it opens only the files that are new.
const maxAttempts = 100

var errMovedOn = errors.New("its index changed during every try")

// Capture makes scratch a data directory with all that had been confirmed in dir,
// in the file system that it returns. A broker may be at work in dir. It is not
// asked for anything, and nothing of its is changed.
//
// No segment or table is copied. Each is held open for reading until the Overlay
// is closed, and so outlasts its name.
func Capture(ctx context.Context, fsys disk.FS, dir, scratch string) (*Overlay, error) {
	c := &capture{image: newOverlay(fsys), fs: fsys, dir: dir, scratch: scratch}
	if err := c.run(ctx); err != nil {
		c.image.Close()
		return nil, err
	}
	return c.image, nil
}

type capture struct {
	image        *Overlay
	fs           disk.FS
	dir, scratch string

	index *index.Glimpse
	log   *commitlog.Glimpse
}

func (c *capture) run(ctx context.Context) error {
	for attempts := 1; ; attempts++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		err := c.attempt()
		if err == nil {
			break
		}
		// Damage looks the same as a race with the broker, but does not go away.
		mayPass := errors.Is(err, errMovedOn) || errors.Is(err, api.ErrCorrupt)
		if !mayPass || attempts == maxAttempts {
			return fmt.Errorf("%w, so %s cannot be backed up", err, c.dir)
		}
	}
	logDir, indexDir := filepath.Join(c.scratch, datadir.LogName), filepath.Join(c.scratch, datadir.IndexName)
	if err := errors.Join(disk.MkdirAll(c.fs, logDir), disk.MkdirAll(c.fs, indexDir)); err != nil {
		return err
	}
	if err := c.index.Save(c.image, indexDir); err != nil {
		return err
	}
	return c.log.Save(c.image, logDir)
}

// attempt takes the index before the log, which thus reaches at least as far. A
// table or segment is deleted only after a catalog that does not need it is in
// place. So if the catalog is the same at the end, all that it needs is held.
func (c *capture) attempt() (err error) {
	if err := datadir.CheckFinished(c.fs, c.dir); err != nil {
		return err
	}
	if c.index, err = index.Glance(c.fs, filepath.Join(c.dir, datadir.IndexName)); err != nil {
		return err
	}
	if c.log, err = commitlog.Glance(c.fs, filepath.Join(c.dir, datadir.LogName)); err != nil {
		return err
	}
	wanted := map[string]bool{}
	borrow := func(subdir, name string) error {
		path := filepath.Join(c.scratch, subdir, name)
		wanted[path] = true
		return c.image.borrow(filepath.Join(c.dir, subdir, name), path)
	}
	for _, name := range c.index.Tables {
		if err := borrow(datadir.IndexName, name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, name := range c.log.Segments {
		if err := borrow(datadir.LogName, name); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w: %s is missing", api.ErrCorrupt, filepath.Join(c.dir, datadir.LogName, name))
		} else if err != nil {
			return err
		}
	}
	if current, err := c.index.Current(); err != nil {
		return err
	} else if !current {
		return errMovedOn
	}
	c.image.keepOnly(wanted)
	return nil
}

package backup

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/salvage"
)

var dataNames = []string{datadir.LogName, datadir.IndexName, datadir.SettingsName}

// Incoming is a copy of another node's data, which grows beside a directory's own
// and then takes its place. Its user holds the directory's lock.
type Incoming struct {
	FS  disk.FS
	Dir string
}

func (in Incoming) path(name string) string {
	return filepath.Join(in.Dir, name+datadir.IncomingSuffix)
}

// Resume returns the segments that earlier tries left, and deletes all else of theirs.
func (in Incoming) Resume() ([]commitlog.Extent, error) {
	dir := in.path(datadir.LogName)
	err := errors.Join(datadir.RemoveAll(in.FS, in.path(datadir.IndexName)), disk.MkdirAll(in.FS, dir))
	if err != nil {
		return nil, err
	}
	held, err := commitlog.Held(in.FS, dir)
	if err != nil {
		return nil, err
	}
	return held, commitlog.Prune(in.FS, dir, held)
}

// Receive unpacks a backup that was made for what Resume returned. If it is cut short, what it has stored stays.
func (in Incoming) Receive(ctx context.Context, held []commitlog.Extent, r io.Reader) error {
	d, err := newDecoder(r)
	if err != nil {
		return err
	}
	return (&unpacker{Options: in.options(), ctx: ctx, decoder: d, held: held}).unpack()
}

// Verify reads all that was received, and leaves it durable and ready to install.
func (in Incoming) Verify(ctx context.Context) error { return salvage.Accept(ctx, in.options()) }

func (in Incoming) options() salvage.Options {
	return salvage.Options{FS: in.FS, Dir: in.Dir, Suffix: datadir.IncomingSuffix}
}

// Install replaces the directory's data with a verified copy. If it is cut short,
// nothing may open the data until it has been called again.
func (in Incoming) Install() error {
	for _, name := range dataNames {
		if _, err := in.FS.Stat(in.path(name)); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		own := filepath.Join(in.Dir, name)
		if err := datadir.RemoveAll(in.FS, own); err != nil {
			return err
		}
		if err := in.FS.Rename(in.path(name), own); err != nil {
			return err
		}
	}
	return in.FS.SyncDir(in.Dir)
}

// Discard deletes whatever there is of a copy.
func (in Incoming) Discard() (err error) {
	for _, name := range dataNames {
		err = errors.Join(err, datadir.RemoveAll(in.FS, in.path(name)))
	}
	return err
}

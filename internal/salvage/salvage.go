// Package salvage checks and repairs a data directory that no broker has open.
//
// Both begin with the same examination, which works on a copy of the index and
// only reads the originals: verify every file, replay the log (past any damage,
// with queue.Salvage), and read every stored message. A check stops there. A
// repair goes on to build a new log that fits the copy, and swaps the two in.
package salvage

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
)

// Options say what to work on. FS and Dir must be set.
type Options struct {
	FS  disk.FS
	Dir string
	// Suffix follows every name in Dir, for data that is beside other data.
	Suffix string
	// Progress hears how many bytes of a stage are done.
	Progress func(stage string, done, total int64)
	// Now is the wall clock. Nil means time.Now.
	Now func() time.Time
}

// The stages, in order. Only a repair has the last.
const (
	StageIndex    = "verifying the index"
	StageVerify   = "verifying the log"
	StageReplay   = "replaying the log"
	StageMessages = "reading messages"
	StageMove     = "saving messages"
)

func (o *Options) path(name string) string { return filepath.Join(o.Dir, name+o.Suffix) }

// Check verifies everything and changes nothing. Damage is in the report, and is
// no error. It keeps a copy of the index in scratch, a directory that it leaves to the caller.
func Check(ctx context.Context, o Options, scratchFS disk.FS, scratch string) (*Report, error) {
	if err := o.checkIsData(); err != nil {
		return nil, err
	}
	// No broker can be at work if there is no lock file, and making one would be a change.
	if has, err := datadir.Has(o.FS, o.Dir, datadir.LockName); err != nil {
		return nil, err
	} else if has {
		lock, err := datadir.Lock(o.FS, o.Dir)
		if err != nil {
			return nil, err
		}
		defer func() { _ = lock.Close() }()
	}
	if err := datadir.CheckFinished(o.FS, o.Dir); err != nil {
		return nil, err
	}
	x, err := examine(ctx, &job{Options: o, workFS: scratchFS, workDir: scratch})
	if err != nil {
		return nil, err
	}
	return x.ledger.report(), x.close()
}

// Accept is the last step of a restore, whose caller holds the lock. It fails
// unless the directory is sound, and writes the settings file.
func Accept(ctx context.Context, o Options) (err error) {
	scratch := o.path(datadir.IndexName + stagedSuffix)
	defer func() { err = errors.Join(err, datadir.RemoveAll(o.FS, scratch)) }()
	x, err := examine(ctx, &job{Options: o, workFS: o.FS, workDir: scratch})
	if err != nil {
		return err
	}
	for _, f := range x.ledger.report().Faults {
		if !f.Harmless {
			return errors.Join(fmt.Errorf("%w: %s %s", api.ErrCorrupt, f.File, f.Problem), x.close())
		}
	}
	return errors.Join(x.saveSettings(o.path(datadir.SettingsName)), x.close())
}

// checkIsData refuses a directory that has nothing of weir's.
func (o *Options) checkIsData() error {
	if o.Dir == "" {
		return fmt.Errorf("%w: the name of the data directory is empty", api.ErrInvalid)
	}
	for _, name := range []string{datadir.LogName, datadir.IndexName, datadir.SettingsName, datadir.RepairMarker, datadir.RestoreMarker} {
		if has, err := datadir.Has(o.FS, o.Dir, name); has || err != nil {
			return err
		}
	}
	return fmt.Errorf("%w: %s is not a weir data directory", api.ErrInvalid, o.Dir)
}

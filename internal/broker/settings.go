package broker

import (
	"path/filepath"
	"sync/atomic"

	"github.com/weirmq/weir/internal/datadir"
)

// settingsCopy keeps the settings file up to date.
type settingsCopy struct {
	// savedChanges is the queue's SettingsChanges when the file was last written.
	savedChanges atomic.Uint64
}

func (e *engine) settingsUnsaved() bool { return e.savedChanges.Load() != e.q.SettingsChanges() }

// settingsSaver returns a function, for any goroutine, that makes the settings
// as they are now durable. It writes nothing if they already are.
func (e *engine) settingsSaver() func() error {
	if !e.settingsUnsaved() {
		return func() error { return nil }
	}
	changes, settings := e.q.SettingsChanges(), &datadir.Settings{Store: e.log.StoreID(), Catalog: e.q.Catalog()}
	return func() error {
		err := settings.Write(e.opts.FS, filepath.Join(e.opts.Dir, datadir.SettingsName))
		if err == nil {
			e.savedChanges.Store(changes)
		} else {
			e.opts.Logger.Warn("weir could not save its spare copy of the settings, and will try again", "error", err)
		}
		return err
	}
}

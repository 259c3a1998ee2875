package peer

import (
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/bench/internal/sleep"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/disk"
)

// openSlowWeir is embedded.Open on a disk whose every sync takes 1 ms longer.
func openSlowWeir(dir string) (Queue, error) {
	b, err := broker.Open(broker.Options{FS: slowFS{disk.OS}, Dir: dir, Logger: warnings})
	if err != nil {
		return nil, err
	}
	return &Weir{bridge.NewClient(b, weir.Logger(warnings))}, nil
}

type (
	slowFS   struct{ disk.FS }
	slowFile struct{ disk.File }
)

func (fs slowFS) Open(path string, mode disk.Mode) (disk.File, error) {
	f, err := fs.FS.Open(path, mode)
	if err != nil {
		return nil, err
	}
	return slowFile{f}, nil
}

func (fs slowFS) SyncDir(path string) error { return slowly(fs.FS.SyncDir(path)) }
func (f slowFile) Sync() error              { return slowly(f.File.Sync()) }

// slowly blocks the thread, as a slow sync does.
func slowly(err error) error {
	sleep.Until(time.Now().Add(time.Millisecond))
	return err
}

package index

import (
	"context"
	"fmt"
	"log/slog"
	"math"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
)

const (
	// pebbleFormat is part of weir's own format. Those without columnar blocks
	// pool channels, which cannot pass from one synctest bubble to the next.
	pebbleFormat = pebble.FormatValueSeparation

	// Memtables are small because they only gather small commits. Pebble
	// flushes a large batch as it is, which is cheaper than inserting it.
	memtableBytes = 256 << 10

	blockBytes       = 16 << 10
	maxOpenFiles     = 256
	maxManifestBytes = 16 << 10 // The catalog is rewritten whole, so start afresh early.
)

func (s *Store) pebbleOptions(o Options) *pebble.Options {
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	opts := &pebble.Options{
		FS:                  s.fs,
		Cache:               s.cache.blocks,
		Logger:              logger{o.Logger, s.fault},
		FormatMajorVersion:  pebbleFormat,
		DisableWAL:          true,
		MemTableSize:        memtableBytes,
		MaxOpenFiles:        maxOpenFiles,
		MaxManifestFileSize: maxManifestBytes,

		L0CompactionThreshold: 16,
		LBaseMaxBytes:         32 << 20,

		// A write stall cannot be cancelled. Behind takes its place.
		MemTableStopWritesThreshold: math.MaxInt32 - 1,
		L0StopWritesThreshold:       math.MaxInt32,

		EventListener: &pebble.EventListener{
			BackgroundError: s.fault.set,
			DataCorruption:  func(info pebble.DataCorruptionInfo) { s.fault.set(corrupt(s.fs.path(info.Path), info.Details)) },
			FlushBegin:      s.lag.flushBegan,
			FlushEnd:        s.lag.flushEnded,
			CompactionEnd:   s.lag.compactionEnded,
		},
	}
	opts.Levels[0] = pebble.LevelOptions{BlockSize: blockBytes, FilterPolicy: bloom.FilterPolicy(10)} // Deeper levels inherit these.
	opts.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	opts.Local.ReadaheadConfig = objstorageprovider.NewReadaheadConfig()
	opts.Local.ReadaheadConfig.Set(objstorageprovider.NoReadahead, objstorageprovider.NoReadahead)
	opts.Experimental.FileCacheShards = 1
	opts.Experimental.ReadSamplingMultiplier = -1 // Reading never causes writing.
	// The default scheduler wakes ten times a second to see whether the number
	// of compactions allowed has changed, and outlives a failed Open.
	opts.Experimental.CompactionScheduler = pebble.NewConcurrencyLimitSchedulerWithNoPeriodicGrantingForTest()
	return opts
}

// logger fails the store where Pebble's own would exit the program.
type logger struct {
	log   *slog.Logger
	fault *fault
}

func (l logger) Infof(format string, args ...any)  { l.print(format, args) }
func (l logger) Errorf(format string, args ...any) { l.print(format, args) }
func (l logger) Fatalf(format string, args ...any) { l.fault.set(fmt.Errorf(format, args...)) }

func (l logger) print(format string, args []any) {
	if l.log.Enabled(context.Background(), slog.LevelDebug) {
		l.log.Debug("index", "pebble", fmt.Sprintf(format, args...))
	}
}

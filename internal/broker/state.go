package broker

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/entry"
	"github.com/weirmq/weir/internal/index"
	"github.com/weirmq/weir/internal/payload"
	"github.com/weirmq/weir/internal/queue"
)

// state is the log and all that is made by applying it.
type state struct {
	log       *commitlog.Log
	index     *index.Store
	q         *queue.Queue
	payloads  *payload.Map
	applied   commitlog.Position // The end of the last frame applied.
	clean     bool               // The run before ended in good order.
	undecided []commitlog.Mark   // In a cluster: the entries that were not known to be committed.
	// work is what replaying from the last checkpoint would cost, in bytes of plain log.
	work int
}

// openState opens the files and replays the log from where the index left off.
func openState(opts *Options) (st *state, err error) {
	logDir, indexDir := filepath.Join(opts.Dir, datadir.LogName), filepath.Join(opts.Dir, datadir.IndexName)
	if err := datadir.CheckFinished(opts.FS, opts.Dir); err != nil {
		return nil, err
	}
	if err := checkNotOrphaned(opts, logDir, indexDir); err != nil {
		return nil, err
	}
	st = &state{}
	if st.log, err = commitlog.Open(opts.FS, logDir, commitlog.Options{SegmentBytes: opts.SegmentBytes, Logger: opts.Logger}); err != nil {
		return nil, err
	}
	if st.index, err = index.Open(opts.FS, indexDir, index.Options{Logger: opts.Logger}); err != nil {
		return nil, errors.Join(err, st.log.Close(false))
	}
	if err := guard(func() error { return st.replay(indexDir, opts.Cluster == nil) }); err != nil {
		_ = st.close(false) // It would only repeat the cause.
		return nil, err
	}
	return st, nil
}

// checkNotOrphaned keeps a directory that has lost its log from starting empty.
func checkNotOrphaned(opts *Options, logDir, indexDir string) error {
	exists, err := commitlog.Exists(opts.FS, logDir)
	if err != nil || exists {
		return err
	}
	names, err := opts.FS.List(indexDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	hasSettings, err := datadir.Has(opts.FS, opts.Dir, datadir.SettingsName)
	if len(names) > 0 || hasSettings {
		return fmt.Errorf("%w: %s has an index or settings, but the log in %s is missing; restore it, or use an empty directory", api.ErrCorrupt, opts.Dir, logDir)
	}
	return err
}

func (st *state) replay(indexDir string, alone bool) (err error) {
	store := datadir.Store{Store: st.index}
	id, applied, ok := store.Covered()
	if st.applied = applied; ok && id != st.log.StoreID() {
		return fmt.Errorf("%w: the index in %s belongs to another log (run weir repair)", api.ErrCorrupt, indexDir)
	}
	st.payloads = payload.Open(store)
	st.q = queue.Open(store, st.payloads)
	var buf []byte
	entries := commitlog.Undecided{
		Read: func(at commitlog.Position) (commitlog.Frame, error) {
			f, err := st.log.ReadFrame(at, buf)
			buf = f.Buf
			return f, err
		},
		Visit: func(f *commitlog.Frame) error {
			_, err := st.apply(f)
			if err == nil && st.index.Pending() >= datadir.CommitBytes {
				st.commit()
				store.CatchUp()
			}
			return err
		},
	}
	if st.clean, err = st.log.Recover(st.applied, entries.Add); err == nil && alone {
		err = entries.Flush()
	}
	st.undecided = entries.Marks
	if err != nil {
		return err
	}
	segments := st.log.Segments()
	for _, number := range st.payloads.NeededSegments() {
		if !slices.ContainsFunc(segments, func(s commitlog.Segment) bool { return s.Number == number }) {
			return fmt.Errorf("%w: the index in %s needs %s, which the log does not have (run weir repair)", api.ErrCorrupt, indexDir, st.log.Path(number))
		}
	}
	return nil
}

// apply is the one path of an entry into the state, live or replayed.
func (st *state) apply(f *commitlog.Frame) ([]queue.Outcome, error) {
	if want := st.q.Index() + 1; f.Index != want {
		return nil, fmt.Errorf("%w: %s at byte %d has entry %d where %d is due (run weir repair)", api.ErrCorrupt, st.log.Path(f.At.Segment), f.At.Offset, f.Index, want)
	}
	pending := st.index.Pending()
	st.payloads.BeginEntry(f.At, entry.HeaderOf(f.Payload()).FirstID)
	outcomes, err := st.q.Apply(f.Term, f.Index, f.Payload())
	if err != nil {
		return nil, fmt.Errorf("%s at byte %d: %w", st.log.Path(f.At.Segment), f.At.Offset, err)
	}
	st.payloads.EndEntry()
	st.applied = f.End()
	// Measured: an entry replays like 2 KiB of log, and a byte of index like 32 bytes.
	st.work += len(f.Buf) + 2<<10 + 32*max(st.index.Pending()-pending, 0)
	return outcomes, st.index.Err()
}

// commit hands the whole state to the index. The log must be synced as far as it
// has been applied, since the index may reach the disk at any time after.
func (st *state) commit() {
	st.q.Flush()
	st.payloads.Flush()
	datadir.Store{Store: st.index}.Cover(st.log.StoreID(), st.applied)
	st.index.Commit()
}

func (st *state) close(clean bool) error { return errors.Join(st.index.Close(), st.log.Close(clean)) }

// guard runs fn, and turns a panic into an error.
func guard(fn func() error) error { return datadir.Guard(fn) }

package broker

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime/debug"
	"slices"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/codec"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/entry"
	"github.com/weirmq/weir/internal/index"
	"github.com/weirmq/weir/internal/payload"
	"github.com/weirmq/weir/internal/queue"
)

// commitBytes is how much may be pending in the index before it is handed over.
const commitBytes = 1 << 20

// nodeKey holds the log's store ID and the position that the index covers.
var nodeKey = []byte{'N'}

// state is the log and all that is made by applying it.
type state struct {
	log      *commitlog.Log
	index    *index.Store
	q        *queue.Queue
	payloads *payload.Map
	applied  commitlog.Position // The end of the last frame applied.
	clean    bool               // The run before ended in good order.
	// work is what replaying from the last checkpoint would cost, in bytes of plain log.
	work int
}

// openState opens the files and replays the log from where the index left off.
func openState(opts *Options) (st *state, err error) {
	logDir, indexDir := filepath.Join(opts.Dir, "log"), filepath.Join(opts.Dir, "index")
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
	if err := guard(func() error { return st.replay(indexDir) }); err != nil {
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
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if len(names) > 0 {
		return fmt.Errorf("%w: %s has an index, but the log in %s is missing; restore it, or use an empty directory", api.ErrCorrupt, opts.Dir, logDir)
	}
	return err
}

func (st *state) replay(indexDir string) (err error) {
	store := strictStore{st.index}
	if value, ok := store.Get(nodeKey); ok {
		r, id := codec.NewReader(value), st.log.StoreID()
		if !bytes.Equal(r.Bytes(), id[:]) {
			return fmt.Errorf("%w: the index in %s belongs to another log (run weir repair)", api.ErrCorrupt, indexDir)
		}
		st.applied = commitlog.Position{Segment: r.Uint(), Offset: r.Int()}
	}
	st.payloads = payload.Open(store)
	st.q = queue.Open(store, st.payloads)
	st.clean, err = st.log.Recover(st.applied, func(f *commitlog.Frame) error {
		if _, err := st.apply(f); err != nil {
			return err
		}
		if st.index.Pending() >= commitBytes {
			st.commit()
		}
		return nil
	})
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
	var w codec.Writer
	id := st.log.StoreID()
	w.Bytes(id[:])
	w.Uint(st.applied.Segment)
	w.Int(st.applied.Offset)
	st.index.Set(nodeKey, w)
	st.index.Commit()
}

func (st *state) close(clean bool) error { return errors.Join(st.index.Close(), st.log.Close(clean)) }

// strictStore turns a failed read into a queue.Fault, so that "not found" can be trusted.
type strictStore struct{ *index.Store }

func (s strictStore) check(found bool) {
	if !found {
		if err := s.Err(); err != nil {
			panic(queue.Fault{Err: err})
		}
	}
}

func (s strictStore) Get(key []byte) ([]byte, bool) {
	value, ok := s.Store.Get(key)
	s.check(ok)
	return value, ok
}

func (s strictStore) Probe(key []byte) ([]byte, bool) {
	value, ok := s.Store.Probe(key)
	s.check(ok)
	return value, ok
}

func (s strictStore) Last(lo, hi []byte) (key, value []byte, ok bool) {
	key, value, ok = s.Store.Last(lo, hi)
	s.check(ok)
	return key, value, ok
}

func (s strictStore) Scan(lo, hi []byte, visit func(key, value []byte) bool) {
	s.Store.Scan(lo, hi, visit)
	s.check(false)
}

// guard runs fn, and turns a panic into an error: weir never takes its host down.
func guard(fn func() error) (err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case queue.Fault:
			err = p.Err
		default:
			err = fmt.Errorf("weir: internal error, please report it: %v\n%s", p, debug.Stack())
		}
	}()
	return fn()
}

package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/codec"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/index"
	"github.com/weirmq/weir/internal/salvage"
)

// StageUnpack is a restore's first stage. Those of a check follow.
const StageUnpack = "unpacking"

// maxSegments is more than a manifest can list.
const maxSegments = 1 << 23

// Restore makes a data directory of a backup, in a directory that is absent or
// empty. Nothing opens there until all of it is durable and has been verified.
func Restore(ctx context.Context, o salvage.Options, r io.Reader) (err error) {
	if o.Dir == "" {
		return fmt.Errorf("%w: the name of the data directory is empty", api.ErrInvalid)
	}
	d, err := newDecoder(r)
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	if err := disk.MkdirAll(o.FS, o.Dir); err != nil {
		return err
	}
	if err := checkEmpty(o); err != nil { // Before a lock file is left in somebody's directory.
		return err
	}
	lock, err := datadir.Lock(o.FS, o.Dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	if err := checkEmpty(o); err != nil {
		return err
	}
	u := &unpacker{Options: o, ctx: ctx, decoder: d}
	if err := u.mark(); err != nil {
		return errors.Join(err, u.unmark())
	}
	if err = u.unpack(); err == nil {
		err = salvage.Accept(ctx, o)
	}
	if err != nil {
		return errors.Join(err, u.undo())
	}
	return u.unmark()
}

func checkEmpty(o salvage.Options) error {
	names, err := o.FS.List(o.Dir)
	for _, name := range names {
		if name != datadir.LockName && name != datadir.ControlName && name != "lost+found" { // A new volume has the last.
			return fmt.Errorf("%w: %s is not empty: it holds %q; restore into a new or empty directory", api.ErrInvalid, o.Dir, name)
		}
	}
	return err
}

type unpacker struct {
	salvage.Options
	*decoder
	ctx         context.Context
	done, total int64
	held        []commitlog.Extent // What is there already.
}

func (u *unpacker) path(name string) string { return filepath.Join(u.Dir, name+u.Suffix) }

func (u *unpacker) mark() error {
	file, err := u.FS.Open(u.path(datadir.RestoreMarker), disk.Create)
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), u.FS.SyncDir(u.Dir))
}

// unmark makes all else that has been done durable first.
func (u *unpacker) unmark() error {
	if err := u.FS.SyncDir(u.Dir); err != nil {
		return err
	}
	return errors.Join(datadir.RemoveAll(u.FS, u.path(datadir.RestoreMarker)), u.FS.SyncDir(u.Dir))
}

// undo empties the directory again. If it cannot, the marker stays.
func (u *unpacker) undo() error {
	for _, name := range []string{datadir.LogName, datadir.IndexName, datadir.SettingsName} {
		if err := datadir.RemoveAll(u.FS, u.path(name)); err != nil {
			return err
		}
	}
	return u.unmark()
}

func (u *unpacker) unpack() error {
	if err := u.unpackLog(u.path(datadir.LogName)); err != nil {
		return err
	}
	store, err := index.Open(u.FS, u.path(datadir.IndexName), index.Options{})
	if err != nil {
		return err
	}
	if err = u.unpackRows(datadir.Store{Store: store}); err == nil {
		err = store.Flush()()
	}
	return errors.Join(err, store.Close())
}

func (u *unpacker) advance() error {
	if err := u.ctx.Err(); err != nil {
		return err
	}
	err := u.next()
	return cmp.Or(u.ctx.Err(), err) // What stopped the restore may have stopped its source too.
}

func (u *unpacker) malformed() error {
	return u.damaged("has a chunk that is malformed or out of place")
}

func (u *unpacker) unpackLog(dir string) error {
	if err := errors.Join(disk.MkdirAll(u.FS, dir), u.advance()); err != nil {
		return err
	}
	var layout commitlog.Layout
	r := codec.NewReader(u.body)
	copy(layout.Store[:], r.Bytes())
	layout.Next, layout.Trimmed, u.total = r.Uint(), commitlog.Position{Segment: r.Uint(), Offset: r.Int()}, r.Int()
	if u.kind != kindLog || r.Failed() {
		return u.malformed()
	}
	for last := uint64(0); ; {
		if err := u.advance(); err != nil {
			return err
		}
		if u.kind != kindSegment && u.kind != kindHeld {
			break
		}
		r := codec.NewReader(u.body)
		e := commitlog.Extent{Number: r.Uint(), Salt: r.Uint(), Side: r.Bool(), End: r.Int()}
		if u.body = nil; r.Failed() || e.Number <= last || e.End < commitlog.FirstOffset || len(layout.Segments) == maxSegments {
			return u.malformed()
		}
		if u.kind == kindHeld {
			if !slices.Contains(u.held, e) {
				return u.malformed()
			}
		} else if err := commitlog.WriteSegment(u.FS, dir, layout.Store, e, u); err != nil {
			return err
		}
		if len(u.body) > 0 {
			return u.malformed()
		}
		if u.Suffix != "" { // So that a copy can go on from here after a power cut.
			if err := u.FS.SyncDir(dir); err != nil {
				return err
			}
		}
		layout.Segments, last = append(layout.Segments, e), e.Number
	}
	if len(u.held) > 0 {
		if err := commitlog.Prune(u.FS, dir, layout.Segments); err != nil {
			return err
		}
	}
	log, err := commitlog.Assemble(u.FS, dir, layout)
	if err != nil {
		return err
	}
	return log.Close(true)
}

// Read gives the frames of the segment that has just been announced.
func (u *unpacker) Read(p []byte) (int, error) {
	for len(u.body) == 0 {
		if err := u.advance(); err != nil {
			return 0, err
		}
		if u.kind != kindFrames {
			return 0, u.malformed()
		}
		if u.done += int64(len(u.body)); u.Progress != nil {
			u.Progress(StageUnpack, u.done, max(u.total, u.done))
		}
	}
	n := copy(p, u.body)
	u.body = u.body[n:]
	return n, nil
}

func (u *unpacker) unpackRows(store datadir.Store) error {
	for u.kind == kindRows {
		for r := codec.NewReader(u.body); r.Len() > 0; {
			key, value := r.Bytes(), r.Bytes()
			if r.Failed() || len(key) == 0 {
				return u.malformed()
			}
			store.Set(key, value)
		}
		store.Commit()
		store.CatchUp()
		if err := u.advance(); err != nil {
			return err
		}
	}
	if u.kind != kindEnd {
		return u.malformed()
	}
	return nil
}

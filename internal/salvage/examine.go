package salvage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/entry"
	"github.com/weirmq/weir/internal/index"
	"github.com/weirmq/weir/internal/payload"
	"github.com/weirmq/weir/internal/queue"
)

// Lists that may not fit in memory are kept, in order, in the working index.
const (
	spaceRuns  = 'X' // first ID, position → run
	spaceMoves = 'Y' // ID, topic → move
)

// job is what an examination is for.
type job struct {
	Options
	workFS  disk.FS
	workDir string    // For the copy of the index.
	losses  *lossFile // Nil unless it is for a repair.
}

// exam is the state that a directory's files come to, and all that is wrong with them.
type exam struct {
	*job
	ctx      context.Context
	ledger   ledger
	survey   *commitlog.Survey
	store    datadir.Store
	q        *queue.Queue
	payloads *payload.Map

	catalog         queue.Catalog      // From the settings file. Zero if that is no use.
	settingsProblem string             // Why it is no use, if it exists.
	covered         commitlog.Position // How much of the log the index had applied.
	moveBytes       int64              // Of the messages in spaceMoves.

	stage                 string
	done, total, reported int64
}

// examine tries with the index and, if that proves damaged at any point, starts over without.
func examine(ctx context.Context, j *job) (*exam, error) {
	x, err := j.attempt(ctx, nil)
	if !errors.Is(err, api.ErrCorrupt) {
		return x, err
	}
	fault := &Fault{File: filepath.Join(j.path(datadir.IndexName), index.Blame(err)), Problem: "is damaged, cut short or missing"}
	if why := (misfit("")); errors.As(err, &why) {
		fault.Problem = string(why)
	} else if index.Blame(err) == "" {
		fault.Problem = fmt.Sprintf("cannot be replayed: %v", err)
	}
	return j.attempt(ctx, fault)
}

// misfit says how an index that is intact does not go with the log.
type misfit string

func (m misfit) Error() string { return "the index " + string(m) }
func (misfit) Unwrap() error   { return api.ErrCorrupt }

// attempt does without the index if it is given the reason why.
func (j *job) attempt(ctx context.Context, indexFault *Fault) (*exam, error) {
	if err := datadir.RemoveAll(j.workFS, j.workDir); err != nil {
		return nil, err
	}
	x := &exam{job: j, ctx: ctx}
	if j.losses != nil {
		x.ledger.onLoss = j.losses.restart()
	}
	var err error
	if indexFault == nil {
		x.store.Store, err = index.Clone(ctx, j.FS, j.path(datadir.IndexName), j.workFS, j.workDir, func(done, total int64) {
			x.stage, x.done, x.total = StageIndex, done, total
			x.tell()
		})
	} else {
		x.ledger.add(indexFault)
		x.store.Store, err = index.Open(j.workFS, j.workDir, index.Options{})
	}
	if err != nil {
		return nil, err
	}
	if err := datadir.Guard(func() error { return x.run(indexFault == nil) }); err != nil {
		_ = x.close() // It would only repeat the cause.
		return nil, err
	}
	return x, nil
}

func (x *exam) run(withIndex bool) error {
	indexed, err := x.inspect()
	if err != nil {
		return err
	}
	unbroken, err := x.verify()
	if err != nil {
		return err
	}
	// A deleted segment may have reopened what an older one shows as finished.
	x.ledger.Rebuilt = !indexed && (x.survey.Trimmed != commitlog.Position{} || !x.survey.Listed && !unbroken)
	if x.ledger.Rebuilt && withIndex {
		x.ledger.add(&Fault{File: x.path(datadir.IndexName), Problem: "is missing or empty"})
	}
	x.judgeSettings()
	if indexed {
		x.checkCovered()
	}
	x.load()
	if err := x.replay(); err != nil {
		return err
	}
	if err := x.readMessages(); err != nil {
		return err
	}
	return x.store.Err()
}

// inspect reads the small files, and reports whether the index holds anything.
func (x *exam) inspect() (indexed bool, err error) {
	var witnesses [][16]byte
	var indexStore [16]byte
	if indexStore, x.covered, indexed = x.store.Covered(); indexed {
		witnesses = append(witnesses, indexStore)
	}
	path := x.path(datadir.SettingsName)
	settings, err := datadir.ReadSettings(x.FS, path)
	switch {
	case err == nil:
		witnesses = append(witnesses, settings.Store)
	case errors.Is(err, api.ErrCorrupt), errors.Is(err, syscall.EIO):
		x.settingsProblem = "is damaged"
	case !errors.Is(err, fs.ErrNotExist):
		return false, err
	}
	if x.survey, err = commitlog.Inspect(x.FS, x.path(datadir.LogName), witnesses...); err != nil {
		return false, err
	}
	if settings != nil && settings.Store == x.survey.Store {
		x.catalog = settings.Catalog
	} else if settings != nil {
		x.settingsProblem = "belongs to another log"
	}
	switch {
	case indexed && indexStore != x.survey.Store:
		return false, misfit("belongs to another log")
	case indexed && x.covered.Before(x.survey.Trimmed):
		return false, misfit("is older than the log, and needs segments that have been deleted")
	}
	return indexed, nil
}

// judgeSettings reports a settings file that is no use, which matters only if the index is no use either.
func (x *exam) judgeSettings() {
	switch path := x.path(datadir.SettingsName); {
	case x.ledger.Rebuilt && x.catalog.Index == 0:
		problem := cmp.Or(x.settingsProblem, "is missing") + ", so subscriptions and settings that were made in deleted segments are lost"
		x.ledger.add(&Fault{File: path, Problem: problem})
	case x.settingsProblem != "":
		x.ledger.add(&Fault{File: path, Problem: x.settingsProblem + "; the next start writes it again", Harmless: true})
	}
}

// verify reads every frame, and reports whether the entries run from the first with no gap.
func (x *exam) verify() (unbroken bool, err error) {
	x.begin(StageVerify, x.logBytes(func(commitlog.Extent) bool { return true }))
	var last uint64
	unbroken = true
	err = x.survey.Verify(commitlog.Verifier{Synced: x.covered, Plausible: plausible, Frame: func(f *commitlog.Frame) error {
		if f.Kind != commitlog.Moved {
			unbroken, last = unbroken && f.Index <= last+1, f.Index
		}
		return x.advance(len(f.Buf))
	}})
	x.ledger.addFlaws(x.survey.Flaws)
	return unbroken && last > 0, err
}

// plausible reports whether a payload is a well-formed entry of intact messages.
func plausible(payload []byte) bool {
	intact := true
	_, err := eachPublish(payload, func(p *entry.Publish) {
		rest := p.Records
		for i := range p.Count {
			var r api.Record
			r, rest, _ = api.NextRecord(rest)
			intact = intact && r.Intact(p.FirstID+uint64(i))
		}
	})
	return intact && err == nil
}

// eachPublish visits an entry's publishes, forwards included, and returns the ID after its last.
func eachPublish(payload []byte, visit func(*entry.Publish)) (nextID uint64, err error) {
	var d entry.Decoder
	d.Reset(payload)
	for c := d.Next(); c != nil; c = d.Next() {
		for i := range c.Publishes {
			visit(&c.Publishes[i])
		}
		for _, s := range c.Settles {
			for i := range s.Forwards {
				visit(&s.Forwards[i])
			}
		}
	}
	return d.NextID, d.Err()
}

// checkCovered makes sure that the log reaches as far as the index has read.
func (x *exam) checkCovered() {
	at := x.covered
	i := slices.IndexFunc(x.survey.Segments, func(e commitlog.Extent) bool { return e.Number == at.Segment })
	if i < 0 && at != x.survey.Trimmed || i >= 0 && x.survey.Segments[i].End < at.Offset && !x.survey.Damaged(at.Segment) {
		x.ledger.add(&Fault{File: x.survey.Path(at.Segment), Offset: at.Offset, Problem: "is missing, or ends before the place where the index left off"})
	}
}

func (x *exam) logBytes(include func(commitlog.Extent) bool) (total int64) {
	for _, e := range x.survey.Segments {
		if include(e) {
			total += e.End
		}
	}
	return total
}

// load reads the state from the working index.
func (x *exam) load() {
	x.payloads = payload.Open(x.store)
	x.q = queue.Open(x.store, x.payloads)
}

func (x *exam) commit() {
	x.q.Flush()
	x.payloads.Flush()
	x.store.Commit()
}

// spill keeps memory bounded. It must be called between entries.
func (x *exam) spill() {
	if x.store.Pending() >= datadir.CommitBytes {
		x.commit()
		x.store.CatchUp()
	}
	if err := x.ctx.Err(); err != nil {
		panic(queue.Fault{Err: err})
	}
}

func (x *exam) saveSettings(path string) error {
	return (&datadir.Settings{Store: x.survey.Store, Catalog: x.q.Catalog()}).Write(x.FS, path)
}

func (x *exam) now() int64 {
	if x.Now != nil {
		return x.Now().UnixNano()
	}
	return time.Now().UnixNano()
}

func (x *exam) close() error {
	if x.survey != nil {
		x.survey.Close()
	}
	return x.store.Close()
}

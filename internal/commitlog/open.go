package commitlog

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/disk"
)

const (
	defaultSegmentBytes = 64 << 20
	// parallelChecks is how many segments Open looks at together. Each costs a
	// disk read, since old segments are kept out of the page cache.
	parallelChecks = 16
)

// Options configures a log. They may differ from one Open to the next.
type Options struct {
	SegmentBytes int64        // The size of a main segment. Zero means 64 MiB.
	Logger       *slog.Logger // Hears of torn tails and stray files. Nil means silence.
}

// Exists reports whether dir holds any trace of a log.
func Exists(fsys disk.FS, dir string) (bool, error) {
	names, err := fsys.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return slices.ContainsFunc(names, isLogFile), err
}

func isLogFile(name string) bool {
	_, isSegment := parseSegmentName(name)
	return isSegment || name == manifestName || isTornName(name)
}

// Open opens the log in dir, or creates one if there is no trace of any. The
// caller must hold the directory's lock, and must call Recover next.
//
// If a file is missing, short, foreign or of a newer format, Open names it and
// changes nothing.
func Open(fsys disk.FS, dir string, o Options) (*Log, error) {
	if o.SegmentBytes < 0 {
		return nil, fmt.Errorf("%w: the segment size is %d bytes, and cannot be negative", api.ErrInvalid, o.SegmentBytes)
	}
	l := newLog(fsys, dir, o)
	names, err := fsys.List(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	switch trace := slices.IndexFunc(names, isLogFile); {
	case trace < 0:
		err = l.create()
	case !slices.Contains(names, manifestName):
		err = corrupt(l.manifestFile.path, "is missing, though %s is there", names[trace])
	default:
		err = l.load(names)
	}
	if err == nil && l.manifest.Load().active() == nil {
		err = l.createFirstSegment()
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

func newLog(fsys disk.FS, dir string, o Options) *Log {
	l := &Log{
		fs:           fsys,
		dir:          dir,
		segmentBytes: cmp.Or(o.SegmentBytes, defaultSegmentBytes),
		logger:       cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		editing:      make(chan struct{}, 1),
		manifestFile: manifestFile{fs: fsys, path: filepath.Join(dir, manifestName)},
		refuse:       errNotRecovered,
	}
	l.readers = newReaders(l)
	return l
}

// create writes the manifest before any segment, so that a segment with no
// manifest beside it always means damage.
func (l *Log) create() error {
	if err := disk.MkdirAll(l.fs, l.dir); err != nil {
		return err
	}
	m := &manifest{next: 1, clean: true}
	rand.Read(m.store[:])
	l.manifest.Store(m)
	return l.manifestFile.replace(m)
}

func (l *Log) createFirstSegment() error {
	w, err := l.newMainSegment(firstOffset)
	if err != nil {
		return err
	}
	return errors.Join(l.activate(w), w.file.Close())
}

// load checks the files against the manifest, and then finishes whatever the last run left half done.
func (l *Log) load(names []string) error {
	m, err := l.manifestFile.read()
	if err != nil {
		return err
	}
	leftovers, err := l.checkEntries(m)
	if err != nil {
		return err
	}
	if err := l.checkUnlisted(m, names); err != nil {
		return err
	}

	// The last run may have died between replacing the manifest and syncing its name.
	if err := l.fs.SyncDir(l.dir); err != nil {
		return err
	}
	if err := l.manifestFile.mend(m); err != nil {
		return err
	}
	m.entries = slices.DeleteFunc(m.entries, func(e entry) bool { return !e.live() && !slices.Contains(leftovers, e.number) })
	l.manifest.Store(m)
	if err := l.deleteFiles(leftovers...); err != nil {
		l.logger.Warn("could not delete segments that are no longer needed", "err", err)
	}
	return l.failed()
}

// checkEntries checks every listed segment, and returns those whose files are to be deleted.
func (l *Log) checkEntries(m *manifest) (leftovers []uint64, err error) {
	errs, doomed := make([]error, len(m.entries)), make([]bool, len(m.entries))
	var group errgroup.Group
	group.SetLimit(parallelChecks)
	for i := range m.entries {
		group.Go(func() error {
			if e := &m.entries[i]; e.live() {
				errs[i] = l.checkLive(m.store, e)
			} else {
				doomed[i], errs[i] = l.checkLeftover(m.store, *e)
			}
			return errs[i]
		})
	}
	if group.Wait() != nil {
		return nil, cmp.Or(errs...) // The lowest number's, whichever was found first.
	}
	for i, e := range m.entries {
		if doomed[i] {
			leftovers = append(leftovers, e.number)
		}
	}
	return leftovers, nil
}

// checkLive checks a segment that holds data, and corrects a sealed one's size.
func (l *Log) checkLive(store [16]byte, e *entry) error {
	path := l.Path(e.number)
	want := e.size
	if e.state == sealed {
		want = e.synced // Its unused end may have been given back.
	}
	s, err := inspectSegment(l.fs, path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return corrupt(path, "is missing, though %s lists it", l.manifestFile.path)
	case err != nil:
		return err
	case s.size < want:
		return corrupt(path, "is %d bytes long, though %s says it has %d", s.size, l.manifestFile.path, want)
	case !s.hasHeader:
		return corrupt(path, "has a damaged header, or is not a segment")
	case s.header != segmentHeader{store, e.segmentID}:
		return corrupt(path, "is not the segment that %s lists: one of them comes from elsewhere", l.manifestFile.path)
	}
	if e.state == sealed {
		e.size = s.size
	}
	return nil
}

// checkLeftover reports whether a draft or removed segment has a file that is ours to delete.
func (l *Log) checkLeftover(store [16]byte, e entry) (bool, error) {
	path := l.Path(e.number)
	s, err := inspectSegment(l.fs, path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil:
		return false, err
	case !s.hasHeader && e.state == draft: // The header was never synced.
		return true, nil
	case s.header != segmentHeader{store, e.segmentID}:
		l.warnStray(path)
		return false, nil
	case s.hasFrames && e.state == draft && !e.side:
		return false, l.staleManifest(path)
	}
	return true, nil
}

// checkUnlisted looks at files that are named like segments and are not in the manifest.
func (l *Log) checkUnlisted(m *manifest, names []string) error {
	for _, name := range names {
		number, ok := parseSegmentName(name)
		if !ok || m.find(number) != nil {
			continue
		}
		path := l.Path(number)
		s, err := inspectSegment(l.fs, path)
		switch {
		case err != nil:
			return err
		case s.hasHeader && s.header.store == m.store && s.header.number >= m.next:
			return l.staleManifest(path)
		case s.hasHeader && m.active() == nil:
			return corrupt(path, "holds data, but %s is that of an empty log", l.manifestFile.path)
		}
		l.warnStray(path)
	}
	return nil
}

func (l *Log) staleManifest(segmentPath string) error {
	return corrupt(l.manifestFile.path, "is older than %s", segmentPath)
}

func (l *Log) warnStray(path string) {
	l.logger.Warn("leaving alone a file that is not part of the log", "file", path)
}

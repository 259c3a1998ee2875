package commitlog

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/weirmq/weir/internal/api"
)

// Remove takes segments out of the log, all or none, and deletes their files. It
// needs no free space. A segment that is already gone is no error; the active
// one is.
//
// The position given to every later Recover must be at or past the end of each
// main segment removed.
func (l *Log) Remove(segments ...uint64) error {
	if err := l.begin(); err != nil {
		return err
	}
	defer l.tasks.Done()
	if len(segments) == 0 {
		return nil
	}
	var doomed []uint64
	err := l.commit(func(m *manifest) error {
		for _, number := range segments {
			e := m.find(number)
			if e == nil {
				continue
			}
			if e.state == active || e.state == draft {
				return fmt.Errorf("%w: %s cannot be removed while it is being written", api.ErrInvalid, l.Path(number))
			}
			if end := (Position{number, e.synced}); !e.side && e.synced > firstOffset && m.trimmed.Before(end) {
				m.trimmed = end
			}
			e.state, doomed = removed, append(doomed, number)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return l.deleteFiles(doomed...)
}

// deleteFiles deletes the files of draft or removed segments. The manifest
// forgets each only once it is gone for good.
func (l *Log) deleteFiles(segments ...uint64) error {
	var gone []uint64
	var errs []error
	for _, number := range segments {
		l.readers.evict(number) // Windows cannot delete an open file.
		if err := l.fs.Remove(l.Path(number)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		} else {
			gone = append(gone, number)
		}
	}
	if len(gone) > 0 {
		if err := l.fs.SyncDir(l.dir); err != nil {
			return l.failUnlessFull(err)
		}
		l.amend(func(m *manifest) {
			m.entries = slices.DeleteFunc(m.entries, func(e entry) bool { return slices.Contains(gone, e.number) })
		})
	}
	return errors.Join(errs...)
}

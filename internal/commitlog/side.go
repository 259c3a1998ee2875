package commitlog

import (
	"fmt"

	"github.com/weirmq/weir/internal/api"
)

var errSideEnded = fmt.Errorf("%w: the side segment has been committed or aborted", api.ErrClosed)

// Side is a side segment being written: a home for live data copied out of old
// segments, so that those can be removed. Recover never visits it.
//
// It is for one goroutine, and must end in Commit or Abort. Running out of space
// spoils the side segment but not the log.
type Side struct {
	log    *Log
	writer *segmentWriter
	err    error // Why nothing more can be appended or committed.
	ended  bool
}

// NewSide starts a side segment. Until it is committed it cannot be read, and a crash deletes it.
func (l *Log) NewSide() (*Side, error) {
	if err := l.begin(); err != nil {
		return nil, err
	}
	defer l.tasks.Done()
	w, err := l.newDraft(true)
	if err != nil {
		return nil, err
	}
	return &Side{log: l, writer: w}, nil
}

// Number returns the segment's number.
func (s *Side) Number() uint64 { return s.writer.number }

// Append writes f and sets f.At.
func (s *Side) Append(f *Frame) error {
	if err := f.validate(); err != nil {
		return err
	}
	return s.step(func() error { return s.log.failUnlessFull(s.writer.append(f)) })
}

// Commit makes the segment durable and part of the log. If it fails, it aborts.
func (s *Side) Commit() error {
	if err := s.step(s.commit); err != nil {
		s.Abort()
		return err
	}
	s.ended, s.err = true, errSideEnded
	s.writer.file.DropCache()
	_ = s.writer.file.Close() // It is synced, so nothing can be lost.
	return nil
}

func (s *Side) commit() error {
	w := s.writer
	if err := s.log.persist(w); err != nil {
		return err
	}
	return s.log.commit(func(m *manifest) error {
		*m.find(w.number) = entry{segmentID: w.segmentID, state: sealed, synced: w.end, size: w.end}
		return nil
	})
}

// Abort deletes the segment. After Commit or Abort it does nothing, so it can be deferred.
func (s *Side) Abort() {
	if s.ended {
		return
	}
	s.ended, s.err = true, errSideEnded
	if s.log.begin() != nil {
		_ = s.writer.file.Close() // The next Open deletes it.
		return
	}
	defer s.log.tasks.Done()
	s.log.discard(s.writer)
}

// step runs do unless the log or an earlier step has failed.
func (s *Side) step(do func() error) error {
	if s.err != nil {
		return s.err
	}
	if s.err = s.log.begin(); s.err == nil {
		defer s.log.tasks.Done()
		s.err = do()
	}
	return s.err
}

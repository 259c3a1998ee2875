package cluster

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/weirmq/weir/internal/commit"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/logpb"
)

// recentBytes is how much of the end of the log stays in memory.
const recentBytes = 12 << 20

// storage is the commit log as Raft's. It belongs to the replica's goroutine.
type storage struct {
	log *commitlog.Log
	spans
	members   *logpb.Members // As of committed.
	identity  *identity
	committed uint64

	recent     []commitlog.Frame // Up to the last.
	recentSize int
	// fault is a read that failed. Raft would panic on it, so it is told that the entry is gone.
	fault error
}

func newStorage(o *commit.Opening, id *identity) *storage {
	applied := lastEntry{o.Term, o.Index}
	s := &storage{log: o.Log, spans: spans{base: applied, last: applied}, members: o.Members, identity: id, committed: o.Index}
	if s.members.GetCluster() != id.Cluster {
		s.members = id.Founding
	}
	for _, m := range o.Undecided {
		s.add(m)
	}
	return s
}

// has reports whether the log holds a committed entry, or has got past it.
func (s *storage) has(e lastEntry) bool {
	return e.index <= s.committed || e.index <= s.last.index && s.termOf(e.index) == e.term
}

// checkWhole refuses a log that is not the one in which the node last saw the members change.
func (s *storage) checkWhole() error {
	if id := s.identity; id.Committed > s.last.index || id.Committed != 0 && id.Committed <= s.committed && s.members == id.Founding {
		return fmt.Errorf("%w: it does not have entry %d", errForgot, id.Committed)
	}
	return nil
}

// contradicts reports whether a leader has another entry in the place of one that is committed here.
func (s *storage) contradicts(m *raftpb.Message) bool {
	differs := func(term, index uint64) bool {
		return index >= s.base.index && index <= s.committed && s.termOf(index) != term
	}
	return differs(m.GetLogTerm(), m.GetIndex()) || slices.ContainsFunc(m.GetEntries(), func(e *raftpb.Entry) bool { return differs(e.GetTerm(), e.GetIndex()) })
}

// append writes a frame, and keeps its buffer.
func (s *storage) append(f *commitlog.Frame, committed uint64) error {
	f.SetCommitted(committed)
	if err := s.log.Append(f); err != nil {
		return err
	}
	s.add(f.Mark())
	for n := len(s.recent); n > 0 && s.recent[n-1].Index >= f.Index; n-- {
		s.recentSize -= weight(&s.recent[n-1])
		s.recent = slices.Delete(s.recent, n-1, n)
	}
	s.recent, s.recentSize = append(s.recent, *f), s.recentSize+weight(f)
	return nil
}

func weight(f *commitlog.Frame) int { return len(f.Buf) + 256 }

// shed lets go of the entries up to an index, and of the oldest others past recentBytes once they are committed.
func (s *storage) shed(unwanted uint64) {
	for len(s.recent) > 0 {
		f := &s.recent[0]
		if f.Index > unwanted && (s.recentSize <= recentBytes || f.Index > s.committed && s.recentSize <= maxUncommittedBytes) {
			return
		}
		s.recentSize -= weight(f)
		*f, s.recent = commitlog.Frame{}, s.recent[1:]
	}
}

// frames returns the entries from lo to below hi: at least one, and as many more as fit in maxBytes.
func (s *storage) frames(lo, hi, maxBytes uint64) (frames []commitlog.Frame, err error) {
	var size uint64
	var next commitlog.Position
	for index := lo; index < hi; index++ {
		var f commitlog.Frame
		if len(s.recent) > 0 && index >= s.recent[0].Index {
			f = s.recent[index-s.recent[0].Index]
		} else if f, err = s.read(index, next); err != nil {
			return nil, err
		}
		if size += uint64(len(f.Buf)); size > maxBytes && len(frames) > 0 {
			break
		}
		frames, next = append(frames, f), f.End()
	}
	return frames, nil
}

// read gets an entry from the disk. after is the end of the one before it, if that is known.
func (s *storage) read(index uint64, after commitlog.Position) (f commitlog.Frame, err error) {
	sp := s.list[s.find(index)]
	at, i := sp.at, sp.first
	if index > sp.first && after != (commitlog.Position{}) {
		at, i = after, index
	}
	for ; i <= index && err == nil; i++ {
		f, err = s.log.ReadFrame(at, f.Buf)
		at = f.End()
	}
	return f, err
}

// Entries implements raft.Storage.
func (s *storage) Entries(lo, hi, maxSize uint64) ([]*raftpb.Entry, error) {
	if lo <= s.base.index {
		return nil, raft.ErrCompacted
	}
	frames, err := s.frames(lo, hi, maxSize)
	if errors.Is(err, commitlog.ErrRemoved) {
		s.forget(s.log.Trimmed(), s.committed)
	} else if err != nil {
		s.fault = err
	}
	if err != nil {
		return nil, raft.ErrCompacted
	}
	entries := make([]*raftpb.Entry, len(frames))
	for i := range frames {
		entries[i] = entryOf(&frames[i])
	}
	return entries, nil
}

// Term implements raft.Storage.
func (s *storage) Term(index uint64) (uint64, error) {
	switch {
	case index < s.base.index:
		return 0, raft.ErrCompacted
	case index > s.last.index:
		return 0, raft.ErrUnavailable
	}
	return s.termOf(index), nil
}

// FirstIndex implements raft.Storage.
func (s *storage) FirstIndex() (uint64, error) { return s.base.index + 1, nil }

// LastIndex implements raft.Storage.
func (s *storage) LastIndex() (uint64, error) { return s.last.index, nil }

// InitialState implements raft.Storage. A log from a copy, or from a single node, may be of a later term than the node's file.
func (s *storage) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	term, vote := s.identity.Term, s.identity.Vote
	if term < s.last.term {
		term, vote = s.last.term, raft.None
	}
	return &raftpb.HardState{Term: &term, Vote: &vote, Commit: new(max(s.committed, s.identity.Committed))}, confOf(s.members), nil
}

// Snapshot implements raft.Storage. It only says where the log begins: a follower that is short of that asks for a copy.
func (s *storage) Snapshot() (*raftpb.Snapshot, error) {
	if s.fault != nil || s.base.index == 0 {
		return nil, raft.ErrSnapshotTemporarilyUnavailable
	}
	return &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{Term: new(s.base.term), Index: new(s.base.index)}}, nil
}

// segmentAfter returns the segment in which the log goes on from an index.
func (s *storage) segmentAfter(index uint64) uint64 {
	switch {
	case index >= s.last.index:
		return math.MaxUint64
	case index < s.base.index:
		return s.log.Trimmed() + 1
	}
	return s.list[s.find(index+1)].at.Segment
}

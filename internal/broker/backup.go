package broker

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/backup"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/index"
	"github.com/weirmq/weir/internal/queue"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

const (
	maxBackups = 4
	// backupTimeout ends a backup that nobody reads, since it keeps the disk from being reclaimed.
	backupTimeout = 2 * time.Minute
)

var errNoBackup = fmt.Errorf("%w: the backup has ended: it went unread for %v, or the broker reopened its files; begin another", api.ErrNotFound, backupTimeout)

// backupSession is one backup. The engine only begins and ends it; callers do the reading.
type backupSession struct {
	deadline int64 // An uptime. It belongs to the engine.
	rows     *index.Snapshot

	mu     sync.Mutex
	source *backup.Source
	offset uint64 // Of page.
	page   []byte // The last one read, kept for a caller who did not get it.
}

// beginBackup pairs the index as last committed with the log as far as it has been
// applied. Restoring replays the difference, so nothing has to be flushed or synced.
func (e *engine) beginBackup(held []commitlog.Extent) (*weirv1.BeginBackupResponse, error) {
	if len(e.backups) == maxBackups {
		return nil, fmt.Errorf("%w: %d backups are running, which is the limit; wait for one to end", api.ErrLocked, maxBackups)
	}
	s := &backupSession{deadline: e.after(backupTimeout), rows: e.index.Snapshot()}
	s.source = backup.NewSource(e.log, e.log.Layout(e.applied), s.rows, held)
	id := rand.Uint64()
	e.backups[id] = s
	return &weirv1.BeginBackupResponse{Session: id}, nil
}

func (e *engine) endBackup(id uint64) {
	if s := e.backups[id]; s != nil {
		s.rows.Release()
		delete(e.backups, id)
		e.planAt = e.uptime() // Segments may have been waiting to go.
	}
}

func (e *engine) expireBackups() {
	for id, s := range e.backups {
		if s.deadline <= e.uptime() {
			e.endBackup(id)
		}
	}
}

func (e *engine) backupsDue() int64 {
	due := int64(queue.Never)
	for _, s := range e.backups {
		due = min(due, s.deadline)
	}
	return due
}

func (a admin) BeginBackup(ctx context.Context, _ *weirv1.BeginBackupRequest) (*weirv1.BeginBackupResponse, error) {
	return ask(ctx, a.b, func(e *engine, reply func(*weirv1.BeginBackupResponse, error)) {
		index := e.barrier()
		e.await(ctx, func(err error) { reply(nil, err) }, func() bool {
			// A checkpoint that is under way may be deleting segments.
			if e.q.Index() < index || e.checkpointing {
				return false
			}
			reply(e.beginBackup(nil))
			return true
		})
	})
}

func (a admin) ReadBackup(ctx context.Context, req *weirv1.ReadBackupRequest) (*weirv1.ReadBackupResponse, error) {
	id := req.GetSession()
	s, err := ask(ctx, a.b, func(e *engine, reply func(*backupSession, error)) {
		if s := e.backups[id]; s != nil {
			s.deadline = e.after(backupTimeout)
			reply(s, nil)
		} else {
			reply(nil, errNoBackup)
		}
	})
	if err != nil {
		return nil, err
	}
	res, err := s.read(req.GetOffset())
	if errors.Is(err, commitlog.ErrRemoved) || errors.Is(err, api.ErrClosed) {
		err = errNoBackup
	} else if err != nil {
		a.b.inbox.tell(func(e *engine) { e.yieldsTo(err) })
	}
	return res, err
}

func (s *backupSession) read(offset uint64) (*weirv1.ReadBackupResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if end := s.offset + uint64(len(s.page)); offset == end && !s.source.Done() {
		var page []byte
		err := guard(func() (err error) {
			page, err = s.source.Next()
			return err
		})
		if err != nil {
			return nil, err
		}
		s.offset, s.page = end, page
	} else if offset != s.offset {
		return nil, fmt.Errorf("%w: byte %d of the backup was asked for, and its last page was bytes %d to %d", api.ErrInvalid, offset, s.offset, end)
	}
	done, total := s.source.Progress()
	return &weirv1.ReadBackupResponse{Data: s.page, Last: s.source.Done(), Done: done, Total: total}, nil
}

func (a admin) EndBackup(ctx context.Context, req *weirv1.EndBackupRequest) (*weirv1.EndBackupResponse, error) {
	id := req.GetSession()
	return ask(ctx, a.b, func(e *engine, reply func(*weirv1.EndBackupResponse, error)) {
		e.endBackup(id)
		reply(&weirv1.EndBackupResponse{}, nil)
	})
}

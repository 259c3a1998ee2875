package cluster

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/cluster/peerpb"
	"github.com/weirmq/weir/internal/commitlog"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// lending is the copies that this node is making for others.
type lending struct {
	mu       sync.Mutex
	sessions map[string]uint64 // By the reader's address.
}

// swap records a reader's session, and returns its last.
func (l *lending) swap(address string, session uint64) (old uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sessions == nil {
		l.sessions = map[string]uint64{}
	}
	old, l.sessions[address] = l.sessions[address], session
	return old
}

func (l *lending) forget(session uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.sessions, func(_ string, s uint64) bool { return s == session })
}

// lend begins a copy for a member, unless the log can be made to reach back to that member's own.
func (n *Node) lend(ctx context.Context, req *peerpb.BeginCopy) (*peerpb.Copy, error) {
	b, r := n.broker.Load(), n.replica.Load()
	reader := n.roster.read().members.ByID(req.GetId())
	switch {
	case b == nil || r == nil:
		return nil, errNoLog
	case reader == nil:
		return nil, fmt.Errorf("%w: that node has yet to hear that this one is a member", api.ErrUnavailable)
	case req.GetCommitIndex() != 0 && r.reachBack(ctx, req.GetCommitIndex()):
		return &peerpb.Copy{}, nil
	}
	if old := n.lending.swap(reader.GetAddress(), 0); old != 0 { // Its reader has started again.
		if err := n.endLoan(ctx, &weirv1.EndBackupRequest{Session: old}); err != nil {
			return nil, err
		}
	}
	var held []commitlog.Extent
	for _, s := range req.GetHeld() {
		held = append(held, commitlog.Extent{Number: s.GetNumber(), Salt: s.GetSalt(), Side: s.GetSide(), End: s.GetEnd()})
	}
	c, err := b.BeginCopy(ctx, req.GetId(), held)
	if err != nil {
		return nil, err
	}
	n.lending.swap(reader.GetAddress(), c.Session)
	n.log.Info("weir is sending its data to another node", "node", reader.GetAddress())
	return &peerpb.Copy{Session: c.Session, Term: c.Term, Index: c.Index}, nil
}

func (n *Node) lendPage(ctx context.Context, req *weirv1.ReadBackupRequest) (*weirv1.ReadBackupResponse, error) {
	b := n.broker.Load()
	if b == nil {
		return nil, errNoLog
	}
	return b.Admin().ReadBackup(ctx, req)
}

func (n *Node) endLoan(ctx context.Context, req *weirv1.EndBackupRequest) (err error) {
	if b := n.broker.Load(); b != nil {
		_, err = b.Admin().EndBackup(ctx, req)
	}
	n.lending.forget(req.GetSession())
	return err
}

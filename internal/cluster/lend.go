package cluster

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster/peerpb"
	"github.com/weirmq/weir/internal/commitlog"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// loanTicks is how long after its last page a copy keeps the log from being deleted, even on a short disk.
const loanTicks = 6000

// lending is the last copy that this node has made for each other.
type lending struct {
	mu    sync.Mutex
	loans map[string]*loan // By the reader's address.
}

type loan struct {
	reader uint64
	broker.Copy
	used time.Time
}

// swap records a loan, and returns the session of the last one for that address.
func (l *lending) swap(address string, next loan) (old uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if last := l.loans[address]; last != nil {
		old = last.Session
	} else if l.loans == nil || len(l.loans) >= 4*maxMembers {
		l.loans = map[string]*loan{}
	}
	l.loans[address] = &next
	return old
}

func (l *lending) touch(session uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, loan := range l.loans {
		if loan.Session == session {
			loan.used = time.Now()
		}
	}
}

// recent returns the last index of a reader's copy, if it has read from one lately.
func (l *lending) recent(reader uint64, within time.Duration) (index uint64, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, loan := range l.loans {
		if loan.reader == reader && time.Since(loan.used) < within {
			return loan.Index, true
		}
	}
	return 0, false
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
	if old := n.lending.swap(reader.GetAddress(), loan{}); old != 0 { // Its reader may have left it open.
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
	n.lending.swap(reader.GetAddress(), loan{req.GetId(), c, time.Now()})
	r.run(ctx, r.reckonKept)
	n.log.Info("weir is sending its data to another node", "node", reader.GetAddress())
	return &peerpb.Copy{Session: c.Session, Term: c.Term, Index: c.Index}, nil
}

func (n *Node) lendPage(ctx context.Context, req *weirv1.ReadBackupRequest) (*weirv1.ReadBackupResponse, error) {
	b := n.broker.Load()
	if b == nil {
		return nil, errNoLog
	}
	n.lending.touch(req.GetSession())
	return b.Admin().ReadBackup(ctx, req)
}

func (n *Node) endLoan(ctx context.Context, req *weirv1.EndBackupRequest) (err error) {
	if b := n.broker.Load(); b != nil {
		_, err = b.Admin().EndBackup(ctx, req)
	}
	return err
}

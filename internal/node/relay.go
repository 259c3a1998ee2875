package node

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/guard"
)

// callGrace is how long a node that is stopping lets the calls that it relays end by themselves. Long polls do not.
const callGrace = 2 * time.Second

// A relay counts the requests that are on their way to a leader, or waiting for one. Their sizes and
// their pace are for the leader to judge, since little of each is held here.
type relay struct {
	limit int
	ctx   context.Context // Ends them all.
	cut   context.CancelFunc

	mu      sync.Mutex
	open    int
	calls   int // Those that are not sessions.
	closing bool
	quiet   chan struct{} // Closed once it is closing and has no calls.
}

func newRelay(limit int) *relay {
	ctx, cut := context.WithCancel(context.Background())
	return &relay{limit: limit, ctx: ctx, cut: cut, quiet: make(chan struct{})}
}

// begin has written nothing if it fails. Otherwise the passage's end must follow.
func (rl *relay) begin(w http.ResponseWriter, r *http.Request, voucher access.Voucher) (*passage, error) {
	call := 1
	if isSession(r) {
		call = 0
	}
	if err := rl.enter(call); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(r.Context())
	unhook := context.AfterFunc(rl.ctx, func() { cancel(errStopped) })
	p := &passage{ctx: ctx, w: w, r: r, voucher: voucher, end: sync.OnceFunc(func() {
		unhook()
		cancel(nil)
		rl.leave(call)
	})}
	if err := p.readIfSmall(); err != nil {
		p.end()
		return nil, err
	}
	return p, nil
}

func (rl *relay) enter(call int) error {
	rl.mu.Lock()
	defer rl.mu.Unlock()
	switch {
	case rl.closing:
		return guard.ErrStopping
	case rl.open >= rl.limit:
		return guard.TooManyStreams(rl.open)
	}
	rl.open, rl.calls = rl.open+1, rl.calls+call
	return nil
}

func (rl *relay) leave(call int) {
	rl.mu.Lock()
	defer rl.mu.Unlock()
	rl.open, rl.calls = rl.open-1, rl.calls-call
	if rl.closing && call > 0 && rl.calls == 0 {
		close(rl.quiet)
	}
}

// close refuses new requests, and ends the rest. Sessions go last, since a Go client drops its calls with its session.
func (rl *relay) close(ctx context.Context) {
	rl.mu.Lock()
	if !rl.closing && rl.calls == 0 {
		close(rl.quiet)
	}
	rl.closing = true
	rl.mu.Unlock()
	select {
	case <-rl.quiet:
	case <-time.After(callGrace):
	case <-ctx.Done():
	}
	rl.cut()
}

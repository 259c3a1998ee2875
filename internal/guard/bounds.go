package guard

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/budget"
)

// closeGrace is how long Close lets requests end by themselves.
const closeGrace = 3 * time.Second

// DefaultStreams is how many calls and streams a server runs at once.
const DefaultStreams = 8192

// ErrStopping is what a server that is shutting down answers. The call may be made again.
var ErrStopping = fmt.Errorf("%w: the server is shutting down; try again shortly", api.ErrUnavailable)

// Limits are what a server's clients may cost, together.
type Limits struct {
	Streams                   int
	MemoryBytes, RequestBytes int64
}

// Bounds keeps requests within Limits, and ends those whose clients are too slow.
type Bounds struct {
	limits  Limits
	intake  *intake
	answers *answers
	windows *windows
	sending atomic.Int64 // Bytes in large writes that have yet to return.

	closed context.Context // Ends the requests that outlast closeGrace.
	cut    context.CancelFunc

	mu       sync.Mutex
	requests int
	closing  bool
	idle     chan struct{} // Closed once it is closing and has no requests.
}

// NewBounds returns bounds that read requests within b, a budget of limits.MemoryBytes.
func NewBounds(b *budget.Budget, limits Limits) *Bounds {
	share := max(limits.MemoryBytes/4, 1)
	closed, cut := context.WithCancel(context.Background())
	return &Bounds{
		limits: limits, intake: newIntake(b, share), answers: newAnswers(share), windows: &windows{size: int(min(share/leaseBytes, math.MaxInt32))},
		closed: closed, cut: cut, idle: make(chan struct{}),
	}
}

// Serve runs next within the bounds. If it returns an error, nothing has been read or written.
func (b *Bounds) Serve(w http.ResponseWriter, r *http.Request, next http.Handler) error {
	if limit := b.limitOf(r); r.ContentLength > limit {
		return tooLarge(r.ContentLength, limit)
	}
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return fmt.Errorf("%w: the request has the Content-Encoding %.32q; send it uncompressed", api.ErrInvalid, encoding)
	}
	if err := b.enter(); err != nil {
		return err
	}
	defer b.leave()
	x, r := newExchange(b, w, r)
	defer x.finish()
	next.ServeHTTP(&x.writer, r)
	return nil
}

func (b *Bounds) enter() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.closing:
		return ErrStopping
	case b.requests >= b.limits.Streams:
		return TooManyStreams(b.requests)
	}
	b.requests++
	return nil
}

// TooManyStreams is the refusal of a server that has its limit of them open.
func TooManyStreams(open int) error {
	return fmt.Errorf("%w: the server has %d calls and streams open, which is its limit; try again shortly", api.ErrUnavailable, open)
}

func (b *Bounds) leave() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.requests--; b.closing && b.requests == 0 {
		close(b.idle)
	}
}

// Close refuses new requests, gives the rest a moment, and then ends them. It may be called twice.
func (b *Bounds) Close(ctx context.Context) error {
	b.mu.Lock()
	if !b.closing && b.requests == 0 {
		close(b.idle)
	}
	b.closing = true
	left := b.requests
	b.mu.Unlock()
	defer b.cut()
	if left == 0 {
		return nil
	}
	defer time.AfterFunc(closeGrace, b.cut).Stop()
	select {
	case <-b.idle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Brief prepares for a short answer that does not read the request. It leaves the
// client no way to hold the server up, by sending slowly or by not reading.
func Brief(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor == 1 && r.ContentLength != 0 {
		w.Header().Set("Connection", "close") // Or net/http would read the body before it answers.
	}
	boundLeftovers(http.NewResponseController(w), r.ContentLength != 0)
}

// boundLeftovers limits what net/http does after a handler: it sends what is
// buffered, and reads some of what is unread.
func boundLeftovers(rc *http.ResponseController, unread bool) {
	// A ResponseWriter with no deadlines is left to its server's own timeouts.
	_ = rc.SetWriteDeadline(time.Now().Add(writePatience))
	if unread {
		_ = rc.SetReadDeadline(time.Now().Add(tick))
	}
}

// Package uplink is an api.Broker that runs on a server, across the network.
//
// It keeps one connection: a Link session for every transaction and
// consumer. Whatever has no answer when that breaks is sent again on the next:
// publishes under the same stamp, so that they are stored once, and consumers
// with the leases that they still run. A cluster's change of leader is such a
// break, after which the next connection goes to another node.
package uplink

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/url"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/api"
)

const (
	// patience is how long a call with no deadline goes without a server.
	patience = 30 * time.Second
	// The waits between tries at connecting, before jitter. A restart that takes
	// under api.KeyedSilence should be noticed within it.
	minBackoff, maxBackoff = 20 * time.Millisecond, time.Second
)

// Config says how to reach a server.
type Config struct {
	URL    string // Or several, of one cluster, with commas between them.
	Token  string
	TLS    *tls.Config
	Logger *slog.Logger
	// Dial is nil for the usual network.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Broker is a client of one server, or of one cluster.
type Broker struct {
	Config
	servers []*url.URL
	id      uint64
	epoch   uint64 // It belongs to the one try at a session that is under way.

	closing context.Context
	close   context.CancelFunc
	needed  chan struct{} // Wakes the supervisor.
	stopped chan struct{}

	mu        sync.Mutex
	conn      *conn         // Nil unless its session is under way.
	changed   chan struct{} // Closed, and replaced, when conn changes or the server refuses the client.
	downSince time.Time     // Zero while connected, or not needed.
	downCause error
	outage    *time.Timer
	outageDue time.Time // Zero if it is not set.
	closed    bool
	round     context.Context // Of tries at connecting. Reconnect and Close end it.
	endRound  context.CancelFunc

	lastNumber uint64 // Of transactions and consumers.
	txns       map[uint64]*txn
	lanes      map[string]*lane // By topic. Only those with a Txn.
	streams    map[uint64]*stream
	calls      int // Admin calls.
	// How many consumers have detached, and how many of those the server is known to have seen.
	detaches, detachesSeen uint64
}

var _ api.Broker = (*Broker)(nil)

// Dial connects to a server. It tries until ctx ends or, with no deadline, for 30
// seconds, unless the failure is one that waiting cannot mend.
func Dial(ctx context.Context, cfg Config) (*Broker, error) {
	b, err := newBroker(cfg)
	if err != nil {
		return nil, err
	}
	c, err := b.firstConn(ctx)
	if err != nil {
		return nil, err
	}
	b.adopt(c)
	go b.supervise(c)
	return b, nil
}

// New returns a Broker that connects once it is needed. Its errors are those of a bad Config.
func New(cfg Config) (*Broker, error) {
	b, err := newBroker(cfg)
	if err == nil {
		go b.supervise(nil)
	}
	return b, err
}

func newBroker(cfg Config) (*Broker, error) {
	servers, err := ParseURLs(cfg.URL)
	if err != nil {
		return nil, err
	}
	if cfg.TLS != nil && servers[0].Scheme != "https" {
		return nil, fmt.Errorf("%w: TLS is configured, but the server's URL begins with http://; use https://", api.ErrInvalid)
	}
	if err := checkToken(cfg.Token); err != nil {
		return nil, err
	}
	b := &Broker{
		Config: cfg, servers: servers, id: rand.Uint64() | 1,
		needed: make(chan struct{}, 1), stopped: make(chan struct{}), changed: make(chan struct{}),
		txns: map[uint64]*txn{}, lanes: map[string]*lane{}, streams: map[uint64]*stream{},
	}
	b.closing, b.close = context.WithCancel(context.Background())
	b.round, b.endRound = context.WithCancel(b.closing)
	b.outage = time.AfterFunc(patience, b.giveUpOverdue)
	b.outage.Stop()
	return b, nil
}

func (b *Broker) firstConn(ctx context.Context) (*conn, error) {
	trying := ctx
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		trying, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	var last error
	began, warned := time.Now(), false
	for wait := minBackoff; ; wait = min(2*wait, maxBackoff) {
		c, err := b.connect(trying)
		if err == nil || isMisconfigured(err) {
			return c, err
		}
		if last == nil || trying.Err() == nil {
			last = err
		}
		if !warned && trying.Err() == nil && time.Since(began) >= maxBackoff/2 {
			warned = true
			b.Logger.Warn("weir cannot reach its server yet, and keeps trying", "server", b.hosts(), "error", last)
		}
		if !sleep(trying, jitter(wait)) {
			return nil, withContext(b.unreachable(last), ctx.Err())
		}
	}
}

func jitter(d time.Duration) time.Duration { return d/2 + rand.N(d/2) }

// sleep reports whether ctx lasted.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// unreachable only quotes the cause, which may match a context's error that is not the caller's.
func (b *Broker) unreachable(cause error) error {
	if cause == nil {
		cause = errors.New("it has not answered yet")
	}
	return fmt.Errorf("%w: no server at %s: %v", api.ErrUnavailable, b.hosts(), cause) //nolint:errorlint // See above.
}

// withContext adds a context's error, which may be nil, to err.
func withContext(err, ctxErr error) error {
	if ctxErr == nil {
		return err
	}
	return fmt.Errorf("%w: %w", err, ctxErr)
}

// supervise keeps a session going whenever one is needed, until Close. c may be nil.
func (b *Broker) supervise(c *conn) {
	defer close(b.stopped)
	wait := minBackoff
	if c == nil {
		c = b.reconnect(&wait, true, time.Time{})
	}
	for c != nil {
		began := time.Now()
		cause := c.serve()
		b.lose(c, cause)
		if time.Since(began) > maxBackoff {
			wait = minBackoff
		}
		var election time.Time
		if c.node != "" {
			election = time.Now().Add(api.KeyedSilence)
		}
		c = b.reconnect(&wait, c.idled || errors.Is(cause, errMoved), election)
	}
}

// reconnect returns the next connection, or nil on Close. Its waits stay short until an election should be over.
func (b *Broker) reconnect(wait *time.Duration, atOnce bool, election time.Time) *conn {
	for b.awaitNeed() {
		b.mu.Lock()
		round := b.round
		b.mu.Unlock()
		if time.Now().Before(election) {
			*wait = min(*wait, pollPeriod)
		}
		if !atOnce && sleep(round, jitter(*wait)) {
			*wait = min(2**wait, maxBackoff)
		}
		c, err := b.connect(round)
		if err == nil {
			b.adopt(c)
		}
		if atOnce = round.Err() != nil; atOnce {
			*wait = minBackoff
		}
		switch {
		case err == nil && atOnce && b.closing.Err() == nil: // Reconnect may have come too soon to see it.
			c.breakOff(errMoved)
			return c
		case err == nil:
			return c
		case !atOnce:
			b.noteFailure(err)
		}
	}
	return nil
}

// Reconnect says that Config.Dial now leads to another server. The connection, or
// the try at one, is dropped, and the next is made with no wait. It does not block.
func (b *Broker) Reconnect() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.endRound()
	b.round, b.endRound = context.WithCancel(b.closing)
	if b.conn != nil {
		b.conn.cancel(errMoved)
	}
}

// busy needs the lock.
func (b *Broker) busy() bool { return len(b.txns)+len(b.streams)+b.calls > 0 }

func (b *Broker) awaitNeed() bool {
	for b.closing.Err() == nil {
		b.mu.Lock()
		busy := b.busy()
		if !busy {
			b.downSince = time.Time{}
		}
		b.mu.Unlock()
		if busy {
			return true
		}
		select {
		case <-b.needed:
		case <-b.closing.Done():
		}
	}
	return false
}

// need asks for a connection, where there is none. It needs the lock.
func (b *Broker) need() {
	if b.downSince.IsZero() {
		b.downSince = time.Now()
	}
	poke(b.needed)
}

func poke(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// Close implements api.Broker.
func (b *Broker) Close() error {
	b.mu.Lock()
	b.closed = true
	for _, s := range b.streams {
		s.close()
	}
	if b.conn != nil {
		b.conn.finish()
	}
	b.mu.Unlock()
	b.close()
	<-b.stopped
	b.failTxns(func(*txn) error { return api.ErrClosed })
	b.outage.Stop()
	return nil
}

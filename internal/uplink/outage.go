package uplink

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/api"
)

// adopt makes c the connection, and sends on it all that has no answer. Settles
// go before consumers, or what has been handled would be handed out again.
func (b *Broker) adopt(c *conn) {
	b.failTxns(func(t *txn) error {
		if cmp.Or(t.carrier, t).doubtful && time.Since(t.submitted) > api.StampLife {
			return fmt.Errorf("it was first sent over %v ago, which is too long for the server to know a repeat", api.StampLife)
		}
		return nil
	})
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.downCause != nil {
		b.Logger.Info("weir has reached its server again", "server", c.server.Host)
	}
	b.conn, b.downSince, b.downCause = c, time.Time{}, nil
	b.announce()
	if b.closed {
		c.finish()
		return
	}
	for _, l := range b.lanes {
		b.advance(l)
	}
	for _, id := range slices.Sorted(maps.Keys(b.streams)) {
		b.streams[id].attach()
	}
}

// announce needs the lock.
func (b *Broker) announce() {
	close(b.changed)
	b.changed = make(chan struct{})
}

// lose is for once a connection has ended, and its goroutines with it.
func (b *Broker) lose(c *conn, cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.conn = nil
	b.announce()
	if !c.idled && !b.closed {
		level := slog.LevelWarn
		if errors.Is(cause, errMoved) {
			level = slog.LevelInfo
		}
		b.Logger.Log(b.closing, level, "weir lost its server, and is reconnecting", "server", c.server.Host, "error", cause)
		b.downSince, b.downCause = time.Now(), cause
	}
	for _, l := range b.lanes {
		l.rewind()
	}
	for _, t := range b.txns {
		b.watchOutage(t)
	}
	for _, s := range b.streams {
		s.lose(c.lastHeard())
	}
}

// noteFailure is for a try at connecting. A refused token ends all that waits, since it would wait for ever.
func (b *Broker) noteFailure(err error) {
	denied := errors.Is(err, api.ErrDenied)
	b.mu.Lock()
	if b.downCause == nil {
		b.Logger.Warn("weir cannot reach its server, and keeps trying", "server", b.hosts(), "error", err)
	}
	if b.downCause = err; denied {
		b.announce()
		for _, s := range b.streams {
			s.end(err)
		}
	}
	b.mu.Unlock()
	if denied {
		b.failTxns(func(*txn) error { return err })
	}
}

// giveUpAt is when a Txn has been without a server for too long, or zero for never. It needs the lock.
func (b *Broker) giveUpAt(t *txn) time.Time {
	if _, bounded := t.ctx.Deadline(); bounded || t.Outage.Equal(api.Forever) {
		return time.Time{}
	}
	// Sessions that break before they answer it are no better than none.
	without := cmp.Or(cmp.Or(t.carrier, t).firstCut, b.downSince)
	return later(without, cmp.Or(t.Outage, t.submitted)).Add(patience)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// watchOutage is for a Txn that has no connection. It needs the lock.
func (b *Broker) watchOutage(t *txn) {
	b.need()
	if at := b.giveUpAt(t); !at.IsZero() && (b.outageDue.IsZero() || at.Before(b.outageDue)) {
		b.outageDue = at
		b.outage.Reset(time.Until(at))
	}
}

// outageSlack lets those that are nearly overdue go together.
const outageSlack = 100 * time.Millisecond

func (b *Broker) giveUpOverdue() {
	b.mu.Lock()
	b.outageDue = time.Time{}
	b.mu.Unlock()
	b.failTxns(func(t *txn) error {
		if b.conn != nil {
			return nil
		}
		if at := b.giveUpAt(t); at.IsZero() || time.Until(at) > outageSlack {
			b.watchOutage(t)
			return nil
		}
		return fmt.Errorf("%w; gave up after %v", b.unreachable(b.downCause), patience)
	})
}

// failTxns ends, in order, each Txn for which why gives an error. why runs under the lock.
func (b *Broker) failTxns(why func(*txn) error) {
	var failed []answer
	b.mu.Lock()
	for _, number := range slices.Sorted(maps.Keys(b.txns)) {
		t := b.txns[number]
		if t == nil || t.riders != nil { // A carrier goes with its last rider.
			continue
		}
		if err := why(t); err != nil {
			failed = append(failed, b.conclude(t, api.Result{Err: t.verdict(err)}))
		}
	}
	b.mu.Unlock()
	deliver(failed)
}

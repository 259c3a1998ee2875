package broker

import (
	"errors"
	"fmt"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/disk"
)

// The waits between tries at starting a new engine.
const minRestartWait, maxRestartWait = 10 * time.Millisecond, 2 * time.Second

// serve runs engines until Close. A full disk or a failed index ends only the
// term, since the log is whole. Any other fault stops the broker for good.
func (b *Broker) serve(e *engine) error {
	for {
		err := e.run()
		if err != nil && e.recoverable {
			b.opts.Logger.Warn("weir is reopening its files", "dir", b.opts.Dir, "error", err)
			if e, err = b.restart(err, time.Since(e.started)); err == nil {
				continue
			}
		}
		refusal := api.ErrClosed
		if err != nil {
			refusal = refusalFor(err)
			b.reportFault(err)
		}
		b.inbox.refuse(refusal)
		for s := range b.streams {
			s.End(refusal)
		}
		b.inbox.awaitClose(nil)
		b.inbox.refuse(api.ErrClosed)
		return err
	}
}

func (b *Broker) reportFault(err error) {
	if b.opts.Cluster != nil {
		b.opts.Cluster.Fail(err)
	} else {
		b.opts.Logger.Error("weir has stopped writing; reopen it once the cause is mended", "dir", b.opts.Dir, "error", err)
	}
}

// restart opens the next engine. Calls wait for the first try, and are refused after it.
func (b *Broker) restart(cause error, ranFor time.Duration) (*engine, error) {
	wait := minRestartWait
	if ranFor < maxRestartWait {
		wait = maxRestartWait / 8
	}
	for ; ; wait = min(2*wait, maxRestartWait) {
		if errors.Is(cause, disk.ErrNoSpace) {
			b.reserve.release()
		}
		if b.inbox.awaitClose(time.After(wait)) {
			return nil, cause
		}
		e, err := openEngine(b.shared)
		if err == nil || errors.Is(err, api.ErrCorrupt) {
			return e, err
		}
		cause = err
		b.inbox.refuse(refusalFor(err))
	}
}

// refusalFor is the error for a call that a storage fault kept from being made.
func refusalFor(cause error) error {
	if errors.Is(cause, disk.ErrNoSpace) {
		return fmt.Errorf("%w: %w", api.ErrFull, cause)
	}
	return fmt.Errorf("weir: stopped by a storage fault: %w", cause)
}

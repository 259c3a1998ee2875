// Package broker joins the log, the index, the queue and the dispatcher into an
// api.Broker. A message goes one way: admit, commit, apply, dispatch.
//
// One goroutine, the engine, owns the queue and the dispatcher. It never waits
// for a client or a sync: callers post to its inbox, the committer writes the
// log, consumers' streams read payloads, and housekeeping runs beside it.
package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// Options configure a Broker. Only FS and Dir must be set.
type Options struct {
	FS     disk.FS
	Dir    string
	Logger *slog.Logger // Nil means silence.
	// DiskFloor is the free space that publishes leave. Zero means 5% of the
	// volume, at most 5 GiB; negative means none.
	DiskFloor int64
	// RetainBytes bounds the finished messages that are kept. Zero means 1 GiB, or
	// a quarter of the volume if that is less; negative means none.
	RetainBytes int64
	// SegmentBytes is the size of a log file. Zero means 64 MiB, or less on a small volume.
	SegmentBytes int64
	// LockWait is how long to wait for another holder of Dir to let go.
	LockWait time.Duration
	// Now is the wall clock. Nil means time.Now.
	Now func() time.Time
	// Cluster is nil for a single node.
	Cluster Cluster
}

func (o *Options) setDefaults(volume int64) {
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	o.DiskFloor = max(cmp.Or(o.DiskFloor, min(volume/20, 5<<30)), 0)
	o.RetainBytes = max(cmp.Or(o.RetainBytes, min(volume/4, 1<<30)), 0)
	o.SegmentBytes = cmp.Or(o.SegmentBytes, min(max(volume/128, 64<<10), 64<<20))
}

// Broker is a queue in this process.
type Broker struct {
	*shared
	term uint64 // If not 0, the one term of a cluster in which it serves.
}

// shared is what outlasts an engine. Only opts and inbox are for other goroutines.
type shared struct {
	opts      Options
	inbox     inbox
	reserve   *reserve
	streams   map[*stream]struct{}
	firstTerm uint64 // Of this process.
	crashed   bool   // The process before it did not end in good order.

	done chan struct{}
	err  error // Of closing. Set before done is closed.
}

var _ api.Broker = (*Broker)(nil)

// Open opens the queue in a directory, which it creates if need be.
func Open(opts Options) (*Broker, error) {
	if opts.Cluster != nil {
		return open(opts, func() error { return nil })
	}
	lock, err := Lock(&opts)
	if err != nil {
		return nil, err
	}
	var b *Broker
	if err = datadir.CheckAlone(opts.FS, opts.Dir); err == nil {
		b, err = open(opts, lock.Close)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return b, nil
}

func open(opts Options, unlock func() error) (*Broker, error) {
	space, err := opts.FS.Space(opts.Dir)
	if err != nil {
		return nil, fmt.Errorf("weir: measuring the disk: %w", err)
	}
	opts.setDefaults(space.Total)
	b := &Broker{shared: &shared{opts: opts, reserve: newReserve(&opts, space.Total), streams: map[*stream]struct{}{}, done: make(chan struct{})}}
	b.inbox.wake = make(chan struct{}, 1)
	if space.Free < b.reserve.bytes/2 {
		b.reserve.release()
	}
	e, err := openEngine(b.shared)
	if err != nil {
		return nil, err
	}
	go func() {
		defer close(b.done)
		b.err = errors.Join(b.serve(e), unlock())
	}()
	return b, nil
}

// Lock makes the directory if need be, and shuts others out of it.
func Lock(opts *Options) (io.Closer, error) {
	if opts.Dir == "" {
		return nil, fmt.Errorf("%w: the name of the data directory is empty", api.ErrInvalid)
	}
	if err := disk.MkdirAll(opts.FS, opts.Dir); err != nil {
		return nil, fmt.Errorf("weir: making the data directory: %w", err)
	}
	const poll = 10 * time.Millisecond
	for deadline := time.Now().Add(opts.LockWait); ; time.Sleep(poll) {
		lock, err := datadir.Lock(opts.FS, opts.Dir)
		switch {
		case err == nil:
			return lock, nil
		case !errors.Is(err, api.ErrLocked):
			return nil, fmt.Errorf("weir: locking the data directory: %w", err)
		case !time.Now().Before(deadline):
			return nil, err
		}
	}
}

// Close implements api.Broker.
func (b *Broker) Close() error {
	b.inbox.requestClose()
	<-b.done
	return b.err
}

// Dir is the data directory, or "" for a broker that has none.
func (b *Broker) Dir() string {
	if b.opts.FS != disk.OS {
		return ""
	}
	return b.opts.Dir
}

// Admin implements api.Broker.
func (b *Broker) Admin() weirv1.AdminHandler { return admin{b} }

// ask runs fn on the engine and waits for it to reply, which it may do later,
// and once only. If ctx ends first, fn may still run.
func ask[T any](ctx context.Context, b *Broker, fn func(e *engine, reply func(T, error))) (value T, err error) {
	if err := ctx.Err(); err != nil {
		return value, err
	}
	type answer struct {
		value T
		err   error
	}
	answers := make(chan answer, 1)
	reply := func(value T, err error) {
		select {
		case answers <- answer{value, err}:
		default:
		}
	}
	b.inbox.post(request{term: b.term, call: &call{
		run:  func(e *engine) { fn(e, reply) },
		fail: func(err error) { reply(*new(T), err) },
	}})
	select {
	case a := <-answers:
		return a.value, a.err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

// read runs fn on the engine once all that was submitted before has been applied.
func read[T any](ctx context.Context, b *Broker, fn func(*engine) (T, error)) (T, error) {
	return ask(ctx, b, func(e *engine, reply func(T, error)) {
		index := e.barrier()
		e.await(ctx, func(err error) { reply(*new(T), err) }, func() bool {
			if e.q.Index() < index {
				return false
			}
			reply(fn(e))
			return true
		})
	})
}

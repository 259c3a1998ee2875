// Package api is the contract between weir's clients and its brokers: the
// Broker interface, the encoded message, the limits and the sentinel errors.
package api

import (
	"context"
	"time"

	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// Broker is a queue, wherever it runs. It does not grow with features: those
// are fields of a Txn or admin calls.
type Broker interface {
	// Submit stores a Txn without waiting for it, and calls done exactly once,
	// perhaps before returning. done must not block, but may call Submit.
	//
	// Publishes to one topic are stored in the order of the calls. They wait for
	// room; settles never do. When ctx ends first, done is called at once with
	// an error that matches ctx's, and also ErrFull if the Txn was waiting for
	// room, or ErrOutcomeUnknown if it was already being written.
	//
	// The caller may reuse the Txn and its slices only after a Result whose Err is nil.
	Submit(ctx context.Context, txn *Txn, done func(Result))
	// Attach starts a consumer, and creates its topic and subscription if need
	// be. ctx covers only the call.
	Attach(ctx context.Context, c Consumer) (Stream, error)
	// Admin calls see the effect of every Txn submitted before them, other than
	// those that wait for room. Their errors match the sentinels.
	Admin() weirv1.AdminHandler
	// Close finishes what is being written, ends all else with ErrClosed, and
	// may be called twice.
	Close() error
}

// Consumer describes who attaches to a subscription.
type Consumer struct {
	Topic, Subscription string
	// Name tells consumers apart in stats, and is what Sticky hashes keys to.
	Name string
	// Process is shared by consumers that would crash together. They run one
	// repeat suspect of a crash at a time.
	Process uint64
	Window  Window
	// Pull makes a stream that gets one hand-out and then no more. Each of its
	// leases runs out on its own, and those that Recv returned outlive Close.
	Pull bool
	// RunLength, above 0, asks for ordered runs: the broker then forms the
	// batches, each of at most this many, and a key may repeat within one. A
	// settled message stays in the Window until it is stored.
	RunLength int
}

// Window bounds what a consumer holds. A message leaves it as soon as the broker
// takes its settle, before that is stored. Bytes may be overshot by one message.
type Window struct{ Messages, Bytes int }

// Stream is one attached consumer. One goroutine calls Recv; any may call the rest.
type Stream interface {
	// Recv waits for events. It fails with ErrNotFound once the subscription is
	// deleted and ErrClosed once the stream or broker is. The Events' slices are
	// valid until the next Recv; the Records are the caller's for good.
	Recv(ctx context.Context) (Events, error)
	// Send does not block.
	Send(Control) error
	// Close gives back, using no attempt, whatever has not been settled by a Txn
	// submitted before it.
	Close() error
}

// Control is what a consumer tells the broker, outside the log.
type Control struct {
	// Window replaces the consumer's window, unless it is zero.
	Window Window
}

// Events is what a broker tells a consumer.
type Events struct {
	Deliveries []Delivery
	// Revoked may name a lease in Deliveries, or one that is already settled.
	Revoked []Revoked
	// Lease is how long the consumer may stay silent before it loses all that
	// it holds; any Send renews it all. A stream that is not Pull gets a first
	// Events with it at once, and another whenever it changes.
	Lease time.Duration
}

// Delivery is one leased message.
type Delivery struct {
	Lease
	Record    Record // Already checked.
	Published int64  // Unix nanoseconds.
	Expires   int64  // Unix nanoseconds by this process's time.Now, or 0. It must not be started after this.
	LastError string
	Attempt   int32
	// StartsBatch marks the first of each batch when the consumer asked for
	// ordered runs. A batch never spans two Events.
	StartsBatch bool
}

// Lease names one hand-out of one message to one subscription.
type Lease struct {
	ID    uint64
	Pos   uint64 // The message's place in its topic.
	Token uint64 // Rises with every hand-out, across restarts too.
	Sub   uint64 // The subscription's number, which is never reused.
}

// Revoked is a lease that the consumer no longer holds, and need not settle.
type Revoked struct {
	Lease
	Cause RevokeCause
}

// RevokeCause says why a lease was revoked.
type RevokeCause uint8

// The causes of a revoked lease.
const (
	RevokedLost      RevokeCause = iota // It ran out, or the subscription was moved.
	RevokedCancelled                    // The message was cancelled, purged or dropped.
)

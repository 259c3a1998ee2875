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
	// Number, if not 0, is the subscription's, from an earlier Stream. Attach then
	// creates nothing, and fails with ErrNotFound if that one has been deleted.
	Number uint64
	// Remote says that it runs its messages in another process, and so may
	// outlive the broker and cannot crash it.
	Remote bool
	// Existing makes Attach create nothing, and fail with ErrNotFound instead.
	Existing bool
	// Confirmed makes Attach wait for a remote broker's answer. Otherwise Recv reports its refusal.
	Confirmed bool
	// Priority keeps messages from it while a consumer with a higher one has room.
	Priority int32
	// Exclusive makes it the only consumer. An Attach that would make two fails with ErrLocked.
	Exclusive bool
	// Allowance, if set, bounds what each Recv reads.
	Allowance Allowance
}

// An Allowance is asked before records are read into memory.
type Allowance interface {
	// Grant returns how many bytes may be read, from least to most. It may wait.
	Grant(ctx context.Context, least, most int) (int, error)
}

// A remote consumer that has not heard from its broker for KeyedSilence stops
// its keyed handlers. A broker that has lost one waits KeyedWait before it hands
// out their keys again.
const (
	KeyedSilence = 3 * time.Second
	KeyedWait    = 5 * time.Second
)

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
	// Number is the subscription's, or 0 while a remote broker has yet to say.
	Number() uint64
	// Close gives back, using no attempt, whatever has not been settled by a Txn
	// submitted before it.
	Close() error
}

// Control is what a consumer tells the broker, outside the log.
type Control struct {
	// Window replaces the consumer's window, unless it is zero.
	Window Window
	// Report may be nil. It is the broker's to keep.
	Report *weirv1.ConsumerReport
	// Resume answers LinkMended. Held is the leases that the consumer still runs.
	// It keeps those that nobody else has been given, and the rest are revoked.
	Resume bool
	Held   []Lease
	// Retire says that it is a consumer no more, but keeps what it holds until Close.
	Retire bool
	// Parting, if set, says that the Close which follows is not the consumer's own.
	Parting Parting
	// Undelivered is for a Pull stream that has been closed. It says that what Recv
	// returned never reached the consumer, which then counts as Vanished.
	Undelivered bool
}

// Parting is how a remote consumer was lost. Its keys wait for KeyedWait.
type Parting uint8

// The ways to lose a remote consumer.
const (
	Interrupted Parting = iota + 1 // Its process is known to live on.
	Vanished                       // It may have crashed, so what it held is suspect.
)

// Events is what a broker tells a consumer.
type Events struct {
	Deliveries []Delivery
	// Revoked may name a lease in Deliveries, or one that is already settled.
	Revoked []Revoked
	// Lease is how long the consumer may stay silent before it loses all that
	// it holds; any Send renews it all. A stream that is not Pull gets a first
	// Events with it at once, and another whenever it changes.
	Lease time.Duration
	// Tuning, if not nil, replaces the last. It comes with the first Events, and whenever it changes.
	Tuning *weirv1.Tuning
	// Inquiry asks for a report that says where the handlers are.
	Inquiry bool
	// Link is news of the way to a remote broker. It comes before the deliveries that it concerns.
	Link Link
}

// Link is a set of things that have happened to the way to a remote broker.
type Link uint8

const (
	// LinkBroken means that the broker takes back all that the consumer held, so it should start no more of that.
	LinkBroken Link = 1 << iota
	// LinkSilent means that keyed handlers must stop, since their keys may soon run elsewhere.
	LinkSilent
	// LinkMended means that nothing will come until the consumer sends a Control with Resume.
	LinkMended
)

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
	// InDoubt says that an earlier term, or a remote consumer that was lost, may
	// have had it, though Attempt does not count that.
	InDoubt bool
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

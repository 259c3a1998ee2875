package api

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// Txn is a set of publishes and settles that are stored together.
//
// The publishes are stored all or none, and if they are refused so are the
// settles. A stale settle is left out, with its forwards, and the rest go on.
type Txn struct {
	Publishes []Publish
	// Acks are plain acks, kept apart from Settles because they are the hot path.
	Acks    []Lease
	Settles []Settle
	// Divisible lets the broker store only as many leading messages as a cap has
	// room for. The Txn must have one Publish and nothing else.
	Divisible bool
	// Strict refuses it all, with ErrLeaseLost, if a settle is stale. One of a deleted subscription is only left out.
	Strict bool
	// Lazy says that nobody waits for the result, so it may ride with the next sync.
	Lazy bool
	// Proves makes a cluster's leader commit it even if it is empty, which shows that no other has taken over.
	Proves bool

	// Stamp, if set, makes a Txn that publishes safe to submit again.
	Stamp Stamp
	// Waited is how long it has waited for room already, in earlier submissions.
	Waited time.Duration
	// Guard may be nil.
	Guard Guard
	// MaySettle, if set, says which topics' deliveries it may settle. The others are refused with ErrDenied.
	MaySettle func(topic string) bool

	// Outage is when a remote broker gives up a Txn that has no deadline: once the
	// server has been away for 30 seconds, counted from no earlier than this. Zero means now.
	Outage time.Time
}

// Bytes is roughly the memory that its publishes and settles take.
func (t *Txn) Bytes() int {
	const leaseBytes, itemBytes = 32, 128
	bytes := leaseBytes * len(t.Acks)
	add := func(ps []Publish) {
		for i := range ps {
			bytes += itemBytes + len(ps[i].Records)
		}
	}
	add(t.Publishes)
	for i := range t.Settles {
		bytes += itemBytes + len(t.Settles[i].Error)
		add(t.Settles[i].Forwards)
	}
	return bytes
}

// Forever is the Outage of a Txn that waits for as long as its context lasts.
var Forever = time.Unix(1<<40, 0)

// Stamp names a Txn among those of one producer for one topic, the first that it names.
type Stamp struct {
	Producer uint64 // 0 for no stamp.
	Number   uint64
	Floor    uint64 // No lower number will be submitted again.
	Repeat   bool   // It has been submitted before, and may be stored.
}

// StampLife is how long a broker knows a Txn by its Stamp, at least.
const StampLife = 24 * time.Hour

// Guard follows a Txn through the broker, in order with the others. Its methods
// must not block, and an error from one refuses the Txn. A remote broker calls
// only Waits, and ignores the answer.
type Guard interface {
	// Waits is called as the Txn begins to wait for room, or with ErrThrottled for
	// its turn, and again whenever the one wait becomes the other.
	Waits(full error) error
	// Writes is called just before it is written.
	Writes() error
}

// Publish is a run of messages for one or more topics. The payload is stored once.
type Publish struct {
	Topics  []string
	Count   int
	Records []byte // Count records, from AppendRecord.
	// Existing passes over the topics that do not exist, instead of creating them.
	Existing bool
}

// Settle is the outcome of one delivery.
type Settle struct {
	Lease
	Kind    SettleKind
	Attempt int32         // The Delivery's, so that a repeated failure counts once.
	Wait    time.Duration // For RetryAfter, Snooze and Extend. It must have passed CheckWait.
	Error   string        // For Fail, RetryAfter and Reject.
	// Forwards are stored only if this Ack is the one that finishes the message.
	Forwards []Publish
}

// SettleKind says what became of a delivery. The values are stored in the log.
type SettleKind uint8

// The outcomes of a delivery.
const (
	Ack        SettleKind = iota + 1
	Fail                  // Uses an attempt; the retry tiers choose the wait.
	RetryAfter            // Uses an attempt, and waits for Wait.
	Reject                // A dead letter now.
	Snooze                // Waits for Wait, and uses no attempt.
	Release               // Gives the message back as it was.
	Extend                // A pulled lease now ends after Wait, or the subscription's Lease if 0. Not stored.
	Requeue               // Uses an attempt, and is at once back in its place. Only MaxDeliveries limits these.
)

// Result is the answer to a Txn.
type Result struct {
	// Err means that nothing was stored, unless it matches ErrOutcomeUnknown.
	Err error
	// Stored counts the messages of Publishes that were taken, duplicates
	// included: all of them, unless the Txn is Divisible. Message i has the ID
	// FirstID+i, unless it is among Duplicates.
	Stored     int
	FirstID    uint64
	Duplicates []Duplicate // In rising order of Index.
	// Refused lists the settles that changed nothing and should have. Each Err
	// matches ErrLeaseLost, ErrDenied, or else ErrInvalid: the broker refused a
	// forward, and failed the delivery for it.
	Refused []Refusal
}

// Duplicate is a message that was not stored again, with the ID of the first.
type Duplicate struct {
	Index int
	ID    uint64
}

// Refusal is one settle that did not count.
type Refusal struct {
	ID  uint64
	Err error
}

// Receipts reads a Result message by message.
type Receipts struct {
	Result
	Index int // Of the next.
}

// Next returns the ID of a message, which for a duplicate is that of the first.
func (r *Receipts) Next() (id uint64, duplicate bool) {
	i := r.Index
	r.Index++
	if len(r.Duplicates) > 0 && r.Duplicates[0].Index == i {
		id, r.Duplicates = r.Duplicates[0].ID, r.Duplicates[1:]
		return id, true
	}
	return r.FirstID + uint64(i), false
}

// SettleErr is Err, or else the first refusal of each kind. settles is how many the Txn had.
func (r *Result) SettleErr(settles int) error {
	if r.Err != nil {
		return r.Err
	}
	var lost, other error
	for _, refusal := range slices.Backward(r.Refused) {
		if errors.Is(refusal.Err, ErrLeaseLost) {
			lost = refusal.Err
		} else {
			other = refusal.Err
		}
	}
	if len(r.Refused) > 1 {
		return fmt.Errorf("%d of %d deliveries were refused: %w", len(r.Refused), settles, errors.Join(lost, other))
	}
	return errors.Join(lost, other)
}

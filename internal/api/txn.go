package api

import "time"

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
	// Lazy says that nobody waits for the result, so it may ride with the next sync.
	Lazy bool
}

// Publish is a run of messages for one or more topics. The payload is stored once.
type Publish struct {
	Topics  []string
	Count   int
	Records []byte // Count records, from AppendRecord.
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
	// matches ErrLeaseLost, or else ErrInvalid: the broker refused a forward,
	// and failed the delivery for it.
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

// Package entry is the format of one log entry: a group of commands that share
// a sync, with all that applying them needs from the outside world.
//
//	header   time, uptime, jitter seed, first ID: eight bytes each
//	command  1, publishes, acks, settles   a transaction
//	         2, length, logpb.Control      anything else
//	         3, producer, number, floor    the stamp of the transaction that follows
//
//	publishes  count; each: topic count, topic names, message count, length, records
//	acks       each: subscription, position, how many in a row; then 0
//	settles    count; each: subscription, position, kind, attempt, wait, error, publishes
//
// A topic count has 1<<16 added if the publish creates no topic.
// Messages take consecutive IDs in the order they appear, stored or not.
package entry

import (
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/logpb"
)

// Header is what an entry records of the moment it was made.
type Header struct {
	Time    int64 // The wall clock, in Unix nanoseconds.
	Uptime  int64 // Nanoseconds that the broker has run, over all its starts.
	Jitter  uint64
	FirstID uint64
}

const headerBytes = 32

// Blank heads an entry that a cluster makes by itself. It moves no clock and takes no ID.
var Blank = Header{FirstID: 1}

const (
	tagTxn = iota + 1
	tagControl
	tagStamp
)

// Command is a Control or, if that is nil, a transaction.
type Command struct {
	Control   *logpb.Control
	Stamp     api.Stamp
	Publishes []Publish
	Acks      []AckRun
	Settles   []Settle
}

// Publish is a run of messages with consecutive IDs. Its slices point into the entry.
type Publish struct {
	Topics   [][]byte
	FirstID  uint64
	Count    int
	Offset   int // Of Records, within the entry.
	Records  []byte
	Existing bool // See api.Publish.
}

const existingFlag = api.MaxFanOut + 1

// AckRun acks Count consecutive positions.
type AckRun struct{ Sub, Pos, Count uint64 }

// Excused is a kind of settle that only the broker writes: a failure during an
// outage. It goes in the message's history, uses no attempt and has no wait.
const Excused api.SettleKind = 64

// Settle is any outcome other than a plain ack.
type Settle struct {
	Sub, Pos uint64
	Kind     api.SettleKind
	Attempt  int32
	Wait     time.Duration
	Error    []byte
	Forwards []Publish
}

const (
	idEpochMillis = 1_735_689_600_000 // 2025-01-01 UTC.
	idCounterBits = 22
	// A clock set absurdly far ahead must still leave IDs to count through.
	idMaxMillis = 1<<(63-idCounterBits) - 1<<32
)

// IDsPerSecond is how far IDs rise in a second.
const IDsPerSecond = 1000 << idCounterBits

// NextID returns the first ID for an entry begun at a wall time. An ID is
// milliseconds and a counter, and never below the one before, whatever the clock does.
func NextID(last uint64, now int64) uint64 {
	millis := min(max(now/int64(time.Millisecond)-idEpochMillis, 0), idMaxMillis)
	return max(last+1, uint64(millis)<<idCounterBits)
}

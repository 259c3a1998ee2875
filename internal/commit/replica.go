package commit

import (
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/logpb"
)

// Replica is a Committer that shares its log with other nodes. It also commits
// entries that they proposed, and only ones that are synced here.
type Replica interface {
	Committer
	// Applied says how far the Sink has got, and so lets more be handed over. It is also its sign of life.
	Applied(index uint64)
	// Kept returns the first segment that other nodes may still need. A short disk leaves most to copy the data instead.
	Kept(diskShort bool) uint64
	// Room returns the free disk that enough other nodes have to make a majority.
	Room() int64
	// Unrivalled is for a leader. It reports whether no other can have been elected by now.
	Unrivalled() bool
	// InDoubt is for after Close. It reports whether the log may still lack what an unclean stop cut from it.
	InDoubt() bool
}

// Opening is what a Replica starts from: a recovered log, applied as far as it is known to be committed.
type Opening struct {
	Log         *commitlog.Log
	Term, Index uint64             // Of the last entry applied.
	End         commitlog.Position // Of that entry.
	Undecided   []commitlog.Mark   // The entries after it.
	Members     *logpb.Members
	Clean       bool // The log was closed in good order.
	Sink        Sink
	Timing      *Timing
}

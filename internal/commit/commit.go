// Package commit is the step between proposing an entry and applying it. On a
// single node that is a write and a sync; a cluster puts consensus in its place.
package commit

import "github.com/weirmq/weir/internal/commitlog"

// Entry is a proposed entry, which its Committer owns until the Sink has it back.
type Entry struct {
	commitlog.Frame
	// Async lets it commit once written, and be synced a little later.
	Async bool
}

// Committer commits entries in the order they were proposed. No method blocks but Close.
type Committer interface {
	// Propose offers an entry. It vanishes if the term ends first.
	Propose(*Entry)
	// Sync asks for all that is committed to be made durable now.
	Sync()
	// Close stops, having synced. The Sink hears nothing after it returns.
	Close()
}

// Sink hears from a Committer. Its methods must not block.
type Sink interface {
	// Lead says that entries may now be proposed in a term, from an index on.
	Lead(term, nextIndex uint64)
	// Committed hands over entries, if any, and the index up to which the log is durable.
	Committed(entries []*Entry, synced uint64)
	// Follow ends the term, and the Committer goes on. Entries from unwritten on
	// will never be committed; those before it may yet be.
	Follow(unwritten uint64)
	// Depose ends the term and the Committer. Entries from unwritten on were
	// certainly not stored; those before it that were not committed may have been.
	Depose(cause error, unwritten uint64)
}

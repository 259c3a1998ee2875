package queue

import "github.com/weirmq/weir/internal/logpb"

// Catalog is the Settings as they stood after one entry. Nothing changes what it
// points to, so any goroutine may read it.
type Catalog struct {
	Index, LastID uint64
	Commands      []*logpb.Control
}

// Catalog returns the Settings as of the last entry applied.
func (q *Queue) Catalog() Catalog { return Catalog{q.index, q.lastID, q.Settings()} }

package simulation

import (
	"sync"
	"time"
)

const (
	// sinceBubble takes the year 2000, where virtual time begins, to one that IDs can count.
	sinceBubble = 30 * 365 * 24 * time.Hour
	farAhead    = 20 * 365 * 24 * time.Hour
	// dedupWindow is longer than all of a seed's small steps together.
	dedupWindow = 30 * 24 * time.Hour
)

// clock is a wall clock that can be stepped.
type clock struct {
	mu             sync.Mutex
	offset, latest time.Duration
	moves          clockMoves
}

// clockMoves counts a clock's steps, and those of them that were longer than dedupWindow.
type clockMoves struct{ steps, leaps int }

func (c *clock) now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Now().Add(sinceBubble + c.offset)
}

func (c *clock) moved() clockMoves {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.moves
}

// step moves the clock, and returns by how much. A second leap undoes the first.
func (c *clock) step(by time.Duration) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if by == farAhead && c.offset > farAhead/2 {
		by = -by
	}
	c.move(c.offset + by)
	return by
}

// passLatest sets the clock to the latest it has been, so that every delay ends soon.
func (c *clock) passLatest() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.move(c.latest)
}

func (c *clock) set(offset time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.move(offset)
}

func (c *clock) move(offset time.Duration) {
	if c.moves.steps++; (offset - c.offset).Abs() > dedupWindow {
		c.moves.leaps++
	}
	c.offset, c.latest = offset, max(c.latest, offset)
}

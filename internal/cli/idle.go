package cli

import (
	"sync"
	"time"
)

const (
	idleCheckEvery = 5 * time.Millisecond
	// settleTime lets a broker that has just opened act on the timers that fell due
	// while it was closed.
	settleTime = 100 * time.Millisecond
)

// idleClock measures how long a command has been waiting for a message. Time
// spent on one, as when the reader of stdout is slow, does not count.
type idleClock struct {
	mu    sync.Mutex // Held while a message is handled.
	since time.Time
}

func (c *idleClock) busy() { c.mu.Lock() }

func (c *idleClock) rest() {
	c.since = time.Now()
	c.mu.Unlock()
}

// watch calls check now and then while the command is idle, until stop is called.
// No message is handled during a check.
func (c *idleClock) watch(check func(idle time.Duration)) (stop func()) {
	c.since = time.Now()
	var next time.Time
	return every(idleCheckEvery, func() {
		if !c.mu.TryLock() {
			return
		}
		defer c.mu.Unlock()
		// Checks thin out as a wait grows long.
		if idle := time.Since(c.since); idle >= idleCheckEvery && time.Now().After(next) {
			check(idle)
			next = time.Now().Add(min(idle/10, settleTime))
		}
	})
}

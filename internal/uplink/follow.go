package uplink

import (
	"context"
	"errors"
	"time"
)

const (
	// quietAfter is a little over the server's heartbeat, and under most elections.
	quietAfter = 1250 * time.Millisecond
	// detourPeriod is how often a client that goes through a follower looks for the direct way.
	detourPeriod = 10 * time.Second
)

var errMoved = errors.New("another node leads")

// follow ends a connection once another in the list would serve better. A leader
// that is frozen or switched off resets nothing, so only the others can tell of it.
func (c *conn) follow() {
	for looked := time.Now(); sleep(c.ctx, time.Until(c.lastHeard().Add(quietAfter))); {
		if c.quiet() {
			c.leaveIfDeposed()
		} else if c.detour && time.Since(looked) >= detourPeriod {
			c.leaveDetour()
			looked = time.Now()
		}
	}
}

func (c *conn) quiet() bool { return time.Since(c.lastHeard()) >= quietAfter }

func (c *conn) leaveIfDeposed() {
	found := c.lookFor(func(s sighting) bool {
		return !c.quiet() || s.leader != "" && s.leader != c.leader || s.leads() && c.follows()
	})
	if found && c.quiet() {
		c.breakOff(errMoved)
	}
}

// leaveDetour is in no hurry, so it cuts no admin call short.
func (c *conn) leaveDetour() {
	if !c.lookFor(func(s sighting) bool { return s.leads() }) {
		return
	}
	c.broker.mu.Lock()
	defer c.broker.mu.Unlock()
	if c.broker.calls == 0 && !c.finishing {
		c.cancel(errMoved)
	}
}

// lookFor scouts for a short while, and reports whether a sighting was the one wanted.
func (c *conn) lookFor(wanted func(sighting) bool) bool {
	ctx, cancel := context.WithTimeout(c.ctx, quietAfter)
	defer cancel()
	sightings, stop := c.broker.scout(ctx)
	defer stop()
	for {
		select {
		case s := <-sightings:
			if wanted(s) {
				return true
			}
		case <-ctx.Done():
			return false
		}
	}
}

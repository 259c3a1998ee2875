package queue

import (
	"math"
	"time"
)

// Clock is one of the three ways that the queue tells time, each in nanoseconds.
type Clock uint8

const (
	// Wall is the system's clock, right or wrong. Delays and TTLs follow it.
	Wall Clock = iota
	// Steady is Wall without its steps back. Retries follow it, so they count
	// downtime and yet a clock set back cannot stall a key.
	Steady
	// Uptime is how long the broker has run. All deleting by age follows it, so
	// a clock set ahead destroys nothing.
	Uptime
	clocks
)

// Clocks is a reading of each Clock.
type Clocks [clocks]int64

// Never is later than any reading.
const Never = math.MaxInt64

// clockSlack is how far the wall clock may lag between two entries before that counts as a step.
const clockSlack = int64(100 * time.Millisecond)

// Advance returns what the clocks read when the wall clock and uptime have moved on to these.
func (c Clocks) Advance(wall, uptime int64) Clocks {
	uptime = max(uptime, c[Uptime])
	passed := wall - c[Wall]
	if ran := uptime - c[Uptime]; passed < ran-clockSlack {
		passed = ran
	}
	// Each step ahead and back again adds to Steady, which must not run out.
	if c[Steady] != c[Wall] || c[Steady] > wall {
		passed = min(passed, max((Never/2+Never/4-c[Steady])/4, uptime-c[Uptime]))
	}
	return Clocks{Wall: wall, Steady: c[Steady] + passed, Uptime: uptime}
}

// roundUp is the first multiple of unit at or after t.
func roundUp(t int64, unit time.Duration) int64 {
	return (t + int64(unit) - 1) / int64(unit) * int64(unit)
}

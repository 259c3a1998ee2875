package broker

import (
	"runtime"
	"time"
)

const (
	// gatherGap is the pause between two returning callers that ends the wait for the rest.
	gatherGap = int64(10 * time.Microsecond)
	// gatherTurns bounds the wait where the clock stands still, as under synctest.
	gatherTurns = 32
	// A yield this long means that the processors are taken. Gathering then rests.
	slowYield, gatherRest = int64(time.Millisecond), int64(time.Second)
)

// gathering holds the next entry open for the callers who were just answered.
// Otherwise the first one back gets a sync to itself, and the callers settle
// into two groups that each wait for the other's.
type gathering struct {
	expected  int   // Callers answered, less those who have come back.
	lastCame  int64 // An uptime.
	turns     int   // Since then.
	yielding  bool  // The next turn yields instead of sleeping.
	restUntil int64
}

func (g *gathering) answered() { g.expected, g.turns = g.expected+1, 0 }

func (g *gathering) came() { g.expected, g.turns = max(g.expected-1, 0), 0 }

// wait reports whether to yield once more before the open entry is proposed.
func (g *gathering) wait(now int64) bool {
	if g.yielding && g.turns > 0 && now-g.lastCame > slowYield {
		g.restUntil = now + gatherRest
	}
	if g.turns++; g.turns <= 2 {
		g.lastCame = now // The first of these turns may have been a long one.
	}
	g.yielding = g.expected > 0 && g.turns < gatherTurns && now-g.lastCame < gatherGap && now >= g.restUntil
	if !g.yielding {
		g.expected = 0
	}
	return g.yielding
}

// sleep waits for the next turn.
func (g *gathering) sleep(wake <-chan struct{}) {
	if g.yielding {
		runtime.Gosched()
	} else {
		<-wake
	}
}

package dispatch

import (
	"slices"
	"time"

	"github.com/weirmq/weir/internal/logpb"
	"github.com/weirmq/weir/internal/queue"
)

const (
	// Each subscription may read this far ahead of its busy keys, or a little once all together have read this far.
	subLookahead, crowdedLookahead, totalLookahead = 32 << 10, 1 << 10, 128 << 10
	// parkBatch is the most messages parked by one entry.
	parkBatch = 2048
	// A subscription that hands out this many messages in this time is flowing.
	// Parking would be no quicker than waiting, and reading far ahead would only
	// scatter its work, so then it reads at most a quarter of what is in flight, or this much.
	clogFlow, clogPeriod, flowingLookahead = 2048, int64(50 * time.Millisecond), 1 << 10
)

// clog is the state of a look-ahead that may be full.
type clog struct {
	parking int        // Items whose parking is on its way through the log.
	stalled bool       // Some key may have items that wait for a parked message.
	lane    queue.Lane // Of the last item that had to wait. Higher priorities are always read.

	// The current period.
	since, handedOut int64
	full             bool
	// The period before.
	flowing, stuck bool
}

func (s *sub) measureFlow() {
	c, now := &s.clog, s.d.uptime()
	if passed := now - c.since; passed >= clogPeriod {
		recent := passed < 4*clogPeriod
		flowing := recent && s.handedOut-c.handedOut >= clogFlow
		c.stuck = recent && c.full && !flowing && !c.flowing
		c.since, c.handedOut, c.full, c.flowing = now, s.handedOut, false, flowing
	}
}

func (s *sub) clogged() bool {
	switch {
	case s.clog.flowing && s.blocked > max(s.inFlight/4, flowingLookahead):
		return true
	case s.d.lookahead >= totalLookahead:
		return s.lookahead >= crowdedLookahead
	default:
		return s.lookahead >= subLookahead
	}
}

// relieveClog parks messages that wait for their keys, so that those behind them can be reached.
func (s *sub) relieveClog() {
	c := &s.clog
	if c.full = true; c.parking > 0 {
		return
	}
	s.wakeBy(c.since + clogPeriod)
	s.bypassStuck()
	if s.blocked > 0 && (c.stuck || c.stalled) {
		c.stalled = s.park(func(ks *keyState) bool { return c.stuck || ks.stalled })
	}
}

// park proposes to park messages from the ends of the longest lines that it may
// pick, and reports whether there were any.
func (s *sub) park(may func(*keyState) bool) bool {
	var lines []*keyState
	for _, ks := range s.keys {
		if n := len(ks.waiting); n > 0 && (n > 1 || ks.waiting[0].parked == nil) && may(ks) {
			lines = append(lines, ks)
		}
	}
	slices.SortFunc(lines, func(a, b *keyState) int { return len(b.waiting) - len(a.waiting) })
	for _, ks := range lines {
		keep := max(len(ks.waiting)-(parkBatch-s.clog.parking), 0)
		for _, it := range ks.waiting[keep:] {
			if it.state == gone {
				s.d.free(it)
				continue
			}
			s.propose(logpb.Change_OP_PARK, it)
			s.pinAs(it, pinned, true)
			s.clog.parking++
		}
		clear(ks.waiting[keep:])
		ks.waiting = ks.waiting[:keep]
	}
	return s.clog.parking > 0
}

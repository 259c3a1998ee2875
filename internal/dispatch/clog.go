package dispatch

import (
	"slices"
	"time"

	"github.com/weirmq/weir/internal/logpb"
)

const (
	// Each subscription may read this far ahead of its busy keys, or a little once all together have read this far.
	subLookahead, crowdedLookahead, totalLookahead = 32 << 10, 1 << 10, 128 << 10
	// parkBatch is the most messages parked by one entry.
	parkBatch = 2048
	// A full look-ahead that moves this many messages in this time is left alone:
	// parking them would be no quicker than waiting.
	clogFlow, clogPeriod = 2048, int64(50 * time.Millisecond)
)

// clog is the state of relieving a full look-ahead.
type clog struct {
	parking   int // Items whose parking is on its way through the log.
	since     int64
	handedOut int64 // As of since.
	slow      bool
}

func (s *sub) lookaheadLimit() int {
	if s.d.lookahead >= totalLookahead {
		return crowdedLookahead
	}
	return subLookahead
}

// relieveClog parks messages that wait for their keys, so that those behind them can be reached.
func (s *sub) relieveClog() {
	c, now := &s.clog, s.d.uptime()
	if c.parking > 0 {
		return
	}
	if passed := now - c.since; passed >= clogPeriod {
		// A period that began long ago was not spent clogged.
		c.slow = c.since != 0 && passed < 4*clogPeriod && s.handedOut-c.handedOut < clogFlow
		c.since, c.handedOut = now, s.handedOut
	}
	s.bypassStuck()
	if s.blocked == 0 || !s.park(func(ks *keyState) bool { return c.slow || ks.stalled }) {
		s.wakeBy(c.since + clogPeriod)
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

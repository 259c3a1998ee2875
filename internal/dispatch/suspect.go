package dispatch

import (
	"slices"

	"github.com/weirmq/weir/internal/queue"
)

// repeatSuspect reports whether an item has been running in several crashes.
func (s *sub) repeatSuspect(it *item) bool {
	return it.parked != nil && it.parked.CrashesBefore(s.d.firstTerm) >= queue.RepeatSuspect
}

// mustLog reports whether a hand-out goes in the log first, so that a crash can be laid at its door.
func (s *sub) mustLog(it *item) bool {
	if s.careful > 0 && it.id <= s.d.q.SuspectUpTo() {
		s.careful--
		return true
	}
	return it.parked != nil && it.parked.CrashesBefore(s.d.firstTerm) > 0
}

// offerSuspects hands one repeat suspect to each process that runs none. If that
// process dies again, the other suspects are not blamed.
func (s *sub) offerSuspects() {
	for len(s.suspects) > 0 && s.mayHandOut() {
		it := s.suspects[0]
		if it.state == gone {
			s.suspects = s.suspects[1:]
			s.d.free(it)
			continue
		}
		i := slices.IndexFunc(s.hungry, func(c *Consumer) bool {
			return c.hasRoom() && !s.d.runningSuspect[c.Process] && (!s.sticky || c == s.stickyConsumer(it))
		})
		if i < 0 {
			if !slices.Contains(s.d.awaitingProcess, s) {
				s.d.awaitingProcess = append(s.d.awaitingProcess, s)
			}
			return
		}
		s.suspects = s.suspects[1:]
		s.setState(it, loose)
		it.alone = true
		s.d.runningSuspect[s.hungry[i].Process] = true
		s.handOut(s.hungry[i], it)
	}
}

// endSuspect lets the process that ran a repeat suspect take another.
func (d *Dispatcher) endSuspect(c *Consumer) {
	delete(d.runningSuspect, c.Process)
	for _, s := range d.awaitingProcess {
		s.activate()
	}
	d.awaitingProcess = nil
}

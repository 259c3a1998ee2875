package behaviour

import (
	"slices"
	"testing"
)

// Most faults in a queue are two features meeting, so each pair of these has a rule.
var features = []string{
	"prefetch", "lease", "priority", "key", "delay", "ttl", "retry", "dedup", "cap", "cancel", "restart", "shutdown",
}

// A meeting is a rule for where one feature meets another.
type meeting struct {
	with, rule string
	test       func(q *queue)
}

// meet runs the rules of a feature, which must cover all that come after it in features.
func meet(t *testing.T, feature string, meetings []meeting) {
	t.Parallel()
	for _, other := range features[slices.Index(features, feature)+1:] {
		if !slices.ContainsFunc(meetings, func(m meeting) bool { return m.with == other }) {
			t.Errorf("there is no rule for %s with %s", feature, other)
		}
	}
	for _, m := range meetings {
		t.Run(m.with+": "+m.rule, func(t *testing.T) {
			if feature == "restart" || m.with == "restart" {
				acrossRestarts(t, m.test)
			} else {
				run(t, m.test)
			}
		})
	}
}

// interrupt starts a consumer, and stops it while it runs a message, with no grace.
func (q *queue) interrupt(name string) {
	q.t.Helper()
	c := q.hold(workers(1), noGrace)
	c.wantRunning(name)
	c.stop()
}

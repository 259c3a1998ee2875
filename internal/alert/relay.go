package alert

import (
	"maps"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/history"
	"github.com/weirmq/weir/internal/roster"
)

// sendingTime is how long a leader takes to send what it has seen: 5 s for the doctor, and up to 30 s in a notifier.
const sendingTime = 35 * time.Second

// A Relay decides what a node of a cluster announces. Every node judges the same
// broker, so one that takes over knows what fires already, and need not say so
// again. It says only what is so recent that the old leader may not have.
//
// The zero Relay is ready, and is not safe for concurrent use.
type Relay struct {
	held map[ID]Alert // The latest news of each.
}

// Pass takes each snapshot and the changes that it made, and returns what to announce, in the order of [Compare].
func (r *Relay) Pass(s *history.Snapshot, changes []Alert) (news []Alert) {
	if s.Local == nil {
		return changes
	}
	if r.held == nil {
		r.held = map[ID]Alert{}
	}
	for _, a := range changes {
		if a.Rule == NoLeader {
			news = append(news, a)
		} else {
			r.held[a.ID()] = a
		}
	}
	switch {
	case roster.Leads(s.Local):
		news, r.held = slices.AppendSeq(news, maps.Values(r.held)), nil
	case s.Err == nil: // Another leads, and has had its chance.
		maps.DeleteFunc(r.held, func(_ ID, a Alert) bool {
			return s.Time.Sub(slices.MaxFunc([]time.Time{a.Since, a.Resolved}, time.Time.Compare)) > s.Interval+sendingTime
		})
	}
	slices.SortFunc(news, Compare)
	return news
}

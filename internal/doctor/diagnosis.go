// Package doctor works out why a backlog grows, from what a broker says of
// itself at two or more moments. It is pure, with no clock or goroutine.
package doctor

import (
	"fmt"
	"strings"
)

// Diagnosis is the doctor's view of a subscription. With no Subscription it is of
// a topic that has none, and with no Topic either, of the broker or its cluster.
//
// Its sentences have nothing in them that a terminal would act on.
type Diagnosis struct {
	Topic        string `json:"topic"`
	Subscription string `json:"subscription"`
	Cluster      bool   `json:"cluster,omitzero"`
	// Severity is that of the first finding.
	Severity Severity `json:"severity"`
	Headline string   `json:"headline"`
	// Backlog is the messages that are due, and neither finished nor dead.
	Backlog int64 `json:"backlog"`
	// In messages a second.
	InRate  float64 `json:"in_rate"`
	OutRate float64 `json:"out_rate"`
	// At those rates, the time until the backlog is gone, or until it reaches the
	// topic's cap or the disk's floor. Each is 0 if that is not in sight.
	DrainSeconds float64 `json:"drain_seconds,omitzero"`
	FullSeconds  float64 `json:"full_seconds,omitzero"`
	// Findings is never empty, and has the likeliest first.
	Findings []Finding `json:"findings"`
	RuledOut []string  `json:"ruled_out,omitempty"`
}

// Finding is one cause, and what to do about it.
type Finding struct {
	Cause    Cause    `json:"cause"`
	Severity Severity `json:"severity"`
	Node     string   `json:"node,omitzero"` // Of a cluster, if it is about one.
	Summary  string   `json:"summary"`
	Evidence []string `json:"evidence,omitempty"`
	Actions  []Action `json:"actions,omitempty"`
}

// Action is something that helps.
type Action struct {
	Advice string `json:"advice"`
	// Command, if there is one, is quoted for a POSIX shell.
	Command string `json:"command,omitzero"`
}

// Severity says whether a finding needs someone to act.
type Severity string

// The severities.
const (
	OK     Severity = "ok"
	Notice Severity = "notice" // It should pass, or the doctor cannot tell.
	Fault  Severity = "fault"
)

// String is the diagnosis as plain text, with no final newline.
func (d Diagnosis) String() string {
	var b strings.Builder
	b.WriteString(d.Headline)
	for i, f := range d.Findings {
		switch {
		case f.Cause == Healthy:
		case i == 0:
			fmt.Fprintf(&b, "\nCause: %s", f.Summary)
		default:
			fmt.Fprintf(&b, "\nAlso: %s", f.Summary)
		}
		for _, line := range f.Evidence {
			fmt.Fprintf(&b, "\n  - %s", line)
		}
		for _, a := range f.Actions {
			if fmt.Fprintf(&b, "\nDo: %s", a.Advice); a.Command != "" {
				fmt.Fprintf(&b, "\n    %s", a.Command)
			}
		}
	}
	if len(d.RuledOut) > 0 {
		fmt.Fprintf(&b, "\nRuled out: %s.", strings.Join(d.RuledOut, ", "))
	}
	return b.String()
}

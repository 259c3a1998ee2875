// Package alert decides, from snapshots alone, what is wrong with a broker. It has
// no clock or goroutine.
package alert

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weir/internal/history"
)

// Severity is lower for what is more urgent.
type Severity uint8

// The severities.
const (
	P0 Severity = iota // Work has stopped, or soon will.
	P1                 // Somebody should look today.
	P2                 // Worth knowing.
)

func (s Severity) String() string { return "P" + strconv.Itoa(int(s)) }

// Rule is the name of a kind of trouble.
type Rule string

// An Alert is one rule that holds for one subscription, one topic, one node or the broker.
type Alert struct {
	Rule     Rule
	Severity Severity
	Key      history.Key
	Node     string // A cluster's. Key is then zero.
	// Summary is one sentence with the figures, from when the rule last held. It does not repeat the Key.
	Summary  string
	Finding  Finding
	Since    time.Time
	Resolved time.Time // Zero while it fires.
}

// Finding is what the doctor said when the alert fired, if anything.
type Finding struct{ Cause, Advice string }

// Firing reports whether the trouble goes on.
func (a *Alert) Firing() bool { return a.Resolved.IsZero() }

// Subject is what the alert is about, for people.
func (a *Alert) Subject() string {
	switch {
	case a.Node != "":
		return "node " + a.Node
	case a.Key.Topic == "":
		return "the broker"
	case a.Key.Subscription == "":
		return a.Key.Topic
	}
	return a.Key.Topic + "/" + a.Key.Subscription
}

// ID is shared by the alerts of one rule and one subject.
type ID struct {
	Rule Rule
	Key  history.Key
	Node string
}

// ID tells a from the others that fire with it.
func (a *Alert) ID() ID { return ID{a.Rule, a.Key, a.Node} }

// Compare puts those that fire first, the most urgent and then the oldest leading.
// The resolved follow, the latest leading.
func Compare(a, b Alert) int {
	if a.Firing() != b.Firing() {
		return a.Resolved.Compare(b.Resolved)
	}
	return cmp.Or(b.Resolved.Compare(a.Resolved), cmp.Compare(a.Severity, b.Severity), a.Since.Compare(b.Since),
		strings.Compare(string(a.Rule), string(b.Rule)), a.Key.Compare(b.Key), strings.Compare(a.Node, b.Node))
}

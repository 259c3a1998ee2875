package weir

import (
	"context"
	"fmt"
	"time"

	"github.com/weirmq/weir/internal/doctor"
	"github.com/weirmq/weir/internal/doctor/examine"
)

// Diagnosis is the doctor's view of a subscription. With no Subscription it is of a
// topic that has none, and with no Topic either, of the broker's disk or its cluster.
type Diagnosis struct {
	Topic, Subscription string
	// Headline is one sentence on the backlog and where it is going.
	Headline string
	// Backlog counts the messages that are due, and neither finished nor dead.
	Backlog int64
	// InRate and OutRate are in messages a second.
	InRate, OutRate float64
	// DrainIn is the time until the backlog is gone at those rates, and FullIn until
	// it reaches the topic's cap or the disk's floor. Each is zero if that is not in sight.
	DrainIn, FullIn time.Duration
	// Findings is never empty, and has the likeliest first.
	Findings []Finding
	// RuledOut lists what was measured and is not to blame.
	RuledOut []string

	text string
}

// Finding is one cause of trouble, or that there is none.
type Finding struct {
	// Cause is a stable name, such as "database", "hot_key", "burst", "healthy" or
	// "unknown". docs/doctor.md lists them.
	Cause string
	// Fault says that it needs someone to act.
	Fault    bool
	Summary  string
	Evidence []string
	Actions  []Action
}

// Action is something that helps. Command, if there is one, is quoted for a POSIX shell.
type Action struct{ Advice, Command string }

// String is the diagnosis as weir doctor prints it.
func (d Diagnosis) String() string { return d.text }

// Doctor watches for about three seconds, and says why a backlog grows and what
// to change. It covers a subscription, all those of a topic if subscription is
// empty, or all if topic is too. The worst comes first.
//
// It asks Go consumers where their handlers are, which costs each of their
// processes a goroutine profile every second.
func (c *Client) Doctor(ctx context.Context, topic, subscription string) ([]Diagnosis, error) {
	if topic == "" && subscription != "" {
		return nil, fmt.Errorf("%w: the subscription %.64q needs its topic", ErrInvalid, subscription)
	}
	found, err := examine.Examine(ctx, c.broker.Admin(), topic, subscription)
	if err != nil {
		return nil, err
	}
	all := make([]Diagnosis, len(found))
	for i := range found {
		all[i] = diagnosisOf(&found[i])
	}
	return all, nil
}

func diagnosisOf(d *doctor.Diagnosis) Diagnosis {
	out := Diagnosis{
		Topic: d.Topic, Subscription: d.Subscription, Headline: d.Headline, Backlog: d.Backlog, InRate: d.InRate, OutRate: d.OutRate,
		DrainIn: time.Duration(d.DrainSeconds) * time.Second, FullIn: time.Duration(d.FullSeconds) * time.Second,
		RuledOut: d.RuledOut, text: d.String(),
	}
	for _, f := range d.Findings {
		finding := Finding{Cause: string(f.Cause), Fault: f.Severity == doctor.Fault, Summary: f.Summary, Evidence: f.Evidence}
		for _, a := range f.Actions {
			finding.Actions = append(finding.Actions, Action(a))
		}
		out.Findings = append(out.Findings, finding)
	}
	return out
}

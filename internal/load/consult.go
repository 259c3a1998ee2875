package load

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir/internal/doctor"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

const (
	// The doctor judges from this many looks at the broker.
	looks = 4
	// A look comes every so often, or sooner in a short run.
	mostLook, leastLook, looksPerRun = time.Second, 200 * time.Millisecond, 60
)

// A consultation has the doctor watch a run.
type consultation struct {
	*run
	seen  []*weirv1.DescribeResponse
	cases []caseNote
}

// A caseNote is one cause in one subscription.
type caseNote struct {
	Finding
	lastSeen Seconds
}

func (c *consultation) attend(ctx context.Context) {
	every := min(max(c.plan.Duration/looksPerRun, leastLook), mostLook)
	for rested := false; sleep(ctx, every) == nil; rested = !rested {
		req := doctor.Request(c.topic, "")
		answer, err := c.describe(ctx, req)
		if err != nil {
			continue
		}
		c.seen = append(c.seen[max(len(c.seen)-looks+1, 0):], answer)
		// Asking where handlers are costs real consumers something, so it waits for a sign of trouble.
		if req.Inquire = true; !rested || len(c.seen) < looks || len(c.troubles(true)) == 0 {
			continue
		}
		if answer, err = c.describe(ctx, req); err == nil {
			c.seen[looks-1] = answer
			for _, d := range c.troubles(false) {
				c.note(d)
			}
		}
	}
}

// troubles leaves out the subscriptions that are not the run's, and the bad messages
// that it injects, wherever they are only being rejected as planned. That the doctor
// cannot tell is a reason for inquiring, but no finding.
func (c *consultation) troubles(inquiring bool) (all []doctor.Diagnosis) {
	for _, d := range doctor.JudgeSooner(min(max(time.Duration(c.Scenario.Scale*float64(time.Second)), leastLook), time.Second), c.seen...) {
		i := slices.IndexFunc(c.stations, func(st *station) bool { return st.name == d.Subscription && st.kind != Output })
		rejects := i >= 0 && c.stations[i].kind == Simulated && !c.Scenario.Consumers[i].RetriesBad
		d.Findings = slices.DeleteFunc(d.Findings, func(f doctor.Finding) bool {
			return f.Cause == doctor.Poison && rejects || f.Cause == doctor.Unknown && !inquiring
		})
		if (i >= 0 || d.Topic == "" && !d.Cluster) && len(d.Findings) > 0 && d.Findings[0].Severity != doctor.OK {
			d.Severity = d.Findings[0].Severity
			all = append(all, c.inScenarioTerms(d))
		}
	}
	return all
}

// inScenarioTerms names a scratch topic as the scenario does. Commands then fit the
// real topic, so only those that change a setting are kept.
func (c *consultation) inScenarioTerms(d doctor.Diagnosis) doctor.Diagnosis {
	if c.Topic != "" {
		return d
	}
	texts := []*string{&d.Topic, &d.Headline}
	for i := range d.Findings {
		f := &d.Findings[i]
		texts = append(texts, &f.Summary)
		for j := range f.Evidence {
			texts = append(texts, &f.Evidence[j])
		}
		for j := range f.Actions {
			a := &f.Actions[j]
			if !strings.HasPrefix(a.Command, "weir sub set ") && !strings.HasPrefix(a.Command, "weir topic set ") {
				a.Command = ""
			}
			texts = append(texts, &a.Advice, &a.Command)
		}
	}
	for _, text := range texts {
		*text = strings.ReplaceAll(*text, c.scratchPrefix(), "")
	}
	return d
}

func (c *consultation) note(d doctor.Diagnosis) {
	now := seconds(c.elapsed())
	i := slices.IndexFunc(c.cases, func(n caseNote) bool {
		return n.Subscription == d.Subscription && n.Findings[0].Cause == d.Findings[0].Cause
	})
	if i < 0 {
		c.cases = append(c.cases, caseNote{Finding{now, d}, now})
		return
	}
	n := &c.cases[i]
	if n.lastSeen = now; d.InRate-d.OutRate > n.InRate-n.OutRate && (d.Severity == doctor.Fault || n.Severity != doctor.Fault) {
		n.Finding = Finding{now, d}
	}
}

// conclusions leaves out the notices of a subscription that has a fault.
func (c *consultation) conclusions() (all []Finding) {
	for _, n := range c.cases {
		if !c.outranked(n) {
			all = append(all, n.Finding)
		}
	}
	return all
}

func (c *consultation) outranked(n caseNote) bool {
	return n.Severity != doctor.Fault &&
		slices.ContainsFunc(c.cases, func(o caseNote) bool { return o.Subscription == n.Subscription && o.Severity == doctor.Fault })
}

// explain returns the first cause that was found of a break, or "".
func (c *consultation) explain(b Break) string {
	for _, n := range c.cases {
		switch {
		case n.lastSeen < b.At || c.outranked(n) || n.Findings[0].Cause == doctor.Burst:
		case n.Subscription == b.Subscription:
			return n.Findings[0].Summary
		case b.Subscription == "":
			return "In " + n.Subscription + ": " + n.Findings[0].Summary
		}
	}
	return ""
}

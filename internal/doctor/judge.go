package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weirmq/weir/internal/plain"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// Request asks for what Judge needs. Empty names mean all.
func Request(topic, subscription string) *weirv1.DescribeRequest {
	return &weirv1.DescribeRequest{Topic: topic, Subscription: subscription, Detail: true, Broker: true}
}

type name struct{ topic, subscription string }

// Judge diagnoses what the last of some snapshots covers, the worst first. They
// come oldest first, and tell most if they span 3 to 60 seconds. Only answers to
// inquiries say where handlers wait. It neither changes nor keeps them.
func Judge(snapshots ...*weirv1.DescribeResponse) []Diagnosis { return JudgeSooner(0, snapshots...) }

// JudgeSooner is Judge for a rehearsal on a shortened clock, in which a wait of noticeable is already a backlog.
func JudgeSooner(noticeable time.Duration, snapshots ...*weirv1.DescribeResponse) (all []Diagnosis) {
	if len(snapshots) == 0 {
		return nil
	}
	d, samples := diskOf(snapshots), samplesOf(snapshots)
	for _, t := range snapshots[len(snapshots)-1].GetTopics() {
		if len(t.GetSubscriptions()) == 0 && t.GetMessages() > t.GetDelayed() {
			all = append(all, unsubscribed(t))
		}
		for _, s := range t.GetSubscriptions() {
			c := newChart(samples[name{t.GetName(), s.GetName()}], d)
			c.noticeable = noticeable
			all = append(all, c.diagnose())
		}
	}
	if broker, troubled := d.diagnose(); troubled {
		all = append(all, broker)
	}
	if view := d.GetCluster(); view != nil {
		if c := JudgeCluster(view); c.Severity != OK {
			all = append(all, c)
		}
	}
	slices.SortStableFunc(all, func(a, b Diagnosis) int {
		return cmp.Or(cmp.Compare(urgency(&b), urgency(&a)), cmp.Compare(b.Backlog, a.Backlog))
	})
	return all
}

func urgency(d *Diagnosis) int {
	if d.Topic == "" && !d.Cluster && d.Findings[0].Cause != SlowDisk {
		return 3
	}
	return slices.Index([]Severity{OK, Notice, Fault}, d.Severity)
}

// A rule returns nil if its cause is not there.
type rule func(*chart) *Finding

// diagnose tries the causes from the plainest to the most inferred.
func (c *chart) diagnose() Diagnosis {
	var findings []Finding
	try := func(rules ...rule) {
		for _, r := range rules {
			if f := r(c); f != nil && !hasCause(findings, f.Cause) {
				findings = append(findings, *f)
			}
		}
	}
	// After any of these, how the workers fare says nothing.
	try((*chart).paused, (*chart).churn, (*chart).noConsumer, (*chart).heldBack, (*chart).outage)
	stopped := slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == Fault })
	if !stopped {
		if c.blocked() {
			try((*chart).stuckKey)
		}
		if c.failureShare() >= stormShare {
			try((*chart).poison, (*chart).retryStorm)
		}
		if try((*chart).slowConsumer); c.behind() {
			findings = c.explainBacklog(findings)
		}
		try((*chart).hung, (*chart).stuckKey, (*chart).poison)
	}
	try((*chart).fullDisk, (*chart).slowedByDisk, (*chart).fullTopic)
	if len(findings) == 0 {
		findings = append(findings, c.healthy())
	}
	slices.SortStableFunc(findings, faultsFirst)
	d := Diagnosis{
		Topic: c.topic.GetName(), Subscription: c.sub.GetName(), Headline: c.headline(&findings[0]),
		Backlog: c.backlog, InRate: c.in, OutRate: c.out, DrainSeconds: c.drainSeconds, FullSeconds: c.fullSeconds(),
		Findings: findings, RuledOut: c.ruledOut(findings),
	}
	return finished(d)
}

// explainBacklog adds why messages wait. If they will soon be gone, that is a burst, and its limit is no fault.
func (c *chart) explainBacklog(findings []Finding) []Finding {
	var limits []Finding
	for _, r := range []rule{(*chart).boundByDisk, (*chart).rateLimit, (*chart).hotKey, (*chart).allHung, (*chart).slowLink} {
		if f := r(c); f != nil {
			limits = append(limits, *f)
			break
		}
	}
	if len(limits) == 0 && (len(findings) == 0 || c.crew.saturated()) {
		limits = c.workerLimits()
	}
	if f := c.starvedPriority(); f != nil {
		// With a shortage of workers it is the news. Beside any other cause it is a symptom.
		at := len(limits)
		if at > 0 && limits[0].Cause == TooFewWorkers {
			at = 0
		}
		limits = slices.Insert(limits, at, *f)
	}
	if f := c.burst(); f != nil && !hasCause(limits, Hung) {
		limits = slices.DeleteFunc(limits, func(f Finding) bool { return f.Cause == Unknown })
		for i := range limits {
			limits[i].Severity = Notice
		}
		limits = slices.Insert(limits, 0, *f)
	}
	return append(findings, limits...)
}

func faultsFirst(a, b Finding) int {
	return cmp.Compare(b2i(b.Severity == Fault), b2i(a.Severity == Fault))
}

func hasCause(findings []Finding, causes ...Cause) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return slices.Contains(causes, f.Cause) })
}

func b2i(b bool) int {
	if b {
		return 1
	}
	return 0
}

// finished sets the severity, and makes every sentence safe to print.
func finished(d Diagnosis) Diagnosis {
	d.Severity, d.Headline = d.Findings[0].Severity, plain.Printable(d.Headline)
	for i := range d.Findings {
		f := &d.Findings[i]
		f.Summary = plain.Printable(f.Summary)
		for i, line := range f.Evidence {
			f.Evidence[i] = plain.Printable(line)
		}
		for i, a := range f.Actions {
			f.Actions[i] = Action{plain.Printable(a.Advice), plain.Printable(a.Command)}
		}
	}
	return d
}

func unsubscribed(t *weirv1.Topic) Diagnosis {
	held := t.GetMessages() - t.GetDelayed()
	f := found(NoConsumer, "The topic has no subscription, so it keeps every message for the first.").
		do("Start a consumer, which makes its subscription, or see what the topic holds.", command("peek", []string{t.GetName()}))
	return finished(Diagnosis{
		Topic: t.GetName(), Headline: fmt.Sprintf("%s has %s waiting and no subscription.", t.GetName(), humanize.Comma(held)),
		Backlog: held, InRate: max(t.GetPublishRate(), 0), Findings: []Finding{*f},
	})
}

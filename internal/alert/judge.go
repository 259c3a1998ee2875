package alert

import (
	"slices"
	"time"

	"github.com/weirmq/weir/internal/history"
)

const (
	// MaxSubjects is how many subjects each rule follows at once. Others wait for a place.
	MaxSubjects = 5000
	maxResolved = 1000
	// An alert that fires again within relapseTime of its end takes twice as long
	// to end as it did, up to relapseTime.
	relapseTime = 30 * time.Minute
)

// A Judge turns snapshots into alerts. It is not safe for concurrent use.
type Judge struct {
	dockets      []docket
	resolveAfter time.Duration
	resolved     []past // Oldest first.
}

// A docket is a rule and the subjects for which it holds, or lately did.
type docket struct {
	rule
	cases map[ID]*trouble
}

type trouble struct {
	// began is when the rule began to hold, held when it last did, and fired is zero while it waits.
	began, held, fired time.Time
	calm               time.Duration // How long the rule must not hold for the alert to end.
	summary            string
	finding            Finding
}

type past struct {
	Alert
	calm time.Duration
}

// NewJudge returns a judge that has seen nothing.
func NewJudge(t Thresholds) (*Judge, error) {
	t = t.withDefaults()
	j := &Judge{resolveAfter: max(t.ResolveAfter, 0)}
	for _, r := range t.rules() {
		if !r.off {
			j.dockets = append(j.dockets, docket{r, map[ID]*trouble{}})
		}
	}
	return j, t.check()
}

// Observe takes the next snapshot, and returns the alerts that it fired or resolved, in the order of [Compare].
func (j *Judge) Observe(s *history.Snapshot) (changes []Alert) {
	calms := map[ID]time.Duration{}
	for _, p := range j.resolved {
		if s.Time.Sub(p.Resolved) < relapseTime {
			calms[p.ID()] = max(min(2*p.calm, relapseTime), j.resolveAfter)
		}
	}
	for i := range j.dockets {
		d := &j.dockets[i]
		if s.Err != nil && d.name != StorageFault && d.name != NoLeader {
			continue
		}
		d.hear(s)
		for id, c := range d.cases {
			holds, firing := c.held.Equal(s.Time), !c.fired.IsZero()
			switch {
			case holds && !firing && s.Time.Sub(c.began) >= d.wait:
				c.fired, c.calm = s.Time, max(calms[id], j.resolveAfter)
				changes = append(changes, d.alert(id, c))
			case !holds && !firing:
				delete(d.cases, id)
			case !holds && s.Time.Sub(c.held) >= c.calm:
				a := d.alert(id, c)
				a.Resolved = s.Time
				changes, j.resolved = append(changes, a), append(j.resolved, past{a, c.calm})
				delete(d.cases, id)
			}
		}
	}
	j.resolved = slices.DeleteFunc(j.resolved, func(p past) bool { return s.Time.Sub(p.Resolved) > history.Span })
	if extra := len(j.resolved) - maxResolved; extra > 0 {
		j.resolved = slices.Clone(j.resolved[extra:])
	}
	slices.SortFunc(changes, Compare)
	return changes
}

// hear notes each subject for which the rule holds.
func (d *docket) hear(s *history.Snapshot) {
	noteNode := func(node, summary string) { d.note(s, ID{Rule: d.name, Node: node}, summary) }
	note := func(key history.Key, summary string) { d.note(s, ID{Rule: d.name, Key: key}, summary) }
	if d.broker != nil {
		note(history.Key{}, d.broker(s))
	}
	if d.self != nil {
		noteNode(s.Local.GetSelf(), d.self(s.Local))
	}
	for _, n := range s.Cluster.GetNodes() {
		if d.node != nil {
			noteNode(n.GetAddress(), d.node(s.Cluster, n))
		}
	}
	for i := 0; d.topic != nil && i < len(s.Topics); i++ {
		note(history.Key{Topic: s.Topics[i].Name}, d.topic(&s.Topics[i]))
	}
	for i := 0; d.sub != nil && i < len(s.Subs); i++ {
		sub := &s.Subs[i]
		if d.unsure == nil || !d.unsure(sub) {
			note(sub.Key, d.sub(sub))
		} else if c := d.cases[ID{Rule: d.name, Key: sub.Key}]; c != nil {
			c.held = s.Time
		}
	}
}

func (d *docket) note(s *history.Snapshot, id ID, summary string) {
	if summary == "" {
		return
	}
	c := d.cases[id]
	if c == nil {
		if len(d.cases) >= MaxSubjects && id.Key != (history.Key{}) {
			return
		}
		c = &trouble{began: s.Time}
		d.cases[id] = c
	}
	c.held, c.summary = s.Time, summary
}

func (d *docket) alert(id ID, c *trouble) Alert {
	return Alert{Rule: d.name, Severity: d.severity, Key: id.Key, Node: id.Node, Summary: c.summary, Finding: c.finding, Since: c.fired}
}

// Explain gives an alert that fires its finding.
func (j *Judge) Explain(id ID, f Finding) {
	for _, d := range j.dockets {
		if c := d.cases[id]; c != nil {
			c.finding = f
		}
	}
}

// Alerts returns those that fire and those resolved in the last hour, in the order of [Compare].
func (j *Judge) Alerts() (all []Alert) {
	for _, d := range j.dockets {
		for id, c := range d.cases {
			if !c.fired.IsZero() {
				all = append(all, d.alert(id, c))
			}
		}
	}
	for _, p := range j.resolved {
		all = append(all, p.Alert)
	}
	slices.SortFunc(all, Compare)
	return all
}

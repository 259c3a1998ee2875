package dashboard

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir/internal/alert"
	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/history"
)

// maxConcerns bounds the top of the overview, and so the consumers that it has examined.
const maxConcerns = 4

type overviewView struct {
	Sampled    time.Time // Zero before the first sample.
	Fault      string    // Why the latest failed.
	Leaderless bool
	Cluster    *clusterView
	Totals     totals
	Concerns   []concern
	// MoreConcerns counts those that did not fit.
	MoreConcerns int64
	Search       string
	Sort         string
	Table        table
	Empty        bool // The visitor sees no topic at all.
	Limited      bool // There may be others than those that it sees.
	MayPublish   bool
}

type totals struct {
	Topics, Subs, Backlog, Dead int64
	InRate, AckRate             float64
	// These are set only for a visitor who sees everything.
	BacklogSpark, InSpark, AckSpark, DeadSpark string
	Broker                                     *history.Broker
}

// A concern is something that needs attention.
type concern struct {
	Key    history.Key
	Node   string
	Entry  *entry // Nil for the broker, and for a topic that has subscriptions.
	Alerts []alertView
	Exam   exam
}

func (c concern) Tone() tone {
	if len(c.Alerts) > 0 && (c.Entry == nil || c.Entry.Condition.Tone() != bad) {
		return c.Alerts[0].Tone()
	}
	return c.Entry.Condition.Tone()
}

func (v *visit) overview() error {
	snap := v.monitor.Snapshot()
	all := v.entries(snap, func(history.Key) bool { return true })
	view := overviewView{
		Sampled: snap.Time, Totals: v.totals(snap, all), Search: v.query.Get("q"), Sort: v.query.Get("sort"),
		Empty: len(all) == 0, Limited: !v.sees(""), MayPublish: len(v.grants.Publish)+len(v.grants.Admin) > 0,
	}
	view.Cluster, view.Leaderless = v.cluster(snap), v.node.Err() != nil
	if snap.Err != nil && (v.node == nil || !errors.Is(snap.Err, api.ErrUnavailable)) { // Or it is of a failover that has passed.
		view.Fault = explain(snap.Err)
	}
	if !view.Leaderless { // They would be stale, and push the one that matters down the page.
		view.Concerns, view.MoreConcerns = v.concerns(all)
	}
	if terms := strings.Fields(strings.ToLower(view.Search)); len(terms) > 0 {
		all = slices.DeleteFunc(all, func(e entry) bool { return !matches(e.Key, terms) })
	}
	view.Table = v.table(all)
	return v.show(frame{Template: "overview", Title: "Overview", Live: true, Page: view})
}

// matches reports whether every term, which is in lower case, is part of "topic/subscription".
func matches(key history.Key, terms []string) bool {
	name := strings.ToLower(key.Topic + "/" + key.Subscription)
	return !slices.ContainsFunc(terms, func(term string) bool { return !strings.Contains(name, term) })
}

func (v *visit) totals(snap *history.Snapshot, all []entry) (t totals) {
	topics := make(map[string]struct{}, len(all))
	for i := range all {
		e := &all[i]
		topics[e.Key.Topic] = struct{}{}
		if e.Key.Subscription != "" {
			t.Subs, t.Backlog, t.Dead, t.AckRate = t.Subs+1, t.Backlog+e.Backlog(), t.Dead+e.Dead, t.AckRate+e.AckRate
		}
	}
	t.Topics = int64(len(topics))
	for i := range snap.Topics {
		if v.sees(snap.Topics[i].Name) {
			t.InRate += snap.Topics[i].PublishRate
		}
	}
	if v.sees("") {
		series := v.monitor.Series(history.Key{})
		t.Broker, t.BacklogSpark = &snap.Broker, sparkline(series, backlogOf, notableBacklog)
		t.InSpark = sparkline(series, func(p *history.Point) float64 { return p.InRate }, 1)
		t.AckSpark = sparkline(series, func(p *history.Point) float64 { return p.AckRate }, 1)
		t.DeadSpark = sparkline(series, func(p *history.Point) float64 { return float64(p.Dead) }, 1)
	}
	return t
}

// concerns are the first few things that need attention: the broker, its nodes and its
// topics, if alerts fire for them, and then subscriptions.
func (v *visit) concerns(all []entry) (first []concern, more int64) {
	var troubled []entry
	for i := range all {
		if e := &all[i]; e.Key.Subscription != "" && (e.Alert.Alert != nil || e.Condition.troubled() && e.Backlog() > 0) {
			troubled = append(troubled, *e)
		}
	}
	alerts := map[alert.ID][]alertView{} // By subject, whatever the rule.
	for _, a := range v.firing() {
		subject := alert.ID{Key: a.Key, Node: a.Node}
		if a.Key.Subscription == "" && alerts[subject] == nil {
			first = append(first, concern{Key: a.Key, Node: a.Node})
		}
		alerts[subject] = append(alerts[subject], a)
	}
	total := len(first) + len(troubled)
	// Half of the room is kept for subscriptions.
	first = first[:min(len(first), max(maxConcerns-len(troubled), maxConcerns/2))]
	for _, e := range sortEntries(troubled, troubleFirst)[:min(len(troubled), maxConcerns-len(first))] {
		first = append(first, concern{Key: e.Key, Entry: e, Exam: v.exam(e.Key)})
	}
	for i := range first {
		first[i].Alerts = alerts[alert.ID{Key: first[i].Key, Node: first[i].Node}]
	}
	return first, int64(total - len(first))
}

// Package sampler reads a broker every few seconds, and from that keeps its
// history and its alerts.
package sampler

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/alert"
	"github.com/weirmq/weir/internal/history"
	"github.com/weirmq/weir/internal/roster"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

const (
	// DefaultInterval is for up to subjectsPerInterval topics and subscriptions. More are read less often, for the same cost.
	DefaultInterval     = 5 * time.Second
	subjectsPerInterval = 20_000
	// patience bounds a reading, and then the doctor.
	patience = 30 * time.Second
	// The doctor is asked about so many alerts of each rule, and of all, that fire together.
	explainedPerRule, maxExplained = 3, 12
)

// Config is what a Sampler needs. Only Admin must be set.
type Config struct {
	Admin weirv1.AdminHandler
	// Node is set on a node of a cluster, where Admin reaches the leader.
	Node       roster.Source
	Interval   time.Duration
	Thresholds alert.Thresholds
	// Explain asks the doctor. Several calls run at once.
	Explain func(context.Context, history.Key) alert.Finding
	// Advise is Explain for a cluster's alerts, which need only a view.
	Advise func(*alert.Alert, *weirv1.ClusterView) alert.Finding
	// Announce is given the alerts that have fired or resolved together, if they are this node's to tell. It must not block.
	Announce func([]alert.Alert)
}

// A Sampler is safe for concurrent use, but Run is for one caller.
type Sampler struct {
	cfg    Config
	reader *reader
	judge  *alert.Judge
	relay  alert.Relay

	store    history.Store
	snapshot atomic.Pointer[history.Snapshot]
	alerts   atomic.Pointer[[]alert.Alert]
}

// New fails if a threshold is not valid.
func New(cfg Config) (*Sampler, error) {
	judge, err := alert.NewJudge(cfg.Thresholds)
	if err != nil {
		return nil, err
	}
	cfg.Interval = cmp.Or(cfg.Interval, DefaultInterval)
	s := &Sampler{cfg: cfg, reader: newReader(), judge: judge}
	s.snapshot.Store(&history.Snapshot{Interval: cfg.Interval})
	s.alerts.Store(new([]alert.Alert))
	return s, nil
}

// Snapshot is the latest. Its Time is zero before the first.
func (s *Sampler) Snapshot() *history.Snapshot { return s.snapshot.Load() }

// Series is the last hour of a subscription, or for the zero Key of the whole broker.
func (s *Sampler) Series(key history.Key) []history.Point { return s.store.Series(key) }

// Alerts are those that fire and those lately resolved, in the order of alert.Compare.
func (s *Sampler) Alerts() []alert.Alert { return slices.Clone(*s.alerts.Load()) }

// Run samples until ctx ends.
func (s *Sampler) Run(ctx context.Context) {
	for ctx.Err() == nil {
		s.rest(ctx, s.sample(ctx))
	}
}

// rest waits until the next sample is due. A long wait ends early for a storage
// fault, which a server outlives by only seconds.
func (s *Sampler) rest(ctx context.Context, last *history.Snapshot) {
	for waited := s.cfg.Interval; ; waited += s.cfg.Interval {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Until(last.Time.Add(waited))):
		}
		if waited >= last.Interval || s.faulty(ctx) {
			return
		}
	}
}

func (s *Sampler) faulty(ctx context.Context) bool {
	if s.cfg.Node != nil { // A node with a fault stops, and the others tell of that.
		return s.cfg.Node.Err() != nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// Any one topic will do. A sound broker that lacks it says so.
	res, _ := s.cfg.Admin.Describe(ctx, &weirv1.DescribeRequest{Topic: "monitor", Broker: true})
	return res.GetBroker().GetFault() != ""
}

func (s *Sampler) sample(ctx context.Context) *history.Snapshot {
	reading, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	snap := s.reader.read(reading, s.cfg.Admin, s.cfg.Node)
	if ctx.Err() != nil {
		return snap
	}
	snap.Interval, snap.Local = s.cfg.Interval, s.cfg.Node.View()
	if snap.Err == nil {
		snap.Interval *= time.Duration(1 + (snap.TopicCount+snap.SubCount-1)/subjectsPerInterval)
		s.store.Add(snap)
	}
	changes := s.judge.Observe(snap)
	s.advise(snap, changes)
	s.alerts.Store(new(s.judge.Alerts()))
	s.snapshot.Store(snap)
	if s.cfg.Explain != nil && len(changes) > 0 {
		s.explain(ctx, changes)
		s.alerts.Store(new(s.judge.Alerts()))
	}
	if news := s.relay.Pass(snap, changes); s.cfg.Announce != nil && len(news) > 0 {
		s.cfg.Announce(news)
	}
	return snap
}

func (s *Sampler) advise(snap *history.Snapshot, changes []alert.Alert) {
	for i := range changes {
		a, view := &changes[i], snap.Cluster
		if a.Rule == alert.NoLeader {
			view = snap.Local
		}
		if s.cfg.Advise != nil && a.Firing() && alert.OfCluster(a.Rule) {
			a.Finding = s.cfg.Advise(a, view)
			s.judge.Explain(a.ID(), a.Finding)
		}
	}
}

// explain gives findings to the most urgent of the alerts that have just fired. It takes a few seconds.
func (s *Sampler) explain(ctx context.Context, changes []alert.Alert) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	findings, asked := map[history.Key]*alert.Finding{}, map[alert.Rule]int{}
	var doctors sync.WaitGroup
	for _, a := range changes {
		if !a.Firing() || a.Key.Topic == "" || asked[a.Rule] == explainedPerRule {
			continue
		}
		if asked[a.Rule]++; findings[a.Key] == nil && len(findings) < maxExplained {
			f := new(alert.Finding)
			findings[a.Key] = f
			doctors.Go(func() {
				// With no leader, the alert goes out without it.
				_ = s.cfg.Node.WhileLed(ctx, func(ctx context.Context) error { *f = s.cfg.Explain(ctx, a.Key); return nil })
			})
		}
	}
	doctors.Wait()
	for i, a := range changes {
		if f := findings[a.Key]; f != nil && a.Firing() {
			changes[i].Finding = *f
			s.judge.Explain(a.ID(), *f)
		}
	}
}

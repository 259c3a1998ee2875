package monitor

import (
	"context"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/alert"
	"github.com/weirmq/weir/internal/doctor"
	"github.com/weirmq/weir/internal/history"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// explain returns the doctor's first finding, unless that is of good health. For a topic it is of the worst subscription.
func (m *Monitor) explain(ctx context.Context, key history.Key) alert.Finding {
	diagnoses, _ := m.mq.Doctor(ctx, key.Topic, key.Subscription) // The alert goes out without it.
	for _, d := range diagnoses {
		first := d.Findings[0]
		healthy := first.Cause == string(doctor.Healthy)
		if healthy && d.Subscription == key.Subscription && len(first.Actions) > 0 { // It has dead letters to look at.
			return alert.Finding{Advice: advice(first.Actions[0])}
		}
		if healthy || d.Topic != key.Topic {
			continue
		}
		f := alert.Finding{Cause: first.Summary}
		if d.Subscription != key.Subscription {
			f.Cause = d.Subscription + ": " + f.Cause
		}
		if len(first.Actions) > 0 {
			f.Advice = advice(first.Actions[0])
		}
		return f
	}
	return alert.Finding{}
}

// advise gives the first cure of what the doctor finds in a cluster's alert. The alert itself says the cause.
func advise(a *alert.Alert, view *weirv1.ClusterView) alert.Finding {
	for _, f := range doctor.JudgeCluster(view).Findings {
		if f.Node == a.Node && len(f.Actions) > 0 {
			return alert.Finding{Advice: advice(weir.Action(f.Actions[0]))}
		}
	}
	return alert.Finding{}
}

func advice(a weir.Action) string {
	if a.Command == "" {
		return a.Advice
	}
	return a.Advice + " Command: " + a.Command
}

// Package report gathers the figures of a run, and sets them beside weir's targets.
package report

import (
	"encoding/json"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/weirmq/weir/bench/internal/workload"
)

// Results are the trials so far. The zero value is empty.
type Results struct{ series []*series }

// series is every run of one workload on one peer.
type series struct {
	Workload string             `json:"workload"`
	Peer     string             `json:"peer"`
	Failures int                `json:"failures"`
	Metrics  map[string]summary `json:"metrics"`
}

type summary struct {
	Median float64   `json:"median"`
	Min    float64   `json:"min"`
	Max    float64   `json:"max"`
	Runs   []float64 `json:"runs"`
}

func summarize(runs []float64) summary {
	v, n := slices.Sorted(slices.Values(runs)), len(runs)
	return summary{Median: (v[(n-1)/2] + v[n/2]) / 2, Min: v[0], Max: v[n-1], Runs: runs}
}

// Add records a trial.
func (r *Results) Add(workload, peer string, m workload.Metrics) {
	s := r.open(workload, peer)
	for name, value := range m {
		s.Metrics[name] = summarize(append(s.Metrics[name].Runs, value))
	}
}

// Fail records a trial that failed. The tables then show none of its other runs.
func (r *Results) Fail(workload, peer string) { r.open(workload, peer).Failures++ }

func (r *Results) open(workload, peer string) *series {
	s := r.find(workload, peer)
	if s == nil {
		s = &series{Workload: workload, Peer: peer, Metrics: map[string]summary{}}
		r.series = append(r.series, s)
	}
	return s
}

func (r *Results) find(workload, peer string) *series {
	for _, s := range r.series {
		if s.Workload == workload && s.Peer == peer {
			return s
		}
	}
	return nil
}

func (r *Results) failed(workload, peer string) bool {
	s := r.find(workload, peer)
	return s != nil && s.Failures > 0
}

// median is NaN for what was not measured, and so is any ratio to it.
func (r *Results) median(workload, peer, metric string) float64 {
	if s := r.find(workload, peer); s != nil && s.Failures == 0 {
		if sum, ok := s.Metrics[metric]; ok {
			return sum.Median
		}
	}
	return math.NaN()
}

// WriteJSON writes a line for each workload and peer, with every metric of every run.
func (r *Results) WriteJSON(w io.Writer) error {
	lines := json.NewEncoder(w)
	for _, s := range r.series {
		if err := lines.Encode(s); err != nil {
			return err
		}
	}
	return nil
}

// Line shows one trial's metrics.
func Line(m workload.Metrics) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(m)) {
		parts = append(parts, name+"="+number(m[name], ""))
	}
	return strings.Join(parts, " ")
}

// number shows at least three significant digits, and nothing for NaN.
func number(v float64, suffix string) string {
	switch {
	case math.IsNaN(v):
		return ""
	case math.Abs(v) >= 100:
		return humanize.Commaf(math.Round(v)) + suffix
	}
	return strconv.FormatFloat(v, 'g', 3, 64) + suffix
}

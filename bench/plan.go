package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir/bench/internal/peer"
	"github.com/weirmq/weir/bench/internal/report"
	"github.com/weirmq/weir/bench/internal/workload"
)

// plan is what one invocation runs.
type plan struct {
	workloads     []workload.Workload
	peers         []peer.Peer
	runs          int
	scale         float64
	dir, profiles string
	timeout       time.Duration
}

// choose fills in the workloads and peers from their flags, and checks the plan.
func (p *plan) choose(workloads, peers string) (err error) {
	if p.runs < 1 {
		return fmt.Errorf("-runs is %d; it must be 1 or more", p.runs)
	}
	if inRange := p.scale > 0 && p.scale <= 1; !inRange {
		return fmt.Errorf("-scale is %v; it must be above 0, and at most 1", p.scale)
	}
	p.workloads, err = selectNamed("workload", workloads, workload.All, func(w workload.Workload, name string) bool {
		return name == w.Name || name == "all" || slices.Contains(workload.Groups[name], w.Name) ||
			name == "w4" && w.Name == "w3"
	})
	if err != nil {
		return err
	}
	p.peers, err = selectNamed("peer", peers, peer.All, func(q peer.Peer, name string) bool {
		return name == q.Name || (name == "all" || name == "default" && q.Default) && q.Installed() == nil
	})
	if err != nil {
		return err
	}
	for _, q := range p.peers {
		if err := q.Installed(); err != nil {
			return fmt.Errorf("%s is not installed: %w (see README.md)", q.Name, err)
		}
	}
	if !slices.ContainsFunc(p.workloads, func(w workload.Workload) bool { return slices.ContainsFunc(p.peers, w.RunsOn) }) {
		return fmt.Errorf("none of the workloads %q runs on the peers %q", workloads, peers)
	}
	return nil
}

// selectNamed returns the items that any name in a list matches. Each name must match one.
func selectNamed[T any](kind, list string, all []T, matches func(T, string) bool) ([]T, error) {
	names := strings.Split(list, ",")
	for _, name := range names {
		if !slices.ContainsFunc(all, func(item T) bool { return matches(item, name) }) {
			return nil, fmt.Errorf("there is no %s %q\n\n%s", kind, name, choices())
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return matches(item, name) })
	}), nil
}

// choices lists what -w and -peers take.
func choices() string {
	lines := []string{"Groups and their workloads:"}
	for _, name := range slices.Sorted(maps.Keys(workload.Groups)) {
		lines = append(lines, fmt.Sprintf("  %-10s %s", name, strings.Join(workload.Groups[name], " ")))
	}
	lines = append(lines, "", "Peers:")
	for _, q := range peer.All {
		if err := q.Installed(); err != nil {
			lines = append(lines, fmt.Sprintf("  %s (%v)", q.Name, err))
		} else {
			lines = append(lines, "  "+q.Name)
		}
	}
	return strings.Join(lines, "\n")
}

// run interleaves the trials, so that a slow spell of the machine falls on every
// peer alike. It carries on past a trial that fails.
func (p *plan) run(ctx context.Context) (*report.Results, error) {
	results := new(report.Results)
	if p.profiles != "" {
		if err := os.MkdirAll(p.profiles, 0o755); err != nil {
			return results, err
		}
	}
	var failures []error
	for n := 1; n <= p.runs; n++ {
		for _, w := range p.workloads {
			for _, q := range p.peers {
				if !w.RunsOn(q) {
					continue
				}
				name, start := fmt.Sprintf("%s on %s, run %d", w.Name, q.Name, n), time.Now()
				m, err := p.runTrial(ctx, w, q, n)
				switch {
				case ctx.Err() != nil:
					return results, errors.Join(append(failures, context.Cause(ctx))...)
				case err != nil:
					log.Printf("%s: %v", name, err)
					failures = append(failures, fmt.Errorf("%s: %w", name, err))
					results.Fail(w.Name, q.Name)
				default:
					log.Printf("%s (%.1f s): %s", name, time.Since(start).Seconds(), report.Line(m))
					results.Add(w.Name, q.Name, m)
				}
			}
		}
	}
	return results, errors.Join(failures...)
}

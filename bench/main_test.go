package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	serveTrial()
	m.Run()
}

func tinyPlan(t *testing.T, workloads, peers string) *plan {
	t.Helper()
	p := &plan{runs: 1, scale: 0.0005, dir: t.TempDir(), timeout: 2 * time.Minute}
	if err := p.choose(workloads, peers); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if left, err := os.ReadDir(p.dir); err != nil || len(left) > 0 {
			t.Errorf("data was left behind: %v, %v", left, err)
		}
	})
	return p
}

func TestEveryWorkloadGivesItsFigures(t *testing.T) {
	results, err := tinyPlan(t, "all", "weir").run(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(results.Markdown()) {
		if cells := strings.Split(line, "|"); len(cells) > 2 && strings.TrimSpace(cells[2]) == "" {
			t.Errorf("weir has no figure for %s", cells[1])
		}
	}
}

func TestANodeJoinsAndServesTheBacklog(t *testing.T) {
	p := tinyPlan(t, "join", "weir-cluster")
	p.scale = 0.02 // Enough to be killed part of the way through.
	if _, err := p.run(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestOnlyWeirIsProfiled(t *testing.T) {
	p := tinyPlan(t, "w2", "weir+1ms,raw,null")
	p.profiles = t.TempDir()
	if _, err := p.run(t.Context()); err != nil {
		t.Fatal(err)
	}
	files, err := os.ReadDir(p.profiles)
	if err != nil || len(files) != 2 {
		t.Errorf("got %v and %v, want two profiles", files, err)
	}
	for _, name := range []string{"w2.weir+1ms.1.cpu.prof", "w2.weir+1ms.1.heap.prof"} {
		if info, err := os.Stat(filepath.Join(p.profiles, name)); err != nil || info.Size() == 0 {
			t.Errorf("%s is missing or empty: %v", name, err)
		}
	}
}

func TestTrialPastItsTimeoutFails(t *testing.T) {
	p := tinyPlan(t, "idle", "weir")
	p.scale, p.timeout = 1, 100*time.Millisecond
	if _, err := p.run(t.Context()); err == nil || !strings.Contains(err.Error(), "-timeout") {
		t.Errorf("got %v, want a timeout", err)
	}
}

func TestBadFlagsAreRefused(t *testing.T) {
	t.Setenv("PEERS", "")
	for _, tc := range []struct {
		plan                   plan
		workloads, peers, want string
	}{
		{plan{runs: 0, scale: 1}, "core", "weir", "-runs is 0"},
		{plan{runs: 1, scale: 2}, "core", "weir", "-scale is 2"},
		{plan{runs: 1, scale: 1}, "w1,w9", "weir", `no workload "w9"`},
		{plan{runs: 1, scale: 1}, "core", "kafka", `no peer "kafka"`},
		{plan{runs: 1, scale: 1}, "core", "rabbit-quorum", "not installed"},
		{plan{runs: 1, scale: 1}, "idle", "raw", "none of the workloads"},
	} {
		if err := tc.plan.choose(tc.workloads, tc.peers); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("got %v, want %q", err, tc.want)
		}
	}
}

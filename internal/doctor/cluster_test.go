package doctor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/roster/rostertest"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

func TestAClustersCauses(t *testing.T) {
	view := func(letters string) *weirv1.ClusterView { return rostertest.View("a:1", letters) }
	restless, restarted := view("Lff"), view("Lff")
	restless.LeaderChanges, restarted.LeaderChanges = 6, 5
	for _, tc := range []struct {
		view         *weirv1.ClusterView
		causes, text string
	}{
		{view("Lff"), "ok healthy", "The cluster is healthy. 3 of 3 voters are reachable, so the cluster outlasts 1 failure."},
		{restarted, "ok healthy", ""},
		{view("Lfx"), "fault node_down c:1", "2 of 3 voters are reachable, so one more failure stops the cluster.\nCause: c:1 has not been heard from for 90 s."},
		{view("Lfxff"), "fault node_down c:1", "outlasts 1 failure"},
		{view("fxx"), "fault no_majority a:1", "1 of 3 voters is reachable, and serving takes 2."},
		{view("fxc"), "fault no_majority a:1", "weir cluster detach --data DIR"},
		{view("ffx"), "fault no_leader a:1", "has yet to elect"},
		{&weirv1.ClusterView{Problem: "weir: not found: waiting for \x1bb:1"}, "fault no_leader", `It serves nobody: waiting for \x1bb:1.`},
		{view("c"), "fault no_leader a:1", "a:1 is not part of a working cluster"},
		{view("Lfc"), "notice rebuilding c:1", "has 25% of 4.0 GiB"},
		{view("Lcs"), "fault replica_lag c:1, notice rebuilding b:1", "c:1 is 30 s behind the leader, with 1,200 of the log's entries to apply."},
		{view("Lffa"), "notice node_awaited d:1", "weir cluster remove d:1"},
		{view("Ldf"), "fault full_disk b:1", "1.0 GiB free of 100 GiB"},
		{view("Lf"), "fault few_voters", "so one failure stops the cluster"},
		{view("Lfff"), "notice even_voters", "than 3 would"},
		{restless, "fault leader_churn", "6 times"},
	} {
		d := JudgeCluster(tc.view)
		var causes []string
		for _, f := range d.Findings {
			causes = append(causes, strings.TrimSpace(fmt.Sprint(f.Severity, " ", f.Cause, " ", f.Node)))
		}
		if got := strings.Join(causes, ", "); got != tc.causes || !strings.Contains(d.String(), tc.text) {
			t.Errorf("want %s and %q, got %s:\n%s", tc.causes, tc.text, got, d)
		}
	}
}

func TestJudgeMentionsOnlyAClusterInTrouble(t *testing.T) {
	for letters, want := range map[string]int{"Lff": 0, "Lfx": 1} {
		if got := Judge(&weirv1.DescribeResponse{Broker: &weirv1.Broker{Cluster: rostertest.View("a:1", letters)}}); len(got) != want {
			t.Errorf("%s: got %v", letters, got)
		}
	}
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/doctor"
	"github.com/weirmq/weir/internal/plain"
	"github.com/weirmq/weir/internal/roster"
	"github.com/weirmq/weir/internal/syntax"
	"github.com/weirmq/weir/internal/uplink"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

func (a *app) clusterCommand() *cobra.Command {
	status := a.clusterStatusCommand()
	cmd := group("cluster", "Show a cluster's status, or change its nodes",
		status, a.clusterAddCommand(), a.clusterRemoveCommand(), a.clusterHandoverCommand(), a.clusterDetachCommand())
	cmd.Long = `Show a cluster's status, or change its nodes. With no command it shows the status.

--server may list any of the nodes, with commas between them. An ADDR is a node's
HOST:PORT, as the other nodes reach it.`
	cmd.RunE = status.RunE
	return cmd
}

func (a *app) clusterStatusCommand() *cobra.Command {
	return &cobra.Command{
		Use: "status", Short: "Show the leader, each node, and what needs attention",
		Long: `Show each node's role, lag and free disk, and the doctor's findings. It asks every
node that --server lists, and shows the best-informed answer, so it works with no
leader too. It exits 1 if the cluster cannot serve.`,
		Example: `  weir cluster status
  weir cluster status --server http://10.0.0.1:7420,http://10.0.0.2:7420
  weir cluster status --json | jq -r .leader`,
		RunE: a.onNodes(func(ctx context.Context, n nodes, _ []string) error {
			view, err := n.status(ctx)
			if err != nil {
				return err
			}
			if err := a.printCluster(view); err != nil || roster.Serves(view) {
				return err
			}
			return errReported
		}),
	}
}

// nodes is the way to a cluster that needs no leader.
type nodes struct {
	*uplink.Nodes
	patience time.Duration
}

func (a *app) nodes() (nodes, error) {
	cfg, patience, err := a.nodesConfig()
	if err != nil {
		return nodes{}, err
	}
	n, err := uplink.NewNodes(cfg)
	return nodes{n, patience}, err
}

func (a *app) nodesConfig() (uplink.Config, time.Duration, error) {
	if a.data == "" {
		return a.connection.config()
	}
	return uplink.Config{URL: holderURL, Dial: a.dialHolder}, defaultConnectTimeout, a.checkDirectory(mayCreate)
}

func (a *app) onNodes(do func(ctx context.Context, n nodes, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		n, err := a.nodes()
		if err != nil {
			return err
		}
		if a.data != "" {
			if err := a.probeHolder(cmd.Context()); err != nil {
				return fmt.Errorf("no running node answers in %s (%w); use --server", a.data, err)
			}
		}
		return do(cmd.Context(), n, args)
	}
}

func (n nodes) status(ctx context.Context) (*weirv1.ClusterView, error) {
	ctx, cancel := context.WithTimeout(ctx, n.patience)
	defer cancel()
	return n.Status(ctx)
}

// A leaderlessError is a failure to reach a cluster whose nodes do answer.
type leaderlessError struct{ view *weirv1.ClusterView }

func (e leaderlessError) Error() string {
	return fmt.Sprintf("%s cannot serve: %s; see weir cluster status", cmp.Or(e.view.GetSelf(), "the node"), roster.Problem(e.view))
}

// blameCluster turns a failure to reach a server into a leaderlessError, if it is one.
func (a *app) blameCluster(ctx context.Context, failure error) error {
	if !errors.Is(failure, weir.ErrUnavailable) || errors.Is(failure, weir.ErrOutcomeUnknown) || ctx.Err() != nil {
		return failure
	}
	n, err := a.nodes()
	if err != nil {
		return failure
	}
	ctx, cancel := context.WithTimeout(ctx, glanceTime)
	defer cancel()
	if view, err := n.Glance(ctx); err == nil && !roster.Serves(view) {
		return leaderlessError{view}
	}
	return failure
}

type clusterJSON struct {
	ID            string           `json:"id"`
	SeenFrom      string           `json:"seen_from"`
	Serving       bool             `json:"serving"`
	Problem       string           `json:"problem,omitzero"`
	Leader        string           `json:"leader"`
	Term          uint64           `json:"term"`
	CommitIndex   uint64           `json:"commit_index"`
	LeaderChanges uint32           `json:"leader_changes"`
	Nodes         []nodeJSON       `json:"nodes"`
	Findings      []doctor.Finding `json:"findings"`
}

type nodeJSON struct {
	Address        string   `json:"address"`
	ID             string   `json:"id"`
	Role           string   `json:"role"`
	State          string   `json:"state"`
	Reachable      bool     `json:"reachable"`
	SilentSeconds  *float64 `json:"silent_seconds,omitzero"`
	AppliedIndex   uint64   `json:"applied_index"`
	LagEntries     uint64   `json:"lag_entries"`
	LagSeconds     float64  `json:"lag_seconds"`
	CopiedBytes    int64    `json:"copied_bytes,omitzero"`
	CopyTotalBytes int64    `json:"copy_total_bytes,omitzero"`
	DiskFreeBytes  int64    `json:"disk_free_bytes"`
	DiskTotalBytes int64    `json:"disk_total_bytes"`
}

func clusterJSONOf(v *weirv1.ClusterView) clusterJSON {
	out := clusterJSON{
		ID: v.GetId(), SeenFrom: v.GetSelf(), Serving: roster.Serves(v), Problem: roster.Problem(v), Leader: v.GetLeader(), Term: v.GetTerm(),
		CommitIndex: v.GetCommitIndex(), LeaderChanges: v.GetLeaderChanges(), Nodes: []nodeJSON{}, Findings: doctor.JudgeCluster(v).Findings,
	}
	for _, n := range v.GetNodes() {
		node := nodeJSON{
			Address: n.GetAddress(), ID: n.GetId(), Role: roster.Role(n), State: roster.State(n), Reachable: n.GetReachable(),
			AppliedIndex: n.GetAppliedIndex(), LagEntries: n.GetLagEntries(), LagSeconds: n.GetLag().AsDuration().Seconds(),
			CopiedBytes: n.GetCopiedBytes(), CopyTotalBytes: n.GetCopyTotalBytes(), DiskFreeBytes: n.GetDiskFreeBytes(), DiskTotalBytes: n.GetDiskTotalBytes(),
		}
		if n.GetSilentFor() != nil {
			node.SilentSeconds = new(n.GetSilentFor().AsDuration().Seconds())
		}
		out.Nodes = append(out.Nodes, node)
	}
	return out
}

func (a *app) printCluster(v *weirv1.ClusterView) error {
	if a.json {
		return writeJSON(a.out, clusterJSONOf(v))
	}
	var rows [][]string
	for _, n := range v.GetNodes() {
		rows = append(rows, nodeRow(n))
	}
	if len(rows) > 0 {
		a.printf("%s\n\n", printable(fmt.Sprintf("Cluster %s in term %d, as %s sees it:", v.GetId(), v.GetTerm(), v.GetSelf())))
		if err := a.newTable("NODE", "ROLE", "STATE", "APPLIED", "BEHIND", "LAG", "DISK_FREE").addAll(rows); err != nil {
			return err
		}
		a.printf("\n")
	}
	a.printf("%s\n", doctor.JudgeCluster(v))
	return a.out.Flush()
}

func nodeRow(n *weirv1.Node) []string {
	row := []string{n.GetAddress(), roster.Role(n), roster.State(n), "", "", "", ""}
	if n.GetSilentFor() == nil { // Nothing is known of it.
		return row
	}
	switch roster.State(n) {
	case roster.Unreachable:
		row[2] += " for " + formatSpan(n.GetSilentFor().AsDuration())
	case roster.Copying:
		row[2] += fmt.Sprintf(" %s%% of %s", plain.Amount(100*roster.Copied(n)), syntax.Size.Format(n.GetCopyTotalBytes()))
	}
	return append(row[:3], strconv.FormatUint(n.GetAppliedIndex(), 10), strconv.FormatUint(n.GetLagEntries(), 10),
		formatSpan(n.GetLag().AsDuration()), syntax.Size.Format(n.GetDiskFreeBytes()))
}

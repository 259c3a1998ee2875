package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/config"
	"github.com/weirmq/weir/internal/roster"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// changeTime outlasts a node's own wait for the leader.
const changeTime = time.Minute

// serving returns a view with a leader, and waits as long as an election takes for one.
func (n nodes) serving(ctx context.Context) (*weirv1.ClusterView, error) {
	for began := time.Now(); ; time.Sleep(progressEvery) {
		view, err := n.status(ctx)
		if err != nil || roster.Serves(view) {
			return view, err
		}
		if time.Since(began) > clusterConnectTimeout {
			return nil, leaderlessError{view}
		}
	}
}

func (n nodes) change(ctx context.Context, req *weirv1.ChangeClusterRequest) (*weirv1.ClusterView, error) {
	ctx, cancel := context.WithTimeout(ctx, changeTime)
	defer cancel()
	view, err := n.Change(ctx, req)
	if errors.Is(err, weir.ErrUnavailable) && !isInterrupt(err) {
		// Its usual cure is for a server that is not there.
		err = fmt.Errorf("%v; weir cluster status shows whether the change was made", err) //nolint:errorlint // See above.
	}
	return view, err
}

func addresses(v *weirv1.ClusterView) (all []string) {
	for _, n := range v.GetNodes() {
		all = append(all, n.GetAddress())
	}
	return all
}

func findNode(v *weirv1.ClusterView, address string) (*weirv1.Node, error) {
	if n := roster.Find(v, address); n != nil {
		return n, nil
	}
	return nil, fmt.Errorf("the cluster has no node at %.300q; its nodes are %s", address, strings.Join(addresses(v), ", "))
}

func (a *app) clusterAddCommand() *cobra.Command {
	var wait bool
	cmd := &cobra.Command{
		Use: "add ADDR", Short: "Let a new node join",
		Long: `Let the node at ADDR join, and say how to start it if it is not running yet. It
copies the leader's data while traffic goes on, and votes once it has caught up.
Adding a node again changes nothing.`,
		Example: `  weir cluster add 10.0.0.4:7420
  weir cluster add 10.0.0.4:7420 --wait`,
		RunE: a.onNodes(func(ctx context.Context, n nodes, args []string) error {
			address := args[0]
			before, err := n.serving(ctx)
			if err != nil {
				return err
			}
			view, err := n.change(ctx, &weirv1.ChangeClusterRequest{Change: &weirv1.ChangeClusterRequest_Add{Add: address}})
			if err != nil {
				return err
			}
			if !roster.Joined(roster.Find(view, address)) {
				notef("If it is not running yet, start it with an empty directory, and the config and %s of the others:", config.ClusterSecretVariable)
				notef("  weir serve --data DIR --listen %s --cluster %s", shellWord(address), shellWord(strings.Join(addresses(view), ",")))
			}
			switch {
			case wait:
				if view, err = n.awaitVote(ctx, address); err != nil {
					return err
				}
				return a.result(clusterJSONOf(view), "%s votes. %v", address, roster.Count(view.GetNodes()))
			case roster.Find(before, address) != nil:
				return a.result(clusterJSONOf(view), "%s has been added already.", address)
			}
			return a.result(clusterJSONOf(view), "Added %s. It votes once it has caught up.", address)
		}),
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "show its progress until it votes; Ctrl-C ends only the wait")
	return cmd
}

// awaitVote outlasts failovers, and nodes that do not answer.
func (n nodes) awaitVote(ctx context.Context, address string) (*weirv1.ClusterView, error) {
	progress, stop := showStages()
	defer stop()
	var told string
	for tick := time.Tick(progressEvery); ; {
		view, err := n.status(ctx)
		node, news := roster.Find(view, address), "No node with a leader answers; still trying."
		switch {
		case ctx.Err() != nil:
			return nil, fmt.Errorf("%w; %s may still join", errInterrupted, address)
		case err != nil && !errors.Is(err, weir.ErrUnavailable):
			return nil, err
		case !roster.Serves(view):
		case roster.Votes(node):
			return view, nil
		case node == nil && roster.Leads(view): // A follower may have yet to hear that it was added.
			return nil, fmt.Errorf("%s has been removed meanwhile", address)
		default:
			news = joining(address, node, progress)
		}
		if news != told {
			told = news
			notef("%s", news)
		}
		select {
		case <-tick:
		case <-ctx.Done():
		}
	}
}

// joining says how far a node is. A copy goes to progress or, if that is nil, is told in tenths.
func joining(address string, node *weirv1.Node, progress func(weir.Progress)) string {
	switch state := roster.State(node); {
	case node.GetSilentFor() == nil:
		return fmt.Sprintf("Waiting for %s to join.", address)
	case state != roster.Copying:
		return fmt.Sprintf("%s is %s.", address, state)
	case progress == nil:
		return fmt.Sprintf("%s has copied %d%%.", address, 10*int(10*roster.Copied(node)))
	}
	progress(weir.Progress{Stage: "copying", Done: node.GetCopiedBytes(), Total: node.GetCopyTotalBytes()})
	return fmt.Sprintf("%s is copying the leader's data.", address)
}

func (a *app) clusterRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "remove ADDR", Short: "Take a node out, running or not",
		Long: `Take the node at ADDR out of the cluster. weir says what would be left, and asks
first. If the node leads, it hands over. If it is running, it goes on, and serves
nobody. A removal that would stop the cluster is refused.`,
		Example: "  weir cluster remove 10.0.0.3:7420",
		RunE: a.onNodes(func(ctx context.Context, n nodes, args []string) error {
			view, err := n.serving(ctx)
			if err != nil {
				return err
			}
			node, err := findNode(view, args[0])
			if err != nil {
				return err
			}
			left := roster.Count(slices.DeleteFunc(slices.Clone(view.GetNodes()), func(other *weirv1.Node) bool { return other == node }))
			if left.Spare() < 0 {
				return fmt.Errorf("removing %s would stop the cluster: without it, %v", args[0], left)
			}
			if err := a.confirm(ctx, "remove the %s %s, after which %s", removable(node), args[0], strings.TrimSuffix(left.String(), ".")); err != nil {
				return err
			}
			if view, err = n.change(ctx, &weirv1.ChangeClusterRequest{Change: &weirv1.ChangeClusterRequest_Remove{Remove: args[0]}}); err != nil {
				return err
			}
			if roster.Joined(node) {
				notef("Stop it, and take it out of clients' lists. Its directory still holds its copy of the messages.")
			}
			return a.result(clusterJSONOf(view), "Removed %s. %v", args[0], left)
		}),
	}
	a.addYesFlag(cmd)
	return cmd
}

func removable(n *weirv1.Node) string {
	switch roster.State(n) {
	case roster.NotJoined:
		return "awaited node"
	case roster.Unreachable:
		return "unreachable " + roster.Role(n)
	}
	return roster.Role(n)
}

func (a *app) clusterHandoverCommand() *cobra.Command {
	return &cobra.Command{
		Use: "handover [ADDR]", Short: "Make another node the leader",
		Long: `Make the node at ADDR the leader or, with no ADDR, any other that has caught up.
Clients reconnect, as after a restart. A leader that gets SIGTERM does this itself.`,
		Example: `  weir cluster handover
  weir cluster handover 10.0.0.2:7420`,
		RunE: a.onNodes(func(ctx context.Context, n nodes, args []string) error {
			before, err := n.serving(ctx)
			if err != nil {
				return err
			}
			heir := cmp.Or(args...)
			if _, err := findNode(before, heir); heir != "" && err != nil {
				return err
			}
			if heir == before.GetLeader() {
				return a.result(clusterJSONOf(before), "%s leads already.", heir)
			}
			view, err := n.change(ctx, &weirv1.ChangeClusterRequest{Change: &weirv1.ChangeClusterRequest_HandOver{HandOver: heir}})
			if err != nil {
				return err
			}
			return a.result(clusterJSONOf(view), "%s now leads, in place of %s.", view.GetLeader(), before.GetLeader())
		}),
	}
}

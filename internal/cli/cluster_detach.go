package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/cluster"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
)

func (a *app) clusterDetachCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "detach", Short: "Make a stopped node's directory a single server's",
		Long: `Detach is for when a majority of the nodes is gone for good. Stop those that are
left, and detach the one that has applied most, as weir cluster status showed.
What the cluster confirmed and this node had not received is lost. weir asks first.

Start it with no --cluster, or as the one node with data in a new cluster. Never
start the other old nodes again with their directories: together they would serve
a second copy of the queue.`,
		Example: "  weir cluster detach --data /var/lib/weir",
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := a.directory()
			if err != nil {
				return err
			}
			if member, err := datadir.Has(disk.OS, dir, datadir.NodeName); err != nil || !member {
				return cmp.Or(err, fmt.Errorf("%s is not the directory of a cluster's node; check --data", dir))
			}
			err = a.confirm(cmd.Context(), "cut %s off from its cluster for good, and lose whatever the cluster confirmed that it had not received", dir)
			if err != nil {
				return err
			}
			if err := cluster.Detach(disk.OS, dir); errors.Is(err, weir.ErrLocked) {
				return fmt.Errorf("a program has %s open; stop its node first", dir)
			} else if err != nil {
				return err
			}
			notef("Start it with no --cluster, or in a new cluster whose other nodes are empty. Do not start the old nodes with their directories.")
			return a.result(struct {
				Dir string `json:"dir"`
			}{dir}, "%s is now a single server's directory.", dir)
		},
	}
	a.addYesFlag(cmd)
	return cmd
}

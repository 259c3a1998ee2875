package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
)

// maxRunsShown bounds each fault's list of IDs, other than with --json.
const maxRunsShown = 20

func (a *app) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use: "check", Short: "Verify a data directory, and change nothing",
		Long: `Check reads every file and every stored message of a directory that no program has
open, so stop its server first. It lists each fault, with the messages that a
repair would lose to it, and exits 1 if any needs a repair.`,
		Example: "  weir check --data ./data",
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := a.examine(cmd.Context(), embedded.Check)
			switch {
			case err != nil:
				return err
			case r.Sound:
				return a.result(r, "The directory is sound, with %s.", counted(r.Intact, "message"))
			}
			cure := "restore a backup, or run weir repair"
			if isNodes(a.data) {
				cure = "if the rest of its cluster is serving, move it aside and start the node with an empty one, which loses nothing; " +
					"if the cluster is gone for good, run weir cluster detach and then weir repair"
			}
			return errors.Join(
				a.result(r, "A repair would keep %s and lose %s.%s", counted(r.Intact, "message"), lossCount(r), redelivery(r)),
				a.out.Flush(), errors.New("the directory is damaged; "+cure))
		},
	}
}

func (a *app) repairCommand() *cobra.Command {
	return &cobra.Command{
		Use: "repair", Short: "Save all that is intact in a damaged data directory",
		Long: `Repair makes a damaged directory sound again, and lists what was lost. It loses no
intact message, though some may be delivered again. The original files stay in
the directory under other names. If it is cut short, run it again.

It works on a directory, so stop its server first.`,
		Example: "  weir repair --data ./data",
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := a.examine(cmd.Context(), embedded.Repair)
			switch {
			case err != nil:
				return err
			case r.Sound:
				return a.result(r, "The directory is sound, with %s. Nothing was changed.", counted(r.Intact, "message"))
			}
			last := len(r.Kept) - 1
			defer notef("What was lost is listed in %s. The originals take up disk until you delete them: %s", r.Kept[last], strings.Join(r.Kept[:last], ", "))
			return errors.Join(a.result(r, "Repaired: kept %s and lost %s.%s", counted(r.Intact, "message"), lossCount(r), redelivery(r)), a.out.Flush())
		},
	}
}

// examine runs a check or a repair and, without --json, prints the faults.
func (a *app) examine(ctx context.Context, run func(context.Context, string, func(weir.Progress)) (*embedded.Report, error)) (*embedded.Report, error) {
	dir, err := a.directory()
	if err != nil {
		return nil, err
	}
	progress, stop := showStages()
	r, err := run(ctx, dir, progress)
	if stop(); errors.Is(err, weir.ErrLocked) { // Its usual cure, to share the directory, is no use here.
		return nil, fmt.Errorf("%s is open in another program; stop that first", dir)
	} else if err != nil || a.json {
		return r, err
	}
	for _, f := range r.Faults {
		kind, place := "damaged", ""
		if f.Harmless {
			kind = "harmless"
		}
		if f.Offset > 0 {
			place = fmt.Sprintf(" at byte %d", f.Offset)
		}
		a.printf("%s: %s\n", kind, printable(f.File+place+" "+f.Problem))
		a.printRuns("lost", f.Lost)
		a.printRuns("salvaged", f.Salvaged)
	}
	return r, nil
}

// directory is for the commands that work on files, and not through a broker.
func (a *app) directory() (string, error) {
	if a.data == "" || a.connection.givenFlag() != "" {
		return "", usagef("this command works on a directory that no program has open, and not through a server; pass --data DIR alone")
	}
	return a.data, nil
}

func (a *app) printRuns(fate string, runs []embedded.Messages) {
	for _, m := range runs[:min(len(runs), maxRunsShown)] {
		ids := fmt.Sprintf("%v to %v", m.First, m.Last)
		switch m.Last {
		case m.First:
			ids = m.First.String()
		case 0:
			ids = fmt.Sprintf("%v onwards", m.First)
		}
		if m.Topic == "" {
			a.printf("  %s: any messages that it held, of those with IDs %s\n", fate, ids)
		} else {
			a.printf("  %s: %s in topic %s\n", fate, ids, printable(m.Topic))
		}
	}
	if more := len(runs) - maxRunsShown; more > 0 {
		a.printf("  %s: %s of IDs, which --json lists\n", fate, counted(int64(more), "more run"))
	}
}

func lossCount(r *embedded.Report) string {
	for _, f := range r.Faults {
		for _, m := range f.Lost {
			if m.Topic == "" {
				return fmt.Sprintf("%d, and any that cannot be named", r.Lost)
			}
		}
	}
	return fmt.Sprint(r.Lost)
}

func redelivery(r *embedded.Report) string {
	if r.Rebuilt {
		return " With the index rebuilt, those that were finished, cancelled, dead, expired or duplicates are delivered too."
	}
	return ""
}

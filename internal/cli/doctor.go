package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/doctor"
	"github.com/weirmq/weir/internal/doctor/examine"
	"github.com/weirmq/weir/internal/plain"
)

// shownDiagnoses is how many are printed as text.
const shownDiagnoses = 20

func (a *app) doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor [TOPIC] [SUB]",
		Short: "Say why a backlog grows, and what to change",
		Long: `Watch for three seconds, and say of each subscription whether it keeps up. Where
one does not, name the cause, with the evidence, what helps and what was ruled
out. Go consumers are asked where in their code the handlers wait.

Of a cluster it also names what is amiss with the nodes, with a leader or without.

The worst comes first. The exit status is 0 whatever it finds.`,
		Example: `  weir doctor
  weir doctor orders billing
  weir doctor --json | jq -r 'select(.severity == "fault") | .headline'`,
	}
	run := a.run(mustExist, func(ctx context.Context, mq broker, args []string) error {
		names := append(slices.Clone(args), "", "")
		found, err := examine.Examine(ctx, bridge.Broker(mq.Client).Admin(), names[0], names[1])
		if err != nil {
			return a.blameCluster(ctx, err)
		}
		return a.printDiagnoses(found, len(args) > 0)
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := run(cmd, args)
		if stopped, ok := errors.AsType[leaderlessError](err); ok {
			return a.printDiagnoses([]doctor.Diagnosis{doctor.JudgeCluster(stopped.view)}, false)
		}
		return err
	}
	return cmd
}

// printDiagnoses only counts the healthy, unless they were asked about by name.
func (a *app) printDiagnoses(all []doctor.Diagnosis, named bool) error {
	if len(all) == 0 {
		notef("There are no subscriptions.")
	}
	var healthy, more int64
	for i, d := range all {
		switch {
		case a.json:
			if err := writeJSON(a.out, d); err != nil {
				return err
			}
		case d.Severity == doctor.OK && (!named || i >= shownDiagnoses):
			healthy++
		case i >= shownDiagnoses:
			more++
		case i > 0:
			a.printf("\n%s\n", d)
		default:
			a.printf("%s\n", d)
		}
	}
	if left := healthy + more; left > 0 && left < int64(len(all)) {
		a.printf("\n")
	}
	if more > 0 {
		a.printf("Not shown: %s with a finding. Name a topic, or use --json.\n", plain.Counted(more, "subscription"))
	}
	if healthy > 0 {
		a.printf("Healthy: %s.\n", plain.Counted(healthy, "subscription"))
	}
	return a.out.Flush()
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
)

// broker is an open client.
type broker struct {
	*weir.Client
	// exclusive says that nobody else can publish or consume while it is open,
	// so that a command must not wait for them to.
	exclusive bool
}

// access says whether a command may bring a broker's directory into being.
type access bool

const (
	mustExist access = false
	mayCreate access = true
)

func (a *app) addBrokerFlags(root *cobra.Command) {
	root.PersistentFlags().StringVar(&a.data, "data", "", "open the broker stored in directory `DIR`")
}

// open is the one place where commands get a client.
func (a *app) open(how access) (broker, error) {
	if err := a.checkBroker(how); err != nil {
		return broker{}, err
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	mq, err := embedded.Open(a.data, weir.Logger(log))
	return broker{Client: mq, exclusive: true}, err
}

func (a *app) checkBroker(how access) error {
	if a.data == "" {
		return usagef("no broker is named; pass --data DIR")
	}
	if how == mustExist && !mayHoldBroker(a.data) {
		return fmt.Errorf("there is no broker in %q; check --data, or start one there with weir publish or weir topic set", a.data)
	}
	return nil
}

// mayHoldBroker is false for a directory in which embedded.Open would start a new broker.
func mayHoldBroker(dir string) bool {
	return slices.ContainsFunc([]string{"index", "settings"}, func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return !errors.Is(err, fs.ErrNotExist)
	})
}

// An action is the work of a command.
type action func(ctx context.Context, mq broker, args []string) error

// run makes a cobra RunE that does an action between opening and closing the broker.
func (a *app) run(how access, do action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		mq, err := a.open(how)
		if err != nil {
			return err
		}
		err = do(cmd.Context(), mq, args)
		if isClosedPipe(err) { // The reader has had all that it wants.
			err = nil
		}
		return cmp.Or(err, mq.Close())
	}
}

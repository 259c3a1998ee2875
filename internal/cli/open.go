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
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/syntax"
)

// broker is an open client.
type broker struct {
	*weir.Client
	// exclusive says that nobody else can publish or consume while it is open,
	// so that a command must not wait for them to.
	exclusive bool
}

// glanceTime bounds a read that a command can do without, since a server may be away.
const glanceTime = 2 * time.Second

// access says whether a command may bring a broker's directory into being.
type access bool

const (
	mustExist access = false
	mayCreate access = true
)

func (a *app) addBrokerFlags(root *cobra.Command) {
	a.connection.addFlags(root.PersistentFlags())
	root.PersistentFlags().Var(syntax.Text[string]("DIR").Flag(&a.data), "data", "open the broker in this directory, or reach the program that has it open")
}

// open is the one place where commands get a client.
func (a *app) open(ctx context.Context, how access, opts ...weir.Option) (broker, error) {
	var level slog.LevelVar
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: &level}))
	if a.data == "" {
		level.Set(slog.LevelError) // If there is no server, the error says so.
		mq, err := a.connection.dial(ctx, log, opts...)
		level.Set(slog.LevelWarn)
		return broker{Client: mq}, a.blameCluster(ctx, err)
	}
	if err := a.checkDirectory(how); err != nil {
		return broker{}, err
	}
	level.Set(slog.LevelWarn)
	opts = append(opts, weir.Logger(log))
	mq, err := embedded.Open(a.data, opts...)
	if errors.Is(err, weir.ErrLocked) {
		mq, err = a.reachHolder(ctx, opts, err)
		return broker{Client: mq}, err
	}
	return broker{Client: mq, exclusive: true}, err
}

// checkDirectory is for a command that was given --data.
func (a *app) checkDirectory(how access) error {
	if flag := a.connection.givenFlag(); flag != "" {
		return usagef("--data opens a directory with no server, so it takes no %s; choose one", flag)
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

// isNodes reports whether dir is that of a cluster's node. One that cannot be read fails when it is used.
func isNodes(dir string) bool {
	member, _ := datadir.Has(disk.OS, dir, datadir.NodeName)
	return member
}

// An action is the work of a command.
type action func(ctx context.Context, mq broker, args []string) error

// run makes a cobra RunE that does an action between opening and closing the broker.
func (a *app) run(how access, do action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		mq, err := a.open(cmd.Context(), how)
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

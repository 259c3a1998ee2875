package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/control"
	"github.com/weirmq/weir/internal/uplink"
	"github.com/weirmq/weir/remote"
)

// A program that has just opened its directory gets this long to start its monitor.
const holderTries, holderPause = 10, 50 * time.Millisecond

const holderURL = "http://localhost"

func (a *app) dialHolder(ctx context.Context, _, _ string) (net.Conn, error) {
	return control.Dial(ctx, a.data)
}

// probeHolder returns nil if a program answers in the directory.
func (a *app) probeHolder(ctx context.Context) error {
	probe, err := a.dialHolder(ctx, "", "")
	if err == nil {
		_ = probe.Close() // Nothing was sent.
	}
	return err
}

// reachHolder connects to the program that has the directory open. It returns locked if that runs no monitor.
func (a *app) reachHolder(ctx context.Context, opts []weir.Option, locked error) (*weir.Client, error) {
	for try := 1; ; try++ {
		switch err := a.probeHolder(ctx); {
		case err == nil:
			if err := a.awaitHoldersLeader(ctx); err != nil {
				return nil, err
			}
			return remote.Dial(ctx, holderURL, append(opts, bridge.Option(func(cfg *uplink.Config) { cfg.Dial = a.dialHolder }))...)
		case errors.Is(err, fs.ErrPermission):
			return nil, fmt.Errorf("a program has %s open, and only its own user may reach it there; run this command as that user", a.data)
		case try == holderTries:
			return nil, locked
		}
		time.Sleep(holderPause)
	}
}

// awaitHoldersLeader fails only for a cluster's node that has none. Any other trouble is left to the session.
func (a *app) awaitHoldersLeader(ctx context.Context) error {
	n, err := a.nodes()
	if err == nil {
		_, err = n.serving(ctx)
	}
	if errors.As(err, new(leaderlessError)) {
		return err
	}
	return nil
}

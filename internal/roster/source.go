package roster

import (
	"context"
	"fmt"
	"time"

	"github.com/weirmq/weir/internal/api"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

const lookEvery = 100 * time.Millisecond

// A Source gives a node's own view, and does not block. It is nil where there is no cluster.
type Source func() *weirv1.ClusterView

// View is nil where there is no cluster.
func (s Source) View() *weirv1.ClusterView {
	if s == nil {
		return nil
	}
	return s()
}

// Err matches api.ErrUnavailable while the node knows of no leader.
func (s Source) Err() error {
	if v := s.View(); v != nil && v.GetLeader() == "" {
		return fmt.Errorf("%w: %s", api.ErrUnavailable, Problem(v))
	}
	return nil
}

// WhileLed runs a call to the leader. While there is none it fails with [Source.Err], where the call would wait.
func (s Source) WhileLed(ctx context.Context, call func(context.Context) error) error {
	if err := s.Err(); err != nil {
		return err
	} else if s == nil {
		return call(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var result error
	done := make(chan struct{})
	go func() {
		defer close(done)
		result = call(ctx)
	}()
	for tick := time.Tick(lookEvery); ; {
		select {
		case <-done:
			return result
		case <-tick:
			if err := s.Err(); err != nil {
				cancel()
				<-done
				return err
			}
		}
	}
}

package broker

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/logpb"
	"github.com/weirmq/weir/internal/queue"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

const (
	// changeStep is the most messages that one entry changes.
	changeStep = 8192
	// A paced change takes this many steps a second.
	pacedSteps = 20
)

// actions gives each action's operation, and the states that it can act on.
var actions = map[weirv1.Action]struct {
	op     logpb.Change_Op
	states stateSet
}{
	weirv1.Action_ACTION_CANCEL:    {logpb.Change_OP_CANCEL, allStates &^ statesOf(weirv1.State_STATE_FINISHED)},
	weirv1.Action_ACTION_PURGE:     {logpb.Change_OP_PURGE, allStates &^ statesOf(weirv1.State_STATE_FINISHED, weirv1.State_STATE_DELAYED)},
	weirv1.Action_ACTION_REDRIVE:   {logpb.Change_OP_REDRIVE, statesOf(weirv1.State_STATE_DEAD)},
	weirv1.Action_ACTION_RETRY_NOW: {logpb.Change_OP_RETRY_NOW, statesOf(weirv1.State_STATE_RETRYING)},
}

// changer is one ChangeMessages call.
type changer struct {
	admin
	*scan
	op      logpb.Change_Op
	rate    float64
	dryRun  bool
	started time.Time
	count   int64
}

func (a admin) ChangeMessages(ctx context.Context, req *weirv1.ChangeMessagesRequest) (*weirv1.ChangeMessagesResponse, error) {
	sc, err := newScan(req.GetSelector())
	action, known := actions[req.GetAction()]
	switch rate := req.GetRate(); {
	case err != nil:
		return nil, err
	case !known:
		return nil, fmt.Errorf("%w: %v is not an action", api.ErrInvalid, req.GetAction())
	case rate < 0 || math.IsNaN(rate):
		return nil, fmt.Errorf("%w: the rate is %v; it must be 0 or more messages a second", api.ErrInvalid, rate)
	case action.op != logpb.Change_OP_CANCEL:
		if err := api.CheckName("subscription", sc.subscription); err != nil {
			return nil, err
		}
	}
	sc.states &= action.states
	c := &changer{admin: a, scan: sc, op: action.op, dryRun: req.GetDryRun(), started: time.Now()}
	if !c.dryRun {
		c.rate = req.GetRate()
	}
	// Delayed messages go first, so that one which falls due meanwhile is not missed.
	delayLane := queue.DelayLane.Start()
	for _, part := range [][2]queue.Pos{{delayLane, sc.stop}, {0, delayLane}} {
		for sc.at, sc.stop = part[0], part[1]; !sc.done(); {
			if err := c.step(ctx); err != nil {
				if c.count > 0 && !c.dryRun {
					err = fmt.Errorf("after changing %d messages: %w", c.count, cutShort(err))
				}
				return nil, err
			}
		}
	}
	return &weirv1.ChangeMessagesResponse{Count: c.count}, nil
}

func (c *changer) step(ctx context.Context) error {
	limit := changeStep
	if c.rate > 0 {
		limit = int(min(max(c.rate/pacedSteps, 1), changeStep))
	}
	change, err := c.find(ctx, limit)
	if err != nil || len(change.GetPositions()) == 0 {
		return err
	}
	if c.dryRun {
		c.count += int64(len(change.GetPositions()))
		return nil
	}
	if c.rate > 0 {
		due := time.Duration(min(float64(c.count)/c.rate*float64(time.Second), float64(api.MaxDelay)))
		select {
		case <-time.After(due - time.Since(c.started)):
		case <-ctx.Done():
			return ctx.Err()
		case <-c.b.done:
			return c.b.errClosing()
		}
	}
	changed, err := control(ctx, c.b, &logpb.Control{Command: &logpb.Control_Change{Change: change}}, func(_ *engine, out *queue.Outcome) func() (int64, bool) {
		changed := out.Changed
		return func() (int64, bool) { return changed, true }
	})
	c.count += changed
	return err
}

// find takes one step of the scan. Only a search by key has to read the messages.
func (c *changer) find(ctx context.Context, limit int) (*logpb.Change, error) {
	change := &logpb.Change{Op: c.op, OnlyDead: c.states == statesOf(weirv1.State_STATE_DEAD)}
	if len(c.key) > 0 {
		l, err := c.list(ctx, c.scan, limit, false)
		if err != nil {
			return nil, err
		}
		for _, pos := range l.positions {
			change.Positions = append(change.Positions, uint64(pos))
		}
		if len(l.positions) == 0 {
			return change, nil
		}
	}
	return read(ctx, c.b, func(e *engine) (*logpb.Change, error) {
		t, subs, err := c.scope(e)
		if err != nil {
			return nil, err
		}
		if change.Target = subs[0].Number; c.op == logpb.Change_OP_CANCEL {
			change.Target = t.Number
		}
		if len(c.key) == 0 {
			c.scan.step(e, t, subs, func(m match) bool {
				change.Positions = append(change.Positions, uint64(m.pos))
				return len(change.Positions) < limit
			})
		}
		return change, nil
	})
}

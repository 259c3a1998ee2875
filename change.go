package weir

import (
	"context"
	"fmt"

	"github.com/weirmq/weir/internal/api"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// Cancel withdraws a message for good, from every subscription. A handler that is
// running it has its context cancelled with [ErrCancelled]. If no unfinished
// message has the ID, the error is [ErrNotFound].
func (c *Client) Cancel(ctx context.Context, topic string, id ID) error {
	n, err := c.CancelAll(ctx, Selector{Topic: topic, IDs: []ID{id}})
	if err == nil && n == 0 {
		return fmt.Errorf("%w: topic %q has no unfinished message %v", ErrNotFound, topic, id)
	}
	return err
}

// CancelKey cancels every unfinished message with a key, and returns how many.
func (c *Client) CancelKey(ctx context.Context, topic, key string) (int64, error) {
	if err := checkKey(topic, key); err != nil {
		return 0, err
	}
	return c.CancelAll(ctx, Selector{Topic: topic, Key: key})
}

// CancelAll cancels the unfinished messages that sel picks, and returns how many.
// With only a Topic, it empties the topic.
//
// Like the other calls that change what a [Selector] picks, it covers what
// matched when it began, and works in steps, so one that fails may have done a part.
func (c *Client) CancelAll(ctx context.Context, sel Selector) (int64, error) {
	return c.change(ctx, sel, &weirv1.ChangeMessagesRequest{Action: weirv1.Action_ACTION_CANCEL})
}

// Purge finishes the messages that sel picks, dead letters included, without
// handling them, and returns how many. It acts on sel.Subscription alone, which
// must be set. Delayed messages belong to the topic, and are left.
func (c *Client) Purge(ctx context.Context, sel Selector) (int64, error) {
	return c.change(ctx, sel, &weirv1.ChangeMessagesRequest{Action: weirv1.Action_ACTION_PURGE})
}

// PreviewPurge counts what [Client.Purge] would finish, and changes nothing.
func (c *Client) PreviewPurge(ctx context.Context, sel Selector) (int64, error) {
	return c.change(ctx, sel, &weirv1.ChangeMessagesRequest{Action: weirv1.Action_ACTION_PURGE, DryRun: true})
}

// PurgeDead is [Client.Purge] of dead letters alone, whatever sel.States says.
func (c *Client) PurgeDead(ctx context.Context, sel Selector) (int64, error) {
	return c.Purge(ctx, sel.only(StateDead))
}

// Redrive gives the dead letters that sel picks a fresh start in
// sel.Subscription, which must be set. It moves rate of them a second, or with 0
// as many as it can, and returns their number when it has moved them all.
func (c *Client) Redrive(ctx context.Context, sel Selector, rate float64) (int64, error) {
	if !(rate >= 0) { // NaN too.
		return 0, fmt.Errorf("%w: the rate is %v; it must be 0 or more", ErrInvalid, rate)
	}
	return c.change(ctx, sel.only(StateDead), &weirv1.ChangeMessagesRequest{Action: weirv1.Action_ACTION_REDRIVE, Rate: rate})
}

// RetryNow ends the wait of the retrying messages that sel picks in
// sel.Subscription, which must be set, and returns how many.
func (c *Client) RetryNow(ctx context.Context, sel Selector) (int64, error) {
	return c.change(ctx, sel.only(StateRetrying), &weirv1.ChangeMessagesRequest{Action: weirv1.Action_ACTION_RETRY_NOW})
}

func (c *Client) change(ctx context.Context, sel Selector, req *weirv1.ChangeMessagesRequest) (n int64, err error) {
	if req.Selector, err = sel.toProto(); err != nil {
		return 0, err
	}
	if req.GetAction() != weirv1.Action_ACTION_CANCEL {
		if err := api.CheckName("subscription", sel.Subscription); err != nil {
			return 0, err
		}
	}
	resp, err := c.broker.Admin().ChangeMessages(ctx, req)
	return resp.GetCount(), err
}

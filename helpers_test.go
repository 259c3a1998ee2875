package weir

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"testing"

	"github.com/weirmq/weir/internal/api"
)

type kinds = map[uint64]api.SettleKind

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// matches checks that err matches every target, or with none, that it is nil.
func matches(t *testing.T, err error, targets ...error) {
	t.Helper()
	if len(targets) == 0 && err != nil {
		t.Errorf("got error %v, want none", err)
	}
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Errorf("got error %v, want one that matches %v", err, target)
		}
	}
}

// background runs a call until stop, which ends its context and returns its error.
// Without stop, it ends as the client is closed.
func background(t *testing.T, call func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() { result <- call(ctx) }()
	return sync.OnceValue(func() error {
		cancel()
		return <-result
	})
}

func consume(t *testing.T, c *Client, h Handler, opts ...ConsumeOption) (stop func() error) {
	return background(t, func(ctx context.Context) error { return c.Consume(ctx, "t", "s", h, opts...) })
}

func consumeBatch(t *testing.T, c *Client, h BatchHandler, opts ...ConsumeOption) {
	background(t, func(ctx context.Context) error { return c.ConsumeBatch(ctx, "t", "s", h, opts...) })
}

func succeed(context.Context, *Delivery) error { return nil }

var errBoom = errors.New("boom")

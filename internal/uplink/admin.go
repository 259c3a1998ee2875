package uplink

import (
	"context"
	"errors"
	"fmt"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/wire"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// Admin implements api.Broker.
func (b *Broker) Admin() weirv1.AdminHandler {
	return weirv1.NewAdminClient(connect.NewClient(adminTransport{b}))
}

type adminTransport struct{ broker *Broker }

func (t adminTransport) NewClientStream(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
	return &call{broker: t.broker, ctx: ctx, spec: spec}, nil
}

// A call is an admin call, over as many connections as it takes. Its .proto says whether it may be repeated.
type call struct {
	broker  *Broker
	ctx     context.Context
	spec    connect.Spec
	request proto.Message
}

func (*call) SendHeaders() error { return nil }
func (*call) CloseSend() error   { return nil }
func (*call) Close() error       { return nil }

func (c *call) Send(request any) error {
	c.request = request.(proto.Message)
	return nil
}

func (c *call) Receive(response any) error {
	b := c.broker
	b.mu.Lock()
	b.calls++
	b.mu.Unlock()
	defer func() {
		b.mu.Lock()
		b.calls--
		b.mu.Unlock()
	}()
	return c.run(response.(proto.Message))
}

func (c *call) run(response proto.Message) error {
	b := c.broker
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	defer context.AfterFunc(b.closing, cancel)()

	mayBeDone, failingSince := false, time.Now()
	for wait := minBackoff; ; wait = min(2*wait, maxBackoff) {
		conn, err := c.awaitConn(ctx, failingSince)
		if err != nil {
			return c.verdict(err, mayBeDone)
		}
		began := time.Now()
		proto.Reset(response)
		if err = conn.rpc.CallUnary(ctx, c.spec, c.request, response); err == nil {
			return nil
		}
		if refusal := c.refusal(err); refusal != nil && ctx.Err() == nil {
			return refusal
		}
		if time.Since(began) > connectTimeout {
			failingSince = time.Now()
		}
		mayBeDone = mayBeDone || c.spec.IdempotencyLevel != connect.IdempotencyNoSideEffects && !wasTurnedAway(err)
		if ctx.Err() != nil {
			return c.verdict(nil, mayBeDone)
		}
		if mayBeDone && c.spec.IdempotencyLevel == connect.IdempotencyUnknown || !sleep(ctx, jitter(wait)) || c.impatient() && time.Since(failingSince) >= patience {
			return c.verdict(b.unreachable(err), mayBeDone)
		}
	}
}

// wasTurnedAway reports whether the call never left, or the server itself said that it could not begin it.
func wasTurnedAway(err error) bool {
	refusal := wire.FromRPC(err)
	return neverSent(err) || errors.Is(refusal, api.ErrUnavailable) && !errors.Is(refusal, api.ErrOutcomeUnknown)
}

// impatient reports whether the call gives up on a server that stays away. One that is there to wait does not.
func (c *call) impatient() bool {
	_, bounded := c.ctx.Deadline()
	return !bounded && c.spec.Procedure != weirv1.AdminTailProcedure
}

// awaitConn returns a connection on which the server has taken all that was sent before the call.
func (c *call) awaitConn(ctx context.Context, since time.Time) (*conn, error) {
	b := c.broker
	for {
		b.mu.Lock()
		conn, changed, cause := b.conn, b.changed, b.downCause
		behind, usable := len(b.txns) > 0 || b.detaches != b.detachesSeen, conn != nil && !conn.finishing && conn.ctx.Err() == nil
		if conn == nil {
			b.need()
		}
		b.mu.Unlock()
		if usable && ctx.Err() == nil && b.closing.Err() == nil {
			if !behind {
				return conn, nil
			}
			if err := b.barrier(ctx); err != nil || conn.ctx.Err() == nil {
				return conn, err
			}
			continue // The barrier outlived the connection.
		}
		var giveUp <-chan time.Time
		if c.impatient() {
			giveUp = time.After(time.Until(since.Add(patience)))
		}
		select {
		case <-changed:
			if err := b.denial(); err != nil {
				return nil, err
			}
			continue
		case <-giveUp:
		case <-ctx.Done():
		}
		if usable {
			return nil, ctx.Err()
		}
		return nil, b.unreachable(cause)
	}
}

func (b *Broker) denial() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if errors.Is(b.downCause, api.ErrDenied) {
		return b.downCause
	}
	return nil
}

// barrier waits for an empty Txn, which the server answers in its turn.
func (b *Broker) barrier(ctx context.Context) error {
	b.mu.Lock()
	detaches := b.detaches
	b.mu.Unlock()
	answer := make(chan error, 1)
	b.Submit(ctx, &api.Txn{}, func(r api.Result) { answer <- r.Err })
	if err := <-answer; ctx.Err() != nil {
		return ctx.Err()
	} else if errors.Is(err, api.ErrUnavailable) {
		return b.unreachable(nil)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.detachesSeen = max(b.detachesSeen, detaches)
	return nil // The call itself meets any other failure.
}

// refusal returns the error, if it is one that trying again would not change.
func (c *call) refusal(err error) error {
	if refusal := wire.FromRPC(err); refusal != nil {
		if errors.Is(refusal, api.ErrUnavailable) || errors.Is(refusal, api.ErrClosed) {
			return nil
		}
		return refusal
	}
	if _, invalid := proto.Marshal(c.request); invalid != nil {
		return fmt.Errorf("%w: %w", api.ErrInvalid, invalid)
	}
	switch connect.CodeOf(err) {
	case connect.CodeUnimplemented:
		return fmt.Errorf("%w: the server is too old for %s; upgrade it", api.ErrInvalid, c.spec.Procedure)
	case connect.CodeResourceExhausted:
		return fmt.Errorf("%w: %w", api.ErrTooLarge, err)
	default:
		return nil
	}
}

// verdict is the error of a call that got no answer. cause is nil, or a context's error, if the server was there.
func (c *call) verdict(cause error, mayBeDone bool) error {
	switch ended := c.ctx.Err(); {
	case ended != nil && errors.Is(cause, api.ErrUnavailable):
		cause = withContext(cause, ended)
	case ended != nil:
		cause = ended
	case c.broker.closing.Err() != nil:
		cause = api.ErrClosed
	}
	if mayBeDone {
		return fmt.Errorf("%w: the change may have been made: %w", api.ErrOutcomeUnknown, cause)
	}
	return cause
}

package weir

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/bridge/link"
)

func init() {
	link.Root = link.Funcs[Client, Option]{
		NewClient: func(b api.Broker, opts []Option) *Client { return &Client{broker: b, options: newOptions(opts)} },
		Broker:    func(c *Client) api.Broker { return c.broker },
		Logger:    func(opts []Option) *slog.Logger { return newOptions(opts).log },
	}
}

// Client is a connection to a broker. It is safe for concurrent use.
type Client struct {
	options
	broker api.Broker
}

// Close stops consumers, waits for their handlers and for pending publishes, and
// ends waiting calls, Consume too, with [ErrClosed]. It may be called twice.
func (c *Client) Close() error { return c.broker.Close() }

// Publish returns once the message is on disk.
func (c *Client) Publish(ctx context.Context, topic string, m Message) (Receipt, error) {
	return Receipt{}, errors.ErrUnsupported
}

// PublishBatch stores all of the messages or none.
func (c *Client) PublishBatch(ctx context.Context, topic string, ms []Message) ([]Receipt, error) {
	return nil, errors.ErrUnsupported
}

// Pending is the outcome of a [Client.PublishAsync].
type Pending struct{}

// PublishAsync queues a message, and keeps the order of calls within a topic.
func (c *Client) PublishAsync(ctx context.Context, topic string, m Message) *Pending { return nil }

// Wait returns the outcome.
func (p *Pending) Wait(ctx context.Context) (Receipt, error) { return Receipt{}, errors.ErrUnsupported }

// Flush waits for the messages given to PublishAsync before it, and returns the
// first failure since the last Flush.
func (c *Client) Flush(ctx context.Context) error { return errors.ErrUnsupported }

// Delivery is one attempt at one message.
type Delivery struct {
	Message
	ID        ID
	Topic     string
	Published time.Time
	Attempt   int    // 1 the first time.
	LastError string // Why the attempt before failed.
}

// Fail marks this one message of a batch as failed.
func (d *Delivery) Fail(err error) {}

// Forward publishes m atomically with the ack, or not at all.
func (d *Delivery) Forward(topic string, m Message) {}

// Handler handles one message. Returning nil acks it, and an error retries it.
type Handler func(ctx context.Context, d *Delivery) error

// BatchHandler handles a batch. What it returns holds for each message that it did not Fail.
type BatchHandler func(ctx context.Context, ds []*Delivery) error

// Consume blocks, and returns nil after ctx ends and running handlers have finished.
func (c *Client) Consume(ctx context.Context, topic, subscription string, h Handler, opts ...ConsumeOption) error {
	return errors.ErrUnsupported
}

// ConsumeBatch is Consume with several messages to a call.
func (c *Client) ConsumeBatch(ctx context.Context, topic, subscription string, h BatchHandler, opts ...ConsumeOption) error {
	return errors.ErrUnsupported
}

// Permanent makes a dead letter now.
func Permanent(err error) error { return err }

// RetryAfter chooses the wait, and uses an attempt.
func RetryAfter(d time.Duration, err error) error { return err }

// Snooze brings the message back later, and uses no attempt.
func Snooze(d time.Duration) error { return errors.ErrUnsupported }

// Receive waits for at least one message, and leases at most max.
func (c *Client) Receive(ctx context.Context, topic, subscription string, max int) ([]*Delivery, error) {
	return nil, errors.ErrUnsupported
}

// Ack finishes pulled deliveries, and returns once that is on disk.
func (c *Client) Ack(ctx context.Context, ds ...*Delivery) error { return errors.ErrUnsupported }

// Nack fails a pulled delivery. It understands Permanent, RetryAfter and Snooze.
func (c *Client) Nack(ctx context.Context, d *Delivery, cause error) error {
	return errors.ErrUnsupported
}

// Extend makes a pulled delivery's lease end this long from now; zero takes the subscription's Lease.
func (c *Client) Extend(ctx context.Context, d *Delivery, lease time.Duration) error {
	return errors.ErrUnsupported
}

package behaviour

import (
	"context"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir"
)

// keyedWait is how long keyed messages may be kept back after a consumer vanished.
const keyedWait = 5 * time.Second

// A consumer is a running Consume or ConsumeBatch, and a record of its handler's calls.
type consumer struct {
	*call
	q      *queue
	cancel context.CancelFunc
	gone   context.Context // Ends when the test is done with the consumer.
	// abandon makes held handlers return, as there is nobody left to finish them.
	abandon context.CancelFunc

	mu      sync.Mutex
	handled []*handling
	batches [][]string
}

// A handling is one message given to a handler.
type handling struct {
	*weir.Delivery
	ctx     context.Context
	started time.Time
	result  chan error
	ended   bool
}

func succeed(context.Context, *weir.Delivery) error { return nil }
func fail(context.Context, *weir.Delivery) error    { return errBoom }

// taking returns a handler that succeeds after a while.
func taking(d time.Duration) weir.Handler {
	return func(ctx context.Context, _ *weir.Delivery) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func workers(n int) weir.ConsumeOption { return weir.Workers(n, n) }

func (q *queue) startConsumer(consume func(context.Context, *consumer) error) *consumer {
	c := &consumer{q: q}
	c.gone, c.abandon = context.WithCancel(q.ctx)
	ctx, cancel := context.WithCancel(c.gone)
	c.cancel = cancel
	q.consumers = append(q.consumers, c)
	c.call = q.start(func() error { return consume(ctx, c) })
	return c
}

func (q *queue) consumeWith(h func(*consumer, *handling) error, opts []weir.ConsumeOption) *consumer {
	client := q.Client
	return q.startConsumer(func(ctx context.Context, c *consumer) error {
		return client.Consume(ctx, q.topic, q.sub, func(ctx context.Context, d *weir.Delivery) error {
			r := c.begin(ctx, d)
			defer c.end(r)
			return h(c, r)
		}, opts...)
	})
}

func (q *queue) consume(h weir.Handler, opts ...weir.ConsumeOption) *consumer {
	return q.consumeWith(func(_ *consumer, r *handling) error { return h(r.ctx, r.Delivery) }, opts)
}

// hold starts a consumer whose handlers run until the test finishes them, or
// their context ends.
func (q *queue) hold(opts ...weir.ConsumeOption) *consumer {
	return q.consumeWith((*consumer).await, opts)
}

func (q *queue) consumeBatch(h weir.BatchHandler, opts ...weir.ConsumeOption) *consumer {
	client := q.Client
	return q.startConsumer(func(ctx context.Context, c *consumer) error {
		return client.ConsumeBatch(ctx, q.topic, q.sub, func(ctx context.Context, ds []*weir.Delivery) error {
			c.mu.Lock()
			c.batches = append(c.batches, namesOf(ds))
			c.mu.Unlock()
			return h(ctx, ds)
		}, opts...)
	})
}

// prefetch starts a consumer of one worker, which is quick until it is held up in
// a message named "slow", and by then has fetched ms ahead. It returns their receipts.
func (q *queue) prefetch(ms ...weir.Message) (*consumer, []weir.Receipt) {
	q.t.Helper()
	c := q.consumeWith(func(c *consumer, r *handling) error {
		if nameOf(r.Message) == "slow" {
			return c.await(r)
		}
		return nil
	}, []weir.ConsumeOption{workers(1)})
	for range 4 {
		q.publishAll(numbered("quick", 100))
		sleep(slack)
	}
	c.mu.Lock()
	c.handled = nil
	c.mu.Unlock()

	receipts := q.publishBatch(append([]weir.Message{message("slow")}, ms...)...)
	c.wantRunning("slow")
	if len(ms) > 0 && q.stats().InFlight < 2 {
		q.t.Fatalf("a quick consumer fetched nothing ahead: %+v", q.stats())
	}
	return c, receipts[1:]
}

func (c *consumer) begin(ctx context.Context, d *weir.Delivery) *handling {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := &handling{Delivery: d, ctx: ctx, started: c.q.now(), result: make(chan error, 1)}
	c.handled = append(c.handled, r)
	return r
}

func (c *consumer) end(r *handling) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r.ended = true
}

func (c *consumer) await(r *handling) error {
	select {
	case err := <-r.result:
		return err
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	case <-c.gone.Done():
		return weir.Snooze(0)
	}
}

// history returns the handler's calls so far, oldest first.
func (c *consumer) history() []*handling {
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.handled)
}

func (c *consumer) names(onlyRunning bool) (names []string) {
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.handled {
		if !onlyRunning || !r.ended {
			names = append(names, nameOf(r.Message))
		}
	}
	return names
}

func (c *consumer) ran() []string     { return c.names(false) }
func (c *consumer) running() []string { return c.names(true) }

// wantRan wants the handler to have been called with these, in order.
func (c *consumer) wantRan(names ...string) {
	c.q.t.Helper()
	soon(func() bool { return len(c.ran()) >= len(names) })
	c.q.wantNames("messages handled", c.ran(), names)
}

// wantRunning wants these to be in the handler now.
func (c *consumer) wantRunning(names ...string) {
	c.q.t.Helper()
	soon(func() bool { return len(c.running()) == len(names) })
	c.q.wantSameSet("messages in the handler", c.running(), names)
}

func (c *consumer) batchesSoFar() [][]string {
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.batches)
}

// last returns the latest handling of a message.
func (c *consumer) last(name string) *handling {
	c.q.t.Helper()
	soon(func() bool { return slices.Contains(c.ran(), name) })
	for _, r := range slices.Backward(c.history()) {
		if nameOf(r.Message) == name {
			return r
		}
	}
	c.q.t.Fatalf("%s was never handled; these were: %s", name, brief(c.ran()))
	return nil
}

// finish makes a held handler return.
func (c *consumer) finish(name string, result error) {
	c.q.t.Helper()
	c.last(name).result <- result
	synctest.Wait()
}

// wantCause checks why a handler's context ended, or with nil that it is live.
func (c *consumer) wantCause(r *handling, cause error) {
	c.q.t.Helper()
	if cause == nil {
		c.q.must(context.Cause(r.ctx))
		return
	}
	soon(func() bool { return r.ctx.Err() != nil })
	c.q.wantErr(context.Cause(r.ctx), cause)
}

// beginStop ends the consumer's context, and does not wait for its handlers.
func (c *consumer) beginStop() {
	c.cancel()
	synctest.Wait()
}

// stop ends the consumer's context, and wants it to return nil.
func (c *consumer) stop() {
	c.q.t.Helper()
	c.cancel()
	select {
	case <-c.done:
		c.q.must(c.err)
	case <-time.After(time.Hour):
		c.q.t.Fatal("the consumer has not stopped an hour after its context ended")
	}
}

package workload

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/bench/internal/peer"
)

// A corner is a series of timed steps. It runs at two sizes, to show any step
// whose time or memory grows faster than its job.
type corner struct {
	name   string
	runsOn func(peer.Peer) bool
	run    func(*course)
}

const (
	// SmallSuffix ends the name of a corner's small run, which has a hundredth of the work.
	SmallSuffix = "-small"
	// StepPrefix begins the name of a step's metric. Its place and its title follow.
	StepPrefix = "step "
)

var corners = []corner{
	{"bodies", singleWeir, bodySizes},
	{"calls", singleWeir, eachCall},
	{"rules", singleWeir, eachRule},
	{"topics", singleWeir, manyTopics},
	{"operate", singleWeir, operate},
	{"files", weirOnly, files},
	{"http", remoteOnly, plainHTTP},
	{"grpc", remoteOnly, unaryGRPC},
	{"commands", remoteOnly, commands},
}

func init() {
	for _, c := range corners {
		for _, size := range []struct {
			suffix string
			share  float64
		}{{SmallSuffix, 0.01}, {"", 1}} {
			All = append(All, Workload{Name: c.name + size.suffix, RunsOn: c.runsOn, run: c.at(size.share), lean: true})
			Groups["corners"] = append(Groups["corners"], c.name+size.suffix)
			Groups[c.name] = append(Groups[c.name], c.name+size.suffix)
		}
	}
}

func (c corner) at(share float64) func(*trial) (Metrics, error) {
	return func(t *trial) (Metrics, error) {
		t.Scale *= share
		run := &course{trial: t, ctx: context.Background(), mq: t.weir.Client, steps: Metrics{}}
		c.run(run)
		peak, err := memoryMiB(os.Getpid(), "VmHWM")
		if t.server != nil {
			peak, err = memoryMiB(t.server.Pid(), "VmHWM")
		}
		run.record("Peak memory of the broker's process, MiB", peak)
		t.fail(err)
		return run.steps, t.failure()
	}
}

// A course is one run of a corner.
type course struct {
	*trial
	ctx   context.Context
	mq    *weir.Client
	steps Metrics
}

func (c *course) record(title string, value float64) {
	c.steps[fmt.Sprintf("%s%02d %s", StepPrefix, len(c.steps), title)] = value
}

// step records the microseconds that do takes for each unit of its job.
func (c *course) step(title string, units int, do func() error) {
	start := time.Now()
	c.prepare(title, do)
	c.record(title, float64(time.Since(start))/float64(time.Microsecond)/float64(units))
}

// prepare does what is not timed. Nothing more is done after a failure.
func (c *course) prepare(title string, do func() error) {
	if c.failure() != nil {
		return
	}
	if err := do(); err != nil {
		c.fail(fmt.Errorf("%s: %w", title, err))
	}
}

// repeat calls do for 0 to n-1, from several goroutines.
func repeat(n, goroutines int, do func(i int) error) error {
	var next atomic.Int64
	var g errgroup.Group
	for range min(goroutines, n) {
		g.Go(func() error {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if err := do(i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return g.Wait()
}

// inBatches calls do for each run of at most size among 0 to n-1.
func inBatches(n, size, goroutines int, do func(first, count int) error) error {
	return repeat((n+size-1)/size, goroutines, func(i int) error { return do(i*size, min(size, n-i*size)) })
}

const cornerBatch = 500

// fill publishes n messages, with the usual bodies unless s gives others.
func (c *course) fill(topic string, n int, s shape) error {
	return inBatches(n, cornerBatch, 8, func(first, count int) error {
		ms := make([]weir.Message, count)
		for i := range ms {
			if ms[i].Body = c.noiseFor(first + i); s != nil {
				s(first+i, &ms[i])
			}
		}
		_, err := c.mq.PublishBatch(c.ctx, topic, ms)
		return err
	})
}

// consumeUntil runs consume until it has said that it handled n messages, and their acks are stored.
func (c *course) consumeUntil(n int, consume func(ctx context.Context, handled func(int)) error) error {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	var count atomic.Int64
	err := consume(ctx, func(more int) {
		if count.Add(int64(more)) >= int64(n) {
			cancel()
		}
	})
	return expect(n)(count.Load(), err)
}

// consume calls h, which may be nil, for n deliveries.
func (c *course) consume(topic, subscription string, n int, h func(*weir.Delivery) error) error {
	return c.consumeUntil(n, func(ctx context.Context, handled func(int)) error {
		return c.mq.Consume(ctx, topic, subscription, func(_ context.Context, d *weir.Delivery) error {
			if handled(1); h != nil {
				return h(d)
			}
			return nil
		})
	})
}

// passThrough publishes and then consumes.
func (c *course) passThrough(topic string, n int, s shape) error {
	if err := c.fill(topic, n, s); err != nil {
		return err
	}
	return c.consume(topic, peer.Subscription, n, nil)
}

// expect checks the count that a call returns.
func expect(want int) func(int64, error) error {
	return func(got int64, err error) error {
		if err == nil && got != int64(want) {
			return fmt.Errorf("it counted %d, not %d", got, want)
		}
		return err
	}
}

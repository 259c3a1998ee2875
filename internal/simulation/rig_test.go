package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/disk"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

const (
	rigTopic, rigSub = "orders", "billing"
	// rigPatience is how long a call that should succeed may take.
	rigPatience = time.Minute
)

// rig is a broker with one subscription, for the tests that stage one fault.
type rig struct {
	*testing.T
	opts   broker.Options
	broker *broker.Broker
}

func newRig(t *testing.T, opts broker.Options) *rig {
	t.Helper()
	if opts.Dir == "" {
		opts.Dir = dataDir
	}
	r := &rig{T: t, opts: opts}
	r.open(opts.FS)
	_, err := r.broker.Admin().SetTopic(t.Context(), &weirv1.SetTopicRequest{Topic: rigTopic, Subscriptions: []string{rigSub}})
	r.must(err)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// open replaces the broker with one on fs. How the old one ends is of no interest.
func (r *rig) open(fs disk.FS) {
	r.Helper()
	if r.broker != nil {
		_ = r.broker.Close()
	}
	r.opts.FS = fs
	b, err := broker.Open(r.opts)
	r.must(err)
	r.broker = b
	r.Cleanup(func() { _ = b.Close() })
}

func (r *rig) submit(wait time.Duration, txn *api.Txn) api.Result {
	ctx, cancel := context.WithTimeout(r.Context(), wait)
	defer cancel()
	results := make(chan api.Result, 1)
	r.broker.Submit(ctx, txn, func(res api.Result) { results <- res })
	res := <-results
	if res.Err != nil && strings.Contains(res.Err.Error(), recoveredPanic) {
		r.Error(res.Err)
	}
	return res
}

func txnOf(ms ...api.Message) *api.Txn {
	p := api.Publish{Topics: []string{rigTopic}, Count: len(ms)}
	for i := range ms {
		p.Records = api.AppendRecord(p.Records, &ms[i])
	}
	return &api.Txn{Publishes: []api.Publish{p}}
}

func (r *rig) tryPublish(wait time.Duration, ms ...api.Message) api.Result {
	return r.submit(wait, txnOf(ms...))
}

func (r *rig) publish(ms ...api.Message) (firstID uint64) {
	r.Helper()
	res := r.tryPublish(rigPatience, ms...)
	r.must(res.Err)
	return res.FirstID
}

func (r *rig) attach() api.Stream {
	r.Helper()
	s, err := r.broker.Attach(r.Context(), api.Consumer{Topic: rigTopic, Subscription: rigSub, Window: api.Window{Messages: 500, Bytes: 1 << 20}})
	r.must(err)
	return s
}

// consume acks until n messages are done, and returns their bodies in the order they came.
// As any consumer must, it lets go of those whose lease is lost or whose ack meets a full disk.
func (r *rig) consume(s api.Stream, n int) (bodies []string) {
	r.Helper()
	for deadline := time.Now().Add(rigPatience); len(bodies) < n; {
		ctx, cancel := context.WithDeadline(r.Context(), deadline)
		events, err := s.Recv(ctx)
		if cancel(); err != nil {
			r.Fatalf("after %d of %d messages: %v", len(bodies), n, err)
		}
		txn := &api.Txn{}
		for _, d := range events.Deliveries {
			txn.Acks = append(txn.Acks, d.Lease)
		}
		res := r.submit(rigPatience, txn)
		if errors.Is(res.Err, api.ErrFull) {
			continue
		}
		r.must(res.Err)
		for _, d := range events.Deliveries {
			if !slices.ContainsFunc(res.Refused, func(f api.Refusal) bool { return f.ID == d.ID }) {
				var f api.Fields
				r.must(d.Record.Fields(&f))
				bodies, deadline = append(bodies, string(f.Body)), time.Now().Add(rigPatience)
			}
		}
		r.must(s.Send(api.Control{}))
	}
	return bodies
}

// wantBacklog consumes these bodies, in this order, and finds no more.
func (r *rig) wantBacklog(s api.Stream, want ...string) {
	r.Helper()
	got := r.consume(s, len(want))
	for i := range got {
		if i >= len(want) || got[i] != want[i] {
			r.Fatalf("delivery %d is %.30q; want %.30q", i, got[i], want[min(i, len(want)):min(i+1, len(want))])
		}
	}
	if left := r.describe(); holdsAny(left) {
		r.Fatalf("more is left: %v", left)
	}
	r.must(s.Close())
}

func (r *rig) describe() *weirv1.Subscription {
	r.Helper()
	res, err := r.broker.Admin().Describe(r.Context(), &weirv1.DescribeRequest{Topic: rigTopic})
	r.must(err)
	return res.GetTopics()[0].GetSubscriptions()[0]
}

func text(body string) api.Message { return api.Message{Body: []byte(body)} }

// numbered returns count messages of a size, numbered from first on, and their bodies.
func numbered(first, count, size int) (ms []api.Message, bodies []string) {
	for i := range count {
		body := fmt.Sprintf("%-*s", size, fmt.Sprintf("<%d>", first+i))
		ms, bodies = append(ms, text(body)), append(bodies, body)
	}
	return ms, bodies
}

// failOnce fails the next call that the target matches. It returns whether that has come.
func failOnce(fs *disk.Mem, at target) (failed func() bool) {
	var fired atomic.Bool
	fs.SetHook(func(op disk.Op) error {
		if at.matches(op) && !fired.Swap(true) {
			return syscall.EIO
		}
		return nil
	})
	return fired.Load
}

package weir

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir/internal/api"
)

func TestBatchFillsByCountOrTime(t *testing.T) {
	fakeTest(t, func(t *testing.T, b *fakeBroker, c *Client) {
		sizes := make(chan int, 10)
		consumeBatch(t, c, func(_ context.Context, ds []*Delivery) error { sizes <- len(ds); return nil },
			BatchSize(10, 5*time.Second), Workers(1, 1))
		began := time.Now()
		b.offerPlain(23)
		equal(t, "full batches", []int{<-sizes, <-sizes}, []int{10, 10})
		equal(t, "their wait", time.Since(began), 0)
		equal(t, "the rest", <-sizes, 3)
		equal(t, "its wait", time.Since(began), 5*time.Second)
		equal(t, "releases", b.count(api.Release), 0)
	})
}

func TestBatchOfLargeMessagesFills(t *testing.T) {
	fakeTest(t, func(t *testing.T, b *fakeBroker, c *Client) {
		b.offer(slices.Repeat([]api.Message{{Body: make([]byte, 1<<20)}}, 20)...)
		sizes := make(chan int, 20)
		consumeBatch(t, c, func(_ context.Context, ds []*Delivery) error { sizes <- len(ds); return nil }, BatchSize(20, time.Hour))
		equal(t, "size", <-sizes, 20)
	})
}

func TestBatchResults(t *testing.T) {
	keyed := []api.Message{{Key: "a"}, {Key: "b"}, {Key: "a"}, {Key: "a"}, {}, {}}
	const ack, fail, snooze, back = api.Ack, api.Fail, api.Snooze, api.Release
	cases := map[string]struct {
		ordered bool
		handle  func([]*Delivery) error
		want    kinds
	}{
		"one fails": {
			false, func(ds []*Delivery) error { ds[1].Fail(errBoom); return nil },
			kinds{1: ack, 2: fail, 3: ack, 4: ack, 5: ack, 6: ack},
		},
		"the rest fail": {
			false, func(ds []*Delivery) error { ds[1].Fail(Snooze(1)); return errBoom },
			kinds{1: fail, 2: snooze, 3: fail, 4: fail, 5: fail, 6: fail},
		},
		"a run stops at its failure": {
			true, func(ds []*Delivery) error {
				ds[2].Fail(errBoom)
				ds[4].Fail(errBoom)
				ds[3].Key = "changed"
				slices.Reverse(ds)
				return nil
			},
			kinds{1: ack, 2: ack, 3: fail, 4: back, 5: fail, 6: ack},
		},
		"every run fails at its head": {
			true, func([]*Delivery) error { return errBoom },
			kinds{1: fail, 2: fail, 3: back, 4: back, 5: fail, 6: fail},
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			fakeTest(t, func(t *testing.T, b *fakeBroker, c *Client) {
				opts := []ConsumeOption{BatchSize(6, time.Hour), Workers(1, 1)}
				if b.runs = 6; tc.ordered {
					opts = append(opts, OrderedRuns())
				}
				b.offer(keyed...)
				consumeBatch(t, c, func(_ context.Context, ds []*Delivery) error { return tc.handle(ds) }, opts...)
				equal(t, "outcomes", b.outcomes(), tc.want)
				equal(t, "Txns", read(b, func() int { return len(b.settled) }), 1)
			})
		})
	}
}

func TestOrderedRunsKeepTheBrokersBatches(t *testing.T) {
	fakeTest(t, func(t *testing.T, b *fakeBroker, c *Client) {
		b.runs = 3
		b.offerPlain(8)
		var sizes []int
		consumeBatch(t, c, func(_ context.Context, ds []*Delivery) error { sizes = append(sizes, len(ds)); return nil },
			OrderedRuns(), BatchSize(10, time.Hour), Workers(1, 1))
		spec := read(b, func() api.Consumer { return b.spec })
		equal(t, "sizes", sizes, []int{3, 3, 2})
		equal(t, "run length and window", []int{spec.RunLength, spec.Window.Messages}, []int{10, 10})
	})
}

func TestCancellingOneOfABatchCostsTheOthersNoAttempt(t *testing.T) {
	fakeTest(t, func(t *testing.T, b *fakeBroker, c *Client) {
		b.offerPlain(3)
		consumeBatch(t, c, func(ctx context.Context, _ []*Delivery) error { <-ctx.Done(); return ctx.Err() }, BatchSize(3, time.Hour))
		synctest.Wait()
		b.revoke(2, api.RevokedCancelled)
		equal(t, "outcomes", b.outcomes(), kinds{1: api.Release, 3: api.Release})
	})
}

func TestForwardsOfABatchAreSplitAtTheLimit(t *testing.T) {
	fakeTest(t, func(t *testing.T, b *fakeBroker, c *Client) {
		b.offerPlain(5)
		body := make([]byte, 14<<20)
		consumeBatch(t, c, func(_ context.Context, ds []*Delivery) error {
			for _, d := range ds {
				d.Forward("u", Message{Body: body})
			}
			return nil
		}, BatchSize(5, time.Hour))
		equal(t, "acks", b.count(api.Ack), 5)
		equal(t, "Txns", read(b, func() int { return len(b.settled) }), 2)
	})
}

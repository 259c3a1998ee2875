package broker

import (
	"testing"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/disk"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

func mustOpen(t testing.TB, opts Options) *Broker {
	t.Helper()
	if opts.FS == nil {
		opts.FS = disk.NewMem(1 << 30)
	}
	opts.Dir = "data"
	b, err := Open(opts)
	must(t, err)
	t.Cleanup(func() { _ = b.Close() })
	return b
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func submit(t testing.TB, b *Broker, txn *api.Txn) api.Result {
	results := make(chan api.Result, 1)
	b.Submit(t.Context(), txn, func(r api.Result) { results <- r })
	return <-results
}

func publishOf(topics []string, ms ...api.Message) api.Publish {
	p := api.Publish{Topics: topics, Count: len(ms)}
	for i := range ms {
		p.Records = api.AppendRecord(p.Records, &ms[i])
	}
	return p
}

func mustPublish(t testing.TB, b *Broker, topic string, ms ...api.Message) {
	t.Helper()
	must(t, submit(t, b, &api.Txn{Publishes: []api.Publish{publishOf([]string{topic}, ms...)}}).Err)
}

func mustPull(t testing.TB, b *Broker, topic string, n int) []api.Delivery {
	t.Helper()
	s, err := b.Attach(t.Context(), api.Consumer{Topic: topic, Subscription: "s", Pull: true, Window: api.Window{Messages: n, Bytes: 1 << 30}})
	must(t, err)
	events, err := s.Recv(t.Context())
	must(t, err)
	must(t, s.Close())
	return events.Deliveries
}

func mustAck(t testing.TB, b *Broker, ds ...api.Delivery) {
	t.Helper()
	txn := &api.Txn{}
	for _, d := range ds {
		txn.Acks = append(txn.Acks, d.Lease)
	}
	if r := submit(t, b, txn); r.Err != nil || len(r.Refused) > 0 {
		t.Fatalf("ack: %v, refused %v", r.Err, r.Refused)
	}
}

func bodyOf(t testing.TB, d api.Delivery) string {
	t.Helper()
	var f api.Fields
	must(t, d.Record.Fields(&f))
	return string(f.Body)
}

func describe(t testing.TB, b *Broker, topic string) *weirv1.Topic {
	t.Helper()
	res, err := b.Admin().Describe(t.Context(), &weirv1.DescribeRequest{Topic: topic})
	must(t, err)
	return res.GetTopics()[0]
}

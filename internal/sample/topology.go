package sample

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weirmq/weir/internal/api"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// declare adds every kind of topology, and a queue with every rule.
func (s *Sample) declare() {
	exchange := func(x *weirv1.Exchange) *weirv1.ChangeTopologyRequest {
		return &weirv1.ChangeTopologyRequest{Change: &weirv1.ChangeTopologyRequest_DeclareExchange{DeclareExchange: x}}
	}
	bind := func(b *weirv1.Binding) *weirv1.ChangeTopologyRequest {
		return &weirv1.ChangeTopologyRequest{Change: &weirv1.ChangeTopologyRequest_Bind{Bind: b}}
	}
	for _, req := range []*weirv1.ChangeTopologyRequest{
		exchange(&weirv1.Exchange{Name: "events", Kind: weirv1.Exchange_KIND_TOPIC, Alternate: "rest", Delays: true}),
		exchange(&weirv1.Exchange{Name: "rest", Kind: weirv1.Exchange_KIND_HEADERS, Internal: true, AutoDelete: true, TransientOn: "node"}),
		{Change: &weirv1.ChangeTopologyRequest_DeclareQueue{DeclareQueue: &weirv1.DeclareQueue{
			Queue: &weirv1.DeclaredQueue{Topic: "jobs", Id: 7, DeadLetterExchange: new("rest"), Arguments: []byte("its own")},
			Settings: &weirv1.SubscriptionSettings{
				MaxAge: durationpb.New(240 * time.Hour), MaxReady: new(int64(99)), MaxReadyBytes: new(int64(9999)), MaxDeliveries: new(int64(5)),
				RefuseOverflow: new(true), SingleConsumer: new(true),
			},
		}}},
		bind(&weirv1.Binding{Source: "events", Destination: "jobs", Key: []byte("job.#")}),
		bind(&weirv1.Binding{Source: "events", Destination: "rest", ToExchange: true}),
		bind(&weirv1.Binding{Source: "rest", Destination: "orders", Arguments: []byte("to match")}),
	} {
		_, err := s.Admin().ChangeTopology(s.t.Context(), req)
		Must(s.t, err)
	}
}

// Router adds an AMQP server that is running, with a queue that lasts only as long.
func (s *Sample) Router() {
	queue := &weirv1.DeclaredQueue{Topic: "host/replies", Id: 8, TransientOn: "run", Prefix: "host/"}
	for _, req := range []*weirv1.ChangeTopologyRequest{
		{Change: &weirv1.ChangeTopologyRequest_DeclareQueue{DeclareQueue: &weirv1.DeclareQueue{Queue: queue}}},
		{Change: &weirv1.ChangeTopologyRequest_Join{Join: &weirv1.Router{Name: "node", Run: "run"}}},
	} {
		_, err := s.Admin().ChangeTopology(s.t.Context(), req)
		Must(s.t, err)
	}
}

// requeue leaves a message that was routed to a queue and a missing topic, and has been requeued.
func (s *Sample) requeue() {
	routed := s.Batch("jobs,missing", api.Message{Opaque: []byte("properties")})
	routed[0].Existing = true
	Must(s.t, Submit(s.t, s, &api.Txn{Publishes: routed}).Err)
	d := Pull(s.t, s, "jobs", api.QueueSubscription, 1)[0]
	Must(s.t, Submit(s.t, s, &api.Txn{Settles: []api.Settle{{Lease: d.Lease, Attempt: d.Attempt, Kind: api.Requeue}}}).Err)
}

func readTopology(ctx context.Context, b api.Broker) (lines []string, err error) {
	res, err := b.Admin().WatchTopology(ctx, &weirv1.WatchTopologyRequest{})
	for _, item := range res.GetItems() {
		if item.GetDestination() == nil {
			lines = append(lines, text(item))
		}
	}
	return lines, err
}

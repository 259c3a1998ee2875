package queue

import (
	"slices"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/logpb"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// topology adds a random change of the topology.
func (g *generator) topology(topic string) {
	exchange, req := oneOf(g, "x", "y", "z"), &weirv1.ChangeTopologyRequest{}
	binding := &weirv1.Binding{Source: exchange, Destination: topic, Key: []byte(oneOf(g, "", "k"))}
	if g.chance(30) {
		binding.Destination, binding.ToExchange = oneOf(g, "x", "y", "z"), true
	}
	router := &weirv1.Router{Name: oneOf(g, "a", "b"), Run: oneOf(g, "1", "2")}
	switch n := g.IntN(22); {
	case n == 20:
		req.Change = &weirv1.ChangeTopologyRequest_Join{Join: router}
	case n == 21:
		req.Change = &weirv1.ChangeTopologyRequest_Leave{Leave: router}
	case n < 4:
		req.Change = &weirv1.ChangeTopologyRequest_DeclareExchange{DeclareExchange: &weirv1.Exchange{
			Name: exchange, Kind: weirv1.Exchange_KIND_DIRECT, AutoDelete: g.chance(50),
		}}
	case n < 5:
		req.Change = &weirv1.ChangeTopologyRequest_DeleteExchange{DeleteExchange: &weirv1.DeleteExchange{Name: exchange, IfUnused: g.chance(50)}}
	case n < 9:
		req.Change = &weirv1.ChangeTopologyRequest_DeclareQueue{DeclareQueue: &weirv1.DeclareQueue{
			Queue: &weirv1.DeclaredQueue{Topic: topic, Id: 1 + g.Uint64N(2), DeadLetterExchange: oneOf(g, nil, &exchange)}, Adopt: g.chance(80),
			Settings: &weirv1.SubscriptionSettings{
				MaxAge: g.waitOrNone(), MaxDeliveries: new(g.Int64N(3)), DiscardDead: new(g.chance(30)), RefuseOverflow: new(g.chance(50)),
			},
		}}
	case n < 10:
		req.Change = &weirv1.ChangeTopologyRequest_DeleteQueue{DeleteQueue: &weirv1.DeleteQueue{Topic: topic, Id: g.Uint64N(3), IfEmpty: g.chance(50)}}
	case n < 17:
		req.Change = &weirv1.ChangeTopologyRequest_Bind{Bind: binding}
	default:
		req.Change = &weirv1.ChangeTopologyRequest_Unbind{Unbind: binding}
	}
	g.control(&logpb.Control{Command: &logpb.Control_Topology{Topology: req}})
}

func (g *generator) deleteExchangesAndRouters() {
	for _, name := range []string{"a", "b"} {
		for _, run := range []string{"1", "2"} {
			g.control(&logpb.Control{Command: &logpb.Control_Topology{Topology: &weirv1.ChangeTopologyRequest{
				Change: &weirv1.ChangeTopologyRequest_Leave{Leave: &weirv1.Router{Name: name, Run: run}},
			}}})
		}
	}
	for _, name := range []string{"x", "y", "z"} {
		g.control(&logpb.Control{Command: &logpb.Control_Topology{Topology: &weirv1.ChangeTopologyRequest{
			Change: &weirv1.ChangeTopologyRequest_DeleteExchange{DeleteExchange: &weirv1.DeleteExchange{Name: name}},
		}}})
	}
}

// topology checks that nothing dangles, and that what is kept beside the rows agrees with them.
func (a *audit) topology() {
	top, bytes, bindings := &a.Queue.topology, 0, 0
	for key, item := range top.items {
		bytes += sizeOf(item)
		a.require(a.stored[string(spaceTopology)+string(key)] != "", "%v has no row", item)
		if b := item.GetBinding(); b != nil {
			bindings++
			source, destination := endsOf(b)
			a.require(a.checkEndpoint(source) == nil && a.checkEndpoint(destination) == nil, "%v dangles", b)
			a.require(top.from[source][key] && top.to[destination][key], "%v is not listed at its ends", b)
		}
	}
	for _, keys := range top.from {
		bindings -= len(keys)
	}
	rows := 0
	for key := range a.stored {
		if key[0] == spaceTopology {
			rows++
		}
	}
	a.require(bytes == top.bytes && bindings == 0 && rows == len(top.items), "the topology's totals are wrong")
	for _, name := range []string{"a", "b"} {
		a.require(a.Router(name) == top.items[routerKey(name)].GetRouter(), "router %q is listed wrongly", name)
	}
	for _, t := range a.topics {
		a.require(t.Declared == top.items[queueKey(t.Name)].GetQueue(), "topic %q has the wrong declaration", t.Name)
		a.require(t.Declared == nil || a.subByName[subName{t.Name, api.QueueSubscription}] != nil, "queue %q has no subscription", t.Name)
		for _, s := range t.Subs {
			a.rules(s)
		}
	}
}

func (a *audit) rules(s *Sub) {
	a.require(slices.Contains(s.Topic.Bounded, s) == s.Settings.Bounded(), "the bounded subscriptions are wrong")
	a.require(slices.Contains(a.routableSubs, s.Number) == s.hasRoutable(), "the routable subscriptions are wrong")
	var dead int64
	for _, reason := range routableReasons {
		dead += s.Dead[reason]
	}
	a.require(int64(len(a.Routable(s, 1<<20))) == dead, "%d dead letters should be routable", dead)
	kept := a.OpenBytes(s)
	s.hints.counted = false
	a.require(kept == a.OpenBytes(s), "%d bytes are counted as open, and %d are", kept, a.OpenBytes(s))
}

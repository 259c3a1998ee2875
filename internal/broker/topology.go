package broker

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/dispatch"
	"github.com/weirmq/weir/internal/logpb"
	"github.com/weirmq/weir/internal/queue"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// A topology's version is a term above a count of the changes in it.
const versionTermShift = 40

func (a admin) ChangeTopology(ctx context.Context, req *weirv1.ChangeTopologyRequest) (_ *weirv1.ChangeTopologyResponse, err error) {
	if err := checkPush(req.GetDeclareQueue().GetSettings()); err != nil {
		return nil, err
	}
	res := &weirv1.ChangeTopologyResponse{}
	if doomed := req.GetDeleteQueue(); doomed != nil {
		res, err = read(ctx, a.b, func(e *engine) (*weirv1.ChangeTopologyResponse, error) { return e.checkDoomed(doomed) })
		if err != nil || res.GetReprieve() != nil {
			return res, err
		}
	}
	if n := req.GetJoin(); n != nil {
		if err := a.awaitName(ctx, n); err != nil {
			return nil, err
		}
	}
	settled := spread
	if req.GetJoin() != nil || req.GetLeave() != nil { // They change no route.
		settled = announce[struct{}]
	}
	if _, err := control(ctx, a.b, topologyCommand(req), settled); err != nil {
		return nil, err
	}
	return res, nil
}

func topologyCommand(req *weirv1.ChangeTopologyRequest) *logpb.Control {
	return &logpb.Control{Command: &logpb.Control_Topology{Topology: req}}
}

// checkDoomed judges what only the dispatcher knows of a queue, and counts its ready messages.
func (e *engine) checkDoomed(req *weirv1.DeleteQueue) (*weirv1.ChangeTopologyResponse, error) {
	_, s := e.q.Doomed(req)
	if s == nil {
		return &weirv1.ChangeTopologyResponse{}, nil
	}
	if req.GetIfUnused() && slices.ContainsFunc(e.dispatcher.Consumers(s), func(c *dispatch.Consumer) bool { return !c.Pull }) {
		return nil, fmt.Errorf("%w: queue %q is in use", api.ErrLocked, s.Topic.Name)
	}
	if least, unused := req.GetUnusedFor().AsDuration(), e.dispatcher.Unused(s); unused < least {
		return &weirv1.ChangeTopologyResponse{Reprieve: durationpb.New(least - unused)}, nil
	}
	return &weirv1.ChangeTopologyResponse{Messages: e.dispatcher.Counts(s).Ready}, nil
}

func (a admin) WatchTopology(ctx context.Context, req *weirv1.WatchTopologyRequest) (*weirv1.WatchTopologyResponse, error) {
	known, wait := req.GetVersion(), req.GetWait()
	return ask(ctx, a.b, func(e *engine, reply func(*weirv1.WatchTopologyResponse, error)) {
		base := e.term << versionTermShift
		over := func() bool { return !wait }
		if n := req.GetRouter(); n != nil {
			if e.hear(n, known-base); wait {
				over = e.passes(e.after(routerWait))
			}
		}
		e.await(ctx, func(err error) { reply(nil, err) }, func() bool {
			version := base + e.q.TopologyChanges()
			if version == known && !over() {
				return false
			}
			items, ok := e.q.TopologySince(known - base)
			if !ok {
				items = e.q.Topology()
			}
			reply(&weirv1.WatchTopologyResponse{Version: version, Whole: !ok, Items: items}, nil)
			return true
		})
	})
}

// checkOverflow refuses a load that a subscription has no room for, if it would not drop others for it.
func (e *engine) checkOverflow(t *queue.Topic, add load) error {
	for _, s := range t.Bounded {
		if s.Settings.RefuseOverflow && e.dispatcher.Overflows(s, add.messages, add.bytes) {
			return fmt.Errorf("%w: subscription %q of topic %q has as many messages ready as it may; consume it", api.ErrFull, s.Name, t.Name)
		}
	}
	return nil
}

func (a admin) AwaitDeadLetters(ctx context.Context, req *weirv1.AwaitDeadLettersRequest) (*weirv1.AwaitDeadLettersResponse, error) {
	type page struct {
		listing
		dead []*weirv1.DeadLetter
	}
	for now := req.GetNow(); ; {
		p, err := ask(ctx, a.b, func(e *engine, reply func(*page, error)) {
			e.await(ctx, func(err error) { reply(nil, err) }, func() bool {
				if len(e.q.RoutableSubs()) == 0 && !now {
					return false
				}
				p := &page{}
				p.dead = e.listRoutable(&p.listing)
				reply(p, nil)
				return true
			})
		})
		if err != nil {
			return nil, err
		}
		if complete, err := p.readRecords(ctx, a.b, nil); err != nil {
			return nil, err
		} else if complete {
			return &weirv1.AwaitDeadLettersResponse{DeadLetters: p.dead}, nil
		}
	}
}

// listRoutable starts at any subscription, so that a busy one starves no other.
func (e *engine) listRoutable(l *listing) (dead []*weirv1.DeadLetter) {
	subs := e.q.RoutableSubs()
	first := rand.IntN(len(subs) + 1)
	for i := range subs {
		s := e.q.Sub(subs[(first+i)%len(subs)])
		for _, x := range e.q.Routable(s, maxPageMessages-len(dead)) {
			slot, _ := e.q.Slot(s.Topic, x.Pos)
			dead = append(dead, &weirv1.DeadLetter{
				Topic: s.Topic.Name, SubscriptionNumber: s.Number, Position: uint64(x.Pos), Reason: x.Reason, Message: l.add(e, match{x.Pos, slot}),
			})
			if len(dead) == maxPageMessages || l.bytes >= maxPageBytes {
				return dead
			}
		}
	}
	return dead
}

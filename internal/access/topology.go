package access

import (
	"cmp"
	"context"
	"slices"

	"github.com/weirmq/weir/internal/amqp/frame"
	"github.com/weirmq/weir/internal/amqp/topology"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// A token's patterns pick exchanges by name, as they do topics. Whoever may publish
// to an exchange reaches all that is bound to it, so binding takes a right at each end.

// MayUse reports whether it may publish to or consume from a topic or an exchange.
func (g *Grants) MayUse(name string) bool { return g.has(publish, name) || g.has(consume, name) }

func (g *Grants) needUse(name string) error {
	if g.MayUse(name) {
		return nil
	}
	return g.need(consume, name)
}

// needRoute is the right to have messages routed on to an exchange. The nameless one reaches every topic.
func (g *Grants) needRoute(exchange string) error {
	if exchange == "" && !slices.Contains(g.Publish, "*") {
		return g.needAll()
	}
	return g.need(publish, exchange)
}

func (g *Grants) needDeclare(req *weirv1.DeclareQueue) error {
	declared := req.GetQueue()
	if req.GetAdopt() || req.GetSettings().GetPushUrl() != "" {
		if err := g.need(administer, declared.GetTopic()); err != nil {
			return err
		}
	}
	switch {
	case declared != nil && declared.DeadLetterExchange != nil:
		return cmp.Or(g.need(consume, declared.GetTopic()), g.needRoute(cmp.Or(declared.GetDeadLetterExchange(), declared.GetDeadLetterTopic())))
	case losesMessages(req):
		return g.need(consume, declared.GetTopic())
	default:
		return g.needUse(declared.GetTopic())
	}
}

// losesMessages reports whether a queue would drop or refuse what others publish.
func losesMessages(req *weirv1.DeclareQueue) bool {
	declared, rules := req.GetQueue(), req.GetSettings()
	table, _ := frame.ParseTable(declared.GetArguments()) // What does not parse has no effect.
	arguments, _ := topology.ParseArguments(table)
	return declared.GetOwner() != 0 || declared.GetTransientOn() != "" || declared.GetAutoDelete() || arguments.Expires > 0 ||
		rules.GetMaxAge().AsDuration() > 0 || rules.GetMaxReady() > 0 || rules.GetMaxReadyBytes() > 0
}

// CheckTopology refuses a change that the token may not make.
func (g *Grants) CheckTopology(req *weirv1.ChangeTopologyRequest) error {
	switch c := req.GetChange().(type) {
	case *weirv1.ChangeTopologyRequest_DeclareExchange:
		if alternate := c.DeclareExchange.GetAlternate(); alternate != "" {
			return cmp.Or(g.need(consume, c.DeclareExchange.GetName()), g.needRoute(alternate))
		}
		return g.needUse(c.DeclareExchange.GetName())
	case *weirv1.ChangeTopologyRequest_DeleteExchange:
		return g.need(administer, c.DeleteExchange.GetName())
	case *weirv1.ChangeTopologyRequest_DeclareQueue:
		return g.needDeclare(c.DeclareQueue)
	case *weirv1.ChangeTopologyRequest_DeleteQueue:
		return g.need(administer, c.DeleteQueue.GetTopic())
	case *weirv1.ChangeTopologyRequest_Bind, *weirv1.ChangeTopologyRequest_Unbind:
		b := cmp.Or(req.GetBind(), req.GetUnbind())
		return cmp.Or(g.need(consume, b.GetSource()), g.need(publish, b.GetDestination()))
	default:
		return g.needAll()
	}
}

func (a admin) ChangeTopology(ctx context.Context, req *weirv1.ChangeTopologyRequest) (*weirv1.ChangeTopologyResponse, error) {
	return unless(ctx, a.CheckTopology(req), a.next.ChangeTopology, req)
}

func (a admin) WatchTopology(ctx context.Context, req *weirv1.WatchTopologyRequest) (*weirv1.WatchTopologyResponse, error) {
	return unless(ctx, a.needAll(), a.next.WatchTopology, req)
}

func (a admin) AwaitDeadLetters(ctx context.Context, req *weirv1.AwaitDeadLettersRequest) (*weirv1.AwaitDeadLettersResponse, error) {
	return unless(ctx, a.needAll(), a.next.AwaitDeadLetters, req)
}

package amqp

import (
	"cmp"
	"strings"

	"github.com/weirmq/weir/internal/amqp/frame"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

const (
	// reservedPrefix begins the names that only the server gives.
	reservedPrefix = "amq."
	delayedType    = "x-delayed-message"
)

var exchangeKinds = map[string]weirv1.Exchange_Kind{
	"direct": weirv1.Exchange_KIND_DIRECT, "fanout": weirv1.Exchange_KIND_FANOUT,
	"topic": weirv1.Exchange_KIND_TOPIC, "headers": weirv1.Exchange_KIND_HEADERS,
}

// builtIn are in every virtual host. The broker hears of one when it is first bound.
var builtIn = map[string]weirv1.Exchange_Kind{
	"amq.direct": weirv1.Exchange_KIND_DIRECT, "amq.fanout": weirv1.Exchange_KIND_FANOUT, "amq.topic": weirv1.Exchange_KIND_TOPIC,
	"amq.headers": weirv1.Exchange_KIND_HEADERS, "amq.match": weirv1.Exchange_KIND_HEADERS,
}

var errDefaultExchange = frame.AccessRefused.Errorf("operation not permitted on the default exchange")

// exchange returns nil if there is none.
func (c *conn) exchange(full string) *weirv1.Exchange {
	x := c.server.topology.exchange(full)
	if kind, ok := builtIn[c.host.short(full)]; ok && x == nil {
		return &weirv1.Exchange{Name: full, Kind: kind}
	}
	return x
}

// lookUpExchange finds a named exchange as it is now, or nil.
func (c *conn) lookUpExchange(name string) (full string, x *weirv1.Exchange, err error) {
	if name == "" {
		return "", nil, errDefaultExchange
	}
	full, err = c.host.full(name)
	if err = cmp.Or(err, c.server.topology.sync(c.ctx)); err != nil {
		return "", nil, err
	}
	return full, c.exchange(full), nil
}

func exchangeDeclaration(x *weirv1.Exchange) *weirv1.ChangeTopologyRequest {
	return &weirv1.ChangeTopologyRequest{Change: &weirv1.ChangeTopologyRequest_DeclareExchange{DeclareExchange: x}}
}

// change makes a change with the connection's rights.
func (c *conn) change(req *weirv1.ChangeTopologyRequest) error {
	_, err := c.server.topology.change(c.ctx, c.broker.Admin(), req)
	return err
}

func (c *conn) transientOn(durable bool) string {
	if durable {
		return ""
	}
	return c.server.node.Load().GetRun()
}

func (ch *channel) declareExchange(r *frame.Reader) error {
	_, name, kind, flags, arguments := r.Short(), r.ShortString(), r.ShortString(), r.Bits(), r.Table()
	passive, durable, autoDelete, internal, noWait := flags[0], flags[1], flags[2], flags[3], flags[4]
	full, found, err := ch.lookUpExchange(name)
	switch err := cmp.Or(r.Err(), err); {
	case err != nil:
		return err
	case !ch.grants.MayUse(full):
		return ch.denied("consume", "exchange", full)
	case passive && found == nil:
		return ch.notFound("exchange", full)
	case passive:
		return ch.answer(noWait, frame.ExchangeDeclareOk, nil)
	case found == nil && strings.HasPrefix(name, reservedPrefix):
		return frame.AccessRefused.Errorf("exchange name '%s' contains reserved prefix 'amq.*'", name)
	}
	want := &weirv1.Exchange{Name: full, AutoDelete: autoDelete, Internal: internal, TransientOn: ch.transientOn(durable)}
	if err := ch.readExchangeArguments(want, kind, arguments); err != nil {
		return err
	}
	if found == nil {
		if err := ch.change(exchangeDeclaration(want)); err != nil {
			return err
		}
		found = cmp.Or(ch.exchange(full), want) // Another may have got there first.
	}
	if argument := exchangeDifference(found, want); argument != "" {
		return ch.inequivalent(argument, "exchange", full)
	}
	return ch.answer(noWait, frame.ExchangeDeclareOk, nil)
}

func (c *conn) readExchangeArguments(x *weirv1.Exchange, kind string, arguments frame.Table) (err error) {
	if x.Delays = kind == delayedType; x.Delays {
		if kind, _ = arguments.Get("x-delayed-type").Text(); kind == "" {
			return frame.PreconditionFailed.Errorf("invalid arg 'x-delayed-type': it must name an exchange type")
		}
	}
	if x.Kind = exchangeKinds[kind]; x.Kind == weirv1.Exchange_KIND_UNSPECIFIED {
		return frame.PreconditionFailed.Errorf("unknown exchange type '%s'; choose from direct, fanout, topic, headers and %s", kind, delayedType)
	}
	given := arguments.Get("alternate-exchange")
	alternate, ok := given.Text()
	if !ok && given != nil && !given.Void() {
		return frame.PreconditionFailed.Errorf("invalid arg 'alternate-exchange': it must be a string")
	}
	x.Alternate, err = c.host.full(alternate)
	return err
}

// exchangeDifference names the first thing in which two exchanges differ, if any.
func exchangeDifference(a, b *weirv1.Exchange) string {
	switch {
	case a.GetKind() != b.GetKind() || a.GetDelays() != b.GetDelays():
		return "type"
	case (a.GetTransientOn() == "") != (b.GetTransientOn() == ""):
		return "durable"
	case a.GetAutoDelete() != b.GetAutoDelete():
		return "auto_delete"
	case a.GetInternal() != b.GetInternal():
		return "internal"
	case a.GetAlternate() != b.GetAlternate():
		return "alternate-exchange"
	}
	return ""
}

func (ch *channel) deleteExchange(r *frame.Reader) error {
	_, name, flags := r.Short(), r.ShortString(), r.Bits()
	ifUnused, noWait := flags[0], flags[1]
	full, _, err := ch.lookUpExchange(name)
	if err := cmp.Or(r.Err(), err); err != nil {
		return err
	}
	if strings.HasPrefix(name, reservedPrefix) {
		return frame.AccessRefused.Errorf("deletion of system %s not allowed", ch.host.describe("exchange", full))
	}
	if err := ch.change(exchangeDeletion(&weirv1.DeleteExchange{Name: full, IfUnused: ifUnused})); err != nil {
		return err
	}
	return ch.answer(noWait, frame.ExchangeDeleteOk, nil)
}

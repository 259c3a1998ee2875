package amqp

import (
	"cmp"
	"crypto/rand"
	"errors"
	"maps"
	"math"
	mathrand "math/rand/v2"
	"strings"

	"github.com/weirmq/weir/internal/amqp/frame"
	"github.com/weirmq/weir/internal/amqp/topology"
	"github.com/weirmq/weir/internal/api"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// lookUpQueue finds a queue as it is now, or nil. It refuses another connection's.
func (ch *channel) lookUpQueue(name string) (topic string, q *topology.Queue, err error) {
	if name = cmp.Or(name, ch.lastQueue); name == "" {
		return "", nil, frame.NotFound.Errorf("no previously declared queue")
	}
	topic, err = ch.host.full(name)
	if err = cmp.Or(err, ch.server.topology.sync(ch.ctx)); err != nil {
		return "", nil, err
	}
	q = ch.server.topology.queue(topic)
	return topic, q, ch.checkOwner(q)
}

// findQueue is lookUpQueue for one that must exist.
func (ch *channel) findQueue(name string) (*topology.Queue, error) {
	topic, q, err := ch.lookUpQueue(name)
	if err == nil && q == nil {
		err = ch.notFound("queue", topic)
	}
	return q, err
}

// findToConsume is findQueue for a consumer. Left to the broker, a missing default subscription would start
// with all that the topic retains for its others, which may be what a deleted queue had acknowledged.
func (ch *channel) findToConsume(name string) (*topology.Queue, error) {
	q, err := ch.findQueue(name)
	if err != nil || q.Declared != nil {
		return q, err
	}
	t, err := ch.describe(q.Topic)
	if err == nil && len(t.GetSubscriptions()) > 0 && queueOf(t) == nil {
		_, err = ch.broker.Admin().SetSubscription(ch.ctx, &weirv1.SetSubscriptionRequest{
			Topic: q.Topic, Subscription: api.QueueSubscription, Start: &weirv1.Point{At: &weirv1.Point_End{End: true}},
		})
	}
	return q, err
}

func (c *conn) checkOwner(q *topology.Queue) error {
	if q == nil || q.Declared.GetOwner() == 0 || q.Declared.GetOwner() == c.id {
		return nil
	}
	return frame.ResourceLocked.Errorf("cannot obtain exclusive access to locked %s", c.host.describe("queue", q.Topic))
}

// adminOf lets a connection empty and delete its exclusive queues, whatever its rights.
func (c *conn) adminOf(q *topology.Queue) weirv1.AdminHandler {
	if q != nil && q.Declared.GetOwner() == c.id {
		return c.server.topology.admin
	}
	return c.broker.Admin()
}

// queueRequest is what a client declares.
type queueRequest struct {
	durable, exclusive, autoDelete bool
	topology.Arguments
}

// lasts reports whether nothing but a client would ever delete the queue.
func (w *queueRequest) lasts() bool {
	return w.durable && !w.exclusive && !w.autoDelete && w.Expires == 0
}

func (ch *channel) declareQueue(r *frame.Reader) error {
	_, name, flags, arguments := r.Short(), r.ShortString(), r.Bits(), r.Table()
	passive, noWait := flags[0], flags[4]
	if err := r.Err(); err != nil {
		return err
	}
	if strings.HasPrefix(name, directReplyTo) {
		return ch.declareReplyQueue(name, noWait)
	}
	generated := name == "" && !passive
	if generated {
		name = "amq.gen-" + rand.Text()
	}
	topic, q, err := ch.lookUpQueue(name)
	switch {
	case err != nil:
	case !ch.grants.MayUse(topic) && (!passive || !ch.grants.Sees(topic)):
		err = ch.denied("consume", "queue", topic)
	case passive && q == nil:
		err = ch.notFound("queue", topic)
	case passive:
	case q == nil && !generated && strings.HasPrefix(name, reservedPrefix):
		err = frame.AccessRefused.Errorf("queue name '%s' contains reserved prefix 'amq.*'", name)
	default:
		q, err = ch.ensureQueue(topic, q, &queueRequest{durable: flags[1], exclusive: flags[2], autoDelete: flags[3]}, arguments)
	}
	if err != nil {
		return err
	}
	ch.lastQueue = ch.host.short(topic)
	if err := ch.touch(q); err != nil || noWait {
		return err
	}
	ready, consumers, err := ch.count(topic)
	if err != nil {
		return err
	}
	return ch.answerDeclare(false, ch.lastQueue, ready, consumers)
}

// touch puts off a queue's x-expires, on every node. To the broker, a use is a consumer, so this is one that takes nothing.
func (ch *channel) touch(q *topology.Queue) error {
	if q.Expires == 0 {
		return nil
	}
	from := ch.sourceOf(q, false)
	spec := from.spec("declare", noRoom, nil)
	spec.Pull = true
	stream, err := ch.server.Broker.Attach(ch.ctx, spec)
	if err != nil {
		return err
	}
	return stream.Close()
}

func (ch *channel) answerDeclare(noWait bool, name string, ready, consumers int64) error {
	return ch.answer(noWait, frame.QueueDeclareOk, func(w *frame.Writer) { w.ShortString(name).Long(long(ready)).Long(long(consumers)) })
}

func long(count int64) uint32 { return uint32(min(max(count, 0), math.MaxUint32)) }

// ensureQueue makes a queue, or checks that the one found is as the client wants it.
func (c *conn) ensureQueue(topic string, found *topology.Queue, want *queueRequest, arguments frame.Table) (_ *topology.Queue, err error) {
	if want.Arguments, err = topology.ParseArguments(arguments); err != nil {
		return nil, frame.PreconditionFailed.Errorf("%v, for %s", err, c.host.describe("queue", topic))
	}
	if want.Quorum && (!want.durable || want.exclusive || want.autoDelete) {
		return nil, frame.PreconditionFailed.Errorf("a quorum queue must be durable, and neither exclusive nor auto-delete")
	}
	// A topic that other clients have made takes a queue's rules, but never a queue's short life.
	adopt := want.lasts() && c.grants.MayAdminister(topic)
	for tried := false; found == nil || found.Declared == nil && !tried; tried = true {
		if err := c.makeQueue(c.broker.Admin(), topic, want, adopt); err != nil {
			return nil, err
		}
		found = c.server.topology.queue(topic) // Another may have made it first, or deleted it since.
	}
	if err := c.checkOwner(found); err != nil {
		return nil, err
	}
	if want.exclusive && found.Declared.GetOwner() == 0 {
		return nil, frame.ResourceLocked.Errorf("cannot obtain exclusive access to %s, which is not exclusive", c.host.describe("queue", topic))
	}
	switch argument := queueDifference(found, want); {
	case argument == "":
		return found, nil
	case found.Declared == nil && want.lasts():
		return nil, c.denied("admin", "queue", topic)
	default:
		return nil, c.inequivalent(argument, "queue", topic)
	}
}

func (c *conn) makeQueue(admin weirv1.AdminHandler, topic string, want *queueRequest, adopt bool) (err error) {
	declared := &weirv1.DeclaredQueue{
		Topic: topic, Id: mathrand.Uint64() | 1, AutoDelete: want.autoDelete, Arguments: want.Table,
		TransientOn: c.transientOn(want.durable && !want.exclusive),
	}
	if want.exclusive {
		declared.Owner = c.id
	}
	if exchange := want.DeadLetterExchange; exchange != nil {
		declared.DeadLetterExchange, declared.Prefix = new(string), c.host.prefix
		if *declared.DeadLetterExchange, err = c.host.full(*exchange); *exchange == "" && want.DeadLetterKey != nil {
			declared.DeadLetterTopic, err = c.host.full(*want.DeadLetterKey)
		}
		if err != nil {
			return err
		}
	}
	req := &weirv1.DeclareQueue{Queue: declared, Settings: want.Settings(), Adopt: adopt}
	if want.exclusive {
		c.own(declared) // Beforehand, since a call that fails may still have made it.
	}
	_, err = c.server.topology.change(c.ctx, admin, &weirv1.ChangeTopologyRequest{Change: &weirv1.ChangeTopologyRequest_DeclareQueue{DeclareQueue: req}})
	return err
}

// own notes a queue to delete with the connection, and now and then forgets those that have gone.
func (c *conn) own(declared *weirv1.DeclaredQueue) {
	if mathrand.IntN(len(c.owned)+1) < 2 {
		maps.DeleteFunc(c.owned, func(topic string, id uint64) bool {
			q := c.server.topology.queue(topic)
			return q == nil || q.Declared.GetId() != id
		})
	}
	c.owned[declared.GetTopic()] = declared.GetId()
}

// queueDifference names the first thing in which a queue is not as wanted, if any.
func queueDifference(q *topology.Queue, want *queueRequest) string {
	switch exclusive := q.Declared.GetOwner() != 0; {
	case exclusive != want.exclusive:
		return "exclusive"
	case !exclusive && want.durable != (q.Declared.GetTransientOn() == ""):
		return "durable"
	case want.autoDelete != q.Declared.GetAutoDelete():
		return "auto_delete"
	}
	for _, table := range []frame.Table{q.Table, want.Table} {
		for name := range table.All() {
			if !q.Table.Get(string(name)).Equal(want.Table.Get(string(name))) {
				return string(name)
			}
		}
	}
	return ""
}

func (c *conn) describe(topic string) (*weirv1.Topic, error) {
	res, err := c.server.topology.admin.Describe(c.ctx, &weirv1.DescribeRequest{Topic: topic})
	if errors.Is(err, api.ErrNotFound) {
		err = c.notFound("queue", topic)
	}
	if len(res.GetTopics()) == 0 {
		return nil, err
	}
	return res.GetTopics()[0], err
}

// queueOf returns nil if no subscription serves as the topic's queue.
func queueOf(t *weirv1.Topic) *weirv1.Subscription {
	for _, s := range t.GetSubscriptions() {
		if s.GetName() == api.QueueSubscription {
			return s
		}
	}
	return nil
}

// count returns a queue's ready messages and its consumers.
func (c *conn) count(topic string) (ready, consumers int64, err error) {
	t, err := c.describe(topic)
	if len(t.GetSubscriptions()) == 0 {
		return t.GetMessages() - t.GetDelayed() + t.GetRetained(), 0, err // What a first consumer would get.
	}
	for _, attached := range queueOf(t).GetAttached() {
		if !attached.GetPull() {
			consumers++
		}
	}
	return queueOf(t).GetReady(), consumers, err
}

func (ch *channel) deleteQueue(r *frame.Reader) error {
	_, name, flags := r.Short(), r.ShortString(), r.Bits()
	topic, q, err := ch.lookUpQueue(name)
	if err := cmp.Or(r.Err(), err); err != nil {
		return err
	}
	req := &weirv1.DeleteQueue{Topic: topic, IfUnused: flags[0], IfEmpty: flags[1]}
	res := &weirv1.ChangeTopologyResponse{}
	if q != nil {
		req.Id = q.Declared.GetId()
		if res, err = ch.server.topology.change(ch.ctx, ch.adminOf(q), queueDeletion(req)); err != nil {
			return err
		}
	}
	return ch.answer(flags[2], frame.QueueDeleteOk, func(w *frame.Writer) { w.Long(long(res.GetMessages())) })
}

func (ch *channel) purge(r *frame.Reader) error {
	_, name, noWait := r.Short(), r.ShortString(), r.Bits()[0]
	q, err := ch.findQueue(name)
	if err := cmp.Or(r.Err(), err); err != nil {
		return err
	}
	admin := ch.adminOf(q)
	if q.Declared == nil {
		if _, err := admin.SetSubscription(ch.ctx, &weirv1.SetSubscriptionRequest{Topic: q.Topic, Subscription: api.QueueSubscription}); err != nil {
			return err
		}
	}
	res, err := admin.ChangeMessages(ch.ctx, &weirv1.ChangeMessagesRequest{Action: weirv1.Action_ACTION_PURGE, Selector: &weirv1.Selector{
		Topic: q.Topic, Subscription: api.QueueSubscription,
		States: []weirv1.State{weirv1.State_STATE_READY, weirv1.State_STATE_BLOCKED, weirv1.State_STATE_RETRYING},
	}})
	if err != nil {
		return err
	}
	return ch.answer(noWait, frame.QueuePurgeOk, func(w *frame.Writer) { w.Long(long(res.GetCount())) })
}

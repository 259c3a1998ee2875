package amqp

import (
	"cmp"
	"crypto/rand"
	"errors"
	"math"
	"strings"

	"github.com/weirmq/weir/internal/amqp/frame"
	"github.com/weirmq/weir/internal/amqp/topology"
	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/budget"
)

// noRoom is a window for no messages. The zero Window would change nothing.
var noRoom = api.Window{Bytes: 1}

// consumer is one basic.consume, and the stream that feeds it.
type consumer struct {
	source
	tag       string
	stream    api.Stream
	allowance *budget.Allowance

	// These are under conn.mu.
	holding   int // What the client has been sent, and the broker has not been told the end of.
	cancelled bool
}

func (ch *channel) consume(r *frame.Reader) error {
	_, name, tag, flags, arguments := r.Short(), r.ShortString(), r.ShortString(), r.Bits(), r.Table()
	noAck, exclusive, noWait := flags[1], flags[2], flags[3]
	priority, isNumber := arguments.Get("x-priority").Int()
	switch {
	case r.Err() != nil:
		return r.Err()
	case ch.consumers[tag] != nil:
		return frame.NotAllowed.Errorf("attempt to reuse consumer tag '%s'", tag)
	case !isNumber && arguments.Get("x-priority") != nil:
		return frame.PreconditionFailed.Errorf("invalid arg 'x-priority': it must be a whole number")
	}
	q, broker, err := ch.findSource(name, noAck)
	if err != nil {
		return err
	}
	c := &consumer{source: ch.sourceOf(q, noAck), tag: cmp.Or(tag, "amq.ctag-"+rand.Text()), allowance: ch.server.Budget.Allowance()}
	spec := c.spec(strings.ToValidUTF8(c.tag, "?"), c.window(), c.allowance)
	spec.Exclusive, spec.Priority = exclusive, int32(min(max(priority, math.MinInt32), math.MaxInt32))
	if err := c.attach(broker, spec); err != nil {
		return err
	}
	ch.consumers[c.tag] = c
	err = ch.answer(noWait, frame.BasicConsumeOk, func(w *frame.Writer) { w.ShortString(c.tag) })
	ch.server.serving.Go(c.pump)
	return err
}

// findSource returns a queue to consume, and the broker whose rights apply.
func (ch *channel) findSource(name string, noAck bool) (*topology.Queue, api.Broker, error) {
	if name == directReplyTo {
		q, err := ch.makeReplyQueue(noAck)
		return q, ch.server.Broker, err
	}
	q, err := ch.findToConsume(name)
	return q, ch.broker, err
}

func (c *consumer) attach(broker api.Broker, spec api.Consumer) (err error) {
	s := c.server
	if s.consumers.Add(1) > int64(s.Consumers) {
		err = frame.ResourceError.Errorf("the server has %d consumers, which is its limit; see --max-streams", s.Consumers)
	} else if c.stream, err = broker.Attach(c.ctx, spec); errors.Is(err, api.ErrLocked) {
		err = frame.AccessRefused.Errorf("%s in exclusive use", c.host.describe("queue", spec.Topic))
	}
	if err != nil {
		s.consumers.Add(-1)
	}
	return err
}

// window needs the turn. Held messages stay on disk, so their bytes need no bound.
func (c *consumer) window() api.Window {
	if c.server.quiet.Load() {
		return noRoom
	}
	w := api.Window{Messages: api.MaxHeld, Bytes: math.MaxInt}
	if !c.noAck {
		w.Messages = min(w.Messages, cmp.Or(c.prefetch, api.MaxHeld), cmp.Or(c.sharedPrefetch, api.MaxHeld))
	}
	return w
}

// setPrefetch applies to running consumers too, unlike RabbitMQ's: Celery counts on
// that from any server with another name, to make room for tasks that wait for their time.
func (ch *channel) setPrefetch(r *frame.Reader) error {
	size, count, shared := r.Long(), int(r.Short()), r.Bits()[0]
	if r.Err() != nil || size != 0 {
		return cmp.Or(r.Err(), frame.NotImplemented.Errorf("prefetch_size!=0 (%d)", size))
	}
	if shared {
		ch.mu.Lock()
		ch.sharedPrefetch = count
		ch.changed.Broadcast()
		ch.mu.Unlock()
	} else {
		ch.prefetch = count
	}
	ch.sendWindows()
	return ch.answer(false, frame.BasicQosOk, nil)
}

func (ch *channel) sendWindows() {
	for _, c := range ch.consumers {
		_ = c.stream.Send(api.Control{Window: c.window()}) // The pump reports a stream that has ended.
	}
}

func (ch *channel) cancelAsked(r *frame.Reader) error {
	tag, noWait := r.ShortString(), r.Bits()[0]
	if err := r.Err(); err != nil {
		return err
	}
	if c := ch.consumers[tag]; c != nil {
		ch.stopConsumer(c)
		ch.catchUp()
		ch.server.consumerGone(c.queue)
	}
	return ch.answer(noWait, frame.BasicCancelOk, func(w *frame.Writer) { w.ShortString(tag) })
}

// stopConsumer ends its deliveries. What the client has been sent stays the client's to settle.
func (ch *channel) stopConsumer(c *consumer) {
	ch.submitGathered()
	defer ch.submit(&submission{}, nil) // Its answer shows that a remote broker has heard.
	if delete(ch.consumers, c.tag); string(c.queueName) == ch.replyTo {
		ch.replyTo = ""
	}
	ch.mu.Lock()
	c.cancelled = true
	ch.changed.Broadcast()
	ch.mu.Unlock()
	if c.closeIfIdle() {
		return
	}
	_ = c.stream.Send(api.Control{Window: noRoom, Retire: true}) // It fails only where nothing is held.
	if !c.noAck {
		ch.retired = append(ch.retired, c)
	}
}

// closeIfIdle closes the stream of a cancelled consumer that holds nothing, and reports whether it is one.
func (c *consumer) closeIfIdle() bool {
	c.mu.Lock()
	idle := c.cancelled && c.holding == 0
	c.mu.Unlock()
	if idle {
		_ = c.stream.Close() // It only gives back.
	}
	return idle
}

// ended is for a stream that has failed. It needs the turn.
func (c *consumer) ended(err error) {
	ch := c.channel
	switch {
	case ch.consumers[c.tag] != c:
	case !errors.Is(err, api.ErrNotFound):
		ch.interrupt(frame.ConnectionForced.Errorf("the consumer '%s' cannot go on: %s", c.tag, replyFor(err).Detail))
	default:
		if ch.stopConsumer(c); ch.hearsCancel {
			ch.reply(ch.number, frame.BasicCancel, func(w *frame.Writer) { w.ShortString(c.tag).Bit(true) })
		}
	}
}

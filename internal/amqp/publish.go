package amqp

import (
	"github.com/weirmq/weir/internal/amqp/frame"
	"github.com/weirmq/weir/internal/api"
)

// publish routes a whole message, which it does not keep.
func (ch *channel) publish(m *message, mandatory bool) error {
	if user := m.Get(frame.UserID); m.Has(frame.UserID) && string(user) != ch.grants.Name {
		return frame.PreconditionFailed.Errorf("user_id property set to '%s' but authenticated user was '%s'", user, ch.grants.Name)
	}
	if err := ch.addressReplies(m); err != nil {
		return err
	}
	if err := ch.findRoute(m); err != nil {
		return err
	}
	to := &ch.route
	if m.Headers().Get("BCC") != nil {
		m.Set(frame.Headers, m.Headers().Without("BCC"))
	}
	var encoded api.Message
	if err := m.encode(&encoded, to, &ch.scratch); err != nil {
		return err
	}
	returned := mandatory && len(to.queues) == 0
	if ch.tx != nil {
		return ch.publishInTx(m, &encoded, returned)
	}
	if returned {
		ch.mu.Lock()
		ch.writeReturn(&ch.out, m)
		ch.replied()
		ch.mu.Unlock()
	}
	if to.capped {
		ch.publishAlone(m, &encoded)
	} else {
		ch.gather(&encoded, m.priority())
	}
	return nil
}

func (ch *channel) writeReturn(w *frame.Writer, m *message) {
	w.Method(ch.number, frame.BasicReturn).Short(uint16(frame.NoRoute)).ShortString(frame.NoRoute.String()).ShortBytes(m.exchange).ShortBytes(m.key).End()
	w.Content(ch.number, m.Append(nil), m.body, ch.frameMax)
}

// findRoute sets ch.route, which is usually the last message's.
func (ch *channel) findRoute(m *message) error {
	mirror, last := &ch.server.topology, &ch.route
	if ch.mayLag {
		if err := mirror.sync(ch.ctx); err != nil {
			return err
		}
		ch.mayLag = false
	}
	copies := false
	for _, name := range [...]string{"CC", "BCC"} {
		if v := m.Headers().Get(name); v != nil {
			if _, copies = v.Array(); !copies {
				return frame.PreconditionFailed.Errorf("the header %s must be an array of strings", name)
			}
		}
	}
	if !copies && last.version == mirror.version.Load() && last.exchange == string(m.exchange) && last.key == string(m.key) {
		return nil
	}
	exchange, err := ch.host.full(string(m.exchange))
	if err != nil {
		return err
	}
	keys := m.keys("CC", "BCC")
	to := mirror.route(ch.host, exchange, keys, m)
	if len(to.queues) == 0 { // What it needs may have just been made elsewhere.
		if err := mirror.sync(ch.ctx); err != nil {
			return err
		}
		to = mirror.route(ch.host, exchange, keys, m)
	}
	if err := ch.checkPublish(exchange, keys); err != nil {
		return err
	}
	ch.route = to
	return nil
}

// checkPublish needs the right to a named exchange, and otherwise to each queue that is named.
func (c *conn) checkPublish(exchange string, keys []string) error {
	if exchange == "" {
		for _, key := range keys {
			if topic := c.host.prefix + key; !c.grants.MayPublish(topic) && !isReplyQueue(key) {
				return c.denied("publish", "queue", topic)
			}
		}
		return nil
	}
	switch x := c.exchange(exchange); {
	case !c.grants.MayPublish(exchange):
		return c.denied("publish", "exchange", exchange)
	case x == nil:
		return c.notFound("exchange", exchange)
	case x.GetInternal():
		return frame.AccessRefused.Errorf("cannot publish to internal %s", c.host.describe("exchange", exchange))
	}
	return nil
}

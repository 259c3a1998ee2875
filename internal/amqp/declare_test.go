package amqp_test

import (
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/server"
)

func errOf[T any](_ T, err error) error { return err }

func TestRefusals(t *testing.T) {
	run(t, func(r *rig) {
		owner := r.channel()
		owner.declare("q", amqp.Table{"x-message-ttl": 99999})
		owner.declare("taken", nil)
		owner.put("q", "1")
		r.must(errOf(owner.Consume("taken", "", false, true, false, false, nil)))
		r.must(errOf(owner.QueueDeclare("own", false, false, true, false, nil)))
		r.must(owner.ExchangeDeclare("inner", "direct", true, false, true, false, nil))
		r.must(owner.QueueBind("q", "", "inner", false, nil))
		r.must(r.mq.SetTopic(r.Context(), "native", weir.TopicConfig{}))
		declare := func(name string, durable bool, args amqp.Table) func(channel) error {
			return func(c channel) error { return errOf(c.QueueDeclare(name, durable, false, false, false, args)) }
		}
		exchange := func(name, kind string) func(channel) error {
			return func(c channel) error { return c.ExchangeDeclare(name, kind, true, false, false, false, nil) }
		}
		publish := func(exchange string, m amqp.Publishing) func(channel) error {
			return func(c channel) error { return c.Publish(exchange, "q", false, false, m) }
		}
		for code, calls := range map[int][]func(channel) error{
			0: {
				declare("q", true, amqp.Table{"x-message-ttl": int64(99999), "x-queue-type": "classic", "unknown": 1}), declare("native", true, nil),
				exchange("amq.direct", "direct"), func(c channel) error { return errOf(c.QueueDelete("none", true, true, false)) },
				func(c channel) error { return c.ExchangeDelete("none", false, false) }, func(c channel) error { return c.Ack(0, true) },
				func(c channel) error { return c.QueueUnbind("none", "", "none", nil) }, func(c channel) error { return c.Cancel("none", false) },
			},
			amqp.AccessRefused: {
				declare("amq.mine", true, nil), exchange("amq.mine", "direct"), exchange("", "direct"), publish("inner", text("")),
				func(c channel) error { return c.QueueBind("q", "", "", false, nil) }, func(c channel) error { return c.ExchangeDelete("amq.direct", false, false) },
				func(c channel) error { return errOf(c.Consume("taken", "", false, false, false, false, nil)) },
			},
			amqp.NotFound: {
				publish("none", text("")), func(c channel) error { return errOf(c.QueuePurge("none", false)) },
				func(c channel) error { return errOf(c.QueuePurge("", false)) }, func(c channel) error { return c.QueueBind("q", "", "none", false, nil) },
				func(c channel) error { return c.QueueBind("none", "", "inner", false, nil) },
				func(c channel) error { return errOf(c.Consume("none", "", false, false, false, false, nil)) },
			},
			amqp.ResourceLocked: {
				declare("own", false, nil), func(c channel) error { return errOf(c.QueueDelete("own", false, false, false)) },
				func(c channel) error { return errOf(c.QueueDeclare("q", true, false, true, false, nil)) },
			},
			amqp.PreconditionFailed: {
				declare("q", true, nil), declare("taken", false, nil), declare("new", true, amqp.Table{"x-message-ttl": -1}), declare("a\x00", true, nil),
				declare("new", true, amqp.Table{"x-queue-type": "stream"}), declare("new", true, amqp.Table{"x-dead-letter-routing-key": "k"}),
				exchange("inner", "direct"), exchange("new", "x-consistent-hash"), channel.TxCommit,
				publish("", amqp.Publishing{Expiration: "soon"}), publish("", amqp.Publishing{UserId: "other"}),
				publish("", amqp.Publishing{ReplyTo: "amq.rabbitmq.reply-to"}), publish("", amqp.Publishing{Headers: amqp.Table{"a": strings.Repeat("a", 64<<10)}}),
				func(c channel) error { return errOf(c.QueueDelete("q", false, true, false)) }, func(c channel) error { return c.Ack(1, false) },
				func(c channel) error { return errOf(c.QueueDelete("taken", true, false, false)) }, func(c channel) error { return c.ExchangeDelete("inner", true, false) },
				func(c channel) error { return c.QueueBind("q", "", "amq.match", false, amqp.Table{"x-match": "some"}) },
				func(c channel) error { return errOf(c.QueueDeclare("native", true, true, false, false, nil)) },
			},
			amqp.NotImplemented: {
				func(c channel) error { return c.Flow(false) }, func(c channel) error { return c.Recover(false) }, //nolint:staticcheck // Other clients still call it.
				func(c channel) error { return c.Publish("", "q", false, true, text("")) },
			},
		} {
			for i, call := range calls {
				c := r.channel()
				_ = call(c) // The channel tells.
				settle()
				var got *amqp.Error
				if len(c.closed) > 0 {
					got = <-c.closed
				}
				if codeOf(got) != code || c.conn.IsClosed() != (code > 500) {
					r.Errorf("call %d for %d: got %v", i, code, got)
				}
			}
		}
		owner.wantQueue("q", "1")
	})
}

func TestShortLivedQueues(t *testing.T) {
	run(t, func(r *rig) {
		c, other := r.channel(), r.channel()
		r.must(c.ExchangeDeclare("x", "fanout", true, true, false, false, nil))
		r.must(errOf(c.QueueDeclare("auto", true, true, false, false, nil)))
		r.must(c.QueueBind("", "", "x", false, nil))
		c.consume("auto", "a", nil)
		c.consume("auto", "b", nil)
		if r.must(c.Cancel("a", false)); !other.exists("auto") {
			r.Error("it went while it had a consumer")
		}
		r.must(c.Cancel("b", false))
		if other.exists("auto") || c.another().ExchangeDeclarePassive("x", "", true, true, false, false, nil) == nil {
			r.Error("it or its exchange outlived its consumers")
		}

		c.declare("expires", amqp.Table{"x-expires": 1000})
		c.consume("expires", "a", nil)
		time.Sleep(5500 * time.Millisecond)
		r.must(c.Cancel("a", false))
		time.Sleep(900 * time.Millisecond)
		c.wantQueue("expires")
		if time.Sleep(1100 * time.Millisecond); other.exists("expires") {
			r.Error("it did not expire")
		}

		own, err := c.QueueDeclare("", true, false, true, false, nil)
		r.must(err)
		if r.must(c.conn.Close()); !strings.HasPrefix(own.Name, "amq.gen-") || other.exists(own.Name) {
			r.Errorf("%q outlived its connection", own.Name)
		}
	})
}

func TestOnlyWhatIsDurableOutlivesACrash(t *testing.T) {
	run(t, func(r *rig) {
		c := r.channel()
		c.exchange("kept", "direct", nil)
		c.bound("kept", "kept", "k", nil)
		r.must(c.ExchangeDeclare("lost", "direct", false, false, false, false, nil))
		r.must(errOf(c.QueueDeclare("lost", false, false, false, false, nil)))
		r.must(errOf(c.QueueDeclare("own", true, false, true, false, nil)))
		r.crash()
		c = r.channel()
		c.send("kept", "k", text("1"))
		c.wantQueue("kept", "1")
		if c.exists("lost") || c.exists("own") || c.another().ExchangeDeclarePassive("lost", "", false, false, false, false, nil) == nil {
			r.Error("something transient is left")
		}
	})
}

func TestPurgeLeavesWhatIsHeld(t *testing.T) {
	run(t, func(r *rig) {
		c := r.channel()
		c.declare("q", nil)
		c.put("q", "1", "2", "3")
		held := c.get("q")
		if n, err := c.QueuePurge("q", false); n != 2 {
			r.Errorf("got %d, %v", n, err)
		}
		r.must(held.Reject(true))
		if n, err := c.QueueDelete("q", false, false, false); n != 1 {
			r.Errorf("got %d, %v", n, err)
		}
	})
}

func TestVirtualHosts(t *testing.T) {
	runWith(t, server.Config{VirtualHosts: []string{"shop"}}, func(r *rig) {
		root, shop := r.channel(), r.channelAs(amqp.Config{Vhost: "shop"}, "guest")
		root.bound("q", "amq.fanout", "", nil)
		shop.bound("q", "amq.fanout", "", nil)
		shop.declare("short", routedTo("q", amqp.Table{"x-message-ttl": 0}))
		shop.send("amq.fanout", "", text("1"))
		shop.put("short", "2")
		root.put("shop/q", "across")
		settle()
		root.wantQueue("q")
		r.must(errOf(r.mq.Topic(r.Context(), "shop/q")))
		shop.wantQueue("q", "1", "2")
		if _, err := root.QueuePurge("shop/q", false); codeOf(err) != amqp.AccessRefused {
			r.Errorf("got %v", err)
		}
		if _, err := r.login(amqp.Config{Vhost: "other"}, "guest"); err == nil {
			r.Error("an unknown host was opened")
		}
	})
}

func TestTokens(t *testing.T) {
	const admin, publisher, consumer = "admin-secret-0123456", "publisher-secret-0123", "consumer-secret-01234"
	runWith(t, server.Config{Tokens: []server.Token{
		{Name: "admin", Secret: admin, Admin: []string{"*"}}, {Name: "shop", Secret: publisher, Publish: []string{"events", "mine*"}},
		{Name: "worker", Secret: consumer, Consume: []string{"jobs", "mine*"}},
	}}, func(r *rig) {
		if _, err := r.login(amqp.Config{}, "guest"); codeOf(err) != amqp.AccessRefused {
			r.Errorf("guest got %v", err)
		}
		as := func(secret string) channel { return r.channelAs(amqp.Config{}, secret) }
		as(admin).exchange("events", "fanout", nil)
		as(admin).bound("jobs", "events", "", nil)
		as(publisher).send("events", "", amqp.Publishing{Body: []byte("1"), UserId: "shop"})
		settle()
		for secret, calls := range map[string][]func(channel) error{
			publisher: {
				func(c channel) error {
					return errOf(c.QueueDeclare("mine", true, false, false, false, routedTo("mine too", amqp.Table{})))
				},
				func(c channel) error { return c.Publish("", "jobs", false, false, text("")) },
				func(c channel) error {
					return c.Publish("", "mine", false, false, amqp.Publishing{Headers: amqp.Table{"CC": []any{"jobs"}}})
				},
				func(c channel) error { _, _, err := c.Get("jobs", true); return err },
				func(c channel) error { return errOf(c.QueueDeclarePassive("jobs", true, false, false, false, nil)) },
				func(c channel) error {
					return errOf(c.QueueDeclare("mine", true, false, false, false, routedTo("jobs", amqp.Table{})))
				},
				func(c channel) error {
					return errOf(c.QueueDeclare("mine", true, false, false, false, amqp.Table{"x-dead-letter-exchange": ""}))
				},
				func(c channel) error {
					return c.ExchangeDeclare("mine", "direct", true, false, false, false, amqp.Table{"alternate-exchange": "amq.fanout"})
				},
				func(c channel) error { return c.QueueBind("jobs", "k", "events", false, nil) },
				func(c channel) error { return c.ExchangeDelete("events", false, false) },
			},
			consumer: {
				func(c channel) error { return c.Publish("events", "", false, false, text("")) },
				func(c channel) error { return errOf(c.QueuePurge("jobs", false)) },
				func(c channel) error { return errOf(c.QueueDelete("jobs", false, false, false)) },
				func(c channel) error { return c.QueueUnbind("jobs", "", "events", nil) },
			},
		} {
			for _, call := range calls {
				c := as(secret)
				_ = call(c) // The channel tells.
				c.wantClosed(amqp.AccessRefused)
			}
		}
		c := r.channelAs(amqp.Config{SASL: []amqp.Authentication{&amqp.AMQPlainAuth{Username: "any", Password: consumer}}}, "")
		c.declare("jobs", nil)
		c.wantQueue("jobs", "1")
	})
}

func TestPublisherCannotCapAnothersTopic(t *testing.T) {
	const secret = "0123456789abcdef0"
	runWith(t, server.Config{Tokens: []server.Token{{Name: "p", Secret: secret, Publish: []string{"orders"}}}}, func(r *rig) {
		r.must(r.mq.SetSubscription(r.Context(), "orders", "billing", weir.SubscriptionConfig{}))
		_, _ = r.channelAs(amqp.Config{}, secret).QueueDeclare("orders", true, false, false, false, amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
		for range 2 {
			_, err := r.mq.Publish(r.Context(), "orders", weir.Message{Body: []byte("pay")})
			r.must(err)
		}
	})
}

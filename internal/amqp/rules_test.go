package amqp_test

import (
	"context"
	"errors"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/server"
)

func (r *rig) wantDead(queue string, want int64) {
	r.Helper()
	stats, err := r.mq.Stats(r.Context(), queue, "default")
	if r.must(err); stats.Dead != want {
		r.Errorf("%s has %d dead letters, want %d", queue, stats.Dead, want)
	}
}

func TestAWrongClockDestroysNothingInAQueue(t *testing.T) {
	run(t, func(r *rig) {
		c := r.channel()
		c.declare("ttl", amqp.Table{"x-message-ttl": 600_000})
		c.put("ttl", "1")
		c.declare("expiration", nil)
		c.send("", "expiration", amqp.Publishing{Expiration: "600000"})
		settle()
		r.skew.Add(int64(24 * time.Hour))
		time.Sleep(time.Minute)
		for _, queue := range []string{"ttl", "expiration"} {
			c.wantQueue(queue)
			r.wantDead(queue, 1)
		}
		time.Sleep(15 * time.Minute)
		r.wantDead("ttl", 0)
	})
}

func TestATransientQueueComesBackBesideAnotherSubscription(t *testing.T) {
	run(t, func(r *rig) {
		r.must(errOf(r.channel().QueueDeclare("q", false, false, false, false, nil)))
		r.must(r.mq.SetSubscription(r.Context(), "q", "audit", weir.SubscriptionConfig{}))
		r.crash()
		r.must(errOf(r.channel().QueueDeclare("q", false, false, false, false, nil)))
	})
}

func TestADeletedQueuesMessagesNeverComeBack(t *testing.T) {
	run(t, func(r *rig) {
		c := r.channel()
		for queue, use := range map[string]func(string){
			"declare": func(q string) { c.declare(q, nil) },
			"get":     func(q string) { c.wantQueue(q) },
			"consume": func(q string) { r.want(c.consume(q, q, nil)); r.must(c.Cancel(q, false)) },
			"purge":   func(q string) { r.must(errOf(c.QueuePurge(q, false))) },
		} {
			c.declare(queue, nil)
			r.must(r.mq.SetSubscription(r.Context(), queue, "audit", weir.SubscriptionConfig{}))
			c.put(queue, "acknowledged", "deleted")
			r.must(c.get(queue).Ack(false))
			r.must(errOf(c.QueueDelete(queue, false, false, false)))
			if found, err := c.QueueDeclarePassive(queue, true, false, false, false, nil); err != nil || found.Messages != 0 {
				r.Errorf("%s: got %+v, %v", queue, found, err)
			}
			use(queue)
			c.put(queue, "new")
			settle()
			c.wantQueue(queue, "new")
		}
	})
}

func TestARightToPublishMakesNoQueueThatLosesMessages(t *testing.T) {
	const publisher, consumer = "publisher-secret-0123", "consumer-secret-01234"
	runWith(t, server.Config{Tokens: []server.Token{
		{Name: "shop", Secret: publisher, Publish: []string{"*"}}, {Name: "worker", Secret: consumer, Consume: []string{"*"}, Publish: []string{"*"}},
	}}, func(r *rig) {
		as := func(secret string) channel { return r.channelAs(amqp.Config{}, secret) }
		for name, arguments := range map[string]amqp.Table{
			"transient": nil, "exclusive": nil, "auto-delete": nil, "expires": {"x-expires": 60_000}, "ttl": {"x-message-ttl": 0},
			"length": {"x-max-length": 1}, "bytes": {"x-max-length-bytes": 1}, "routed": routedTo("mine", amqp.Table{}),
		} {
			declare := func(secret string) error {
				return errOf(as(secret).QueueDeclare(name, name != "transient", name == "auto-delete", name == "exclusive", false, arguments))
			}
			if err := declare(publisher); codeOf(err) != amqp.AccessRefused {
				r.Errorf("%s: got %v", name, err)
			}
			if r.must(declare(consumer)); name != "exclusive" {
				r.must(declare(publisher)) // It is there, so this makes nothing.
			}
		}
		as(publisher).declare("plain", amqp.Table{"x-queue-type": "quorum"})
		err := as(publisher).ExchangeDeclare("x", "direct", true, false, false, false, amqp.Table{"alternate-exchange": "mine"})
		if codeOf(err) != amqp.AccessRefused {
			r.Errorf("an alternate exchange: got %v", err)
		}
	})
}

func TestAQueueThatAnyClientUsesDoesNotExpire(t *testing.T) {
	run(t, func(r *rig) {
		c := r.channel()
		c.declare("q", amqp.Table{"x-expires": 10_000})
		for _, wait := range []time.Duration{time.Second, time.Second, 25 * time.Second, time.Second} {
			time.Sleep(7 * time.Second)
			ctx, cancel := context.WithTimeout(r.Context(), wait)
			_, err := r.mq.Receive(ctx, "q", "default", 1)
			if cancel(); !errors.Is(err, context.DeadlineExceeded) {
				r.must(err)
			}
		}
		declared := func() bool { _, err := r.mq.Topic(r.Context(), "q"); return err == nil }
		if time.Sleep(9900 * time.Millisecond); !declared() {
			r.Error("it went too soon")
		}
		if time.Sleep(200 * time.Millisecond); declared() {
			r.Error("it did not expire")
		}
	})
}

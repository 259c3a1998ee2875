package amqp_test

import (
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/logtest"
	"github.com/weirmq/weir/internal/sample"
	"github.com/weirmq/weir/server"
)

// routedTo adds the arguments that send dead letters to a queue.
func routedTo(queue string, args amqp.Table) amqp.Table {
	args["x-dead-letter-exchange"], args["x-dead-letter-routing-key"] = "", queue
	return args
}

func story(d amqp.Delivery) (deaths []string) {
	all, _ := d.Headers["x-death"].([]any)
	for _, death := range all {
		t := death.(amqp.Table)
		deaths = append(deaths, fmt.Sprintf("%v %v %v from %q by %v", t["count"].(int64), t["reason"], t["queue"], t["exchange"], t["routing-keys"]))
	}
	return deaths
}

func TestRetryLadder(t *testing.T) {
	run(t, func(r *rig) {
		c := r.channel()
		c.declare("work", routedTo("wait", amqp.Table{}))
		c.declare("wait", routedTo("work", amqp.Table{"x-message-ttl": 5000}))
		r.must(c.QueueBind("work", "k", "amq.direct", false, nil))
		c.send("amq.direct", "k", amqp.Publishing{Body: []byte("job"), Expiration: "999999"})
		for round := range 3 {
			r.must(c.get("work").Reject(false))
			time.Sleep(4900 * time.Millisecond)
			if c.wantQueue("work"); round == 1 {
				r.crash()
				c = r.channel()
			}
			time.Sleep(200 * time.Millisecond)
		}
		d := c.get("work")
		want := []string{`3 expired wait from "" by [wait]`, `3 rejected work from "amq.direct" by [k]`}
		first := d.Headers["x-death"].([]any)[1].(amqp.Table)
		if !reflect.DeepEqual(story(d), want) || d.Expiration != "" || first["original-expiration"] != "999999" ||
			d.Headers["x-first-death-reason"] != "rejected" || d.Headers["x-last-death-queue"] != "wait" {
			r.Errorf("got %v, with %v", story(d), d.Headers)
		}
		c.wantQueue("work")
	})
}

func TestTheNextCallSeesARejectionRouted(t *testing.T) {
	run(t, func(r *rig) {
		c := r.channel()
		c.declare("dead", nil)
		c.declare("q", routedTo("dead", amqp.Table{}))
		for range 50 {
			c.put("q", "1")
			r.must(c.get("q").Reject(false))
			c.wantQueue("dead", "1")
		}
	})
}

func TestAClientsOwnDeathsMakeNoCircle(t *testing.T) {
	run(t, func(r *rig) {
		c := r.channel()
		c.declare("work", nil)
		c.declare("short", routedTo("work", amqp.Table{"x-message-ttl": 1}))
		c.declare("long", routedTo("short", amqp.Table{"x-message-ttl": 1}))
		var headers amqp.Table
		for range 3 {
			c.send("", "long", amqp.Publishing{Headers: headers})
			settle()
			headers = c.get("work").Headers
		}
	})
}

func TestOtherClientsKeepTheirDeadLetters(t *testing.T) {
	run(t, func(r *rig) {
		c := r.channel()
		c.declare("q", nil)
		c.put("q", "1")
		d := sample.Pull(r, bridge.Broker(r.mq), "q", "default", 1)[0]
		r.must(sample.Submit(r, bridge.Broker(r.mq), &api.Txn{Settles: []api.Settle{{Lease: d.Lease, Attempt: 1, Kind: api.Reject}}}).Err)
		if info, err := r.mq.Topic(r.Context(), "q"); err != nil || info.Subscriptions[0].Dead != 1 {
			r.Errorf("got %+v, %v", info, err)
		}
	})
}

func TestEachReasonIsRouted(t *testing.T) {
	run(t, func(r *rig) {
		c := r.channel()
		c.declare("dead", nil)
		for queue, test := range map[string]struct {
			args         amqp.Table
			kill         func(queue string)
			reason, body string
			left         []string
		}{
			"head":   {amqp.Table{"x-max-length": 2}, func(q string) { c.put(q, "1", "2", "3") }, "maxlen", "1", []string{"2", "3"}},
			"bytes":  {amqp.Table{"x-max-length-bytes": 5}, func(q string) { c.put(q, "11", "22", "33") }, "maxlen", "11", []string{"22", "33"}},
			"none":   {amqp.Table{"x-max-length": 0}, func(q string) { c.put(q, "11") }, "maxlen", "11", nil},
			"refuse": {amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish-dlx"}, func(q string) { c.put(q, "1", "2") }, "maxlen", "2", []string{"1"}},
			"zero":   {amqp.Table{"x-message-ttl": 0}, func(q string) { c.put(q, "1") }, "expired", "1", nil},
			"own":    {amqp.Table{}, func(q string) { c.send("", q, amqp.Publishing{Body: []byte("1"), Expiration: "0"}) }, "expired", "1", nil},
			"limit": {amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 1}, func(q string) {
				c.put(q, "1")
				for _, count := range []any{nil, int64(1)} {
					d := c.get(q)
					if r.must(d.Reject(true)); d.Headers["x-delivery-count"] != count {
						r.Errorf("the headers are %v", d.Headers)
					}
				}
			}, "delivery_limit", "1", nil},
		} {
			c.declare(queue, routedTo("dead", test.args))
			test.kill(queue)
			settle()
			if d := c.get("dead"); string(d.Body) != test.body || d.Headers["x-first-death-reason"] != test.reason {
				r.Errorf("%s: %q died as %v", queue, d.Body, story(d))
			}
			c.wantQueue(queue, test.left...)
			c.wantQueue("dead")
		}
	})
}

func TestWhatAConsumerTakesIsSpared(t *testing.T) {
	run(t, func(r *rig) {
		c := r.channel()
		c.declare("zero", amqp.Table{"x-message-ttl": 0, "x-max-length": 1})
		deliveries := c.consume("zero", "", nil)
		c.put("zero", "1", "2")
		c.send("", "zero", amqp.Publishing{Body: []byte("3"), Expiration: "0"})
		held := r.want(deliveries, "1", "2", "3")
		time.Sleep(time.Minute)
		r.must(held[2].Nack(true, true))
		r.want(deliveries)
	})
}

func TestACircleWithNoRejectionEnds(t *testing.T) {
	run(t, func(r *rig) {
		c := r.channel()
		c.declare("a", routedTo("b", amqp.Table{"x-message-ttl": 10}))
		c.declare("b", routedTo("a", amqp.Table{"x-message-ttl": 10}))
		c.put("a", "1")
		time.Sleep(time.Second)
		for _, name := range []string{"a", "b"} {
			if info, err := r.mq.Topic(r.Context(), name); err != nil || info.Published != 1 || info.Messages+info.Subscriptions[0].Dead != 0 {
				r.Errorf("got %+v, %v", info, err)
			}
		}
	})
}

func TestACircleIsLoggedOnceAMinute(t *testing.T) {
	var log logtest.Buffer
	runWith(t, server.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}, func(r *rig) {
		c := r.channel()
		c.declare("q", routedTo("q", amqp.Table{"x-message-ttl": 10}))
		for want := 1; want <= 2; want++ {
			c.put("q", "1", "2")
			if time.Sleep(2 * time.Minute); strings.Count(log.String(), "circle") != want {
				r.Errorf("want %d warnings in %s", want, log.String())
			}
		}
	})
}

func TestDeadLettersOutliveTheirVirtualHost(t *testing.T) {
	runWith(t, server.Config{VirtualHosts: []string{"shop"}}, func(r *rig) {
		c := r.channelAs(amqp.Config{Vhost: "shop"}, "guest")
		c.declare("work", nil)
		c.declare("wait", routedTo("work", amqp.Table{"x-message-ttl": 600_000}))
		c.put("wait", "job")
		c.declare("keyless", amqp.Table{"x-message-ttl": 630_000, "x-dead-letter-exchange": ""})
		r.must(c.QueueBind("keyless", "", "amq.fanout", false, nil))
		c.send("amq.fanout", "work", text("by its own key"))
		r.channel().declare("work", nil)
		settle()
		r.cfg.VirtualHosts = nil
		r.crash()
		time.Sleep(11 * time.Minute)
		r.channel().wantQueue("shop/work", "job", "by its own key")
		r.channel().wantQueue("work")
	})
}

func TestRulesTouchOnlyTheDefaultSubscription(t *testing.T) {
	run(t, func(r *rig) {
		r.must(r.mq.SetTopic(r.Context(), "q", weir.TopicConfig{Subscriptions: []string{"audit"}}))
		c := r.channel()
		c.declare("q", amqp.Table{"x-message-ttl": 1000, "x-max-length": 2})
		c.put("q", "1", "2", "3", "4")
		if d := c.get("q"); string(d.Body) != "3" || d.Reject(false) != nil {
			r.Errorf("got %q", d.Body)
		}
		time.Sleep(time.Minute)
		c.wantQueue("q")
		info, err := r.mq.Topic(r.Context(), "q")
		if r.must(err); info.Subscriptions[1].Dead != 0 {
			r.Errorf("got %+v", info.Subscriptions[1])
		}
		_, err = c.QueueDelete("q", false, false, false)
		r.must(err)
		if got, err := r.mq.Receive(r.Context(), "q", "audit", 9); len(got) != 4 {
			r.Errorf("got %d, %v", len(got), err)
		}
		r.must(errOf(c.QueueDeclare("q", false, true, false, false, nil)))
		c.wantQueue("q")
	})
}

func TestABacklogIsRoutedOnceAndInOrder(t *testing.T) {
	run(t, func(r *rig) {
		c := r.channel()
		c.declare("dead", nil)
		c.declare("q", routedTo("dead", amqp.Table{"x-message-ttl": 1000}))
		var bodies []string
		for i := range 2500 {
			bodies = append(bodies, fmt.Sprint(i))
		}
		c.put("q", bodies...)
		settle()
		r.crash()
		c = r.channel()
		for _, d := range r.want(c.consume("dead", "", nil), bodies...) {
			r.must(d.Ack(false))
		}
		r.must(c.Close())
		r.channel().wantQueue("dead")
	})
}

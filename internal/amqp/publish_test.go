package amqp_test

import (
	"bytes"
	"reflect"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/amqp/frame"
	"github.com/weirmq/weir/server"
)

func TestEveryPropertyComesBack(t *testing.T) {
	run(t, func(r *rig) {
		c := r.channel()
		c.bound("q", "amq.direct", "k", nil)
		sent := amqp.Publishing{
			ContentType: "a/b", ContentEncoding: "gzip", DeliveryMode: 1, Priority: 200, CorrelationId: "c", ReplyTo: "r", Expiration: "60000",
			MessageId: "m", Timestamp: time.Unix(99, 0), Type: "t", UserId: "guest", AppId: "a", Body: bytes.Repeat([]byte("body"), 100_000),
			Headers: amqp.Table{
				"bool": true, "byte": byte(200), "int8": int8(-1), "int16": int16(-2), "int32": int32(-3), "int64": int64(-4), "float": float32(1.5),
				"double": 2.5, "decimal": amqp.Decimal{Scale: 2, Value: -5}, "text": "\xff", "bytes": []byte{0}, "time": time.Unix(7, 0), "void": nil,
				"array": []any{"a", int32(1)}, "table": amqp.Table{"in": amqp.Table{}},
			},
		}
		c.send("amq.direct", "k", sent)
		c.send("", "q", amqp.Publishing{})
		small := r.channelAs(amqp.Config{FrameSize: 4096}, "guest")
		for _, want := range []amqp.Publishing{sent, {Body: []byte{}}} {
			d := small.get("q")
			got := amqp.Publishing{
				Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode, Priority: d.Priority,
				CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId, Timestamp: d.Timestamp,
				Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: append([]byte{}, d.Body...),
			}
			if !reflect.DeepEqual(got, want) || d.Redelivered || (d.Exchange == "amq.direct") != (d.RoutingKey == "k") {
				r.Errorf("got %.300v from %q by %q", got, d.Exchange, d.RoutingKey)
			}
		}
	})
}

func TestOtherClientsExchangeMessages(t *testing.T) {
	run(t, func(r *rig) {
		_, err := r.mq.Publish(r.Context(), "orders", weir.Message{Body: []byte("go"), Priority: 3, Headers: map[string]string{"a": "1", "content-type": "x/y"}})
		r.must(err)
		c := r.channel()
		d := c.get("orders")
		if string(d.Body) != "go" || d.RoutingKey != "orders" || d.Priority != 3 || d.ContentType != "x/y" || !reflect.DeepEqual(d.Headers, amqp.Table{"a": "1"}) {
			r.Errorf("got %+v", d)
		}
		r.must(d.Ack(false))
		c.send("", "orders", amqp.Publishing{Body: []byte("amqp"), CorrelationId: "7", Headers: amqp.Table{"n": int32(5), "list": []any{}}})
		got, err := r.mq.Receive(r.Context(), "orders", "default", 1)
		r.must(err)
		if m := got[0]; string(m.Body) != "amqp" || !reflect.DeepEqual(m.Headers, map[string]string{"n": "5", "correlation-id": "7"}) {
			r.Errorf("got %q with %v", m.Body, m.Headers)
		}
	})
}

func TestRouting(t *testing.T) {
	run(t, func(r *rig) {
		c := r.channel()
		c.exchange("rest", "fanout", nil)
		c.exchange("in", "topic", amqp.Table{"alternate-exchange": "rest"})
		c.bound("star", "in", "a.*", nil)
		c.bound("twice", "in", "a.#", nil)
		c.bound("twice", "in", "#.b", nil)
		c.bound("rest", "rest", "", nil)
		c.bound("all", "amq.headers", "", amqp.Table{"x": int8(1), "y": nil, "x-ignored": "?"})
		c.bound("any", "amq.headers", "", amqp.Table{"x-match": "any", "x": int64(1), "z": "z"})
		r.must(c.ExchangeBind("amq.headers", "h", "in", false, nil))
		r.must(c.ExchangeBind("in", "", "amq.headers", false, nil)) // A circle.
		for _, key := range []string{"a", "a.b", "c"} {
			c.send("in", key, text(key))
		}
		c.send("in", "h", amqp.Publishing{Body: []byte("xy"), Headers: amqp.Table{"x": int32(1), "y": "?"}})
		c.send("in", "h", amqp.Publishing{Body: []byte("z"), Headers: amqp.Table{"z": "z"}})
		c.send("in", "c", amqp.Publishing{Body: []byte("copy"), Headers: amqp.Table{"BCC": []any{"a.c"}}})
		c.wantQueue("twice", "a", "a.b", "copy")
		c.wantQueue("rest", "c")
		c.wantQueue("all", "xy")
		c.wantQueue("any", "xy", "z")
		c.get("star")
		if d := c.get("star"); len(d.Headers) > 0 {
			r.Errorf("the headers are %v", d.Headers)
		}
		r.must(c.QueueUnbind("twice", "a.#", "in", nil))
		c.send("in", "a", text("again"))
		c.wantQueue("rest", "again")
	})
}

func TestConfirmsAndReturns(t *testing.T) {
	run(t, func(r *rig) {
		c := r.channel()
		c.bound("one", "amq.fanout", "", nil)
		c.declare("short", amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
		r.must(c.QueueBind("short", "", "amq.fanout", false, nil))
		c.put("one", "before")
		r.must(c.Confirm(false))
		confirms, returns := c.NotifyPublish(make(chan amqp.Confirmation, 9)), c.NotifyReturn(make(chan amqp.Return, 9))
		r.must(c.Publish("", "nowhere", true, false, text("lost")))
		c.send("amq.fanout", "", text("1"))
		c.send("amq.fanout", "", text("2"))
		c.put("one", "3")
		for i, want := range []bool{true, true, false, true} {
			if got := <-confirms; got.Ack != want || got.DeliveryTag != uint64(i+1) || len(returns) != 1 {
				r.Errorf("got %+v with %d returns", got, len(returns))
			}
		}
		if back := <-returns; back.ReplyCode != amqp.NoRoute || string(back.Body) != "lost" || c.exists("nowhere") {
			r.Errorf("got %+v", back)
		}
		r.crash()
		r.channel().wantQueue("one", "before", "1", "2", "3")
		r.channel().wantQueue("short", "1")
	})
}

func TestAFullTopicBlocksItsPublisher(t *testing.T) {
	run(t, func(r *rig) {
		r.must(r.mq.SetTopic(r.Context(), "q", weir.TopicConfig{MaxMessages: 2, NoThrottle: true}))
		c := r.channel()
		news := c.conn.NotifyBlocked(make(chan amqp.Blocking, 9))
		r.must(c.Confirm(false))
		confirms := c.NotifyPublish(make(chan amqp.Confirmation, 9))
		c.put("q", "1", "2", "3")
		if settle(); len(confirms) != 2 || !(<-news).Active {
			r.Errorf("%d were confirmed", len(confirms))
		}
		r.must(c.get("q").Ack(false))
		if settle(); len(confirms) != 3 || (<-news).Active {
			r.Errorf("%d were confirmed", len(confirms))
		}
	})
}

func TestTransactions(t *testing.T) {
	run(t, func(r *rig) {
		c := r.channel()
		c.declare("in", nil)
		c.declare("out", nil)
		c.put("in", "1", "2")
		r.must(c.Tx())
		first := c.get("in")
		for _, end := range []func() error{c.TxRollback, c.TxCommit} {
			r.must(first.Ack(false))
			c.put("out", "from 1")
			r.channel().wantQueue("out")
			r.must(end())
		}
		r.must(c.get("in").Ack(false))
		c.put("out", "from 2")
		r.crash()
		r.channel().wantQueue("in", "2")
		r.channel().wantQueue("out", "from 1")
	})
}

func TestAnOpenTransactionIsBounded(t *testing.T) {
	runWith(t, server.Config{Limits: server.Limits{MemoryBytes: 1 << 20}}, func(r *rig) {
		for _, tooMuch := range []bool{true, false} {
			c := r.channel()
			c.declare("q", nil)
			r.must(c.Tx())
			if c.put("q", string(make([]byte, 50<<10))); tooMuch {
				_ = c.Publish("", "q", false, false, text(string(make([]byte, 50<<10))))
				c.wantClosed(amqp.PreconditionFailed)
			} else {
				r.must(c.TxCommit())
			}
		}
	})
}

func TestOpenTransactionsLeaveRoomForOthers(t *testing.T) {
	runWith(t, server.Config{Limits: server.Limits{MemoryBytes: 1 << 20}}, func(r *rig) {
		r.fillQ()
		for i, size := range []int{60 << 10, 30 << 10, 30 << 10} {
			c := r.channel()
			r.must(c.Tx())
			if c.put("q", string(make([]byte, size))); i == 2 {
				c.wantClosed(amqp.PreconditionFailed)
			}
			settle()
		}
		c, taker := r.channel(), r.channel()
		c.put("q", string(make([]byte, 20<<10)))
		settle()
		r.must(taker.get("q").Ack(false))
		settle()
		taker.get("q")
	})
}

func TestACommitThatWaitsIsWithdrawnWithItsConnection(t *testing.T) {
	run(t, func(r *rig) {
		r.fillQ()
		c := r.channel()
		c.declare("in", nil)
		c.put("in", "1")
		settle()
		get := frames(func(w *frame.Writer) {
			w.Method(1, frame.BasicGet).Short(0).ShortString("in").Octet(0).End()
			w.Method(1, frame.TxSelect).End()
			w.Method(1, frame.BasicAck).LongLong(1).Octet(0).End()
		})
		r.converse(time.Second, greeting(4), get, commitOfOne())
		time.Sleep(time.Minute)
		c.wantQueue("in", "1")
		r.must(c.get("q").Ack(false))
		settle()
		c.wantQueue("q")
	})
}

func TestACommitWithAnAckThatCameTooLateStoresNothing(t *testing.T) {
	runOnEach(t, func(r *rig, c channel) {
		c.declare("out", nil)
		for queue, lose := range map[string]func(string){
			"taken":    func(q string) { r.channel().get(q) },
			"finished": func(q string) { r.must(r.channel().get(q).Ack(false)) },
			"ready":    func(string) {},
		} {
			tx := c.another()
			tx.declare(queue, nil)
			tx.declare("other", nil)
			tx.put(queue, "1")
			tx.put("other", "kept")
			r.must(tx.Tx())
			r.must(tx.get("other").Ack(false))
			r.must(tx.get(queue).Ack(false))
			tx.put("out", "result")
			r.must(errOf(r.mq.Seek(r.Context(), queue, "default", weir.FromOldest())))
			lose(queue)
			if settle(); codeOf(tx.TxCommit()) != amqp.PreconditionFailed {
				r.Errorf("%s: the commit did not fail", queue)
			}
			c.wantQueue("out")
			c.wantQueue("other", "kept")
		}
	})
}

func TestACommitMayAckFromADeletedQueue(t *testing.T) {
	run(t, func(r *rig) {
		c := r.channel()
		c.declare("q", nil)
		c.put("q", "1")
		r.must(c.Tx())
		r.must(c.get("q").Ack(false))
		c.declare("out", nil)
		c.put("out", "result")
		r.must(r.mq.DeleteTopic(r.Context(), "q"))
		r.must(c.TxCommit())
		c.wantQueue("out", "result")
	})
}

func TestPrioritiesAreEachQueuesOwn(t *testing.T) {
	run(t, func(r *rig) {
		c := r.channel()
		wants := map[int][]string{0: {"a", "b", "c", "d"}, 2: {"c", "d", "b", "a"}, 255: {"d", "c", "b", "a"}}
		for most := range wants {
			name := string(rune('A' + most%26))
			c.declare(name, amqp.Table{"x-max-priority": most})
			r.must(c.QueueBind(name, "", "amq.fanout", false, nil))
		}
		for i, priority := range []uint8{0, 1, 100, 255} {
			c.send("amq.fanout", "", amqp.Publishing{Body: []byte{byte('a' + i)}, Priority: priority})
		}
		for most, want := range wants {
			c.wantQueue(string(rune('A'+most%26)), want...)
		}
	})
}

func TestDelayedExchange(t *testing.T) {
	run(t, func(r *rig) {
		c := r.channel()
		c.exchange("later", "x-delayed-message", amqp.Table{"x-delayed-type": "direct"})
		c.bound("q", "later", "", nil)
		c.send("later", "", amqp.Publishing{Body: []byte("late"), Headers: amqp.Table{"x-delay": 5000}})
		c.send("later", "", text("now"))
		time.Sleep(4900 * time.Millisecond)
		c.wantQueue("q", "now")
		time.Sleep(200 * time.Millisecond)
		c.wantQueue("q", "late")
	})
}

func TestAnyExchangeOnTheWayMayDelay(t *testing.T) {
	run(t, func(r *rig) {
		c := r.channel()
		c.exchange("later", "x-delayed-message", amqp.Table{"x-delayed-type": "fanout"})
		c.exchange("falls", "direct", amqp.Table{"alternate-exchange": "later"})
		c.exchange("behind", "fanout", nil)
		r.must(c.ExchangeBind("later", "", "amq.fanout", false, nil))
		r.must(c.ExchangeBind("behind", "", "later", false, nil))
		c.bound("prompt", "amq.fanout", "", nil)
		c.bound("both", "amq.fanout", "", nil)
		c.bound("both", "later", "", nil)
		c.bound("late", "behind", "", nil)
		c.declare("capped", amqp.Table{"x-max-length": 9, "x-overflow": "reject-publish"})
		r.must(c.QueueBind("capped", "", "later", false, nil))
		for _, exchange := range []string{"amq.fanout", "falls"} {
			c.send(exchange, "", amqp.Publishing{Body: []byte(exchange), Headers: amqp.Table{"x-delay": 5000}})
			settle()
		}
		time.Sleep(4900 * time.Millisecond)
		c.wantQueue("prompt", "amq.fanout")
		c.wantQueue("both", "amq.fanout")
		c.wantQueue("late")
		c.wantQueue("capped")
		time.Sleep(200 * time.Millisecond)
		c.wantQueue("prompt")
		c.wantQueue("both", "falls")
		c.wantQueue("late", "amq.fanout", "falls")
		c.wantQueue("capped", "amq.fanout", "falls")
	})
}

func TestDirectReplies(t *testing.T) {
	run(t, func(r *rig) {
		caller, service := r.channel(), r.channel()
		service.declare("rpc", nil)
		replies, err := caller.Consume("amq.rabbitmq.reply-to", "r", true, false, false, false, nil)
		r.must(err)
		caller.send("", "rpc", amqp.Publishing{ReplyTo: "amq.rabbitmq.reply-to"})
		settle()
		to := service.get("rpc").ReplyTo
		service.put(to, "answer")
		if r.want(replies, "answer"); !service.exists(to) || !service.exists("amq.rabbitmq.reply-to") {
			r.Error("the reply queue cannot be declared")
		}
		r.must(caller.Cancel("r", false))
		service.put(to, "too late")
		settle()
		topics, err := r.mq.Topics(r.Context())
		r.must(err)
		if service.exists(to) || slices.ContainsFunc(topics, func(t weir.TopicInfo) bool { return t.Name != "rpc" }) {
			r.Errorf("the topics are %v", topics)
		}
	})
}

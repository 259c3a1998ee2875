package amqp_test

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/faultnet"
	"github.com/weirmq/weir/internal/uplink"
	"github.com/weirmq/weir/server"
)

// peers are the other AMQP servers of a rig's broker, and the port that they reach it on.
type peers struct {
	all      []*peer
	net      faultnet.Memory
	listener *server.Listener
}

// peer is a server whose broker is across a link that can fail.
type peer struct {
	*rig
	link *faultnet.Proxy
	down atomic.Bool
	lag  atomic.Int64 // Before each write of the broker's is read.
}

// slowConn is the broker's end of a peer's link.
type slowConn struct {
	net.Conn
	lag *atomic.Int64
}

func (c slowConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	time.Sleep(time.Duration(c.lag.Load()))
	return n, err
}

func (r *rig) listenForPeers() {
	var err error
	r.peers.listener, err = server.Serve(r.peers.net.Listen(), nil, r.srv, r.cfg)
	r.must(err)
}

func (r *rig) tryPeer(name string) (*peer, error) {
	if r.peers == nil {
		r.peers = &peers{}
		r.listenForPeers()
	}
	var between faultnet.Memory
	p := &peer{rig: &rig{T: r.T, cfg: r.cfg}}
	p.link = faultnet.NewProxy(between.Listen(), func(ctx context.Context) (net.Conn, error) {
		if p.down.Load() {
			return nil, net.ErrClosed
		}
		c, err := r.peers.net.Dial(ctx, "", "")
		return slowConn{c, &p.lag}, err
	})
	b, err := uplink.Dial(r.Context(), uplink.Config{URL: faultnet.URL, Logger: r.cfg.Logger, Dial: between.Dial})
	r.must(err)
	p.cfg.Node, p.cfg.NoPush, p.mq = name, true, bridge.NewClient(b, weir.Logger(r.cfg.Logger))
	p.srv, err = server.New(p.mq, p.cfg)
	r.must(err)
	r.peers.all = append(r.peers.all, p)
	return p, p.srv.ServeAMQP(r.Context(), p.net.Listen(), nil)
}

func (r *rig) peer(name string) *peer {
	p, err := r.tryPeer(name)
	r.must(err)
	return p
}

// isolate is, to the broker, the death of the peer.
func (p *peer) isolate() {
	p.down.Store(true)
	p.link.Cut()
}

func (r *rig) stopPeers() {
	if r.peers == nil {
		return
	}
	r.mendLinks()
	time.Sleep(10 * time.Second) // A client that closes while its server does would wait for a lock, and stop the clock.
	for _, p := range r.peers.all {
		p.stop()
		p.link.Close()
	}
	r.must(errors.Join(r.srv.Shutdown(context.Background()), r.peers.listener.Shutdown(context.Background())))
}

// failOver is, to the peers, a new leader: their links break, and a new term begins with no leases.
func (r *rig) failOver() {
	settle()
	left := r.fs.Clone()
	for _, p := range r.peers.all {
		p.isolate()
	}
	now, cancel := context.WithCancel(r.Context())
	cancel()
	_, _ = r.srv.Shutdown(now), r.peers.listener.Shutdown(now) // They are cut off.
	r.must(r.mq.Close())
	r.fs = left
	r.start()
	r.listenForPeers()
}

func (r *rig) mendLinks() {
	for _, p := range r.peers.all {
		p.down.Store(false)
	}
}

// runOnEach runs a test with a channel of the broker's own server, and with one of a peer.
func runOnEach(t *testing.T, test func(*rig, channel)) {
	t.Run("local", func(t *testing.T) { run(t, func(r *rig) { test(r, r.channel()) }) })
	t.Run("remote", func(t *testing.T) { run(t, func(r *rig) { test(r, r.peer("b").channel()) }) })
}

// confirm publishes, and waits for the ack.
func (c channel) confirm(exchange, key, body string) {
	c.r.Helper()
	c.r.must(c.Confirm(false))
	answer, err := c.PublishWithDeferredConfirm(exchange, key, false, false, text(body))
	if c.r.must(err); !answer.Wait() {
		c.r.Fatalf("%q got no ack", body)
	}
}

func TestAFrontOfARemoteBroker(t *testing.T) {
	run(t, func(r *rig) {
		near, c := r.channel(), r.peer("b").channel()
		c.declare("q", nil)
		deliveries := c.consume("q", "tag", nil)
		c.put("q", "1")
		first := r.want(deliveries, "1")[0]
		r.must(first.Reject(true))
		again := r.want(deliveries, "1")[0]
		r.must(c.Cancel("tag", false))
		near.put("q", "2")
		time.Sleep(time.Minute)
		if q, err := near.QueueDeclarePassive("q", true, false, false, false, nil); q.Messages != 1 || q.Consumers != 0 || first.Redelivered || !again.Redelivered {
			r.Errorf("got %+v, %v, and %+v", q, err, again)
		}
	})
}

func TestAGetOverASlowLinkIsNeverWronglyEmpty(t *testing.T) {
	run(t, func(r *rig) {
		b := r.peer("b")
		c := b.channel()
		c.declare("q", nil)
		for _, lag := range []time.Duration{0, 20 * time.Millisecond, 200 * time.Millisecond} {
			b.lag.Store(int64(lag))
			c.put("q", "1", "2", "3")
			if d, ok, err := c.Get("q", true); !ok || d.MessageCount != 2 {
				r.Fatalf("with a lag of %v: got %+v, %v, %v", lag, d, ok, err)
			}
			c.wantQueue("q", "2", "3")
		}
	})
}

func TestAnExclusiveConsumerIsRefusedInTime(t *testing.T) {
	run(t, func(r *rig) {
		b := r.peer("b")
		b.lag.Store(int64(time.Millisecond))
		near, far := r.channel(), b.channel()
		near.declare("q", nil)
		near.put("q", "held")
		exclusive := func(c channel) error { return errOf(c.Consume("q", "tag", false, true, false, false, nil)) }
		for range 2 {
			r.must(exclusive(far))
			if err := exclusive(near.another()); codeOf(err) != amqp.AccessRefused {
				r.Fatalf("got %v", err)
			}
			r.must(far.Cancel("tag", false))
			r.must(exclusive(near))
			if err := exclusive(far.another()); codeOf(err) != amqp.AccessRefused {
				r.Fatalf("got %v", err)
			}
			r.must(near.Cancel("tag", false))
		}
	})
}

func TestABindingHoldsOnEveryNodeOnceConfirmed(t *testing.T) {
	for name, upset := range map[string]func(*rig, *peer){
		"slow":        func(_ *rig, b *peer) { b.lag.Store(int64(200 * time.Millisecond)) },
		"cut off":     func(_ *rig, b *peer) { b.isolate() },
		"failed over": func(r *rig, _ *peer) { r.failOver() },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				b := r.peer("b")
				far := b.channel()
				far.bound("first", "amq.fanout", "", nil)
				far.confirm("amq.fanout", "", "before")
				upset(r, b)
				near := r.channel()
				near.bound("second", "amq.fanout", "", nil)
				time.AfterFunc(time.Second, r.mendLinks)
				far.confirm("amq.fanout", "", "bound")
				r.must(near.QueueUnbind("second", "", "amq.fanout", nil))
				far.confirm("amq.fanout", "", "unbound")
				near.wantQueue("first", "before", "bound", "unbound")
				near.wantQueue("second", "bound")
			})
		})
	}
}

func TestAChangeWaitsOnlyForNodesThatMayLackIt(t *testing.T) {
	run(t, func(r *rig) {
		b, _ := r.peer("b"), r.peer("c")
		b.stop()
		began := time.Now()
		if r.channel().bound("q", "amq.fanout", "", nil); time.Since(began) > 0 {
			r.Errorf("it waited %v", time.Since(began))
		}
	})
}

func TestShortLivedQueuesAcrossNodes(t *testing.T) {
	run(t, func(r *rig) {
		b := r.peer("b")
		near, far := r.channel(), b.channel()
		r.must(errOf(far.QueueDeclare("own", false, false, true, false, nil)))
		if _, _, err := near.another().Get("own", true); codeOf(err) != amqp.ResourceLocked {
			r.Errorf("got %v", err)
		}

		r.must(errOf(near.QueueDeclare("auto", false, true, false, false, nil)))
		near.put("auto", "held")
		far.consume("auto", "tag", nil)
		near.consume("auto", "tag", nil)
		if r.must(near.Cancel("tag", false)); !near.exists("auto") {
			r.Error("the auto-delete queue went before its last consumer")
		}
		if r.must(far.Cancel("tag", false)); near.exists("auto") {
			r.Error("the auto-delete queue outlived its last consumer")
		}

		for _, c := range []channel{near, far, far, near, near, far} {
			c.declare("expires", amqp.Table{"x-expires": 10_000})
			c.put("expires", "kept")
			time.Sleep(9 * time.Second)
			if q, err := r.mq.Stats(r.Context(), "expires", "default"); err != nil {
				r.Fatalf("got %+v, %v", q, err)
			}
		}
		if time.Sleep(1100 * time.Millisecond); near.exists("expires") {
			r.Error("the queue did not expire")
		}

		if r.must(far.conn.Close()); near.exists("own") {
			r.Error("the exclusive queue outlived its connection")
		}
	})
}

func TestDirectRepliesAcrossNodes(t *testing.T) {
	run(t, func(r *rig) {
		caller, worker := r.peer("b").channel(), r.peer("c").channel()
		worker.declare("calls", nil)
		replies, err := caller.Consume("amq.rabbitmq.reply-to", "", true, false, false, false, nil)
		r.must(err)
		caller.send("", "calls", amqp.Publishing{ReplyTo: "amq.rabbitmq.reply-to"})
		settle()
		worker.put(worker.get("calls").ReplyTo, "answer")
		r.want(replies, "answer")
	})
}

func TestEachDeadLetterMovesOnceAmongNodes(t *testing.T) {
	run(t, func(r *rig) {
		b, c := r.peer("b"), r.peer("c").channel()
		b.lag.Store(int64(time.Millisecond))
		c.declare("dead", nil)
		c.declare("q", routedTo("dead", amqp.Table{"x-message-ttl": 100}))
		var want []string
		for i := range 30 {
			want = append(want, string(rune('A'+i)))
			c.put("q", want[i])
			if time.Sleep(7 * time.Millisecond); i%10 == 9 {
				b.link.Cut()
			}
		}
		time.Sleep(time.Second)
		c.wantQueue("dead", want...)
	})
}

// transients gives a node one of each thing that is not durable.
func (c channel) transients(prefix string) {
	c.r.must(errOf(c.QueueDeclare(prefix+"-plain", false, false, false, false, nil)))
	c.r.must(errOf(c.QueueDeclare(prefix+"-own", false, false, true, false, nil)))
	c.r.must(c.ExchangeDeclare(prefix, "fanout", false, false, false, false, nil))
}

func (c channel) wantTransients(prefix string, want bool) {
	c.r.Helper()
	if plain, own := c.exists(prefix+"-plain"), c.exists(prefix+"-own"); plain != want || own != want {
		c.r.Errorf("of %s, the plain queue exists: %v; the exclusive one: %v", prefix, plain, own)
	}
}

func TestANodeTakesOnlyItsOwnTransientQueuesWithIt(t *testing.T) {
	for name, end := range map[string]func(*rig, *peer){
		"stops":    func(_ *rig, b *peer) { b.stop() },
		"restarts": func(r *rig, b *peer) { b.isolate(); r.peer("b") },
		"is gone":  func(_ *rig, b *peer) { b.isolate(); time.Sleep(32 * time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				near := r.channel()
				near.transients("a")
				b := r.peer("b")
				far := b.channel()
				far.transients("b")
				far.declare("durable", nil)
				r.must(near.QueueBind("a-own", "", "b", false, nil))
				r.must(errOf(near.QueueDeclare("unused", false, true, false, false, nil)))
				r.must(errOf(near.QueueDeclare("deserted", false, true, false, false, nil)))
				far.consume("deserted", "", nil)
				time.Sleep(time.Minute)
				near.wantTransients("b", true)

				end(r, b)
				settle()
				near.wantTransients("a", true)
				near.wantTransients("b", false)
				if !near.exists("durable") || !near.exists("unused") || near.exists("deserted") {
					r.Error("the wrong queues were deleted")
				}
				near.send("b", "", text("still bound"))
				near.wantQueue("a-own", "still bound")
			})
		})
	}
}

func TestANameInUseIsRefused(t *testing.T) {
	run(t, func(r *rig) {
		c := r.channel()
		c.transients("a")
		if _, err := r.tryPeer(""); !errors.Is(err, weir.ErrLocked) {
			r.Errorf("got %v", err)
		}
		time.Sleep(time.Minute)
		c.wantTransients("a", true)
	})
}

func TestANodeThatIsCutOffClosesItsConnectionsAndComesBack(t *testing.T) {
	for _, outage := range []time.Duration{20 * time.Second, 2 * time.Minute} {
		t.Run(outage.String(), func(t *testing.T) {
			run(t, func(r *rig) {
				b := r.peer("b")
				idle, publisher, consumer := b.channel(), b.channel(), b.channel()
				idle.transients("b")
				idle.declare("q", nil)
				consumer.consume("q", "", nil)
				r.must(publisher.Confirm(false))
				b.isolate()
				answer, err := publisher.PublishWithDeferredConfirm("", "q", false, false, text("1"))
				r.must(err)
				time.Sleep(14 * time.Second)
				for _, c := range []channel{idle, publisher, consumer} {
					c.wantClosed(amqp.ConnectionForced)
				}
				if _, err := b.login(amqp.Config{}, "guest"); err == nil || answer.Wait() {
					r.Error("it took a connection, or confirmed a publish")
				}

				time.Sleep(outage - 14*time.Second)
				r.mendLinks()
				time.Sleep(5 * time.Second)
				c := b.channel()
				if own, plain := c.exists("b-own"), c.exists("b-plain"); own || plain != (outage < 30*time.Second) {
					r.Errorf("the exclusive queue exists: %v; the plain one: %v", own, plain)
				}
				c.transients("b")
				time.Sleep(time.Minute)
				c.wantTransients("b", true)
			})
		})
	}
}

func TestAFailoverGivesARightAnswerOrAClose(t *testing.T) {
	run(t, func(r *rig) {
		b := r.peer("b")
		holder, waiter, getter, publisher := b.channel(), b.channel(), b.channel(), b.channel()
		publisher.transients("b")
		for _, queue := range []string{"held", "empty", "got", "out"} {
			publisher.declare(queue, amqp.Table{"x-expires": 20_000})
		}
		publisher.confirm("", "held", "1")
		publisher.confirm("", "got", "2")
		r.want(holder.consume("held", "", nil), "1")
		waiting := waiter.consume("empty", "", nil)
		r.must(getter.Tx())
		r.must(getter.get("got").Ack(false))
		getter.put("out", "result")

		r.failOver()
		time.AfterFunc(2*time.Second, r.mendLinks)
		publisher.confirm("", "empty", "3")
		holder.wantClosed(amqp.ConnectionForced)
		r.want(waiting, "3")
		if d := publisher.get("held"); !d.Redelivered {
			r.Error("what was held does not say that it is redelivered")
		}
		publisher.wantQueue("got", "2")
		if err := getter.TxCommit(); codeOf(err) != amqp.PreconditionFailed {
			r.Errorf("a commit for what another has finished: got %v", err)
		}
		publisher.wantQueue("out")
		time.Sleep(time.Minute)
		publisher.wantTransients("b", true)
	})
}

func TestWhatALostNodeHeldIsRedelivered(t *testing.T) {
	run(t, func(r *rig) {
		near, b := r.channel(), r.peer("b")
		near.declare("q", nil)
		near.put("q", "1")
		r.want(b.channel().consume("q", "", nil), "1")
		b.isolate()
		settle()
		near.put("q", "2")
		if first, second := near.get("q"), near.get("q"); !first.Redelivered || second.Redelivered {
			r.Errorf("got %+v and %+v", first, second)
		}
	})
}

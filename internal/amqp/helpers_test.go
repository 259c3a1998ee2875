package amqp_test

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/faultnet"
	"github.com/weirmq/weir/server"
)

// rig is a broker and its server, on a disk and a network in memory, and on virtual time.
type rig struct {
	*testing.T
	cfg   server.Config
	fs    *disk.Mem
	mq    *weir.Client
	srv   *server.Server
	net   faultnet.Memory
	conns []*amqp.Connection
	peers *peers       // Nil until there is one.
	skew  atomic.Int64 // How far the broker's wall clock is ahead.
}

func run(t *testing.T, test func(*rig)) { runWith(t, server.Config{}, test) }

func runWith(t *testing.T, cfg server.Config, test func(*rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, cfg)
		defer r.stop()
		defer r.stopPeers()
		test(r)
	})
}

func newRig(t *testing.T, cfg server.Config) *rig {
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	r := &rig{T: t, cfg: cfg, fs: disk.NewMem(256 << 20)}
	r.start()
	return r
}

func (r *rig) must(err error) {
	if r.Helper(); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) start() {
	now := func() time.Time { return time.Now().Round(0).Add(time.Duration(r.skew.Load())) }
	b, err := broker.Open(broker.Options{Now: now, FS: r.fs, Dir: "data", Logger: r.cfg.Logger})
	r.must(err)
	r.mq = bridge.NewClient(b, weir.Logger(r.cfg.Logger))
	r.srv, err = server.New(r.mq, r.cfg)
	r.must(err)
	r.must(r.srv.ServeAMQP(r.Context(), r.net.Listen(), nil))
}

func (r *rig) stop() {
	for _, c := range r.conns {
		_ = c.Close() // It may be closed already.
	}
	r.must(errors.Join(r.srv.Shutdown(context.Background()), r.mq.Close()))
	time.Sleep(time.Minute) // For the client's own goroutines.
}

// crash goes on from the disk as it is now.
func (r *rig) crash() {
	synctest.Wait()
	left := r.fs.Clone()
	r.stop()
	r.fs = left
	r.start()
}

func (r *rig) socket() net.Conn {
	c, err := r.net.Dial(r.Context(), "", "")
	r.must(err)
	return c
}

func (r *rig) login(cfg amqp.Config, password string) (*amqp.Connection, error) {
	if cfg.Vhost == "" {
		cfg.Vhost = "/"
	}
	if cfg.SASL == nil {
		cfg.SASL = []amqp.Authentication{&amqp.PlainAuth{Username: "guest", Password: password}}
	}
	c, err := amqp.Open(r.socket(), cfg)
	r.conns = append(r.conns, c)
	return c, err
}

// fillQ makes q a topic that is at its cap, of one message.
func (r *rig) fillQ() {
	r.must(r.mq.SetTopic(r.Context(), "q", weir.TopicConfig{MaxMessages: 1, NoThrottle: true}))
	r.channel().put("q", "filler")
	settle()
}

// channel is one on a connection of its own, whose calls end the test if they fail.
type channel struct {
	*amqp.Channel
	r      *rig
	conn   *amqp.Connection
	closed chan *amqp.Error
}

func (r *rig) channel() channel { return r.channelAs(amqp.Config{}, "guest") }

func (r *rig) channelAs(cfg amqp.Config, password string) channel {
	r.Helper()
	conn, err := r.login(cfg, password)
	r.must(err)
	return channel{r: r, conn: conn}.another()
}

func (c channel) another() channel {
	ch, err := c.conn.Channel()
	c.r.must(err)
	return channel{ch, c.r, c.conn, ch.NotifyClose(make(chan *amqp.Error, 1))}
}

func (c channel) declare(name string, args amqp.Table) {
	c.r.Helper()
	_, err := c.QueueDeclare(name, true, false, false, false, args)
	c.r.must(err)
}

func (c channel) exchange(name, kind string, args amqp.Table) {
	c.r.Helper()
	c.r.must(c.ExchangeDeclare(name, kind, true, false, false, false, args))
}

// bound declares a queue and binds it.
func (c channel) bound(queue, exchange, key string, args amqp.Table) {
	c.r.Helper()
	c.declare(queue, nil)
	c.r.must(c.QueueBind(queue, key, exchange, false, args))
}

func (c channel) send(exchange, key string, m amqp.Publishing) {
	c.r.Helper()
	c.r.must(c.Publish(exchange, key, false, false, m))
}

// put publishes to a queue.
func (c channel) put(queue string, bodies ...string) {
	c.r.Helper()
	for _, body := range bodies {
		c.send("", queue, text(body))
	}
}

func text(body string) amqp.Publishing {
	return amqp.Publishing{Body: []byte(body), DeliveryMode: amqp.Persistent}
}

func (c channel) get(queue string) amqp.Delivery {
	c.r.Helper()
	d, ok, err := c.Get(queue, false)
	if c.r.must(err); !ok {
		c.r.Fatalf("%s is empty", queue)
	}
	return d
}

// wantQueue takes all that a queue has.
func (c channel) wantQueue(queue string, want ...string) {
	c.r.Helper()
	var got []string
	for {
		d, ok, err := c.Get(queue, true)
		if c.r.must(err); !ok {
			break
		}
		got = append(got, string(d.Body))
	}
	if !slices.Equal(got, want) {
		c.r.Errorf("%s has %q, want %q", queue, got, want)
	}
}

func (c channel) consume(queue, tag string, args amqp.Table) <-chan amqp.Delivery {
	c.r.Helper()
	deliveries, err := c.Consume(queue, tag, false, false, false, false, args)
	c.r.must(err)
	return deliveries
}

// settle lets all happen that takes no more than a moment.
func settle() { time.Sleep(10 * time.Millisecond) }

// want takes all that has been delivered.
func (r *rig) want(deliveries <-chan amqp.Delivery, want ...string) (all []amqp.Delivery) {
	r.Helper()
	var got []string
	for {
		select {
		case d, open := <-deliveries:
			if open {
				all, got = append(all, d), append(got, string(d.Body))
				continue
			}
		case <-time.After(10 * time.Millisecond):
		}
		if !slices.Equal(got, want) {
			r.Fatalf("got %q, want %q", got, want)
		}
		return all
	}
}

func (c channel) exists(queue string) bool {
	_, err := c.another().QueueDeclarePassive(queue, false, false, false, false, nil)
	return codeOf(err) != amqp.NotFound
}

func codeOf(err error) int {
	if e, ok := errors.AsType[*amqp.Error](err); ok && e != nil {
		return e.Code
	}
	return 0
}

func (c channel) wantClosed(code int) {
	c.r.Helper()
	select {
	case err := <-c.closed:
		if codeOf(err) != code {
			c.r.Errorf("the channel closed with %v, want %d", err, code)
		}
	case <-time.After(time.Second):
		c.r.Errorf("the channel is open, want %d", code)
	}
}

package remote_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/faultnet"
	"github.com/weirmq/weir/internal/uplink"
	"github.com/weirmq/weir/remote"
	"github.com/weirmq/weir/server"
)

const topic, sub = "orders", "billing"

var quiet = slog.New(slog.DiscardHandler)

// A rig is a server on a simulated disk, behind a proxy, on virtual time.
type rig struct {
	*testing.T
	ctx    context.Context
	config server.Config
	disk   *disk.Mem
	// noUpgrade drops the Upgrade header, as many proxies do.
	noUpgrade bool

	front, back faultnet.Memory
	proxy       *faultnet.Proxy
	direct      *weir.Client // The server's own.
	server      *server.Server
	listener    *server.Listener

	mq         *weir.Client // Through the proxy.
	gate       gate
	clients    []*weir.Client
	background sync.WaitGroup
}

// withRig runs a test over each of the client's two ways to a server.
func withRig(t *testing.T, cfg server.Config, test func(*rig)) {
	t.Parallel()
	t.Run("upgraded", func(t *testing.T) { inBubble(t, cfg, false, test) })
	t.Run("gRPC", func(t *testing.T) { inBubble(t, cfg, true, test) })
}

func inBubble(t *testing.T, cfg server.Config, noUpgrade bool, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		cfg.Logger, cfg.Tokens = quiet, slices.Clone(cfg.Tokens)
		r := &rig{T: t, ctx: ctx, config: cfg, noUpgrade: noUpgrade, disk: disk.NewMem(1 << 30)}
		r.start()
		r.startProxy()
		defer func() {
			cancel()
			for _, mq := range r.clients {
				_ = mq.Close()
			}
			r.kill()
			r.proxy.Close()
			r.background.Wait()
		}()
		r.must(r.direct.SetSubscription(ctx, topic, sub, weir.SubscriptionConfig{}))
		r.mq = r.dial(&r.front)
		test(r)
	})
}

func run(t *testing.T, test func(*rig)) { withRig(t, server.Config{}, test) }

type dialer func(ctx context.Context, network, address string) (net.Conn, error)

func over(dial dialer) weir.Option {
	return bridge.Option(func(cfg *uplink.Config) { cfg.Dial, cfg.Logger = dial, quiet })
}

// A gate holds up a client's writes while it is shut, as a full socket would.
type gate struct{ opened atomic.Pointer[chan struct{}] }

func (g *gate) shut() { g.opened.Store(new(make(chan struct{}))) }
func (g *gate) open() { close(*g.opened.Swap(nil)) }

func (g *gate) before(dial dialer) dialer {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		c, err := dial(ctx, network, address)
		return gatedConn{c, g}, err
	}
}

type gatedConn struct {
	net.Conn
	gate *gate
}

func (c gatedConn) Write(p []byte) (int, error) {
	if opened := c.gate.opened.Load(); opened != nil {
		<-*opened
	}
	return c.Conn.Write(p)
}

func (r *rig) dial(network *faultnet.Memory, opts ...weir.Option) *weir.Client {
	r.Helper()
	return r.dialList(faultnet.URL, network, opts...)
}

func (r *rig) dialList(urls string, network *faultnet.Memory, opts ...weir.Option) *weir.Client {
	r.Helper()
	if len(r.config.Tokens) > 0 {
		opts = append(opts, remote.Token(r.config.Tokens[0].Secret))
	}
	mq, err := remote.Dial(r.ctx, urls, append(opts, over(r.gate.before(network.Dial)), weir.Logger(quiet))...)
	r.must(err)
	r.clients = append(r.clients, mq)
	return mq
}

func (r *rig) start() {
	r.Helper()
	b, err := broker.Open(broker.Options{FS: r.disk, Dir: "data", SegmentBytes: 1 << 20})
	r.must(err)
	r.direct = bridge.NewClient(b, weir.Logger(quiet))
	r.server, err = server.New(r.direct, r.config)
	r.must(err)
	srv := r.server
	r.listener, err = server.Serve(r.back.Listen(), nil, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if r.noUpgrade {
			req.Header.Del("Upgrade")
		}
		srv.ServeHTTP(w, req)
	}), r.config)
	r.must(err)
}

func (r *rig) startProxy() {
	r.proxy = faultnet.NewProxy(r.front.Listen(), func(ctx context.Context) (net.Conn, error) { return r.back.Dial(ctx, "", "") })
}

// kill cuts the server's power. Nothing that it does as it winds down is heard or kept.
func (r *rig) kill() {
	if r.server == nil {
		return
	}
	_ = r.back.Listen().Close()
	r.proxy.Silence(faultnet.Both)
	r.disk = r.disk.PowerCut(0)
	ended, cancel := context.WithCancel(r.ctx)
	cancel()
	_, _, _ = r.listener.Shutdown(ended), r.server.Shutdown(ended), r.direct.Close()
	r.server = nil
	r.proxy.Cut()
}

// shutDown stops the server in good order.
func (r *rig) shutDown() {
	r.Helper()
	r.must(errors.Join(r.server.Shutdown(r.ctx), r.listener.Shutdown(r.ctx), r.direct.Close()))
	r.server = nil
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func want[T comparable](r *rig, what string, got, want T) {
	r.Helper()
	if got != want {
		r.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// wantErr wants err to match exactly these of the errors that say what became of a call.
func (r *rig) wantErr(err error, targets ...error) {
	r.Helper()
	for _, sentinel := range []error{
		weir.ErrUnavailable, weir.ErrOutcomeUnknown, weir.ErrFull, weir.ErrClosed, weir.ErrNotFound, weir.ErrDenied,
		weir.ErrInvalid, weir.ErrLeaseLost, context.Canceled, context.DeadlineExceeded,
	} {
		if errors.Is(err, sentinel) != errors.Is(errors.Join(targets...), sentinel) {
			r.Fatalf("got the error %v, want one that matches just %v", err, targets)
		}
	}
	if (err == nil) != (len(targets) == 0) {
		r.Fatalf("got the error %v, want %v", err, targets)
	}
}

func (r *rig) wantSince(what string, began time.Time, least, most time.Duration) {
	r.Helper()
	if took := time.Since(began); took < least || took > most {
		r.Fatalf("%s took %v, want from %v to %v", what, took, least, most)
	}
}

// begin starts a call, and returns once it has ended or is blocked.
func (r *rig) begin(call func() error) <-chan error {
	result := make(chan error, 1)
	r.background.Go(func() { result <- call() })
	synctest.Wait()
	return result
}

func (r *rig) beginPublish(ctx context.Context, m weir.Message) <-chan error {
	return r.begin(func() error {
		_, err := r.mq.Publish(ctx, topic, m)
		return err
	})
}

func (r *rig) publish(body, key string) {
	r.Helper()
	_, err := r.direct.Publish(r.ctx, topic, weir.Message{Body: []byte(body), Key: key})
	r.must(err)
}

func (r *rig) info() weir.TopicInfo {
	r.Helper()
	sleep(10 * time.Millisecond)
	info, err := r.direct.Topic(r.ctx, topic)
	r.must(err)
	return info
}

func (r *rig) stats() weir.Stats { return r.info().Subscriptions[0].Stats }

func sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// A job is a running handler.
type job struct {
	*weir.Delivery
	ctx    context.Context
	finish chan error
}

// hold starts a consumer whose handlers wait to be finished, or for their contexts.
func (r *rig) hold(mq *weir.Client) (jobs <-chan job, ended <-chan error) {
	started := make(chan job, 100)
	return started, r.begin(func() error {
		return mq.Consume(r.ctx, topic, sub, func(ctx context.Context, d *weir.Delivery) error {
			j := job{d, ctx, make(chan error, 1)}
			started <- j
			select {
			case err := <-j.finish:
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		}, weir.Workers(4, 4), weir.Grace(-1))
	})
}

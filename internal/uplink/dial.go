package uplink

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/wire"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

const (
	// connectTimeout covers one try, up to the server's first word.
	connectTimeout = 5 * time.Second
	// How many sockets are kept for admin calls, and for how long. They have no heartbeat.
	maxIdleCalls, spareSocketLife = 16, 5 * time.Second
)

// dialer probes often, for the sockets of admin calls that wait.
var dialer = net.Dialer{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 2 * time.Second, Count: 3}}

func checkToken(token string) error {
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fmt.Errorf("%w: the token has a space, a line break or a character that is not ASCII", api.ErrInvalid)
	}
	return nil
}

// isMisconfigured reports whether a failure to connect says that the client's own settings are wrong.
func isMisconfigured(err error) bool {
	return errors.Is(err, api.ErrDenied) || errors.Is(err, api.ErrInvalid)
}

// connect opens a session. It has sent no Txn if it fails.
func (b *Broker) connect(ctx context.Context) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if len(b.servers) > 1 {
		return b.findLeader(ctx)
	}
	return b.connectTo(ctx, b.servers[0])
}

// connectTo uses an upgraded connection or, where a proxy or a host's own server rules that out, gRPC.
func (b *Broker) connectTo(ctx context.Context, server *url.URL) (*conn, error) {
	c, err := b.open(ctx, server, true)
	if err != nil && !neverSent(err) && ctx.Err() == nil && !errors.Is(err, api.ErrUnavailable) && !isMisconfigured(explain(ctx, server, err)) {
		first := err
		if c, err = b.open(ctx, server, false); err != nil && wire.FromRPC(err) == nil {
			err = fmt.Errorf("%w; and over HTTP/2: %w", first, err)
		}
	}
	if err != nil {
		return nil, explain(ctx, server, err)
	}
	return c, nil
}

// newConn returns a conn with no socket yet, which speaks HTTP/1.1 or else HTTP/2.
func (b *Broker) newConn(server *url.URL, http1 bool) *conn {
	c := &conn{broker: b, server: server, opened: time.Now(), wake: make(chan struct{}, 1)}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.transport = &http.Transport{
		DialContext: c.dial, TLSClientConfig: b.TLS.Clone(), Protocols: new(http.Protocols), DisableCompression: true,
		MaxIdleConnsPerHost: maxIdleCalls, IdleConnTimeout: spareSocketLife, HTTP2: &http.HTTP2Config{MaxReadFrameSize: frameBytes},
	}
	c.transport.Protocols.SetHTTP1(http1)
	c.transport.Protocols.SetHTTP2(!http1)
	c.transport.Protocols.SetUnencryptedHTTP2(!http1)
	return c
}

func (b *Broker) open(ctx context.Context, server *url.URL, upgrade bool) (_ *conn, err error) {
	c := b.newConn(server, upgrade)
	options := []connecthttp.Option{connecthttp.WithCompressors(), connecthttp.WithReadMaxBytes(0)}
	if !upgrade {
		options = append(options, connecthttp.WithGRPC())
	}
	c.rpc = connect.NewClient(connecthttp.NewTransport(c, server.String(), options...))

	stop := context.AfterFunc(ctx, func() { c.breakOff(ctx.Err()) })
	if upgrade {
		c.session, err = c.upgrade()
	} else {
		c.session, err = weirv1.NewLinkClient(c.rpc).Session(c.ctx)
	}
	if err == nil {
		err = c.greet()
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		c.breakOff(err)
		return nil, err
	}
	return c, nil
}

// A dialError says that nothing took the connection.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

// neverSent holds because net/http dials again only for a request that it has not written, or that changes nothing.
func neverSent(err error) bool { return errors.As(err, new(dialError)) }

// dial makes a socket that is closed when c ends, whatever net/http is doing with it.
func (c *conn) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dial := c.broker.Dial
	if dial == nil {
		dial = dialer.DialContext
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	inner, err := dial(ctx, network, address)
	if err != nil {
		return nil, dialError{err}
	}
	return socket{inner, context.AfterFunc(c.ctx, func() { _ = inner.Close() })}, nil
}

type socket struct {
	net.Conn
	unhook func() bool
}

func (s socket) Close() error {
	s.unhook()
	return s.Conn.Close()
}

func (c *conn) greet() error {
	c.broker.epoch++
	// If this fails, Receive says why.
	_ = c.session.Send(&weirv1.SessionRequest{Hello: &weirv1.Hello{Client: c.broker.id, Epoch: c.broker.epoch, Heartbeat: true}})
	first, err := c.session.Receive()
	c.credit = first.GetCredit()
	return err
}

// explain words a failure to connect.
func explain(ctx context.Context, server *url.URL, err error) error {
	if refusal := wire.FromRPC(err); refusal != nil {
		return refusal
	}
	if _, is := errors.AsType[*tls.CertificateVerificationError](err); is {
		return fmt.Errorf("%w: the certificate of %s is not trusted; give the client the one that signed it: %w", api.ErrInvalid, server.Host, err)
	}
	if _, is := errors.AsType[tls.RecordHeaderError](err); is || errors.Is(err, http.ErrSchemeMismatch) {
		return fmt.Errorf("%w: %s does not speak TLS; use http://", api.ErrInvalid, server.Host)
	}
	switch {
	case ctx.Err() != nil:
		return errNoAnswer
	case connect.CodeOf(err) == connect.CodeUnauthenticated || connect.CodeOf(err) == connect.CodePermissionDenied:
		return fmt.Errorf("%w: by something in front of the server: %w", api.ErrDenied, err)
	case errors.Is(err, errNoUpgrade) && server.Scheme == "http":
		return fmt.Errorf("%w (is it a weir server, and does it want https://?)", err)
	}
	return err
}

// Do implements connecthttp.HTTPClient.
func (c *conn) Do(req *http.Request) (*http.Response, error) {
	res, err := c.roundTrip(req)
	if err == nil && strings.HasSuffix(req.URL.Path, weirv1.LinkSessionProcedure) {
		c.standing, res.Body = standingIn(res.Header), &heardBody{res.Body, c}
	}
	return res, err
}

func (c *conn) roundTrip(req *http.Request) (*http.Response, error) {
	if token := c.broker.Token; token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	return c.transport.RoundTrip(req)
}

// heardBody counts any byte as contact, so that a large frame on a slow link is not taken for silence.
type heardBody struct {
	io.ReadCloser
	conn *conn
}

func (h *heardBody) Read(p []byte) (int, error) {
	n, err := h.ReadCloser.Read(p)
	if n > 0 {
		h.conn.heard.Store(int64(time.Since(h.conn.opened)))
	}
	return n, err
}

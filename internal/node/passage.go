package node

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/budget"
	"github.com/weirmq/weir/internal/guard"
)

// How long a client may take over a small body, and over each part of an answer.
const readPatience, writePatience = 10 * time.Second, 30 * time.Second

var (
	errStopped     = errors.New("the node that was passing it on stopped")
	errMisdirected = errors.New("it leads no more")

	// What ReverseProxy would log is a client or a leader that has gone, which is seen elsewhere.
	unlogged = log.New(io.Discard, "", 0)
)

// A passage is one request on its way to a leader.
type passage struct {
	ctx     context.Context
	w       http.ResponseWriter
	r       *http.Request
	voucher access.Voucher
	end     func() // It may be called twice.

	held []byte // The whole body, or nil if that is read as it is sent.
}

// readIfSmall holds a small body, so that the request can go to another leader after a refusal.
func (p *passage) readIfSmall() error {
	if p.r.ContentLength < 0 || p.r.ContentLength > budget.FreeBytes {
		return nil
	}
	if p.held = make([]byte, p.r.ContentLength); len(p.held) == 0 {
		return nil
	}
	rc := http.NewResponseController(p.w)
	_ = rc.SetReadDeadline(time.Now().Add(readPatience)) // A ResponseWriter with no deadlines is left to its server's own timeouts.
	if _, err := io.ReadFull(p.r.Body, p.held); err != nil {
		return fmt.Errorf("weir: the request's body stalled, or was cut short: %w", context.DeadlineExceeded)
	}
	_ = rc.SetReadDeadline(time.Time{})
	return nil
}

// request has its body from the start.
func (p *passage) request() *http.Request {
	r := *p.r
	if len(p.held) > 0 {
		r.Body = io.NopCloser(bytes.NewReader(p.held))
	}
	return &r
}

// send has written nothing if it fails. Unless it is done, the leader has not acted on the request, which may be sent again.
func (p *passage) send(to *leader) (done bool, _ error) {
	ctx, cancel := context.WithCancelCause(p.ctx)
	defer cancel(nil)
	defer context.AfterFunc(to.ctx, func() { cancel(errDeposed) })()
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})

	w := &pacedWriter{p.w, http.NewResponseController(p.w), ctx}
	var body *upload
	if p.held == nil {
		body = newUpload(ctx, p.r, w.rc)
		defer body.release()
	}
	var failure error
	(&httputil.ReverseProxy{
		Transport: to, BufferPool: &buffers, ErrorLog: unlogged,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.RawQuery = "http", to.address, r.In.URL.RawQuery
			r.Out.Header.Del("Authorization")
			r.Out.Header.Del("Expect") // It is met here, by reading the body.
			r.Out.Header.Set(voucherHeader, string(p.voucher))
			if body != nil {
				body.Reader, r.Out.Body = r.Out.Body, body
			} else if len(p.held) > 0 {
				r.Out.Body = p.request().Body // net/http knows its type, and sends it with the headers.
			}
		},
		ModifyResponse: func(res *http.Response) error {
			if res.Header.Get(misdirectedHeader) != "" && body == nil {
				return errMisdirected
			}
			res.Header.Del(misdirectedHeader)
			if body != nil && p.r.ProtoMajor == 1 && !body.ended.Load() {
				guard.Brief(p.w, p.r)
			}
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { failure = cmp.Or(context.Cause(ctx), err) },
	}).ServeHTTP(w, p.r.WithContext(ctx))

	switch upgrading := isSession(p.r) && p.r.ProtoMajor == 1 && body == nil; {
	case w.rc == nil:
		return true, nil
	case failure == nil:
		_ = w.rc.SetWriteDeadline(time.Now().Add(writePatience)) // For what net/http has yet to send.
		return true, nil
	case !connected.Load() || upgrading || errors.Is(failure, errMisdirected):
		return false, fmt.Errorf("%w: the leader at %s took no request: %v; try again shortly", api.ErrUnavailable, to.address, failure) //nolint:errorlint // It may match a context's error that is not the caller's.
	}
	return true, cutOff{to.address, failure}
}

// cutOff is the error of a request that a leader may have acted on.
type cutOff struct {
	leader string
	cause  error
}

func (c cutOff) Error() string {
	return fmt.Sprintf("%v: the request went to the leader at %s, and no answer came back: %v", api.ErrOutcomeUnknown, c.leader, c.cause)
}

func (cutOff) Unwrap() []error { return []error{api.ErrOutcomeUnknown, api.ErrUnavailable} }

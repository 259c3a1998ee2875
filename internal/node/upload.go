package node

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

// An upload is a body that is read as it is sent. A Transport waits for a Read
// that is under way, so a client that stalls or idles must not hold that up.
type upload struct {
	io.Reader
	ctx          context.Context
	of           *http.Request
	begun, ended atomic.Bool
	release      func() // It must be called before the handler returns.
}

func newUpload(ctx context.Context, r *http.Request, rc *http.ResponseController) *upload {
	u, interrupted := &upload{ctx: ctx, of: r}, make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(interrupted)
		if u.begun.Load() && !u.ended.Load() {
			_ = rc.SetReadDeadline(time.Now())
		}
	})
	u.release = func() {
		if !stop() {
			<-interrupted
		}
	}
	return u
}

func (u *upload) Read(p []byte) (int, error) {
	if u.begun.Store(true); u.ctx.Err() != nil {
		return 0, context.Cause(u.ctx)
	}
	n, err := u.Reader.Read(p)
	u.ended.Store(errors.Is(err, io.EOF))
	return n, err
}

// Close leaves a body whole for another try if none of it was read. Closing one of HTTP/1 would read the rest.
func (u *upload) Close() error {
	if u.begun.Load() && u.of.ProtoMajor > 1 {
		return u.of.Body.Close()
	}
	return nil
}

package session

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/weirmq/weir/internal/wire"
)

// lingerFor is how long a connection stays open for the client to read the end,
// which closing it with bytes unread could destroy.
const lingerFor = time.Second

func wantsUpgrade(r *http.Request) bool {
	return r.ProtoMajor == 1 && strings.EqualFold(r.Header.Get("Upgrade"), wire.UpgradeProtocol)
}

// serveUpgraded gives next the very stream that it would get over HTTP/2, on a connection of its own.
func serveUpgraded(w http.ResponseWriter, r *http.Request, next http.Handler) {
	conn, buffers, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, "this server cannot upgrade connections; use HTTP/2", http.StatusNotImplemented)
		return
	}
	defer func() { _ = conn.Close() }()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	u := &upgraded{Conn: conn, in: buffers.Reader, out: buffers.Writer, header: http.Header{}, cancel: cancel}

	// A failure to write stays in the buffer, and shows at the first Flush.
	_, _ = u.out.WriteString("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: " + wire.UpgradeProtocol + "\r\n")
	_ = w.Header().Write(u.out)
	_, _ = u.out.WriteString("\r\n")
	if u.FlushError() != nil {
		return
	}
	r = r.WithContext(ctx)
	r.Method, r.ProtoMajor, r.ContentLength, r.Body = http.MethodPost, 2, -1, io.NopCloser(u)
	r.Header = http.Header{"Content-Type": {"application/connect+proto"}}
	next.ServeHTTP(u, r)
	if u.FlushError() == nil && conn.SetReadDeadline(time.Now().Add(lingerFor)) == nil {
		_, _ = io.Copy(io.Discard, u.in)
	}
}

// upgraded is a connection as a request's body and its http.ResponseWriter.
type upgraded struct {
	net.Conn
	in     *bufio.Reader
	out    *bufio.Writer
	header http.Header
	cancel context.CancelFunc
}

// Read never ends well, since a client that is killed closes its connection too. One that leaves says so.
func (u *upgraded) Read(p []byte) (int, error) {
	n, err := u.in.Read(p)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (u *upgraded) Header() http.Header         { return u.header }
func (u *upgraded) WriteHeader(int)             {}
func (u *upgraded) Write(p []byte) (int, error) { return u.out.Write(p) }
func (u *upgraded) FlushError() error           { return u.out.Flush() }
func (u *upgraded) Flush()                      { _ = u.out.Flush() } // A failure shows in the next Write.

// SetWriteDeadline in the past ends the request, as it does over HTTP/2.
func (u *upgraded) SetWriteDeadline(t time.Time) error {
	if !t.IsZero() && t.Before(time.Now()) {
		u.cancel()
	}
	return u.Conn.SetWriteDeadline(t)
}

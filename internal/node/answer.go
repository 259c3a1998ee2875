package node

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"sync"
	"time"
)

// A pacedWriter ends the answer to a client that does not read. An idle stream has no deadline.
type pacedWriter struct {
	http.ResponseWriter
	rc  *http.ResponseController // Nil once it has been hijacked.
	ctx context.Context
}

func (w *pacedWriter) patiently(write func() error) error {
	_ = w.rc.SetWriteDeadline(time.Now().Add(writePatience))
	defer func() { _ = w.rc.SetWriteDeadline(time.Time{}) }()
	return write()
}

func (w *pacedWriter) Write(p []byte) (n int, err error) {
	err = w.patiently(func() error {
		n, err = w.ResponseWriter.Write(p)
		return err
	})
	return n, err
}

// FlushError is what http.ResponseController calls.
func (w *pacedWriter) FlushError() error { return w.patiently(w.rc.Flush) }

// Hijack implements http.Hijacker.
func (w *pacedWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	c, buffered, err := w.rc.Hijack()
	if err != nil {
		return nil, nil, err
	}
	w.rc = nil
	context.AfterFunc(w.ctx, func() { _ = c.Close() })
	return pacedConn{c}, buffered, nil
}

type pacedConn struct{ net.Conn }

func (c pacedConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(writePatience)) // If it fails, so does Write.
	return c.Conn.Write(p)
}

const bufferBytes = 32 << 10

var buffers bufferPool

// bufferPool is an httputil.BufferPool.
type bufferPool struct{ free sync.Pool }

func (p *bufferPool) Get() []byte {
	if b, ok := p.free.Get().(*[bufferBytes]byte); ok {
		return b[:]
	}
	return make([]byte, bufferBytes)
}

func (p *bufferPool) Put(b []byte) { p.free.Put((*[bufferBytes]byte)(b)) }

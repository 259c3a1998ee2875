package amqp

import (
	"bytes"
	"errors"
	"time"

	"github.com/weirmq/weir/internal/amqp/frame"
)

// partingTime is how long a client gets to take the last frames, and to answer a close.
const partingTime = 3 * time.Second

// part says why the connection ends, if anything can be said.
func (c *conn) part(reason error) {
	if errors.Is(reason, errGone) {
		return
	}
	defer time.AfterFunc(partingTime, c.cut).Stop()
	c.mu.Lock()
	c.sayLast(reason, c.method)
	c.mu.Unlock()
	if !errors.Is(reason, errClientClosed) && !errors.Is(reason, errShutdown) {
		c.server.Log.Warn("weir closed an AMQP connection", "peer", c.raw.RemoteAddr().String(), "reason", replyFor(reason).Error())
	}
	// A client may read nothing until its own write has been taken.
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		c.send()
	}()
	c.awaitClient()
	<-sent
}

// sayLast needs mu.
func (c *conn) sayLast(reason error, cause frame.Method) {
	switch {
	case c.parted:
	case errors.Is(reason, errClientClosed):
		c.out.Method(0, frame.ConnectionCloseOk).End()
	default:
		c.out.Close(0, frame.ConnectionClose, replyFor(reason), cause)
	}
	c.parted = true
}

// abandon closes the connection without first waiting for the broker to take back what it holds.
func (c *conn) abandon(reason error) {
	c.interrupt(reason)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.parted {
		c.sayLast(reason, 0)
		time.AfterFunc(partingTime, c.cut)
		c.server.background.Go(c.send)
	}
}

// awaitClient discards what the client still sends, until its close-ok or its hanging up. Closing
// sooner could reset the connection and lose the reason, and some clients take it for a fault
// even after our close-ok. It looks for bytes, since the frames may be out of step.
func (c *conn) awaitClient() {
	var closeOk frame.Writer
	closeOk.Method(0, frame.ConnectionCloseOk).End()
	_ = c.raw.SetReadDeadline(time.Time{}) // It fails only once reads do.
	for b := make([]byte, frame.MinBytes); ; {
		if n, err := c.socket.Read(b); err != nil || bytes.Contains(b[:n], closeOk.Bytes) {
			return
		}
	}
}

package amqp

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/amqp/frame"
	"github.com/weirmq/weir/internal/api"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// readBytes is the read buffer. What arrives together is submitted together.
const readBytes = 32 << 10

// conn is one connection. Its reader does the work of each method, its writer
// sends replies and heartbeats, and each consumer has a pump.
//
// Most of it belongs to whoever has the turn: the reader, except while that waits
// for the client. What pumps and the broker's callbacks touch is under mu, which is
// never held in a call to the broker.
type conn struct {
	server      *Server
	id          uint64
	raw, socket net.Conn // The second has any TLS.
	in          *bufio.Reader
	began       time.Time
	ctx         context.Context // It ends when the connection begins to close.
	cancel      context.CancelCauseFunc
	turn        chan struct{}

	// Set by the handshake.
	terms
	grants *access.Grants
	broker api.Broker // As the grants restrict it.
	host   *virtualHost
	name   string

	method  frame.Method // The one being handled.
	batch   *batch
	settles api.Txn
	settler *channel          // Whose those are.
	owned   map[string]uint64 // The IDs of its exclusive queues, by topic.
	intake
	// mustPause says that the reader may be too far ahead of the broker or the client.
	mustPause bool
	// rejected says that a message has been, since the last call.
	rejected bool
	// ackRun counts the acks since a channel was last sent anything else.
	ackRun  int
	readAll bool // The last read emptied the socket.
	mayLag  bool // The mirror had no lease at the last read, and has not been synced since.

	mu       sync.Mutex
	changed  sync.Cond
	channels map[uint16]*channel // Changing it takes the turn too.
	outbox
	flow
}

func newConn(s *Server, socket net.Conn, tlsConfig *tls.Config) *conn {
	c := &conn{
		server: s, id: rand.Uint64() | 1, raw: socket, socket: socket, began: time.Now(), turn: make(chan struct{}, 1),
		terms: terms{frameMax: loginFrameBytes}, owned: map[string]uint64{}, channels: map[uint16]*channel{},
		outbox: outbox{wake: make(chan struct{}, 1)},
	}
	if tlsConfig != nil {
		c.socket = tls.Server(socket, tlsConfig)
	}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.in, c.changed.L = bufio.NewReaderSize(idleReader{c}, readBytes), &c.mu
	c.turn <- struct{}{}
	return c
}

// errGone ends a connection on which nothing more can be said.
var errGone = errors.New("the connection is gone")

// errClientClosed ends a connection whose client asked for that.
var errClientClosed = errors.New("the client closed the connection")

func (c *conn) serve() {
	var writer sync.WaitGroup
	err := c.handshake()
	if err == nil {
		writer.Go(c.write)
		err = c.read()
	}
	c.interrupt(err)
	c.release()
	c.part(context.Cause(c.ctx))
	c.cut()
	writer.Wait()
}

// interrupt makes the connection close for a reason, unless it has one. Any goroutine may call it.
func (c *conn) interrupt(reason error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() == nil {
		c.cancel(reason)
		_ = c.raw.SetReadDeadline(c.began) // It fails only once reads do.
		c.changed.Broadcast()
	}
}

// cut closes the socket without a word.
func (c *conn) cut() {
	c.interrupt(errGone)
	_ = c.raw.Close() // It may be closed already.
	c.mu.Lock()
	defer c.mu.Unlock()
	c.broken = true
	c.changed.Broadcast()
}

// later runs do when it gets the turn, unless the connection closes first. It does not block.
func (c *conn) later(do func()) {
	go func() {
		select {
		case c.turn <- struct{}{}:
			defer func() { <-c.turn }()
			if c.ctx.Err() == nil {
				do()
			}
		case <-c.ctx.Done():
		}
	}()
}

// idleReader is the socket. Before it waits, it submits what has gathered and gives up the turn.
type idleReader struct{ *conn }

func (c idleReader) Read(b []byte) (int, error) {
	streaming := c.streamsAcks()
	c.submitGathered()
	c.mu.Lock()
	if c.ctx.Err() == nil {
		_ = c.raw.SetReadDeadline(c.readDeadline()) // It fails only once reads do.
	}
	c.mu.Unlock()
	<-c.turn
	if streaming {
		time.Sleep(ackPause)
	}
	n, err := c.socket.Read(b)
	c.turn <- struct{}{}
	c.readAll, c.mayLag = n < len(b), !c.server.topology.leased()
	if err != nil {
		return n, errGone
	}
	return n, nil
}

// readDeadline counts silence from now, so that time spent not reading is not held against the client.
func (c *conn) readDeadline() (deadline time.Time) {
	if c.host == nil {
		return c.began.Add(loginTimeout)
	}
	if c.heartbeat > 0 {
		deadline = time.Now().Add(2 * c.heartbeat)
	}
	if due := c.contentDue(); !due.IsZero() && (deadline.IsZero() || due.Before(deadline)) {
		return due
	}
	return deadline
}

// readFrame's payload is valid until the next.
func (c *conn) readFrame() (h frame.Head, payload []byte, err error) {
	if payload, err = c.in.Peek(frame.HeadBytes); err != nil {
		return h, nil, err
	}
	if h, err = frame.ParseHead(payload, c.frameMax); err != nil {
		return h, nil, err
	}
	if size := h.Size + frame.Overhead; size > readBytes {
		payload = make([]byte, size)
		_, err = io.ReadFull(c.in, payload)
	} else if payload, err = c.in.Peek(size); err == nil {
		_, err = c.in.Discard(size)
	}
	if err != nil {
		return h, nil, err
	}
	return h, payload[frame.HeadBytes : len(payload)-1], frame.CheckEnd(payload[len(payload)-1])
}

func (c *conn) read() error {
	for {
		// A message that holds some of the budget is read to its end first, unless a method interrupts it.
		if c.mustPause && len(c.holders) == 0 {
			if err := c.pause(); err != nil {
				return err
			}
		}
		c.method = 0
		h, payload, err := c.readFrame()
		if err == nil && c.mustPause && len(c.holders) > 0 && h.Type == frame.TypeMethod {
			err = c.pause()
		}
		if err == nil {
			err = c.handle(h, payload)
		}
		if err != nil {
			return err
		}
	}
}

func (c *conn) handle(h frame.Head, payload []byte) error {
	r := frame.NewReader(payload)
	if h.Type == frame.TypeMethod {
		c.method = frame.Method(r.Long())
	}
	ch := c.channels[h.Channel]
	switch {
	case h.Type == frame.TypeHeartbeat && h.Channel == 0:
		return nil
	case h.Type == frame.TypeHeartbeat, h.Channel == 0 && h.Type != frame.TypeMethod:
		return frame.UnexpectedFrame.Errorf("a frame of type %d does not belong on channel %d", h.Type, h.Channel)
	case h.Channel == 0:
		return c.handleOwn(&r)
	case c.method == frame.ChannelOpen:
		return c.openChannel(h.Channel)
	case ch == nil && c.method == frame.ChannelCloseOk: // Both sides closed it at once.
		return nil
	case ch == nil:
		return frame.ChannelError.Errorf("expected 'channel.open' on channel %d", h.Channel)
	}
	return ch.handle(h.Type, payload, &r)
}

func (c *conn) handleOwn(r *frame.Reader) error {
	switch c.method {
	case frame.ConnectionClose:
		return errClientClosed
	case frame.ConnectionUpdateSecret:
		secret, _ := r.LongBytes(), r.ShortBytes()
		if err := r.Err(); err != nil {
			return err
		}
		if keys := c.server.Keys; !keys.Empty() && keys.Find(string(secret)) != c.grants {
			return frame.NotAllowed.Errorf("the new secret is not that of the token '%s'", c.grants.Name)
		}
		c.reply(0, frame.ConnectionUpdateSecretOk, nil)
		return nil
	}
	return frame.CommandInvalid.Errorf("the method %d.%d does not belong on channel 0", c.method.Class(), uint16(c.method))
}

// release gives back all that the connection holds, once it has been interrupted.
func (c *conn) release() {
	c.submitGathered()
	for _, ch := range c.channels {
		ch.release()
	}
	var deletions []*weirv1.ChangeTopologyRequest
	for topic, id := range c.owned {
		deletions = append(deletions, queueDeletion(&weirv1.DeleteQueue{Topic: topic, Id: id}))
	}
	c.server.noteUndeleted(c.server.deleteAll(c.server.ctx, deletions))
	c.catchUp()
}

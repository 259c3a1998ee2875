package uplink

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/wire"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

const (
	// frameBytes is where a frame ends, so that the server can start on it while the next is sent.
	frameBytes = 256 << 10
	beatPeriod = 5 * time.Second
	// idleAfter is how long a connection that nothing needs stays open.
	idleAfter = time.Minute
	// finishWait is how long Close waits for the answers to what is being written.
	finishWait = 30 * time.Second
)

var errSilent = fmt.Errorf("it has been silent for %v", api.KeyedSilence)

// A session is a call of Link.Session. Send fails with io.EOF where Receive has the cause.
type session interface {
	Send(*weirv1.SessionRequest) error
	Receive() (*weirv1.SessionResponse, error)
}

// A conn is one session, and the sockets that it and the admin calls beside it use.
type conn struct {
	broker    *Broker
	server    *url.URL
	transport *http.Transport
	rpc       *connect.Client
	session   session
	credit    *weirv1.Credit

	standing      // Of the server, as the session began.
	detour   bool // It goes through a follower, though the leader may be in the list.

	ctx    context.Context // Its cause is why the connection ended.
	cancel context.CancelCauseFunc
	opened time.Time
	heard  atomic.Int64 // Since opened.
	wake   chan struct{}
	// returning is how many callers the last frame answered.
	returning atomic.Int64

	// The Broker's lock guards these.
	outbox    []command
	finishing bool // It sends what it has, and then no more.
	finished  time.Time
	idled     bool // It finished because nothing needed it.
}

// A command is a Txn or, if that is nil, any other.
type command struct {
	txn   *txn
	other *weirv1.Command
}

// post needs the lock.
func (c *conn) post(cmd command) {
	if !c.finishing {
		c.outbox = append(c.outbox, cmd)
		poke(c.wake)
	}
}

// finish ends the session in good order. It needs the lock.
func (c *conn) finish() {
	if !c.finishing {
		c.finishing, c.finished = true, time.Now()
		poke(c.wake)
	}
}

func (c *conn) lastHeard() time.Time { return c.opened.Add(time.Duration(c.heard.Load())) }

// breakOff closes every socket, since one that has gone silent is of no use to the next session.
func (c *conn) breakOff(cause error) {
	c.cancel(cause)
	c.transport.CloseIdleConnections()
}

// serve runs the session, and returns why it ended.
func (c *conn) serve() error {
	var others sync.WaitGroup
	others.Go(c.write)
	others.Go(c.watch)
	if len(c.broker.servers) > 1 {
		others.Go(c.follow)
	}
	err := c.read()
	if refusal := wire.FromRPC(err); refusal != nil {
		err = refusal
	} else if errors.Is(err, io.EOF) {
		err = errors.New("it ended the session")
	}
	c.breakOff(err)
	others.Wait()
	return context.Cause(c.ctx)
}

// watch breaks off a connection that has gone silent, and finishes one that is idle.
func (c *conn) watch() {
	b, lastNumber, lastBusy := c.broker, uint64(0), time.Now()
	for sleep(c.ctx, time.Until(c.lastHeard().Add(api.KeyedSilence))) {
		b.mu.Lock()
		if b.busy() || b.lastNumber != lastNumber {
			lastNumber, lastBusy = b.lastNumber, time.Now()
		} else if time.Since(lastBusy) >= idleAfter && !c.finishing {
			c.finish()
			c.idled = true
		}
		overdue := c.finishing && time.Since(c.finished) > finishWait
		b.mu.Unlock()
		if overdue || time.Since(c.lastHeard()) >= api.KeyedSilence {
			c.breakOff(errSilent)
		}
	}
}

func (c *conn) read() error {
	b := c.broker
	var answers []answer
	for {
		frame, err := c.session.Receive()
		if err != nil {
			return err
		}
		b.mu.Lock()
		for _, r := range frame.GetResults() {
			answers = b.takeResult(r, answers)
		}
		for _, events := range frame.GetEvents() {
			if s := b.streams[events.GetConsumer()]; s != nil {
				s.take(events, c.lastHeard())
			}
		}
		b.mu.Unlock()
		c.answer(answers)
		clear(answers)
		answers = answers[:0]
	}
}

// answer wakes callers, and has the writer run after them, so that their next calls leave together.
//
// Go runs the goroutine that was woken last, and then the others in order. Left for
// the first caller to wake, the writer would run second, and send a part of them.
func (c *conn) answer(answers []answer) {
	c.returning.Store(int64(len(answers)))
	if last := len(answers) - 1; last > 0 {
		deliver(answers[:last])
		poke(c.wake)
		answers = answers[last:]
	}
	deliver(answers)
}

// write sends each frame as soon as the one before has gone, so calls gather by themselves.
func (c *conn) write() {
	beat := time.NewTicker(beatPeriod)
	defer beat.Stop()
	var f frame
	for {
		beating := false
		select {
		case <-c.wake:
		case <-beat.C:
			beating = true
		case <-c.ctx.Done():
			return
		}
		c.gather()
		if !c.flush(&f, beating) {
			return
		}
	}
}

// flush sends a frame if there is anything to send, and reports whether more may follow.
func (c *conn) flush(f *frame, evenIfEmpty bool) bool {
	defer f.reset()
	last := c.fill(f)
	if evenIfEmpty || last || len(f.commands) > 0 {
		if err := c.session.Send(f.encode(last)); err != nil {
			if !errors.Is(err, io.EOF) { // For which the reader learns the cause.
				c.breakOff(err)
			}
			return false
		}
	}
	return !last
}

// gather yields to the callers that have just been answered, for as long as they
// keep coming back. Otherwise the first of them would get a frame and a sync to itself.
func (c *conn) gather() {
	for had, expected := -1, int(c.returning.Swap(0)); expected > 1; runtime.Gosched() {
		c.broker.mu.Lock()
		has := len(c.outbox)
		c.broker.mu.Unlock()
		if has == had || has >= expected {
			return
		}
		had = has
	}
}

// fill moves the front of the outbox into f, and reports whether that is the last frame.
func (c *conn) fill(f *frame) (last bool) {
	c.broker.mu.Lock()
	defer c.broker.mu.Unlock()
	n := 0
	for bytes := 0; n < len(c.outbox); n++ {
		if t := c.outbox[n].txn; t == nil {
			f.commands = append(f.commands, c.outbox[n].other)
		} else if t.stage == posted { // Or else it has been given up.
			if bytes > 0 && bytes+t.bytes > frameBytes {
				poke(c.wake)
				break
			}
			bytes += t.bytes
			f.add(c.broker, t)
		}
	}
	f.closeBoarding(c.broker)
	left := copy(c.outbox, c.outbox[n:])
	clear(c.outbox[left:])
	c.outbox = c.outbox[:left]
	return c.finishing && left == 0
}

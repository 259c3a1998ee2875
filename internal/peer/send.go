package peer

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"
)

// Packets go one way on a connection, each after its length as a big-endian u32.
// Both ends show that they are there once a beat: the sender with a length of 0,
// and the receiver with a byte.
const (
	lengthBytes = 4
	// MaxPacketBytes is the most that Send carries.
	MaxPacketBytes = 320 << 20

	defaultBeat = 500 * time.Millisecond
	// silentBeats is how long either end waits to hear from the other.
	silentBeats = 6

	// maxQueuedBytes may be overshot by one packet.
	maxQueuedBytes = 64 << 20
	// packetOverhead is what a packet costs a queue besides its bytes.
	packetOverhead = 64
	redialRest     = 40 * time.Millisecond
	// linkLife is how long a link lasts with nothing to send.
	linkLife = time.Minute

	recordBytes, socketBufferBytes = 16 << 10, 256 << 10
)

var errIdle = errors.New("there is nothing to send")

// A route is a connection to an address. Signals have one of their own.
type route struct {
	address string
	signals bool
}

// A link is the packets that wait for a route.
type link struct {
	route
	wake chan struct{}

	// The Network's linksMu guards these.
	queued [][]byte
	bytes  int
}

// Send never blocks, and keeps packet. It drops it if the node is away or too far behind.
func (n *Network) Send(address string, packet []byte) { n.send(route{address, false}, packet) }

// Signal is Send for a packet that must not wait behind those.
func (n *Network) Signal(address string, packet []byte) { n.send(route{address, true}, packet) }

func (n *Network) send(to route, packet []byte) {
	if len(packet) == 0 || len(packet) > MaxPacketBytes {
		return
	}
	n.linksMu.Lock()
	defer n.linksMu.Unlock()
	l := n.links[to]
	if l == nil {
		l = &link{route: to, wake: make(chan struct{}, 1)}
		if !n.spawn(func() { n.maintain(l) }) {
			return
		}
		n.links[to] = l
	}
	if l.bytes >= maxQueuedBytes {
		return
	}
	l.queued, l.bytes = append(l.queued, packet), l.bytes+len(packet)+packetOverhead
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// take empties the queue, which goes on in spare.
func (n *Network) take(l *link, spare [][]byte) [][]byte {
	n.linksMu.Lock()
	defer n.linksMu.Unlock()
	taken := l.queued
	l.queued, l.bytes = spare[:0], 0
	return taken
}

// maintain connects whenever there is something to send, until the link has been idle for linkLife.
func (n *Network) maintain(l *link) {
	for down := false; n.awaitPacket(l); {
		c, err := n.dial(n.ctx, l.address, packets)
		if err == nil {
			if down && l.signals {
				n.cfg.Logger.Info("weir has reached a node", "node", l.address)
			}
			err = n.stream(l, c)
		}
		if down = !errors.Is(err, errIdle); down {
			n.take(l, nil)
		}
		if down && !errors.Is(err, ErrWrongSecret) { // Which dial has logged.
			n.warn(l.address, "weir cannot reach a node, and keeps trying", "node", l.address, "error", err)
		}
		if down {
			n.sleep(redialRest)
		}
	}
}

// signalled reports whether signals go beside a link, which is then kept, so that a write after a lull waits for no handshake.
func (n *Network) signalled(l *link) bool {
	n.linksMu.Lock()
	defer n.linksMu.Unlock()
	return !l.signals && n.links[route{l.address, true}] != nil
}

// awaitPacket reports false once the link has ended.
func (n *Network) awaitPacket(l *link) bool {
	for expired := false; n.ctx.Err() == nil; {
		n.linksMu.Lock()
		wanted := len(l.queued) > 0
		if !wanted && expired {
			delete(n.links, l.route)
		}
		n.linksMu.Unlock()
		if wanted || expired {
			return wanted
		}
		select {
		case <-l.wake:
		case <-time.After(linkLife):
			expired = true
		case <-n.ctx.Done():
		}
	}
	return false
}

// stream sends on c until it breaks, closes it, and returns why.
func (n *Network) stream(l *link, c *conn) error {
	c.socket.out = bufio.NewWriterSize(c.socket.Conn, socketBufferBytes)
	ctx, cancel := context.WithCancelCause(n.ctx)
	end := func(cause error) {
		cancel(cause)
		_ = c.Close()
	}
	var listening sync.WaitGroup
	listening.Go(func() { end(hearBeats(c, silentBeats*n.cfg.Beat)) })
	end(n.write(ctx, l, c))
	listening.Wait()
	return context.Cause(ctx)
}

func hearBeats(c *conn, silence time.Duration) error {
	for beats := make([]byte, 16); ; {
		_ = c.SetReadDeadline(time.Now().Add(silence)) // If it fails, so does Read.
		if _, err := c.Read(beats); errors.Is(err, os.ErrDeadlineExceeded) {
			return fmt.Errorf("it has been silent for %v", silence)
		} else if err != nil {
			return fmt.Errorf("its connection has ended: %w", err)
		}
	}
}

// write sends all that has gathered since it last did.
func (n *Network) write(ctx context.Context, l *link, c *conn) error {
	out := bufio.NewWriterSize(c, recordBytes) // So that small packets share a record. Most of a large one passes it by.
	ticker := time.NewTicker(n.cfg.Beat)
	defer ticker.Stop()
	var batch [][]byte
	for idle, beating := time.Duration(0), false; idle < linkLife || n.signalled(l); {
		if batch = n.take(l, batch); len(batch) > 0 {
			idle = 0
		} else if beating {
			batch, idle = append(batch, nil), idle+n.cfg.Beat
		}
		for _, packet := range batch { // A failure stays in out, and shows at Flush.
			_, _ = out.Write(binary.BigEndian.AppendUint32(out.AvailableBuffer(), uint32(len(packet))))
			_, _ = out.Write(packet)
		}
		clear(batch)
		if err := cmp.Or(out.Flush(), c.socket.flush()); err != nil {
			return err
		}
		select {
		case <-l.wake:
			beating = false
		case <-ticker.C:
			beating = true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return errIdle
}

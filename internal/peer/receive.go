package peer

import (
	"bufio"
	"context"
	"encoding/binary"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// maxKeptBytes is the largest buffer that a connection keeps for its next packet.
const maxKeptBytes = 8 << 20

func (n *Network) servePackets(r Receiver) {
	for {
		c, err := n.lanes[packets].Accept()
		if err != nil || !n.spawn(func() { receive(c.(*conn), r, n.cfg.Beat) }) {
			return
		}
	}
}

func receive(c *conn, r Receiver, beat time.Duration) {
	heard := &heardReader{Reader: c.socket.Conn}
	c.socket.in = bufio.NewReaderSize(heard, socketBufferBytes)
	ctx, cancel := context.WithCancel(context.Background())
	var beating sync.WaitGroup
	beating.Go(func() {
		sendBeats(ctx, c, heard, beat)
		_ = c.Close()
	})
	readPackets(c, r)
	cancel()
	_ = c.Close()
	beating.Wait()
}

// readPackets returns once in fails, or has a length that no node sends.
func readPackets(in io.Reader, r Receiver) {
	var kept []byte
	for length := make([]byte, lengthBytes); ; {
		if _, err := io.ReadFull(in, length); err != nil {
			return
		}
		size := binary.BigEndian.Uint32(length)
		if size > MaxPacketBytes {
			return
		}
		packet := slices.Grow(kept[:0], int(size))[:size]
		if size <= maxKeptBytes {
			kept = packet
		}
		if _, err := io.ReadFull(in, packet); err != nil {
			return
		}
		if size > 0 {
			r.Receive(packet)
		}
	}
}

// sendBeats returns once the sender has gone silent. That is cheaper than a deadline for each read.
func sendBeats(ctx context.Context, c *conn, heard *heardReader, beat time.Duration) {
	ticker, silence := time.NewTicker(beat), silentBeats*beat
	defer ticker.Stop()
	for quiet := time.Duration(0); quiet < silence; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if quiet += beat; heard.lately.Swap(false) {
			quiet = 0
		}
		_ = c.SetWriteDeadline(time.Now().Add(silence)) // If it fails, so does Write.
		if _, err := c.Write([]byte{0}); err != nil {
			return
		}
	}
}

// A heardReader counts any byte as contact, so that a large packet on a slow link is not taken for silence.
type heardReader struct {
	io.Reader
	lately atomic.Bool
}

func (h *heardReader) Read(p []byte) (int, error) {
	n, err := h.Reader.Read(p)
	h.lately.Store(true)
	return n, err
}

package cli

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/weirmq/weir"
)

const (
	maxBodyBytes = 16 << 20
	readBytes    = 256 << 10
	// A batch is closed once it reaches either of these.
	batchMessages = 8 << 10
	batchBytes    = 4 << 20
)

// lineReader splits its input at LF or CRLF. Unlike bufio.Scanner it keeps a CR
// that ends the input, and does not scan a long line again after every read.
type lineReader struct {
	in    *bufio.Reader
	limit int
	long  []byte // A line that outgrew in's buffer.
	eof   bool   // A terminal can be read again after its end.
}

// next returns a line that is valid until the next call, or io.EOF.
func (r *lineReader) next() ([]byte, error) {
	if r.eof {
		return nil, io.EOF
	}
	line, err := r.in.ReadSlice('\n')
	if err != nil && errors.Is(err, bufio.ErrBufferFull) {
		r.long = append(r.long[:0], line...)
		for errors.Is(err, bufio.ErrBufferFull) && len(r.long) <= r.limit+len("\r") {
			line, err = r.in.ReadSlice('\n')
			r.long = append(r.long, line...)
		}
		line = r.long
	}
	switch {
	case err == nil:
		line = bytes.TrimSuffix(line[:len(line)-1], []byte("\r"))
	case errors.Is(err, io.EOF) && len(line) > 0:
		r.eof = true
	case !errors.Is(err, bufio.ErrBufferFull):
		return nil, err
	}
	if len(line) > r.limit {
		return nil, fmt.Errorf("%w: the line is longer than the limit of %d bytes; split it", weir.ErrTooLarge, r.limit)
	}
	return line, nil
}

// A batch is messages with the numbers of the lines that they came from.
type batch struct {
	messages []weir.Message
	lines    []int64
	bodies   []byte // Holds the bodies, so that a line costs no allocation.
	size     int
}

func (b *batch) add(m *weir.Message, line int64) {
	start := len(b.bodies)
	b.bodies = append(b.bodies, m.Body...)
	m.Body = b.bodies[start:]
	b.messages, b.lines = append(b.messages, *m), append(b.lines, line)
	b.size += sizeOf(m)
}

func (b *batch) full() bool { return len(b.messages) >= batchMessages || b.size >= batchBytes }

// A decoder fills in the message of one line, or says that the line has none.
type decoder func(line []byte, number int64, m *weir.Message) (ok bool, err error)

// batcher turns lines into batches while the batch before is being stored. It
// offers what it has before every read, and takes the offer back to add to it if
// the publisher is still busy. So a slow pipe is published at once and a fast
// one in large batches, with no timer.
type batcher struct {
	// batches is closed at the end of the input, and err then says what ended it.
	batches chan *batch
	err     error

	in      io.Reader
	spare   chan *batch
	current *batch
	stop    <-chan struct{}
}

// readBatches starts a batcher. A read of stdin cannot be cancelled, so after stop
// its goroutine ends when the read does, or with the process.
func readBatches(in io.Reader, wrap func(io.Reader) io.Reader, limit int, decode decoder, stop <-chan struct{}) *batcher {
	b := &batcher{batches: make(chan *batch, 1), spare: make(chan *batch, 2), in: in, stop: stop}
	go func() {
		defer close(b.batches)
		b.err = b.split(&lineReader{in: bufio.NewReaderSize(wrap(b), readBytes), limit: limit}, decode)
		b.offer()
	}()
	return b
}

func (b *batcher) split(lines *lineReader, decode decoder) error {
	var m weir.Message
	for number := int64(1); ; number++ {
		line, err := lines.next()
		var ok bool
		switch {
		case err == nil:
			ok, err = decode(line, number, &m)
		case errors.Is(err, io.EOF):
			return nil
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		if !ok {
			continue
		}
		if b.current == nil {
			b.current = b.resume()
		}
		if b.current.add(&m, number); b.current.full() {
			b.offer()
		}
	}
}

// Read is how the lineReader reaches the input.
func (b *batcher) Read(p []byte) (int, error) {
	b.offer()
	select {
	case <-b.stop:
		return 0, errInterrupted
	default:
		return b.in.Read(p)
	}
}

func (b *batcher) offer() {
	if b.current == nil {
		return
	}
	select {
	case b.batches <- b.current:
	case <-b.stop:
	}
	b.current = nil
}

// resume returns the batch that is still on offer, if it has room, or else an empty one.
func (b *batcher) resume() *batch {
	select {
	case offered := <-b.batches:
		if !offered.full() {
			return offered
		}
		b.batches <- offered
	default:
	}
	select {
	case old := <-b.spare:
		return &batch{messages: old.messages[:0], lines: old.lines[:0], bodies: old.bodies[:0]}
	default:
		return &batch{}
	}
}

// recycle takes back a batch that has been stored.
func (b *batcher) recycle(old *batch) {
	select {
	case b.spare <- old:
	default:
	}
}

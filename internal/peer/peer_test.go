package peer

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir/internal/faultnet"
)

const silence = silentBeats * defaultBeat

const secret = "the secret of the tests"

var (
	ours   = sync.OnceValue(func() *Key { return must(NewKey(secret)) })
	theirs = sync.OnceValue(func() *Key { return must(NewKey(secret + "!")) })
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// inbox answers a call with the request twice over, or, for an empty one, only once the caller has left.
type inbox chan []byte

func (in inbox) Receive(packet []byte) { in <- bytes.Clone(packet) }

func (inbox) Answer(ctx context.Context, request []byte) []byte {
	if len(request) == 0 {
		<-ctx.Done()
	}
	return bytes.Repeat(request, 2)
}

type end struct {
	*Network
	clients net.Listener
	inbox   inbox
	log     bytes.Buffer
}

// start gives a node that listens at, unless that is nil.
func start(t *testing.T, key *Key, at net.Listener, dial func(context.Context, string, string) (net.Conn, error)) *end {
	e := &end{inbox: make(inbox, 4096)}
	e.Network = New(Config{Key: key, Dial: dial, Logger: slog.New(slog.NewTextHandler(&e.log, nil))})
	if at != nil {
		e.clients = e.Share(at)
		e.Serve(e.inbox)
	}
	t.Cleanup(e.Close)
	return e
}

func TestPacketsCallsAndClientsShareAPort(t *testing.T) {
	socket := must(net.Listen("tcp", "127.0.0.1:0"))
	a, b, address := start(t, ours(), nil, nil), start(t, ours(), socket, nil), socket.Addr().String()
	sizes := []int{1, 3, recordBytes - 5, 2, recordBytes, socketBufferBytes + 1, maxKeptBytes + 1, 7}
	for i, size := range sizes {
		a.Send(address, bytes.Repeat([]byte{byte(i)}, size))
	}
	for i, size := range sizes {
		if got := <-b.inbox; !bytes.Equal(got, bytes.Repeat([]byte{byte(i)}, size)) {
			t.Errorf("packet %d has %d bytes, want %d of its own", i, len(got), size)
		}
	}
	request := bytes.Repeat([]byte("ab"), 2<<20)
	if got, err := a.Call(t.Context(), address, request); err != nil || !bytes.Equal(got, bytes.Repeat(request, 2)) {
		t.Errorf("a call got %d bytes, %v", len(got), err)
	}
	client := must(net.Dial("tcp", address))
	must(client.Write([]byte("GET /")))
	_ = client.Close()
	accepted := must(b.clients.Accept())
	defer func() { _ = accepted.Close() }()
	if got := must(io.ReadAll(accepted)); string(got) != "GET /" {
		t.Errorf("a client's bytes came as %q", got)
	}
}

func TestAWrongSecretIsRefusedAndLoggedOnce(t *testing.T) {
	socket := must(net.Listen("tcp", "127.0.0.1:0"))
	a, b := start(t, theirs(), nil, nil), start(t, ours(), socket, nil)
	for range 20 {
		if _, err := a.Call(t.Context(), socket.Addr().String(), []byte("x")); !errors.Is(err, ErrWrongSecret) {
			t.Fatalf("got %v", err)
		}
	}
	a.Close()
	b.Close()
	for _, e := range []*end{a, b} {
		if log := e.log.String(); strings.Count(log, "different cluster secret") != 1 || strings.Contains(log, secret) {
			t.Errorf("the log is:\n%s", log)
		}
	}
}

func TestAStrangerThatChecksNothingIsNotLetIn(t *testing.T) {
	socket := must(net.Listen("tcp", "127.0.0.1:0"))
	start(t, ours(), socket, nil)
	for name, certificates := range map[string][]tls.Certificate{
		"no certificate":         nil,
		"its own certificate":    theirs().tlsConfig().Certificates,
		"a copy of a node's own": {{Certificate: [][]byte{ours().certificate}, PrivateKey: theirs().private}},
	} {
		raw := must(net.Dial("tcp", socket.Addr().String()))
		must(raw.Write([]byte{knock}))
		c := tls.Client(raw, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{string(Own)}, Certificates: certificates})
		if _, err := c.Read(make([]byte, 1)); err == nil {
			t.Errorf("with %s, it was welcomed", name)
		}
		_ = raw.Close()
	}
}

func TestAServerThatIsNoNodeIsNamedAsSuch(t *testing.T) {
	socket := must(net.Listen("tcp", "127.0.0.1:0"))
	s := &http.Server{ReadHeaderTimeout: time.Second}
	go func() { _ = s.Serve(socket) }()
	defer func() { _ = s.Close() }()
	if _, err := start(t, ours(), nil, nil).Dial(t.Context(), socket.Addr().String(), Own); err == nil || !strings.Contains(err.Error(), "--cluster") {
		t.Errorf("got %v", err)
	}
}

func TestWhatIsSentToANodeThatIsAwayIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var address faultnet.Memory
		a := start(t, ours(), nil, address.Dial)
		for range 100 {
			a.Signal("b:1", []byte("old"))
			time.Sleep(100 * time.Millisecond)
		}
		a.Signal("b:1", []byte("old"))
		synctest.Wait()
		b, back := start(t, ours(), address.Listen(), nil), time.Now()
		a.Signal("b:1", []byte("new"))
		if got := <-b.inbox; string(got) != "new" || time.Since(back) > 50*time.Millisecond {
			t.Errorf("got %q after %v", got, time.Since(back))
		}
		time.Sleep(3 * linkLife)
		a.Signal("b:1", []byte("later"))
		<-b.inbox
		a.Close()
		if log := a.log.String(); strings.Count(log, "cannot reach") != 1 || strings.Count(log, "has reached") != 1 {
			t.Errorf("the log is:\n%s", log)
		}
	})
}

// A muted connection takes what is written and gives nothing to read, once it is told to.
type muted struct {
	net.Conn
	mute *atomic.Bool
}

func (m muted) Write(p []byte) (int, error) {
	if m.mute.Load() {
		return len(p), nil
	}
	return m.Conn.Write(p)
}

func (m muted) Read(p []byte) (int, error) {
	for {
		n, err := m.Conn.Read(p)
		if errors.Is(err, io.EOF) && m.mute.Load() {
			time.Sleep(silence) // The end does not get through either.
		}
		if err != nil || !m.mute.Load() {
			return n, err
		}
	}
}

func TestASilentConnectionIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var address faultnet.Memory
		var mute atomic.Bool
		var dials atomic.Int32
		b := start(t, ours(), address.Listen(), nil)
		a := start(t, ours(), nil, func(ctx context.Context, network, to string) (net.Conn, error) {
			c, err := address.Dial(ctx, network, to)
			if dials.Add(1) == 1 {
				c = muted{c, &mute}
			}
			return c, err
		})
		a.Send("b:1", []byte("x"))
		<-b.inbox
		time.Sleep(10 * silence)
		a.Send("b:1", []byte("x"))
		if <-b.inbox; dials.Load() != 1 {
			t.Errorf("a connection that was only idle took %d dials", dials.Load())
		}
		mute.Store(true)
		for began := time.Now(); len(b.inbox) == 0; time.Sleep(50 * time.Millisecond) {
			if a.Send("b:1", []byte("x")); time.Since(began) > silence+defaultBeat {
				t.Fatal("the silence was not noticed")
			}
		}
	})
}

func TestTheQueueIsBoundedInBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var address faultnet.Memory
		slow := make(chan struct{})
		b := start(t, ours(), address.Listen(), nil)
		a := start(t, ours(), nil, func(ctx context.Context, network, to string) (net.Conn, error) {
			<-slow
			return address.Dial(ctx, network, to)
		})
		packet := make([]byte, 1<<20)
		for range 200 {
			a.Send("b:1", packet)
		}
		close(slow)
		if synctest.Wait(); len(b.inbox) != maxQueuedBytes>>20 {
			t.Errorf("%d MiB were kept", len(b.inbox))
		}
	})
}

func TestACrowdCannotShutANodeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var address faultnet.Memory
		start(t, ours(), address.Listen(), nil) // It accepts no client.
		var open atomic.Int32
		crowd := func(n int, says ...byte) {
			for range n {
				c := must(address.Dial(t.Context(), "", ""))
				open.Add(1)
				go func() { _, _ = c.Read(make([]byte, 1)); open.Add(-1) }()
				if len(says) > 0 {
					must(c.Write(says))
				}
			}
		}
		crowd(queueSize+50, 'G')
		crowd(lobbySize+50, knock)
		crowd(lobbySize + 50)
		if synctest.Wait(); open.Load() != queueSize+2*lobbySize {
			t.Errorf("%d connections are open", open.Load())
		}
		if _, err := start(t, ours(), nil, address.Dial).Call(t.Context(), "b:1", []byte("x")); err != nil {
			t.Error(err)
		}
		time.Sleep(lobbyTime)
		if synctest.Wait(); open.Load() != queueSize {
			t.Errorf("%d connections are open, want only the clients that wait their turn", open.Load())
		}
	})
}

func TestACallEndsOnBothSidesWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var address faultnet.Memory
		start(t, ours(), address.Listen(), nil)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := start(t, ours(), nil, address.Dial).Call(ctx, "b:1", nil); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

// A later version must derive the same, or a cluster could not be upgraded node by node.
func TestKeysAreStable(t *testing.T) {
	if got := binary.BigEndian.Uint64(ours().Derive("peer key")); got != 0x7e9bea544c3ac10e {
		t.Errorf("got %#x", got)
	}
}

func FuzzReadPackets(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x02hi\x00\x00\x00\x00\x00\x00\x00\x01"))
	f.Add([]byte("\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		in := make(inbox, len(stream))
		readPackets(bytes.NewReader(stream), in)
		for close(in); len(in) > 0; {
			packet := <-in
			var found bool
			if _, stream, found = bytes.Cut(stream, append(binary.BigEndian.AppendUint32(nil, uint32(len(packet))), packet...)); !found || len(packet) == 0 {
				t.Fatalf("%q was not sent", packet)
			}
		}
	})
}

package node

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/weirmq/weir/internal/peer"
)

const (
	// lastWords is how long a deposed leader has to answer what it was asked. One that is frozen never will.
	lastWords = 250 * time.Millisecond
	// streamWindow is the most that is held here for an HTTP/2 client that does not read.
	streamWindow = 256 << 10
	pingAfter    = 5 * time.Second // Of silence; the answer may take as long again.
)

var errDeposed = errors.New("the leader changed")

// A leader is another node, for as long as this one takes it to lead.
type leader struct {
	address string
	// A request keeps its version of HTTP: gRPC needs the one, and an upgrade the other.
	http1, http2 *http.Transport

	ctx context.Context // Ends what is being relayed to it.
	cut context.CancelFunc
}

func newLeader(network *peer.Network, address string) *leader {
	l := &leader{address: address, http1: network.Transport(peer.Relayed), http2: network.Transport(peer.Relayed)}
	l.http2.Protocols = new(http.Protocols)
	l.http2.Protocols.SetUnencryptedHTTP2(true) // The lane is encrypted.
	l.http2.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: streamWindow, SendPingTimeout: pingAfter, PingTimeout: pingAfter}
	l.ctx, l.cut = context.WithCancel(context.Background())
	return l
}

// RoundTrip implements http.RoundTripper.
func (l *leader) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.ProtoMajor == 1 {
		return l.http1.RoundTrip(r)
	}
	return l.http2.RoundTrip(r)
}

func (l *leader) depose() {
	time.Sleep(lastWords)
	l.cut()
	l.http1.CloseIdleConnections()
	l.http2.CloseIdleConnections()
}

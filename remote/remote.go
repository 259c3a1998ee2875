// Package remote connects to a weir server. The client is the same as an
// embedded one, so [Dial] in the place of embedded.Open is the only change that a
// program needs.
//
// The client gathers concurrent calls into batches. When the link breaks, or is
// silent for 3 seconds, it reconnects for ever and sends again what had no
// answer; that makes no duplicates and keeps the order, also across a crash of the
// server or a change of a cluster's leader. Meanwhile:
//
//   - A call with a deadline waits until then, and one with none for 30 seconds. It
//     then fails with [weir.ErrUnavailable], and also [weir.ErrOutcomeUnknown] if it
//     may have been stored.
//   - Consume, Receive and Tail wait for as long as their contexts last.
//   - Running handlers go on, and their acks count unless the message has been
//     handed out again. Those of keyed messages are cancelled, with
//     [weir.ErrLeaseLost], after 3 seconds.
//
// A publish whose context ends takes up to half a second more, to learn whether it was stored.
package remote

import (
	"context"
	"crypto/tls"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/uplink"
)

// Dial connects to the server at a URL such as "http://127.0.0.1:7420". ctx covers
// only the call. It takes the options of this package and those of package weir.
//
// For a cluster, list its nodes with commas between them. The client goes to the
// leader, or through a follower if the leader is not listed, and moves when another
// node takes over. It connects to no address that is not in the list.
//
// If the server is not there yet, Dial keeps trying until ctx's deadline, or for 30
// seconds if there is none, and then fails with [weir.ErrUnavailable]. A token
// that is refused is [weir.ErrDenied], and a bad URL or a certificate that is not
// trusted is [weir.ErrInvalid], at once.
func Dial(ctx context.Context, url string, opts ...weir.Option) (*weir.Client, error) {
	cfg := uplink.Config{URL: url, Logger: bridge.Logger(opts)}
	bridge.Apply(&cfg, opts)
	b, err := uplink.Dial(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return bridge.NewClient(b, opts...), nil
}

// Token is the secret that the server knows the client by.
func Token(secret string) weir.Option {
	return bridge.Option(func(cfg *uplink.Config) { cfg.Token = secret })
}

// TLS configures an https:// connection. By default the system's roots are trusted.
// With an http:// URL, a config that is not nil is [weir.ErrInvalid].
func TLS(config *tls.Config) weir.Option {
	return bridge.Option(func(cfg *uplink.Config) { cfg.TLS = config })
}

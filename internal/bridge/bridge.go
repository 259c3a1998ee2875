// Package bridge is how weir's own packages and tests cross between the public
// Client and the Broker beneath it.
package bridge

import (
	"log/slog"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/bridge/link"
)

var root = link.Root.(link.Funcs[weir.Client, weir.Option])

// NewClient makes a client of b. Closing the client closes b.
func NewClient(b api.Broker, opts ...weir.Option) *weir.Client { return root.NewClient(b, opts) }

// Broker returns the broker that c was made from.
func Broker(c *weir.Client) api.Broker { return root.Broker(c) }

// Logger returns the logger that opts choose.
func Logger(opts []weir.Option) *slog.Logger { return root.Logger(opts) }

type option[Config any] struct {
	weir.Option // Nil, and only here for its marker method, which nothing calls.
	set         func(*Config)
}

// Option makes an option for the package that owns Config. Others ignore it.
func Option[Config any](set func(*Config)) weir.Option { return option[Config]{set: set} }

// Apply runs on cfg those of opts that were made for its type.
func Apply[Config any](cfg *Config, opts []weir.Option) {
	for _, opt := range opts {
		if o, ok := opt.(option[Config]); ok {
			o.set(cfg)
		}
	}
}

// Package link carries the root package's unexported functions to package
// bridge, which imports the root and so cannot be imported by it.
package link

import (
	"log/slog"

	"github.com/weirmq/weir/internal/api"
)

// Funcs is what the root package lends.
type Funcs[Client, Option any] struct {
	NewClient func(api.Broker, []Option) *Client
	Broker    func(*Client) api.Broker
	Logger    func([]Option) *slog.Logger
}

// Root is a Funcs[weir.Client, weir.Option], set when the root package is initialised.
var Root any

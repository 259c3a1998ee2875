package server

import (
	"cmp"
	"fmt"
	"log/slog"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/amqp"
	"github.com/weirmq/weir/internal/budget"
	"github.com/weirmq/weir/internal/guard"
)

// Config says who is served, and within what limits. The zero Config serves this machine alone.
type Config struct {
	// Tokens, if there are any, are needed for every call, from this machine too.
	Tokens []Token
	// Hosts are the names that a server with no tokens answers to, besides
	// localhost and loopback addresses.
	Hosts []string
	// Plaintext accepts tokens from other machines without TLS. It is for a
	// network that is encrypted already, or a proxy that ends TLS.
	Plaintext bool
	// VirtualHosts are those that AMQP clients may open, besides "/". The queue
	// "orders" in the host "shop" is the topic "shop/orders".
	VirtualHosts []string
	// Node tells this Server from the others that serve AMQP for the same broker.
	// Keep it from one run to the next. Default: "local".
	Node string
	// NoPush leaves pushing to URLs to another Server of the same broker.
	NoPush bool
	Limits Limits
	// Logger is slog.Default() if nil.
	Logger *slog.Logger
}

// A Token is a secret and the rights that it gives. Each right is a list of
// topic patterns, in which * stands for any run of characters. Printing or
// logging a Token shows only its name.
type Token struct {
	// Name stands for the token in errors.
	Name string
	// Secret is 16 or more printable ASCII characters. crypto/rand.Text makes a good one.
	Secret string `json:"-"`
	// Publish also covers forwarding to a topic, and cancelling its messages by ID or key.
	Publish []string
	// Consume also covers making a subscription, and reading the topic's settings and counters.
	Consume []string
	// Read covers settings, counters and messages, without taking any.
	Read []string
	// Admin covers everything. Backups need it on "*".
	Admin []string
}

// String leaves out the secret.
func (t Token) String() string { return fmt.Sprintf("token %q", t.Name) }

// GoString leaves out the secret.
func (t Token) GoString() string { return fmt.Sprintf("server.Token{Name: %q}", t.Name) }

// Limits bound what clients can cost. A zero takes the default.
type Limits struct {
	// Connections is how many a [Listener] has open; more wait to be accepted. Default: 4,096.
	Connections int
	// Streams is how many calls and streams run at once; more are refused with
	// [weir.ErrUnavailable]. Default: 8,192.
	Streams int
	// MemoryBytes bounds the messages that are on their way to and from clients.
	// One that is too large for it goes alone. Default: 128 MiB; at least 1 MiB.
	MemoryBytes int64
	// RequestBytes bounds a request. Default: 96 MiB, which fits the largest batch
	// as JSON; at most 1 GiB. Package remote gathers calls by itself, so there a
	// lower limit bounds each message that is published.
	RequestBytes int64
}

const minMemoryBytes, maxRequestBytes = 1 << 20, 1 << 30

func (l Limits) withDefaults() (Limits, error) {
	l = Limits{
		Connections: cmp.Or(l.Connections, 4096), Streams: cmp.Or(l.Streams, guard.DefaultStreams),
		MemoryBytes: cmp.Or(l.MemoryBytes, budget.DefaultBytes), RequestBytes: cmp.Or(l.RequestBytes, guard.DefaultRequestBytes),
	}
	switch {
	case l.Connections < 0:
		return l, fmt.Errorf("%w: the limit on connections is %d; it must be 1 or more", weir.ErrInvalid, l.Connections)
	case l.Streams < 0:
		return l, fmt.Errorf("%w: the limit on streams is %d; it must be 1 or more", weir.ErrInvalid, l.Streams)
	case l.MemoryBytes < minMemoryBytes:
		return l, fmt.Errorf("%w: the limit on memory is %d bytes; it must be 1 MiB or more", weir.ErrInvalid, l.MemoryBytes)
	case l.RequestBytes < 0 || l.RequestBytes > maxRequestBytes:
		return l, fmt.Errorf("%w: the limit on a request is %d bytes; it must be from 1 byte to 1 GiB", weir.ErrInvalid, l.RequestBytes)
	}
	return l, nil
}

// settings is a Config that has been checked.
type settings struct {
	keys   *access.Keyring
	door   *guard.Door
	limits Limits
	log    *slog.Logger
}

func (c *Config) check() (s settings, err error) {
	s.keys, s.log = &access.Keyring{}, cmp.Or(c.Logger, slog.Default())
	for _, t := range c.Tokens {
		grants := access.Grants{Name: t.Name, Publish: t.Publish, Consume: t.Consume, Read: t.Read, Admin: t.Admin}
		if err := s.keys.Add(t.Secret, grants); err != nil {
			return s, err
		}
	}
	if s.door, err = guard.NewDoor(s.keys, c.Hosts, c.Plaintext); err != nil {
		return s, err
	}
	s.limits, err = c.Limits.withDefaults()
	return s, cmp.Or(err, amqp.CheckVirtualHosts(c.VirtualHosts))
}

// Package access decides what the holder of a token may do. It knows no
// protocol: a front finds the caller's token in a Keyring, and serves it from
// the Broker that Restrict returns.
package access

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weirmq/weir/internal/api"
)

// Grants are the rights of one token. Admin includes the other three.
type Grants struct {
	Name                          string
	Publish, Consume, Read, Admin Patterns
}

// Patterns pick topics. In each, * stands for any run of characters, or none.
type Patterns []string

// Match reports whether any pattern picks the topic.
func (ps Patterns) Match(topic string) bool {
	return slices.ContainsFunc(ps, func(p string) bool { return match(p, topic) })
}

func match(pattern, topic string) bool {
	part, pattern, wild := strings.Cut(pattern, "*")
	topic, ok := strings.CutPrefix(topic, part)
	if !ok || !wild {
		return ok && topic == ""
	}
	for {
		if part, pattern, wild = strings.Cut(pattern, "*"); !wild {
			return strings.HasSuffix(topic, part)
		}
		if _, topic, ok = strings.Cut(topic, part); !ok {
			return false
		}
	}
}

// A right is named as it is in the config.
type right string

const (
	publish    right = "publish"
	consume    right = "consume"
	read       right = "read"
	administer right = "admin"
)

func (g *Grants) has(r right, topic string) bool {
	return r == publish && g.Publish.Match(topic) ||
		r == consume && g.Consume.Match(topic) ||
		r == read && g.Read.Match(topic) ||
		g.Admin.Match(topic)
}

// Sees reports whether the token may know a topic's settings and counters.
func (g *Grants) Sees(topic string) bool { return g.has(read, topic) || g.has(consume, topic) }

// SeesAll reports whether it sees every topic that there could be.
func (g *Grants) SeesAll() bool {
	return slices.Contains(slices.Concat(g.Read, g.Consume, g.Admin), "*")
}

// MayRead reports whether it may look at a topic's messages.
func (g *Grants) MayRead(topic string) bool { return g.has(read, topic) }

// MayPublish reports whether it may publish to a topic.
func (g *Grants) MayPublish(topic string) bool { return g.has(publish, topic) }

// MayAdminister reports whether it may change a topic.
func (g *Grants) MayAdminister(topic string) bool { return g.has(administer, topic) }

func (g *Grants) need(r right, topic string) error {
	if g.has(r, topic) {
		return nil
	}
	return fmt.Errorf("%w: the token %q lacks %q on the topic %.*q; add it to the token's %s patterns",
		api.ErrDenied, g.Name, r, api.MaxNameBytes, topic, r)
}

// needAny is for what is known of the broker as a whole.
func (g *Grants) needAny() error {
	if len(g.Read)+len(g.Consume)+len(g.Admin) > 0 {
		return nil
	}
	return g.need(read, "*")
}

// needAll is for calls that reach into every topic.
func (g *Grants) needAll() error {
	if slices.Contains(g.Admin, "*") {
		return nil
	}
	return fmt.Errorf(`%w: this call covers every topic, and the token %q lacks "admin" on "*"`, api.ErrDenied, g.Name)
}

func (g *Grants) needPublish(publishes []api.Publish) error {
	for i := range publishes {
		for _, topic := range publishes[i].Topics {
			if err := g.need(publish, topic); err != nil {
				return err
			}
		}
	}
	return nil
}

package behaviour

import (
	"bytes"
	"strconv"
	"time"

	"github.com/weirmq/weir"
)

// A field sets one part of a message.
type field func(*weir.Message)

func key(k string) field          { return func(m *weir.Message) { m.Key = k } }
func priority(p int) field        { return func(m *weir.Message) { m.Priority = p } }
func delay(d time.Duration) field { return func(m *weir.Message) { m.Delay = d } }
func at(t time.Time) field        { return func(m *weir.Message) { m.At = t } }
func ttl(d time.Duration) field   { return func(m *weir.Message) { m.TTL = d } }
func dedup(id string) field       { return func(m *weir.Message) { m.DedupID = id } }
func seq(n uint64) field          { return func(m *weir.Message) { m.Seq = n } }
func after(ids ...weir.ID) field  { return func(m *weir.Message) { m.After = ids } }

// ownKey gives a message a key that no other has.
func ownKey(m *weir.Message) { m.Key = nameOf(*m) }

// size pads the body with zeros.
func size(n int) field {
	return func(m *weir.Message) { m.Body = append(m.Body, make([]byte, n-len(m.Body))...) }
}

// message makes a message whose body is its name.
func message(name string, fields ...field) weir.Message {
	m := weir.Message{Body: []byte(name)}
	for _, set := range fields {
		set(&m)
	}
	return m
}

func nameOf(m weir.Message) string {
	name, _, _ := bytes.Cut(m.Body, []byte{0})
	return string(name)
}

func namesOf(ds []*weir.Delivery) []string {
	names := make([]string, len(ds))
	for i, d := range ds {
		names[i] = nameOf(d.Message)
	}
	return names
}

// numbered returns the names prefix0, prefix1 and so on.
func numbered(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = prefix + strconv.Itoa(i)
	}
	return names
}

func messages(names []string, fields ...field) []weir.Message {
	ms := make([]weir.Message, len(names))
	for i, name := range names {
		ms[i] = message(name, fields...)
	}
	return ms
}

// retries is a policy of n retries, each after the same wait.
func retries(n int, wait time.Duration) []weir.RetryTier {
	return []weir.RetryTier{{Attempts: n, Min: wait, Max: wait}}
}

var noRetries = []weir.RetryTier{{}}

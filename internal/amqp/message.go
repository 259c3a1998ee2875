package amqp

import (
	"bytes"
	"maps"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/weirmq/weir/internal/amqp/frame"
	"github.com/weirmq/weir/internal/api"
)

// maxPropertyBytes leaves room within api.MaxHeaderBytes for the route and for x-death.
const maxPropertyBytes = api.MaxHeaderBytes - 4<<10

// message is a message as AMQP has it. All but its body is kept in the opaque field:
//
//	died                    a byte
//	exchange, routing key   short strings
//	properties              as in a content header
//
// A message with no opaque field is persistent, and was sent to its queue by name.
// So that commonest of messages is stored as plain, and other clients' need nothing added.
type message struct {
	exchange, key []byte
	frame.Properties
	body []byte
	// died says that x-death is the server's own account, and not a header that a client sent.
	died bool
}

var (
	persistent = []byte{2}
	// onlyPersistent is the properties of a plain message.
	onlyPersistent = func() []byte {
		var ps frame.Properties
		ps.Set(frame.DeliveryMode, persistent)
		return ps.Append(nil)
	}()
)

// namedProperties are those that other clients see, and can set, as headers.
var namedProperties = [...]struct {
	frame.Property
	name string
}{
	{frame.ContentType, "content-type"}, {frame.ContentEncoding, "content-encoding"}, {frame.CorrelationID, "correlation-id"},
	{frame.ReplyTo, "reply-to"}, {frame.MessageID, "message-id"},
}

func (m *message) priority() int {
	if p := m.Get(frame.Priority); p != nil {
		return int(p[0])
	}
	return 0
}

// keys are the routing key, and those that some headers add.
func (m *message) keys(headers ...string) []string {
	keys := []string{string(m.key)}
	for _, name := range headers {
		values, _ := m.Headers().Get(name).Array()
		for _, v := range values {
			if key, ok := v.Text(); ok {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// encode fills in all but the priority, which depends on the queue. The opaque field goes in scratch.
func (m *message) encode(out *api.Message, to *route, scratch *[]byte) error {
	*out = api.Message{Body: m.body}
	w := frame.Writer{Bytes: (*scratch)[:0]}
	*scratch = m.Append(w.Bit(m.died).ShortBytes(m.exchange).ShortBytes(m.key).Bytes)
	if len(m.exchange) == 0 && bytes.Equal((*scratch)[3+len(m.key):], onlyPersistent) && to.named {
		return out.Check()
	}
	out.Opaque = *scratch
	if m.Has(frame.Expiration) {
		millis, err := strconv.ParseInt(string(m.Get(frame.Expiration)), 10, 64)
		if err != nil || millis < 0 || millis > api.MaxDelay.Milliseconds() {
			return frame.PreconditionFailed.Errorf("invalid expiration '%s': it must be milliseconds, from 0 to 10 years", m.Get(frame.Expiration))
		}
		out.TTL = max(time.Duration(millis)*time.Millisecond, api.Instant)
	}
	if len(to.delayed) > 0 {
		given, _ := m.Headers().Get("x-delay").Format()
		millis, _ := strconv.ParseFloat(given, 64) // What is no number is no delay.
		if millis > 0 {
			out.Delay = time.Duration(min(millis, float64(api.MaxDelay.Milliseconds()))) * time.Millisecond
		}
	}
	if out.Headers = m.textHeaders(); out.Check() != nil {
		out.Headers = nil // They are only a copy.
	}
	return out.Check()
}

// textHeaders are the headers and properties that other clients can read.
func (m *message) textHeaders() (headers map[string]string) {
	add := func(name, value string) {
		if name == "" || !utf8.ValidString(name) || !utf8.ValidString(value) {
			return
		}
		if headers == nil {
			headers = map[string]string{}
		}
		headers[name] = value
	}
	for name, v := range m.Headers().All() {
		if text, ok := v.Format(); ok {
			add(string(name), text)
		}
	}
	for _, p := range namedProperties {
		if m.Has(p.Property) {
			add(p.name, string(m.Get(p.Property)))
		}
	}
	return headers
}

// decode reads a record from the queue of that name. m then points into both.
func (m *message) decode(record api.Record, queue []byte) error {
	var f api.Fields
	if err := record.Fields(&f); err != nil {
		return err
	}
	r := frame.NewReader(f.Opaque)
	if m.died, m.exchange, m.key, m.body = r.Octet() != 0, r.ShortBytes(), r.ShortBytes(), f.Body; len(f.Opaque) > 0 && m.Parse(r.Rest()) == nil {
		return nil
	}
	var other api.Message
	if err := record.Decode(&other); err != nil {
		return err
	}
	*m = message{key: queue, body: other.Body}
	m.Set(frame.DeliveryMode, persistent)
	if other.Priority > 0 {
		m.Set(frame.Priority, []byte{byte(other.Priority)})
	}
	for _, p := range namedProperties {
		if value, ok := other.Headers[p.name]; ok && len(value) <= frame.MaxShort {
			m.Set(p.Property, []byte(value))
			delete(other.Headers, p.name)
		}
	}
	var headers frame.Table
	for _, name := range slices.Sorted(maps.Keys(other.Headers)) {
		if len(name) <= frame.MaxShort {
			headers = headers.Add(name, frame.Text(other.Headers[name]))
		}
	}
	if headers != nil {
		m.Set(frame.Headers, headers)
	}
	return nil
}

package weir

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/weirmq/weir/internal/api"
)

func receive(t *testing.T, b *fakeBroker, c *Client, m api.Message) *Delivery {
	t.Helper()
	b.offer(m)
	ds, err := c.Receive(t.Context(), "t", "s", 10)
	if err != nil || len(ds) != 1 {
		t.Fatalf("Receive: got %d deliveries and error %v, want 1", len(ds), err)
	}
	return ds[0]
}

func TestForwardDropsOnlyWhatADeliveryInherited(t *testing.T) {
	fakeTest(t, func(t *testing.T, b *fakeBroker, c *Client) {
		body := []byte("x")
		d := receive(t, b, c, api.Message{Body: body, Key: "k", Priority: 3, Delay: time.Minute, Seq: 4, After: []uint64{9}, DedupID: "d"})
		changed := d.Message
		changed.Delay, changed.After = time.Hour, []ID{8}
		fresh := Message{Body: d.Body, Key: d.Key, Delay: d.Delay, Seq: d.Seq, DedupID: d.DedupID}
		for _, m := range []Message{d.Message, changed, fresh} {
			d.Forward("u", m)
		}
		matches(t, c.Ack(t.Context(), d))
		equal(t, "forwards", decodeAll(b.settles()[0].Forwards[0]), []Message{
			{Body: body, Key: "k", Priority: 3},
			{Body: body, Key: "k", Priority: 3, Delay: time.Hour, After: []ID{8}},
			fresh,
		})
	})
}

func TestBeforePublishSeesEveryMessageAndNotTheCallersMap(t *testing.T) {
	hook := BeforePublish(func(_ context.Context, topic string, m *Message) error {
		if m.Headers["via"] = topic; topic == "refused" {
			return errBoom
		}
		return nil
	})
	fakeTest(t, func(t *testing.T, b *fakeBroker, c *Client) {
		ctx, m := t.Context(), Message{Headers: map[string]string{"a": "b"}}
		_, err := c.Publish(ctx, "lone", m)
		matches(t, err)
		_, err = c.PublishBatch(ctx, "batch", []Message{m})
		matches(t, err)
		_, err = c.PublishAsync(ctx, "async", m).Wait(ctx)
		matches(t, err)
		d := receive(t, b, c, api.Message{})
		d.Forward("forward", m)
		matches(t, c.Ack(ctx, d))
		var via []string
		for _, m := range append(b.published, decodeAll(b.settles()[0].Forwards[0])...) {
			via = append(via, m.Headers["via"])
		}
		equal(t, "seen", via, []string{"lone", "batch", "async", "forward"})
		equal(t, "the caller's headers", m.Headers, map[string]string{"a": "b"})

		_, err = c.Publish(ctx, "refused", m)
		matches(t, err, errBoom)
		d.Forward("refused", m)
		matches(t, c.Ack(ctx, d), errBoom)
		equal(t, "outcome", b.outcomes(), kinds{1: api.Fail})
	}, hook)
}

func TestSettlingWhatWasNotReceived(t *testing.T) {
	fakeTest(t, func(t *testing.T, b *fakeBroker, c *Client) {
		ctx := t.Context()
		for _, d := range []*Delivery{nil, {ID: 1}} {
			d.Fail(errBoom)
			d.Forward("u", Message{})
			matches(t, c.Ack(ctx, d), ErrInvalid)
			matches(t, c.Nack(ctx, d, errBoom), ErrInvalid)
			matches(t, c.Extend(ctx, d, time.Second), ErrInvalid)
		}
		b.offerPlain(1)
		consume(t, c, func(ctx context.Context, d *Delivery) error {
			matches(t, c.Ack(ctx, d), ErrInvalid)
			matches(t, c.Nack(ctx, d, errBoom), ErrInvalid)
			return c.Extend(ctx, d, time.Second)
		})
		equal(t, "settles", len(b.settles()), 1)
		equal(t, "acks", b.count(api.Ack), 1)
	})
}

func TestNackAndExtend(t *testing.T) {
	fakeTest(t, func(t *testing.T, b *fakeBroker, c *Client) {
		ctx, d := t.Context(), receive(t, b, c, api.Message{})
		matches(t, c.Extend(ctx, d, -1), ErrInvalid)
		matches(t, c.Nack(ctx, d, Snooze(never)), ErrInvalid)
		matches(t, c.Extend(ctx, d, time.Hour))
		matches(t, c.Nack(ctx, d, RetryAfter(time.Minute, errBoom)))
		equal(t, "settles", b.settles(), []api.Settle{
			{Lease: d.held.lease, Kind: api.Extend, Attempt: 1, Wait: time.Hour},
			{Lease: d.held.lease, Kind: api.RetryAfter, Attempt: 1, Wait: time.Minute, Error: "boom"},
		})
	})
}

func TestCloseEndsAWaitingReceive(t *testing.T) {
	fakeTest(t, func(t *testing.T, _ *fakeBroker, c *Client) {
		stop := background(t, func(ctx context.Context) error { _, err := c.Receive(ctx, "t", "s", 1); return err })
		synctest.Wait()
		matches(t, c.Close())
		synctest.Wait()
		matches(t, stop(), ErrClosed)
	})
}

func FuzzFailureText(f *testing.F) {
	f.Add("订单", 2000)
	f.Add("a\xff", 3000)
	f.Add("short", 1)
	f.Fuzz(func(t *testing.T, piece string, times int) {
		text := strings.Repeat(piece[:min(len(piece), 100)], min(max(times, 0), 5000))
		got := failure(text).text
		if len(got) > api.MaxErrorBytes || !utf8.ValidString(got) {
			t.Errorf("got %d bytes, valid: %v", len(got), utf8.ValidString(got))
		}
		if utf8.ValidString(text) && (!strings.HasPrefix(text, got) || len(got) < min(len(text), api.MaxErrorBytes-3)) {
			t.Errorf("valid text of %d bytes became %q", len(text), got)
		}
	})
}

func FuzzParseID(f *testing.F) {
	for _, seed := range []string{"9223372036854775807", "9223372036854775808", "-1", "", "007"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		id, err := ParseID(text)
		if err != nil {
			matches(t, err, ErrInvalid)
			return
		}
		encoded, err := json.Marshal(id)
		matches(t, err)
		equal(t, "JSON", string(encoded), `"`+id.String()+`"`)
		var back ID
		matches(t, json.Unmarshal(encoded, &back))
		equal(t, "round trip", back, id)
		equal(t, "fits a BIGINT", int64(id) >= 0, true)
	})
}

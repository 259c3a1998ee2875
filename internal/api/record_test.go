package api

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func sampleMessages() []Message {
	samples := []Message{
		{},
		{Body: []byte("plain")},
		{Body: []byte("b"), At: time.Unix(1_800_000_000, 1), TTL: -1},
		{
			Body: []byte{0}, Headers: map[string]string{"": "no name", "no value": "", "订单": "7"}, Key: "k", Priority: MaxPriority, Delay: MaxDelay,
			TTL: 1, DedupID: "d", Version: 3, Seq: MaxSeq, After: []uint64{1, 1 << 62}, Opaque: []byte("amqp"),
		},
	}
	// The length of the fields takes one, two or three bytes.
	for _, size := range []int{125, 126, 127, 16380, 16381} {
		samples = append(samples, Message{Body: []byte("b"), Opaque: []byte(strings.Repeat("o", size))})
	}
	return samples
}

func sameMessage(a, b Message) bool {
	same := bytes.Equal(a.Body, b.Body) && bytes.Equal(a.Opaque, b.Opaque) && a.At.Equal(b.At)
	a.Body, a.Opaque, a.At = b.Body, b.Opaque, b.At
	return same && reflect.DeepEqual(a, b)
}

func TestRecordsRoundTrip(t *testing.T) {
	var records []byte
	for _, m := range sampleMessages() {
		records = AppendRecord(records, &m)
	}
	for i, want := range sampleMessages() {
		r, rest, err := NextRecord(records)
		var got Message
		if err != nil || r.Decode(&got) != nil || !sameMessage(got, want) {
			t.Fatalf("sample %d came back as %+v, %v", i, got, err)
		}
		if _, plain := r.PlainBody(); plain != (i < 2) {
			t.Fatalf("sample %d is plain: %v", i, plain)
		}
		records = rest
	}
	if len(records) > 0 {
		t.Fatalf("%d bytes are left over", len(records))
	}
}

func TestARecordIsIntactOnlyUnchangedAndUnderItsID(t *testing.T) {
	const id = 5<<32 | 9
	r := Record(AppendRecord(nil, &sampleMessages()[3]))
	if r.Bind(id); !r.Intact(id) || r.Intact(id+1) || r.Intact(id+1<<32) {
		t.Fatal("the record is not bound to its ID alone")
	}
	for bit := range 8 * len(r) {
		flipped := slices.Clone(r)
		if flipped[bit/8] ^= 1 << (bit % 8); flipped.Intact(id) || r[:bit/8].Intact(id) {
			t.Fatalf("the record is intact with bit %d flipped, or cut there", bit)
		}
	}
}

func FuzzRecord(f *testing.F) {
	for _, m := range sampleMessages()[:6] {
		f.Add(AppendRecord(nil, &m))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if r, rest, err := NextRecord(data); err == nil && (len(r) < RecordOverhead || len(r)+len(rest) != len(data)) {
			t.Fatalf("%d bytes split into %d and %d", len(data), len(r), len(rest))
		}
		r := Record(data)
		r.Intact(0)
		var m, again Message
		var fields Fields
		err := r.Decode(&m)
		if other := r.Fields(&fields); !errors.Is(other, err) || err != nil && !errors.Is(err, ErrCorrupt) {
			t.Fatalf("Decode says %v, and Fields %v", err, other)
		}
		if body, plain := r.PlainBody(); plain && (err != nil || !sameMessage(m, Message{Body: body})) {
			t.Fatalf("a plain record decodes to %+v, %v", m, err)
		}
		if err != nil || m.Check() != nil || fields.At != 0 && m.At.Unix() <= 0 {
			return
		}
		if err := Record(AppendRecord(nil, &m)).Decode(&again); err != nil || !sameMessage(again, m) {
			t.Fatalf("%+v came back as %+v, %v", m, again, err)
		}
	})
}

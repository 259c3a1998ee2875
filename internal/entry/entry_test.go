package entry

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/logpb"
)

var (
	sampleHeader  = Header{Time: -5, Uptime: 6, Jitter: math.MaxUint64, FirstID: 100}
	sampleControl = &logpb.Control{Command: &logpb.Control_Change{Change: &logpb.Change{Target: 2, Positions: []uint64{1, 1 << 60}}}}
)

// publishOf has one message for each ID, with that as its body.
func publishOf(topics []string, ids ...uint64) api.Publish {
	p := api.Publish{Topics: topics, Count: len(ids)}
	for _, id := range ids {
		p.Records = api.AppendRecord(p.Records, &api.Message{Body: fmt.Append(nil, id)})
	}
	return p
}

// sample returns an entry of three commands, and where each of them ends.
func sample(t testing.TB) (entry []byte, ends []int) {
	const frameHeader = "frame"
	var b Builder
	b.Begin([]byte(frameHeader), sampleHeader.FirstID)
	b.Txn(
		[]api.Publish{publishOf([]string{"a", "b"}, 100, 101), publishOf([]string{"c"}, 102)},
		[]api.Lease{{Sub: 1, Pos: 7}, {Sub: 1, Pos: 8}, {Sub: 2, Pos: 9}, {Sub: 2, Pos: 3}},
		[]api.Settle{
			{Lease: api.Lease{Sub: 3, Pos: 4}, Kind: api.RetryAfter, Attempt: 2, Wait: time.Hour, Error: "no"},
			{Lease: api.Lease{Sub: 3, Pos: 5}, Kind: api.Ack, Forwards: []api.Publish{publishOf([]string{"d"}, 103)}},
		},
	)
	ends = append(ends, b.Len())
	if err := b.Control(sampleControl); err != nil {
		t.Fatal(err)
	}
	ends = append(ends, b.Len())
	copied := publishOf([]string{"e"}, 104)
	api.Record(copied.Records).Bind(104)
	offset := b.Copy(&copied)
	ends = append(ends, b.Len())
	entry, ok := bytes.CutPrefix(b.Seal(sampleHeader.Time, sampleHeader.Uptime, sampleHeader.Jitter), []byte(frameHeader))
	if !ok || !bytes.HasPrefix(entry[offset:], copied.Records) {
		t.Fatalf("the frame's header or the copied records are misplaced in %q", entry)
	}
	return entry, ends
}

func TestEntryRoundTrips(t *testing.T) {
	entry, _ := sample(t)
	var messages []string
	read := func(publishes []Publish) {
		for _, p := range publishes {
			rest := entry[p.Offset:][:len(p.Records)]
			for id := p.FirstID; id < p.FirstID+uint64(p.Count); id++ {
				var r api.Record
				r, rest, _ = api.NextRecord(rest)
				body, _ := r.PlainBody()
				messages = append(messages, fmt.Sprintf("%d %s %s %v", id, p.Topics, body, r.Intact(id)))
			}
		}
	}
	var d Decoder
	d.Reset(entry)
	c := d.Next()
	read(c.Publishes)
	read(c.Settles[1].Forwards)
	if want := []AckRun{{1, 7, 2}, {2, 9, 1}, {2, 3, 1}}; !slices.Equal(c.Acks, want) {
		t.Errorf("the acks are %v, want %v", c.Acks, want)
	}
	if want := (Settle{Sub: 3, Pos: 4, Kind: api.RetryAfter, Attempt: 2, Wait: time.Hour, Error: []byte("no")}); !reflect.DeepEqual(c.Settles[0], want) {
		t.Errorf("the settle is %+v, want %+v", c.Settles[0], want)
	}
	if c = d.Next(); !proto.Equal(c.Control, sampleControl) || len(c.Publishes)+len(c.Acks)+len(c.Settles) > 0 {
		t.Errorf("the second command is %+v", c)
	}
	read(d.Next().Publishes)
	if want := []string{"100 [a b] 100 true", "101 [a b] 101 true", "102 [c] 102 true", "103 [d] 103 true", "104 [e] 104 true"}; !slices.Equal(messages, want) {
		t.Errorf("the messages are %q, want %q", messages, want)
	}
	if d.Next() != nil || d.Err() != nil || d.NextID != 105 || HeaderOf(entry) != sampleHeader {
		t.Errorf("it ends with %v, next ID %d and header %+v", d.Err(), d.NextID, HeaderOf(entry))
	}
}

func TestAnEntryCutWithinACommandIsCorrupt(t *testing.T) {
	entry, ends := sample(t)
	for size := range entry {
		var d Decoder
		d.Reset(entry[:size])
		for more := true; more; {
			more = d.Next() != nil
		}
		if whole := size == headerBytes || slices.Contains(ends, size); errors.Is(d.Err(), api.ErrCorrupt) == whole {
			t.Fatalf("cut to %d bytes, it ends with %v", size, d.Err())
		}
	}
}

func TestIDsRiseWhateverTheClockDoes(t *testing.T) {
	var last uint64
	for _, now := range []int64{math.MinInt64, 0, 1.8e18, 1.8e18, 1.7e18, math.MaxInt64, math.MaxInt64, 0} {
		id := NextID(last, now)
		if id <= last || id > math.MaxInt64-1<<40 {
			t.Fatalf("at %d, ID %d follows %d", now, id, last)
		}
		last = id
	}
}

func FuzzDecoder(f *testing.F) {
	entry, ends := sample(f)
	for _, end := range ends {
		f.Add(entry[:end])
	}
	f.Fuzz(func(t *testing.T, entry []byte) {
		var d Decoder
		d.Reset(entry)
		nextID := d.FirstID
		for c := d.Next(); c != nil; c = d.Next() {
			publishes := slices.Clone(c.Publishes)
			for _, s := range c.Settles {
				publishes = append(publishes, s.Forwards...)
			}
			for _, p := range publishes {
				if !bytes.HasPrefix(entry[p.Offset:], p.Records) || p.FirstID != nextID || p.Count > len(entry) {
					t.Fatalf("%+v is not where it says, or does not start at ID %d", p, nextID)
				}
				nextID += uint64(p.Count)
			}
		}
		if err := d.Err(); err != nil && !errors.Is(err, api.ErrCorrupt) {
			t.Fatalf("%v does not match ErrCorrupt", err)
		}
	})
}

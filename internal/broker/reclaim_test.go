package broker

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/disk"
)

const testSegment = 64 << 10

func logBytes(t *testing.T, fs *disk.Mem) (total int64) {
	names, err := fs.List("data/log")
	must(t, err)
	for _, name := range names {
		if info, err := fs.Stat("data/log/" + name); err == nil {
			total += info.Size
		}
	}
	return total
}

// pass sends about one segment of messages through a topic.
func pass(t *testing.T, b *Broker) {
	filler := make([]api.Message, 60)
	for i := range filler {
		filler[i].Body = make([]byte, 1000)
	}
	mustPublish(t, b, "filler", filler...)
	mustAck(t, b, mustPull(t, b, "filler", len(filler))...)
}

func TestStragglersAreMovedAgainAndAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := disk.NewMem(1 << 30)
		opts := Options{FS: fs, SegmentBytes: testSegment, RetainBytes: -1}
		b := mustOpen(t, opts)
		var want []string
		for i := range 200 {
			want = append(want, fmt.Sprint(i, strings.Repeat("x", i)))
			both := publishOf([]string{"a", "b"}, api.Message{Body: []byte(want[i])})
			must(t, submit(t, b, &api.Txn{Publishes: []api.Publish{both}}).Err)
			pass(t, b)
			time.Sleep(time.Second)
			if i%70 == 69 {
				fs = fs.PowerCut(uint64(i))
				must(t, b.Close())
				opts.FS = fs
				b = mustOpen(t, opts)
			}
		}
		time.Sleep(time.Minute)
		if got := logBytes(t, fs); got > 6*testSegment {
			t.Fatalf("200 segments passed and the log still takes %d bytes", got)
		}
		for _, topic := range []string{"a", "b"} {
			ds := mustPull(t, b, topic, 1000)
			if len(ds) != len(want) {
				t.Fatalf("topic %s gave %d messages, want %d", topic, len(ds), len(want))
			}
			for i, d := range ds {
				if got := bodyOf(t, d); got != want[i] {
					t.Fatalf("topic %s message %d is %q, want %q", topic, i, got, want[i])
				}
			}
			mustAck(t, b, ds...)
			time.Sleep(time.Minute)
		}
		if got := logBytes(t, fs); got > 3*testSegment {
			t.Fatalf("everything is finished and the log still takes %d bytes", got)
		}
		if d := describe(t, b, "a"); d.GetMessages() != 0 || d.GetBytes() != 0 || d.GetRetained() != 0 {
			t.Fatalf("the topic still counts something: %v", d)
		}
	})
}

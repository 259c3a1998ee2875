package salvage

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/entry"
	"github.com/weirmq/weir/internal/queue"
)

var (
	wreckTime = someTime + int64(5*time.Hour)
	wreckID   = entry.NextID(0, wreckTime)
)

// wreckEntry has three publishes of four messages each, and their records.
func wreckEntry() (data []byte, records [][]byte, topics []string) {
	var b entry.Builder
	b.Begin(nil, wreckID)
	for _, topic := range []string{"orders", "logs", "orders"} {
		p := api.Publish{Topics: []string{topic}, Count: 4}
		for range p.Count {
			r := api.Record(api.AppendRecord(nil, &api.Message{Key: "k", Body: fmt.Append(nil, "body ", len(records))}))
			p.Records = append(p.Records, r...)
			r.Bind(wreckID + uint64(len(records)))
			records, topics = append(records, r), append(topics, topic)
		}
		b.Txn([]api.Publish{p}, nil, nil)
	}
	return b.Seal(wreckTime, 77, 0), records, topics
}

func wreckOf(data []byte) *wreck {
	around := bounds{
		lowID: entry.NextID(0, wreckTime-int64(time.Hour)), highID: entry.NextID(0, wreckTime+int64(time.Hour)),
		earliest: wreckTime - int64(time.Hour), latest: wreckTime + int64(time.Hour), uptime: math.MaxInt32,
	}
	return newWreck(data, around, func(name []byte) bool { return string(name) == "orders" || string(name) == "logs" }, false)
}

func TestDamageAnywhereInAnEntrySparesTheOtherMessages(t *testing.T) {
	whole, records, topics := wreckEntry()
	for _, width := range []int{1, 2, 8} {
		for at := range len(whole) - width {
			data := bytes.Clone(whole)
			for i := range width {
				data[at+i] ^= 0x93
			}
			w := wreckOf(data)
			runs := w.rescue()
			lost := w.losses(runs, true)
			for i, record := range records {
				id := wreckID + uint64(i)
				j := slices.IndexFunc(runs, func(u run) bool { return id-u.FirstID < uint64(u.count) })
				switch intact := bytes.Contains(data, record); {
				case intact != (j >= 0):
					t.Fatalf("%d bytes at %d: message %d is intact: %v, and the runs are %+v", width, at, i, intact, runs)
				case !intact:
					if !slices.ContainsFunc(lost, func(m Messages) bool { return m.First <= id && id <= m.Last && (m.Topic == "" || m.Topic == topics[i]) }) {
						t.Fatalf("%d bytes at %d: message %d is not among %v", width, at, i, lost)
					}
				case runs[j].topics[0] != topics[i] && runs[j].topics[0] != queue.LostAndFound,
					runs[j].topics[0] != topics[i] && !nearLabel(whole, records[i/4*4], at, width),
					time.Duration(runs[j].Time-wreckTime).Abs() > time.Minute:
					t.Fatalf("%d bytes at %d: message %d is in %+v", width, at, i, runs[j])
				}
			}
		}
	}
}

// nearLabel reports whether damage is to the head of the publish that starts with a record.
func nearLabel(data, first []byte, at, width int) bool {
	records := bytes.Index(data, first)
	return at < records && at+width > records-len("..orders...")
}

func FuzzWreck(f *testing.F) {
	whole, _, _ := wreckEntry()
	f.Add(whole)
	f.Add(whole[40:])
	f.Fuzz(func(t *testing.T, data []byte) {
		plausible(data)
		w := wreckOf(data)
		runs, nextID := w.rescue(), w.lowID
		w.losses(runs, true)
		for _, u := range runs {
			if u.FirstID < nextID || len(u.topics) == 0 || u.Time < w.earliest-int64(time.Second) {
				t.Fatalf("run %+v follows ID %d", u, nextID)
			}
			rest := data[u.offset:][:u.bytes]
			for nextID = u.FirstID; len(rest) > 0; nextID++ {
				var r api.Record
				if r, rest, _ = api.NextRecord(rest); !r.Intact(nextID) || nextID >= w.highID {
					t.Fatalf("message %d of run %+v is not intact", nextID, u)
				}
			}
		}
	})
}

package salvage

import (
	"math"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/codec"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/entry"
	"github.com/weirmq/weir/internal/queue"
)

// bounds is what the intact entries on either side say of those between them.
type bounds struct {
	lowID, highID    uint64 // IDs are in [lowID, highID).
	earliest, latest int64  // Wall times.
	uptime           int64  // The highest there can be.
}

// wreck is damaged bytes that began as an entry, and may run on through more.
// Nothing in them is trusted but a record whose checksum gives a fitting ID.
type wreck struct {
	data []byte
	bounds
	header entry.Header
	known  func(topic []byte) bool
	// budget bounds the bytes checksummed, since garbage can look like many long records.
	budget int

	nextID uint64 // Past the last record found.
	end    int    // Of that record.
}

// label is the head of a publish.
type label struct {
	topics             []string
	start, records, to int // Where it starts, and where its records do and end.
}

// newWreck takes names for topics if they are known or, when new ones are
// possible, if the entry's structure leads to them.
func newWreck(data []byte, b bounds, known func([]byte) bool, newTopics bool) *wreck {
	w := &wreck{data: data, bounds: b, header: entry.HeaderOf(data), budget: 16*len(data) + 64<<20, nextID: b.lowID}
	named := map[string]bool{}
	if newTopics {
		_, _ = eachPublish(data, func(p *entry.Publish) { // It gets as far as it can.
			for _, name := range names(p.Topics) {
				named[name] = api.CheckName("topic", name) == nil
			}
		})
	}
	w.known = func(name []byte) bool { return named[string(name)] || known(name) }
	return w
}

// rescue returns the intact messages, in order.
func (w *wreck) rescue() (runs []run) {
	var current label
	for at := 0; at < len(w.data); {
		r, id := w.recordAt(at, &current)
		if r == nil {
			if l, ok := w.labelAt(at); ok {
				current = l
			}
			at++
			continue
		}
		topics := []string{queue.LostAndFound}
		if at >= current.records && at+len(r) <= current.to {
			topics = current.topics
		}
		if len(runs) == 0 || at != w.end || id != w.nextID || !slices.Equal(topics, runs[len(runs)-1].topics) {
			runs = append(runs, run{Header: w.headerFor(id), topics: topics, offset: at})
		}
		last := &runs[len(runs)-1]
		last.count, last.bytes = last.count+1, last.bytes+len(r)
		at += len(r)
		w.nextID, w.end = id+1, at
	}
	return runs
}

func (w *wreck) labelAt(at int) (l label, ok bool) {
	r := codec.NewReader(w.data[at:])
	for n := r.Count(); n > 0; n-- {
		name := r.Bytes()
		if len(name) > api.MaxNameBytes || !w.known(name) {
			return l, false
		}
		l.topics = append(l.topics, string(name))
	}
	count, size := r.Uint(), r.Uint()
	l.start, l.records = at, len(w.data)-r.Len()
	l.to = l.records + int(size)
	return l, len(l.topics) > 0 && count > 0 && count <= size/api.RecordOverhead && size <= commitlog.MaxPayloadBytes
}

// timely reports whether the header's time can be believed.
func (w *wreck) timely() bool {
	const slack = int64(time.Second) // Clocks are stepped back a little all the time.
	return w.header.Time > 0 && w.header.Time >= w.earliest-slack && w.header.Time <= w.latest+slack
}

// headerFor says when a message was published: by the entry's header if that
// agrees with its ID, and otherwise by the ID, which is at most a sync earlier.
func (w *wreck) headerFor(id uint64) entry.Header {
	h := entry.Header{FirstID: id, Time: min(max(timeOf(id), w.earliest), w.latest)}
	agrees := w.header.Time >= h.Time && entry.NextID(0, w.header.Time-int64(time.Minute)) <= id
	// IDs that carry on from the entry before say nothing of the time.
	carriedOn := (w.header.FirstID == w.lowID || w.header.FirstID%idsPerMilli != 0) && id-w.header.FirstID <= uint64(len(w.data))
	if w.timely() && (agrees || carriedOn && w.earliest > 0) {
		h.Time = w.header.Time
		// Uptime never goes back, so a wrong one must not get through.
		if w.header.Uptime >= 0 && w.header.Uptime <= w.uptime && w.uptime != math.MaxInt64 {
			h.Uptime = w.header.Uptime
		}
	}
	return h
}

// losses lists the messages that are not among runs: by name if the wreck is the
// whole of one entry whose structure holds, and otherwise as the IDs they could have had.
func (w *wreck) losses(runs []run, whole bool) (lost []Messages) {
	first := w.header.FirstID
	if whole && w.numbered() {
		nextID, err := eachPublish(w.data, func(p *entry.Publish) {
			for _, name := range names(p.Topics) {
				if !w.known([]byte(name)) {
					name = ""
				}
				lost = appendMissing(lost, name, p.FirstID, p.FirstID+uint64(p.Count), runs)
			}
		})
		if err == nil && nextID <= w.highID && (len(runs) == 0 || runs[0].FirstID >= first && w.nextID <= nextID) {
			w.nextID = nextID
			return lost
		}
	}
	lost = appendMissing(nil, "", w.lowID, w.highID, runs)
	if w.highID == math.MaxInt64 && len(lost) > 0 {
		lost[len(lost)-1].Last = 0
	}
	return lost
}

// appendMissing appends the IDs of [from, to) that no run has.
func appendMissing(lost []Messages, topic string, from, to uint64, runs []run) []Messages {
	i, _ := slices.BinarySearchFunc(runs, from, func(u run, id uint64) int {
		if u.FirstID+uint64(u.count) <= id {
			return -1
		}
		return 1
	})
	for ; i < len(runs) && runs[i].FirstID < to; i++ {
		if from < runs[i].FirstID {
			lost = append(lost, Messages{topic, from, runs[i].FirstID - 1})
		}
		from = runs[i].FirstID + uint64(runs[i].count)
	}
	if from < to {
		lost = append(lost, Messages{topic, from, to - 1})
	}
	return lost
}

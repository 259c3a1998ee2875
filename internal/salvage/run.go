package salvage

import (
	"bytes"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/codec"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/entry"
)

// run is intact messages that lie end to end and have consecutive IDs, but whose
// entry is not to be had: they were moved to a side segment, or it is damaged.
type run struct {
	entry.Header
	topics []string
	count  int
	// offset is from the start of the payload of the frame that they were found in.
	offset, bytes int
}

// note lists a run, found in the frame at a position, for adoptRuns.
func (r *replayer) note(frame commitlog.Position, u *run) {
	if u.FirstID+uint64(u.count) <= r.q.LastID()+1 {
		return
	}
	key := codec.Writer{spaceRuns}
	key.Fixed(u.FirstID)
	key.Fixed(frame.Segment)
	key.Fixed(uint64(frame.Offset + commitlog.HeaderBytes + int64(u.offset)))
	var w codec.Writer
	w.Int(u.Time)
	w.Int(u.Uptime)
	w.Uint(uint64(u.count))
	w.Uint(uint64(u.bytes))
	for _, name := range u.topics {
		w.String(name)
	}
	if r.store.Set(key, w); bytes.Compare(key, r.nextRun) < 0 {
		r.nextRun = key
	}
}

// takeRun returns the listed run with the lowest ID, and where its records are, if that ID is below a limit.
func (r *replayer) takeRun(belowID uint64) (u *run, at commitlog.Position) {
	end := codec.Writer{spaceRuns}
	end.Fixed(belowID)
	var next []byte
	r.store.Scan(r.nextRun, end, func(key, value []byte) bool {
		k, v := codec.NewReader(key[1:]), codec.NewReader(value)
		u = &run{Header: entry.Header{FirstID: k.Fixed(), Time: v.Int(), Uptime: v.Int()}, count: int(v.Uint()), bytes: int(v.Uint())}
		for v.Len() > 0 {
			u.topics = append(u.topics, string(v.Bytes()))
		}
		at, next = commitlog.Position{Segment: k.Fixed(), Offset: int64(k.Fixed())}, append(bytes.Clone(key), 0)
		return false
	})
	if u != nil {
		r.nextRun = next
	}
	return u, at
}

// adoptRuns applies the listed runs below an ID, in order, each as an entry of its own.
func (r *replayer) adoptRuns(belowID uint64) error {
	for u, at := r.takeRun(belowID); u != nil; u, at = r.takeRun(belowID) {
		firstNew := max(u.FirstID, r.q.LastID()+1)
		if firstNew >= u.FirstID+uint64(u.count) {
			continue
		}
		records, err := r.survey.ReadAt(at, int64(u.bytes))
		if err != nil {
			return err
		}
		var b entry.Builder
		b.Begin(r.buf[:0], u.FirstID)
		offset := b.Copy(&api.Publish{Topics: u.topics, Count: u.count, Records: records})
		r.buf = b.Seal(u.Time, u.Uptime, 0)
		r.salvage.Gap(u.Header)
		// In a side segment this is where the frame is. In a damaged one it only
		// serves to find the records, until they are moved.
		at.Offset -= int64(commitlog.HeaderBytes + offset)
		r.payloads.BeginEntry(at, firstNew)
		if err := r.salvage.Adopt(r.buf); err != nil {
			return err
		}
		r.payloads.EndEntry()
		r.spill()
	}
	return nil
}

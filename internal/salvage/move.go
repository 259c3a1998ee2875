package salvage

import (
	"bytes"
	"slices"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/codec"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/entry"
	"github.com/weirmq/weir/internal/queue"
)

// The sizes at which a frame and a side segment of moved messages are full.
const movedFrameBytes, movedSegmentBytes = 256 << 10, 32 << 20

// move is an intact message that must leave a damaged segment.
type move struct {
	id        uint64
	published int64
	from      commitlog.Position
	size      uint32
	topics    []string
	positions []queue.Pos // In each of topics.
}

// planMove lists one topic's share of a move.
func (x *exam) planMove(t *queue.Topic, pos queue.Pos, slot *queue.Slot, from commitlog.Position) {
	key := codec.Writer{spaceMoves}
	key.Fixed(slot.ID)
	key.Fixed(t.Number)
	var w codec.Writer
	w.Int(slot.Published)
	w.Uint(from.Segment)
	w.Int(from.Offset)
	w.Uint(uint64(slot.Size))
	w.String(t.Name)
	w.Uint(uint64(pos))
	x.store.Set(key, w)
	x.moveBytes += int64(slot.Size)
}

// eachMove visits the planned moves by ID, some at a time.
func (x *exam) eachMove(visit func([]move) error) error {
	const batch = 4096
	for from := []byte{spaceMoves}; from != nil; x.spill() {
		var moves []move
		var next []byte
		x.store.Scan(from, []byte{spaceMoves + 1}, func(key, value []byte) bool {
			k, v := codec.NewReader(key[1:]), codec.NewReader(value)
			m := move{id: k.Fixed(), published: v.Int(), from: commitlog.Position{Segment: v.Uint(), Offset: v.Int()}, size: uint32(v.Uint())}
			if len(moves) == 0 || moves[len(moves)-1].id != m.id {
				if len(moves) == batch {
					next = bytes.Clone(key)
					return false
				}
				moves = append(moves, m)
			}
			last := &moves[len(moves)-1]
			last.topics, last.positions = append(last.topics, string(v.Bytes())), append(last.positions, queue.Pos(v.Uint()))
			return true
		})
		if err := visit(moves); err != nil {
			return err
		}
		from = next
	}
	return nil
}

// vacate lets go of the old places of the messages that are to move, after which
// no damaged segment is needed. The state is not whole again until moveTo.
func (x *exam) vacate() error {
	err := x.eachMove(func(moves []move) error {
		for _, m := range moves {
			for range m.topics {
				x.payloads.Release(m.id, m.size)
			}
		}
		return nil
	})
	x.commit()
	x.load() // The map takes new places only in order of ID, and so must have no others cached.
	return err
}

// mover writes moved messages to side segments.
type mover struct {
	*exam
	log          *commitlog.Log
	side         *commitlog.Side
	records, buf []byte
}

func (x *exam) moveTo(log *commitlog.Log) error {
	x.begin(StageMove, x.moveBytes)
	m := &mover{exam: x, log: log}
	defer func() {
		if m.side != nil {
			m.side.Abort()
		}
	}()
	err := x.eachMove(func(moves []move) error {
		for len(moves) > 0 {
			n := frameful(moves)
			if err := m.write(moves[:n]); err != nil {
				return err
			}
			moves = moves[n:]
		}
		return nil
	})
	if err == nil && m.side != nil {
		err = m.side.Commit()
	}
	if err == nil && x.moveBytes > 0 {
		x.store.DeleteRange([]byte{spaceMoves}, []byte{spaceMoves + 1})
		x.q.SyncDelayed(x.spill)
	}
	return err
}

// frameful counts the leading moves that can share an entry.
func frameful(moves []move) int {
	first, size := &moves[0], 0
	for n, m := range moves {
		if size >= movedFrameBytes || m.id != first.id+uint64(n) || m.published != first.published || !slices.Equal(m.topics, first.topics) {
			return n
		}
		size += int(m.size)
	}
	return len(moves)
}

func (m *mover) write(moves []move) (err error) {
	m.records = m.records[:0]
	for _, mv := range moves {
		record, err := m.survey.ReadAt(mv.from, int64(mv.size))
		if err != nil {
			return err
		}
		if !api.Record(record).Intact(mv.id) {
			return m.survey.Unsteady(mv.from)
		}
		m.records = append(m.records, record...)
	}
	first := &moves[0]
	var b entry.Builder
	b.Begin(append(m.buf[:0], make([]byte, commitlog.HeaderBytes)...), first.id)
	offset := b.Copy(&api.Publish{Topics: first.topics, Count: len(moves), Records: m.records})
	m.buf = b.Seal(first.published, 0, 0)
	frame := commitlog.Frame{Kind: commitlog.Moved, Buf: m.buf}
	if err := m.append(&frame); err != nil {
		return err
	}
	m.payloads.BeginEntry(frame.At, first.id)
	for _, mv := range moves {
		for i, name := range mv.topics {
			m.q.SetOffset(m.q.Topic(name), mv.positions[i], uint32(offset))
			m.payloads.Hold(mv.id, mv.size)
		}
		offset += int(mv.size)
	}
	m.payloads.EndEntry()
	m.q.Trim()
	return m.advance(len(m.records) * len(first.topics))
}

func (m *mover) append(f *commitlog.Frame) (err error) {
	if m.side == nil {
		if m.side, err = m.log.NewSide(); err != nil {
			return err
		}
	}
	if err = m.side.Append(f); err == nil && f.End().Offset >= movedSegmentBytes {
		err, m.side = m.side.Commit(), nil
	}
	return err
}

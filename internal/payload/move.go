package payload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/entry"
)

// maxMoveWeight bounds the extents that one Move takes on.
const maxMoveWeight = 2 << 20

// Move copies the live messages of mostly dead segments to a new side segment.
// Plan and Finish belong to the Map's goroutine; Copy runs on another between them.
type Move struct {
	sources []*extent // Copies, as they were when planned.
	pieces  []piece
	damaged []uint64 // Segments.
}

// piece is consecutive messages that were copied to one frame.
type piece struct {
	source  *extent
	firstID uint64
	sizes   []uint32
	frame   commitlog.Position
	shift   int64
}

// Plan returns a Move if enough of these sealed segments is dead to be worth
// one, or nil. settling says that some are still emptying, and may be worth it later.
func (m *Map) Plan(sealed []commitlog.Segment, segmentBytes int64, urgent bool) (move *Move, settling bool) {
	var victims []*usage
	var gain int64
	for _, seg := range sealed {
		u := m.segments[seg.Number]
		if u == nil || u.live == 0 || u.unmovable {
			continue
		}
		still := u.live == u.lastSeen
		u.lastSeen = u.live
		switch tiny := segmentBytes / 16; {
		case seg.Side && seg.Bytes < tiny:
			gain += tiny // Many small files cost more than their bytes.
		case seg.Side && 2*u.live >= u.peak, !seg.Side && 4*u.live >= seg.Bytes:
			continue
		case !still && 32*u.live >= seg.Bytes:
			settling = true // A consumer is working through it, and will spare us the copy.
			continue
		default:
			gain += seg.Bytes - u.live
		}
		victims = append(victims, u)
	}
	if gain < 2*segmentBytes && (!urgent || gain < segmentBytes/2) {
		return nil, settling
	}
	slices.SortStableFunc(victims, func(a, b *usage) int { return cmp.Compare(a.live, b.live) })
	m.flushExtents()
	move = &Move{}
	bytes, weight := int64(0), 0
	for _, u := range victims {
		if bytes >= segmentBytes/2 || weight >= maxMoveWeight {
			break
		}
		bytes += u.live
		m.scan(u.firstID, func(e *extent) bool {
			if e.frame.Segment == u.segment {
				move.sources = append(move.sources, e)
				weight += e.weight()
			}
			return e.lastID() < u.lastID && weight < maxMoveWeight
		})
	}
	return move, settling
}

// Copy writes the side segment. A damaged frame is left where it is, and reported
// in the error; the Move can still be finished.
func (mv *Move) Copy(ctx context.Context, log *commitlog.Log) error {
	side, err := log.NewSide()
	if err != nil {
		return err
	}
	defer side.Abort()
	c := copier{side: side}
	var damage error
	for _, source := range mv.sources {
		if err := ctx.Err(); err != nil {
			return err
		}
		frame, err := log.ReadFrame(source.frame, c.in)
		if err == nil {
			c.in = frame.Buf
			err = c.copyLive(source, &frame)
		}
		if errors.Is(err, api.ErrCorrupt) {
			damage = err
			mv.damaged = append(mv.damaged, source.frame.Segment)
		} else if err != nil && !errors.Is(err, commitlog.ErrRemoved) {
			return err
		}
	}
	if err := side.Commit(); err != nil {
		return err
	}
	mv.pieces = c.pieces
	return damage
}

type copier struct {
	side    *commitlog.Side
	in, out []byte
	decoder entry.Decoder
	pieces  []piece
}

func (c *copier) copyLive(source *extent, frame *commitlog.Frame) error {
	d, kept := &c.decoder, len(c.pieces)
	d.Reset(frame.Payload())
	for cmd := d.Next(); cmd != nil; cmd = d.Next() {
		publishes := slices.Clone(cmd.Publishes)
		for i := range cmd.Settles {
			publishes = append(publishes, cmd.Settles[i].Forwards...)
		}
		for i := range publishes {
			if err := c.copyPublish(source, frame, &publishes[i]); err != nil {
				c.pieces = c.pieces[:kept]
				return err
			}
		}
	}
	copied := 0
	for _, p := range c.pieces[kept:] {
		copied += len(p.sizes)
	}
	if copied != source.live {
		c.pieces = c.pieces[:kept]
		return fmt.Errorf("%w: segment %d at byte %d lacks messages that the index places there", api.ErrCorrupt, frame.At.Segment, frame.At.Offset)
	}
	return nil
}

// copyPublish writes each stretch of live messages as an entry of its own, so a
// side segment reads like any other, topic names included.
func (c *copier) copyPublish(source *extent, from *commitlog.Frame, p *entry.Publish) error {
	var topics []string
	for _, name := range p.Topics {
		topics = append(topics, string(name))
	}
	var sizes []uint32
	start, offset := 0, 0
	for i := range p.Count + 1 {
		id := p.FirstID + uint64(i)
		live := i < p.Count && source.holding(id)
		if !live && len(sizes) > 0 {
			var b entry.Builder
			b.Begin(append(c.out[:0], make([]byte, commitlog.HeaderBytes)...), id-uint64(len(sizes)))
			at := b.Copy(&api.Publish{Topics: topics, Count: len(sizes), Records: p.Records[start:offset]})
			c.out = b.Seal(c.decoder.Time, c.decoder.Uptime, 0)
			frame := commitlog.Frame{Kind: commitlog.Moved, Term: from.Term, Index: from.Index, Buf: c.out}
			if err := c.side.Append(&frame); err != nil {
				return err
			}
			c.pieces = append(c.pieces, piece{source, id - uint64(len(sizes)), sizes, frame.At, source.shift + int64(p.Offset+start-at)})
			sizes = nil
		}
		if i == p.Count {
			break
		}
		r, _, err := api.NextRecord(p.Records[offset:])
		if err != nil {
			return err
		}
		if offset += len(r); live {
			sizes = append(sizes, uint32(len(r)))
		} else {
			start = offset
		}
	}
	return nil
}

// Finish points the Map at the copies. Messages that have gone since Plan stay gone.
func (m *Map) Finish(mv *Move) {
	for _, segment := range mv.damaged {
		if u := m.segments[segment]; u != nil {
			u.unmovable = true
		}
	}
	m.dropCache()
	var current *extent
	for i, p := range mv.pieces {
		if i == 0 || p.source != mv.pieces[i-1].source {
			current = nil
			k := key(spaceExtents, p.source.lastID())
			if value, ok := m.store.Get(k); ok {
				if current = (&extent{}); !current.decode(value) {
					panic(fault("has a malformed record of where messages are"))
				}
				m.store.Delete(k)
			}
		}
		if current == nil {
			continue
		}
		e := &extent{firstID: p.firstID, frame: p.frame, shift: p.shift, holds: current.holds[p.firstID-current.firstID:][:len(p.sizes)]}
		var bytes int64
		for j, holds := range e.holds {
			if holds > 0 {
				e.live++
				bytes += int64(p.sizes[j])
			}
		}
		if e.live > 0 {
			m.debit(m.usage(current.frame.Segment), bytes)
			e.usage = m.usage(p.frame.Segment)
			e.usage.add(bytes)
			e.usage.cover(e)
			m.changed(e)
		}
	}
	m.flushExtents()
	m.emptied = true // Even if only the side segment is.
}

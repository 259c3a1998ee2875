package payload

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/commitlog"
)

const (
	// chunkBytes bounds the records that share memory, and so how much a handler
	// that keeps one body can pin.
	chunkBytes = 32 << 10
	// Reading through a gap up to this size is cheaper than another call.
	maxGapBytes  = 4 << 10
	maxSpanBytes = 256 << 10
)

// Place is where a message's record lies.
type Place struct {
	ID   uint64
	At   commitlog.Position
	Size uint32
}

func (p *Place) end() int64 { return p.At.Offset + int64(p.Size) }

func comparePlaces(a, b *Place) int {
	return cmp.Or(cmp.Compare(a.At.Segment, b.At.Segment), cmp.Compare(a.At.Offset, b.At.Offset))
}

// Reader reads records, many in one call where they lie close together. It is
// for one goroutine, which need not be the Map's.
type Reader struct {
	Log     *commitlog.Log
	order   []int32
	scratch []byte
}

// Read calls found once for each place, in any order, with a checked record that
// is the caller's to keep, or an error: api.ErrCorrupt if the bytes are lost, or
// commitlog.ErrRemoved if they have moved. Any other failure ends the Read.
func (r *Reader) Read(places []Place, found func(i int, record api.Record, err error)) error {
	order, sorted := r.order[:0], true
	for i := range places {
		order = append(order, int32(i))
		sorted = sorted && (i == 0 || comparePlaces(&places[i-1], &places[i]) < 0)
	}
	if r.order = order; !sorted {
		slices.SortFunc(order, func(a, b int32) int { return comparePlaces(&places[a], &places[b]) })
	}
	for len(order) > 0 {
		first := &places[order[0]]
		n, end, wanted := 1, first.end(), int64(first.Size)
		for ; n < len(order); n++ {
			p := &places[order[n]]
			if p.At.Segment != first.At.Segment || p.At.Offset < end || p.At.Offset-end > maxGapBytes ||
				wanted+int64(p.Size) > chunkBytes || p.end()-first.At.Offset > maxSpanBytes {
				break
			}
			end, wanted = p.end(), wanted+int64(p.Size)
		}
		if err := r.readSpan(places, order[:n], wanted, found); err != nil {
			return err
		}
		order = order[n:]
	}
	return nil
}

func (r *Reader) readSpan(places []Place, span []int32, wanted int64, found func(int, api.Record, error)) error {
	start := places[span[0]].At
	size := places[span[len(span)-1]].end() - start.Offset
	var buf, kept []byte
	if sparse := size > wanted+wanted/8; sparse {
		r.scratch = slices.Grow(r.scratch[:0], int(size))
		buf, kept = r.scratch[:size], make([]byte, 0, wanted)
	} else {
		buf = make([]byte, size)
	}
	err := r.Log.ReadAt(buf, start)
	if errors.Is(err, syscall.EIO) {
		err = r.Log.ReadAt(buf, start) // One failure does not prove a bad sector.
	}
	if errors.Is(err, api.ErrClosed) {
		err = commitlog.ErrRemoved // The broker may be reopening its files; if not, it will say so.
	}
	unreadable := errors.Is(err, api.ErrCorrupt) || errors.Is(err, syscall.EIO)
	if err != nil && !unreadable && !errors.Is(err, commitlog.ErrRemoved) {
		return err
	}
	for n, i := range span {
		p := &places[i]
		record := api.Record(buf[p.At.Offset-start.Offset : p.end()-start.Offset : p.end()-start.Offset])
		switch {
		case unreadable && len(span) > 1: // A bad sector need not cost its neighbours.
			if err := r.readSpan(places, span[n:n+1], int64(p.Size), found); err != nil {
				return err
			}
		case err != nil && !unreadable:
			found(int(i), nil, err)
		case err != nil || !record.Intact(p.ID):
			found(int(i), nil, errors.Join(fmt.Errorf("%w: message %d in %s at byte %d is damaged", api.ErrCorrupt, p.ID, r.Log.Path(p.At.Segment), p.At.Offset), err))
		case kept != nil:
			kept = append(kept, record...)
			found(int(i), kept[len(kept)-len(record):len(kept):len(kept)], nil)
		default:
			found(int(i), record, nil)
		}
	}
	return nil
}

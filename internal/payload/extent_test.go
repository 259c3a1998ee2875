package payload

import (
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/weirmq/weir/internal/codec"
	"github.com/weirmq/weir/internal/commitlog"
)

var sampleExtents = []extent{
	{firstID: 1, holds: []uint16{1}, live: 1},
	{firstID: 1 << 62, frame: commitlog.Position{Segment: 9, Offset: 1 << 30}, shift: -77, holds: []uint16{0, 0, 2, 2, math.MaxUint16, 0, 1}, live: 4},
	{firstID: 7, shift: 5, holds: slices.Repeat([]uint16{1}, 10_000), live: 10_000},
}

func encoded(e *extent) []byte {
	var w codec.Writer
	e.encode(&w)
	return w
}

func TestExtentsRoundTripAndOnlyWhole(t *testing.T) {
	for _, want := range sampleExtents {
		value := encoded(&want)
		if got := (extent{}); !got.decode(value) || !reflect.DeepEqual(got, want) {
			t.Fatalf("%+v came back as %+v", want, got)
		}
		for size := range value {
			if new(extent).decode(value[:size]) {
				t.Fatalf("%x is accepted when cut to %d bytes", value, size)
			}
		}
	}
}

func FuzzExtent(f *testing.F) {
	for _, e := range sampleExtents {
		f.Add(encoded(&e))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		var e, again extent
		if !e.decode(value) {
			return
		}
		live := 0
		for _, holds := range e.holds {
			live += int(min(holds, 1))
		}
		if live != e.live || !again.decode(encoded(&e)) || again.firstID != e.firstID || again.frame != e.frame || again.shift != e.shift || !slices.Equal(again.holds, e.holds) {
			t.Fatalf("%x counts %d of its %d live messages, or does not come back the same", value, e.live, live)
		}
	})
}

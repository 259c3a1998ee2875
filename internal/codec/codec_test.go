package codec

import (
	"bytes"
	"math"
	"testing"
)

func FuzzRoundTrip(f *testing.F) {
	f.Add(uint64(0), int64(0), []byte(nil), false)
	f.Add(uint64(math.MaxUint64), int64(math.MinInt64), bytes.Repeat([]byte("x"), 128), true)
	f.Add(uint64(128), int64(math.MaxInt64), []byte("订单"), true)
	f.Fuzz(func(t *testing.T, u uint64, i int64, text []byte, flag bool) {
		var w Writer
		w.Uint(u)
		w.Int(i)
		w.Fixed(u)
		w.Bytes(text)
		w.String(string(text))
		w.Bool(flag)
		w.Byte(byte(u))
		readsBack := func(r *Reader) bool {
			return r.Uint() == u && r.Int() == i && r.Fixed() == u && bytes.Equal(r.Bytes(), text) && bytes.Equal(r.Bytes(), text) &&
				r.Bool() == flag && r.Byte() == byte(u) && !r.Failed()
		}
		if r := NewReader(w); !readsBack(&r) || r.Len() != 0 {
			t.Fatalf("%x does not read back", w)
		}
		for size := range w {
			if r := NewReader(w[:size]); readsBack(&r) || !r.Failed() {
				t.Fatalf("%x is cut to %d bytes, and the reader does not fail", w, size)
			}
		}
	})
}

func TestFixedSortsAsTheNumberDoes(t *testing.T) {
	var last Writer
	for _, n := range []uint64{0, 1, 255, 256, 1 << 32, 1 << 63, math.MaxUint64} {
		var w Writer
		if w.Fixed(n); bytes.Compare(last, w) >= 0 {
			t.Fatalf("%x does not sort after %x", w, last)
		}
		last = w
	}
}

// FuzzReader makes any series of reads of any bytes.
func FuzzReader(f *testing.F) {
	f.Add([]byte{0, 1, 2, 3, 4, 5}, []byte("\x01\x02\x03abcdefgh\x01\x02xy"))
	f.Add([]byte{5, 0}, bytes.Repeat([]byte{0xff}, 11))
	f.Add([]byte{4, 0}, []byte{0xff, 0xff, 0xff, 0xff, 0x0f, 1})
	f.Fuzz(func(t *testing.T, reads, data []byte) {
		r := NewReader(data)
		for _, read := range reads {
			before, failed := r.Len(), r.Failed()
			switch read % 6 {
			case 0:
				r.Byte()
			case 1:
				r.Uint()
			case 2:
				r.Int()
			case 3:
				r.Fixed()
			case 4:
				if n := r.Count(); n > r.Len() {
					t.Fatalf("a count of %d with %d bytes left", n, r.Len())
				}
			case 5:
				if b := r.Bytes(); cap(b) > len(b) {
					t.Fatal("appending to the bytes would overwrite the input")
				}
			}
			if r.Failed() && r.Len() > 0 || !r.Failed() && (failed || r.Len() >= before) {
				t.Fatalf("read %d went from %d bytes to %d, and from failed %v to %v", read, before, r.Len(), failed, r.Failed())
			}
		}
	})
}

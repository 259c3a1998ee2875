// Package codec reads and writes the varint records that weir keeps in its log
// and index.
package codec

import "encoding/binary"

// Writer appends values to itself.
type Writer []byte

// Byte appends one byte.
func (w *Writer) Byte(b byte) { *w = append(*w, b) }

// Uint appends an unsigned varint.
func (w *Writer) Uint(n uint64) { *w = binary.AppendUvarint(*w, n) }

// Int appends a signed varint.
func (w *Writer) Int(n int64) { *w = binary.AppendVarint(*w, n) }

// Fixed appends eight bytes that sort as the number does.
func (w *Writer) Fixed(n uint64) { *w = binary.BigEndian.AppendUint64(*w, n) }

// Bool appends one byte.
func (w *Writer) Bool(b bool) {
	if b {
		w.Byte(1)
	} else {
		w.Byte(0)
	}
}

// Bytes appends b after its length.
func (w *Writer) Bytes(b []byte) {
	w.Uint(uint64(len(b)))
	*w = append(*w, b...)
}

// String appends s after its length.
func (w *Writer) String(s string) {
	w.Uint(uint64(len(s)))
	*w = append(*w, s...)
}

// Reader reads what a Writer wrote. Once the input runs short it returns zeros
// and Failed reports true, so callers check once at the end.
type Reader struct {
	rest   []byte
	failed bool
}

// NewReader reads b, and the slices it returns point into b.
func NewReader(b []byte) Reader { return Reader{rest: b} }

// Failed reports whether any read went wrong.
func (r *Reader) Failed() bool { return r.failed }

// Fail marks the input as malformed.
func (r *Reader) Fail() { r.rest, r.failed = nil, true }

// Len is the number of bytes left.
func (r *Reader) Len() int { return len(r.rest) }

// Rest takes all that is left.
func (r *Reader) Rest() []byte { return r.take(len(r.rest)) }

func (r *Reader) take(n int) []byte {
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if len(r.rest) == 0 {
		r.Fail()
		return 0
	}
	b := r.rest[0]
	r.rest = r.rest[1:]
	return b
}

// Bool reads one byte.
func (r *Reader) Bool() bool { return r.Byte() != 0 }

// Uint reads an unsigned varint.
func (r *Reader) Uint() uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Int reads a signed varint.
func (r *Reader) Int() int64 {
	u := r.Uint()
	return int64(u>>1) ^ -int64(u&1)
}

// Fixed reads eight bytes.
func (r *Reader) Fixed() uint64 {
	if len(r.rest) < 8 {
		r.Fail()
		return 0
	}
	return binary.BigEndian.Uint64(r.take(8))
}

// Count reads the length of a list whose items take at least a byte each, so a
// damaged length cannot cause a large allocation.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.rest)) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Bytes reads a length and that many bytes.
func (r *Reader) Bytes() []byte { return r.take(r.Count()) }

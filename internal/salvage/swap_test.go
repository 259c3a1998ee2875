package salvage

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"testing"
)

func somePlan(t testing.TB) []byte {
	b, err := (&plan{Number: 1, Report: &Report{Faults: []*Fault{{File: "f"}}, Kept: []string{"lost.repair-1"}}}).encode()
	if _, ok := decodePlan(b); err != nil || !ok {
		t.Fatalf("%q does not decode: %v", b, err)
	}
	return b
}

func TestAnyDamageToTheMarkerIsFound(t *testing.T) {
	whole := somePlan(t)
	for bit := range 8 * len(whole) {
		flipped := bytes.Clone(whole)
		flipped[bit/8] ^= 1 << (bit % 8)
		for _, b := range [][]byte{flipped, whole[:bit/8]} {
			if _, ok := decodePlan(b); ok {
				t.Fatalf("%q is accepted", b)
			}
		}
	}
}

// FuzzPlan gives its input the right checksum, so that it reaches what is behind that.
func FuzzPlan(f *testing.F) {
	whole := somePlan(f)
	f.Add(whole[:len(whole)-crc32.Size])
	f.Add([]byte(`{"Number":1,"Report":{"Kepu":["lost"]}}`))
	f.Fuzz(func(t *testing.T, b []byte) {
		p, ok := decodePlan(binary.LittleEndian.AppendUint32(bytes.Clone(b), crc32.Checksum(b, castagnoli)))
		if !ok {
			return
		}
		if p.Report.Sound(); p.Number < 1 || len(p.Report.Kept) == 0 {
			t.Fatalf("%q is accepted", b)
		}
	})
}

package commitlog

import (
	"cmp"
	"slices"
)

const (
	manifestMagic      = "weir.log"
	manifestFixedBytes = 80
	entryBytes         = 34
)

// state is where a segment is in its life. Side segments are never active.
type state uint8

const (
	draft   state = iota + 1 // The number is taken. The file, if any, holds nothing of value.
	active                   // Being appended to.
	sealed                   // Complete.
	removed                  // The file is to be deleted.
)

// entry is the manifest's record of one segment.
type entry struct {
	segmentID
	state  state
	synced int64 // Frames are known to be durable up to here. A sealed segment has no more.
	size   int64 // The file's length.
}

func (e entry) live() bool { return e.state == active || e.state == sealed }

// manifest lists the log's segments.
type manifest struct {
	store      [16]byte
	generation uint64   // Rises with every write.
	next       uint64   // The next segment's number.
	trimmed    Position // The end of the last frame removed from the main log.
	clean      bool     // Nothing has been appended past the active segment's synced offset.
	entries    []entry  // By number.
}

func (m *manifest) clone() *manifest {
	c := *m
	c.entries = slices.Clone(m.entries)
	return &c
}

// find returns the entry for a segment, or nil.
func (m *manifest) find(number uint64) *entry {
	i, ok := slices.BinarySearchFunc(m.entries, number, func(e entry, n uint64) int { return cmp.Compare(e.number, n) })
	if !ok {
		return nil
	}
	return &m.entries[i]
}

// active returns the active segment's entry, or nil while the log is being created.
func (m *manifest) active() *entry {
	for i, e := range slices.Backward(m.entries) {
		if e.state == active {
			return &m.entries[i]
		}
	}
	return nil
}

func (m *manifest) encodedBytes() int64 {
	return manifestFixedBytes + int64(len(m.entries))*entryBytes + checksumBytes
}

// encode lays the manifest out for a slot of the given size.
//
//	0          16      32           40     48        56        64     72      76      80
//	+----------+-------+------------+------+---------+---------+------+-------+-------+---------+--------+
//	| preamble | store | generation | next | trimmed | trimmed | slot | clean | entry | entries | CRC32C |
//	|          | ID    |            |      | segment | offset  | size |       | count |         |        |
//	+----------+-------+------------+------+---------+---------+------+-------+-------+---------+--------+
//
// Each entry is:
//
//	0        8      16       24     32     33      34
//	+--------+------+--------+------+------+-------+
//	| number | salt | synced | size | role | state |
//	+--------+------+--------+------+------+-------+
func (m *manifest) encode(slotBytes int64) []byte {
	b := append(make([]byte, 0, m.encodedBytes()), newPreamble(manifestMagic, FormatVersion)...)
	b = append(b, m.store[:]...)
	b = le.AppendUint64(b, m.generation)
	b = le.AppendUint64(b, m.next)
	b = le.AppendUint64(b, m.trimmed.Segment)
	b = le.AppendUint64(b, uint64(m.trimmed.Offset))
	b = le.AppendUint64(b, uint64(slotBytes))
	b = le.AppendUint32(b, uint32(encodeBool(m.clean)))
	b = le.AppendUint32(b, uint32(len(m.entries)))
	for _, e := range m.entries {
		b = le.AppendUint64(b, e.number)
		b = le.AppendUint64(b, e.salt)
		b = le.AppendUint64(b, uint64(e.synced))
		b = le.AppendUint64(b, uint64(e.size))
		b = append(b, encodeBool(e.side), byte(e.state))
	}
	return appendChecksum(b)
}

// decodeManifest returns the manifest in a slot, or nil if the slot is damaged
// or is not the size it was when written.
func decodeManifest(slot []byte) *manifest {
	if len(slot) < manifestFixedBytes || decodeVersion(slot, manifestMagic) != FormatVersion {
		return nil
	}
	end := manifestFixedBytes + int64(le.Uint32(slot[76:]))*entryBytes
	if end+checksumBytes > int64(len(slot)) || !endsInChecksum(slot[:end+checksumBytes]) ||
		le.Uint64(slot[64:]) != uint64(len(slot)) || le.Uint32(slot[72:]) > 1 {
		return nil
	}
	m := &manifest{
		store:      [16]byte(slot[16:32]),
		generation: le.Uint64(slot[32:]),
		next:       le.Uint64(slot[40:]),
		trimmed:    Position{le.Uint64(slot[48:]), int64(le.Uint64(slot[56:]))},
		clean:      slot[72] == 1,
	}
	for b := range slices.Chunk(slot[manifestFixedBytes:end], entryBytes) {
		if b[32] > 1 {
			return nil
		}
		m.entries = append(m.entries, entry{
			segmentID: segmentID{number: le.Uint64(b), salt: le.Uint64(b[8:]), side: b[32] == 1},
			synced:    int64(le.Uint64(b[16:])),
			size:      int64(le.Uint64(b[24:])),
			state:     state(b[33]),
		})
	}
	if !m.consistent() {
		return nil
	}
	return m
}

// consistent reports whether m keeps the rules that the rest of the package relies on.
func (m *manifest) consistent() bool {
	var last uint64
	var pastActive bool
	for _, e := range m.entries {
		switch {
		case e.number <= last, e.state < draft, e.state > removed,
			e.live() && (e.synced < firstOffset || e.synced > e.size),
			e.live() && !e.side && pastActive,
			e.state == active && e.side:
			return false
		}
		last, pastActive = e.number, pastActive || e.state == active
	}
	return last < m.next && (pastActive || !slices.ContainsFunc(m.entries, entry.live))
}

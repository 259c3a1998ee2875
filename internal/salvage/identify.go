package salvage

import (
	"encoding/binary"
	"hash/crc32"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/entry"
)

// A record's checksum is XORed with the two halves of its ID. So any bytes are a
// record of some ID for each upper half, and the proof that they are intact is
// that this ID is one of the very few that could come at that place.

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	// Any time that IDs cover serves to convert between the two.
	someTime = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano()
	someID   = entry.NextID(0, someTime)
)

const (
	idsPerMilli = entry.IDsPerSecond / 1000
	// maxGuesses bounds the upper halves tried for one record: about 18 hours.
	maxGuesses = 1 << 16
	// maxLoneGuesses does so when nothing else confirms it. Each lets a damaged record pass one time in four million.
	maxLoneGuesses = 64
	// leadBytes is an entry's header, and what comes between it and its first label.
	leadBytes = 34
	// maxWitnesses is how many records that follow one are asked about its ID.
	maxWitnesses = 32
)

// timeOf is when the entry that gave out an ID was begun, if the clock was right.
func timeOf(id uint64) int64 {
	return someTime + (int64(id/idsPerMilli)-int64(someID/idsPerMilli))*int64(time.Millisecond)
}

// binding is what a record's checksum was XORed with, if it is intact.
type binding uint32

func (b binding) id(upper uint64) uint64 { return upper<<32 | uint64(uint32(b)^uint32(upper)) }

// within returns the ID that is at most slack past from, if there is one.
func (b binding) within(from, slack uint64) (id uint64, ok bool) {
	if id = b.id(from >> 32); id-from > slack {
		id = b.id((from + slack) >> 32)
	}
	return id, id-from <= slack
}

// candidate returns the bytes at an offset if they have a record's form.
func (w *wreck) candidate(at int) (api.Record, binding) {
	r, _, err := api.NextRecord(w.data[at:])
	if err != nil || w.budget < 0 || r.Fields(new(api.Fields)) != nil {
		return nil, 0
	}
	w.budget -= len(r)
	return r, binding(binary.LittleEndian.Uint32(r[4:]) ^ crc32.Checksum(r[8:], castagnoli))
}

// numbered reports whether the header's first ID can be believed.
func (w *wreck) numbered() bool {
	id := w.header.FirstID
	return id == w.lowID || id > w.lowID && id <= w.highID && id%idsPerMilli == 0
}

// recordAt returns the intact record at an offset and its ID, or nil. l is the last label before it.
func (w *wreck) recordAt(at int, l *label) (api.Record, uint64) {
	r, b := w.candidate(at)
	if r == nil {
		return nil, 0
	}
	// Each message that was passed over took up some room.
	skipped, labelled := at-w.end, l.records == at && l.topics != nil
	if labelled {
		skipped = max(l.start-w.end, 0)
	}
	slack := uint64(skipped / api.RecordOverhead)
	id, ok := b.within(w.nextID, slack)
	if !ok && w.end == 0 && w.header.FirstID-w.lowID < w.highID-w.lowID {
		id, ok = b.within(w.header.FirstID, slack)
	}
	if !ok && labelled && l.start > leadBytes { // It may be the first of a later entry.
		h := entry.HeaderOf(w.data[l.start-leadBytes:])
		if id, ok = b.within(h.FirstID, 0); ok {
			w.header = h
		}
	}
	if !ok {
		id, ok = w.guess(at)
	} else if id != w.nextID {
		// Damage to the checksum alone shifts the ID, and the next record then contradicts it.
		if next, b := w.candidate(at + len(r)); next != nil {
			_, contradicts := b.within(w.nextID, id-w.nextID)
			ok = !contradicts || id-w.nextID > slack && id == w.header.FirstID
		}
	}
	if !ok || id < w.nextID || id >= w.highID || !r.Intact(id) {
		return nil, 0
	}
	return r, id
}

// guess finds the ID of a record whose entry has lost its first ID. That was at
// the start of a millisecond. The records that follow must agree, unless this one
// is the first and the time is nearly known.
func (w *wreck) guess(at int) (best uint64, ok bool) {
	var chain []binding
	for next := at; len(chain) < maxWitnesses; {
		r, b := w.candidate(next)
		if r == nil || len(chain) > 0 && !successive(chain[len(chain)-1], b) {
			break
		}
		chain, next = append(chain, b), next+len(r)
	}
	low, high := w.nextID, w.highID
	if len(chain) < 2 {
		if w.timely() {
			low, high = max(low, entry.NextID(0, w.header.Time-int64(10*time.Second))), min(high, entry.NextID(0, w.header.Time)+1)
		}
		if len(chain) == 0 || w.numbered() || (high-low)>>32 > maxLoneGuesses {
			return 0, false
		}
	}
	bestScore := 0
	for upper := low >> 32; upper <= min(high>>32, low>>32+maxGuesses); upper++ {
		id, score := chain[0].id(upper), 0
		for w.budget--; score < len(chain) && chain[score].id(upper) == id+uint64(score); {
			score++
		}
		count := id % idsPerMilli
		fits := id >= low && id < high && (count == 0 || score > 1 && count <= uint64(at/api.RecordOverhead))
		if fits && (score > bestScore || score == bestScore && count < best%idsPerMilli) {
			best, bestScore = id, score
		}
	}
	return best, bestScore >= min(len(chain), 2)
}

// successive reports whether two IDs could be one after the other: adding one changes only the lowest bits.
func successive(a, b binding) bool {
	changed := a ^ b
	return changed != 0 && changed&(changed+1) == 0
}

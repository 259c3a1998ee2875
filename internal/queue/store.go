package queue

import (
	"fmt"
	"slices"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/codec"
)

// Store is an ordered map. What it returns is valid until the next call on it,
// and a Scan's visit must not call it. A Store that fails finds nothing from
// then on; its owner checks for that before using any outcome.
type Store interface {
	Get(key []byte) (value []byte, ok bool)
	// Probe is Get for random keys that are mostly absent.
	Probe(key []byte) (value []byte, ok bool)
	Set(key, value []byte)
	Delete(key []byte)
	DeleteRange(lo, hi []byte)
	Scan(lo, hi []byte, visit func(key, value []byte) bool)
	Last(lo, hi []byte) (key, value []byte, ok bool)
}

// The first byte of each key. They are lower case; upper case is left for the
// keys that are local to a node.
const (
	spaceCatalog  = 'c' // number → topic or subscription
	spaceTopology = 'e' // kind, name → exchange, declared queue or binding
	spaceMeta     = 'm' // → meta
	spaceMembers  = 'n' // → the nodes of the cluster
	spaceOwned    = 'o' // number, table, … so that deleting an owner is one range
	spaceTimers   = 't' // clock, due, kind, owner, ref
	spaceDelays   = 'w' // due, serial → delayed messages
)

// The tables of a topic.
const (
	tableDedup     = 'd' // DedupID → ID, when it was stored
	tableFinished  = 'f' // serial → when, and which messages every subscription had finished
	tableGates     = 'g' // ID → Key, Seq, After
	tableHoles     = 'h' // Key, last → first of a stretch of numbers that have not arrived
	tableIDs       = 'i' // lane, due, first ID → page
	tablePages     = 'p' // page → slots
	tableProducers = 's' // producer → the receipts that it may ask for again
	tableSeqs      = 'q' // Key → which numbers have arrived
	tableMarks     = 'm' // page → marks; a subscription has this one too
)

// The tables of a subscription.
const (
	tableAfter    = 'a' // awaited ID, position
	tableChores   = 'c' // kind, ref → cursor
	tableDead     = 'd' // class, serial → position, when
	tableLineHead = 'k' // key hash → head of its line
	tableLine     = 'l' // key hash, rank → position
	tableGapHead  = 'n' // Key → how many wait for their turn
	tableGap      = 'o' // Key, Seq → position
	tableReady    = 'r' // rank → position
	tableParked   = 'x' // position → gate, attempts, errors
)

// Fault is the panic that reports a Store holding something impossible.
type Fault struct{ Err error }

func fault(format string, args ...any) Fault {
	return Fault{fmt.Errorf("%w: the index %s (run weir repair)", api.ErrCorrupt, fmt.Sprintf(format, args...))}
}

func mustDecode(r *codec.Reader, what string) {
	if r.Failed() {
		panic(fault("has a malformed record for %s", what))
	}
}

// key starts a key in a buffer that the next call reuses.
func (q *Queue) key(space byte) *codec.Writer {
	q.keyBuf = append(q.keyBuf[:0], space)
	return &q.keyBuf
}

// row is the key of a row in one of an owner's tables.
func (q *Queue) row(owner uint64, table byte, parts ...uint64) *codec.Writer {
	k := q.key(spaceOwned)
	k.Fixed(owner)
	k.Byte(table)
	for _, part := range parts {
		k.Fixed(part)
	}
	return k
}

// namedRow is row for tables that are keyed by a user's bytes.
func (q *Queue) namedRow(owner uint64, table byte, name []byte) *codec.Writer {
	k := q.row(owner, table)
	k.Bytes(name)
	return k
}

// ownedPrefix is the length of row's keys before their parts.
const ownedPrefix = 1 + 8 + 1

// value starts a value in a buffer that the next call reuses.
func (q *Queue) value() *codec.Writer {
	q.valueBuf = q.valueBuf[:0]
	return &q.valueBuf
}

func (q *Queue) get(key *codec.Writer) (codec.Reader, bool) {
	value, ok := q.store.Get(*key)
	return codec.NewReader(value), ok
}

func (q *Queue) setUints(key *codec.Writer, values ...uint64) {
	w := q.value()
	for _, v := range values {
		w.Uint(v)
	}
	q.store.Set(*key, *w)
}

// scan visits the keys that are at or after from and share its first prefix
// bytes. visit reads the rest of the key, and the value.
func (q *Queue) scan(from *codec.Writer, prefix int, visit func(key, value *codec.Reader) bool) {
	var key, value codec.Reader
	q.store.Scan(*from, prefixEnd((*from)[:prefix]), func(k, v []byte) bool {
		key, value = codec.NewReader(k[prefix:]), codec.NewReader(v)
		return visit(&key, &value) && !key.Failed() && !value.Failed()
	})
	mustDecode(&key, "a list")
	mustDecode(&value, "a list")
}

func (q *Queue) deletePrefix(prefix []byte) { q.store.DeleteRange(prefix, prefixEnd(prefix)) }

func (q *Queue) deleteOwned(owner uint64) { q.deletePrefix((*q.row(owner, 0))[:ownedPrefix-1]) }

// prefixEnd is the first key past all that start with prefix.
func prefixEnd(prefix []byte) []byte {
	end := slices.Clone(prefix)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return end
}

func writeUints(w *codec.Writer, fields ...*uint64) {
	for _, f := range fields {
		w.Uint(*f)
	}
}

func readUints(r *codec.Reader, fields ...*uint64) {
	for _, f := range fields {
		*f = r.Uint()
	}
}

func writeInts(w *codec.Writer, fields ...*int64) {
	for _, f := range fields {
		w.Int(*f)
	}
}

func readInts(r *codec.Reader, fields ...*int64) {
	for _, f := range fields {
		*f = r.Int()
	}
}

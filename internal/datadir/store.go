package datadir

import (
	"fmt"
	"runtime/debug"
	"time"

	"github.com/weirmq/weir/internal/codec"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/index"
	"github.com/weirmq/weir/internal/queue"
)

// CommitBytes is how much may be pending in the index before it is handed over.
const CommitBytes = 1 << 20

// nodeKey holds the log's store ID and the position that the index covers.
var nodeKey = []byte{'N'}

// Store is the index as a queue.Store. It turns a failed read into a
// queue.Fault, so that "not found" can be trusted; use it within Guard.
type Store struct{ *index.Store }

// Covered returns the log that the index was made from and how much of it,
// unless the index is empty.
func (s Store) Covered() (store [16]byte, upTo commitlog.Position, ok bool) {
	value, ok := s.Get(nodeKey)
	r := codec.NewReader(value)
	copy(store[:], r.Bytes())
	return store, commitlog.Position{Segment: r.Uint(), Offset: r.Int()}, ok
}

// Cover records what Covered returns.
func (s Store) Cover(store [16]byte, upTo commitlog.Position) {
	var w codec.Writer
	w.Bytes(store[:])
	w.Uint(upTo.Segment)
	w.Int(upTo.Offset)
	s.Set(nodeKey, w)
}

// CatchUp waits while flushes lag behind. It is for tools, which have nobody else to hold back.
func (s Store) CatchUp() {
	for s.Behind() {
		time.Sleep(10 * time.Millisecond)
	}
}

func (s Store) check(found bool) {
	if !found {
		if err := s.Err(); err != nil {
			panic(queue.Fault{Err: err})
		}
	}
}

// Get implements queue.Store.
func (s Store) Get(key []byte) ([]byte, bool) {
	value, ok := s.Store.Get(key)
	s.check(ok)
	return value, ok
}

// Probe implements queue.Store.
func (s Store) Probe(key []byte) ([]byte, bool) {
	value, ok := s.Store.Probe(key)
	s.check(ok)
	return value, ok
}

// Last implements queue.Store.
func (s Store) Last(lo, hi []byte) (key, value []byte, ok bool) {
	key, value, ok = s.Store.Last(lo, hi)
	s.check(ok)
	return key, value, ok
}

// Scan implements queue.Store.
func (s Store) Scan(lo, hi []byte, visit func(key, value []byte) bool) {
	s.Store.Scan(lo, hi, visit)
	s.check(false)
}

// Guard runs fn, and turns a panic into an error: weir never takes its host down.
func Guard(fn func() error) (err error) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case queue.Fault:
			err = p.Err
		default:
			err = fmt.Errorf("weir: internal error, please report it: %v\n%s", p, debug.Stack())
		}
	}()
	return fn()
}

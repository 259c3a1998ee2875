package queue

import "github.com/weirmq/weir/internal/codec"

const lineCacheRecords = 16 << 10

// A key's line holds those of its messages that are parked, in the order they
// must run. Only the head may be ready. Plain messages are not in the line; the
// dispatcher lets one go only if it ranks before the head.
type line struct {
	Head
	length int64 // 0 if the key has no line.
	stored bool
}

// Head is the first message in a key's line.
type Head struct {
	Pos  Pos
	Rank Rank // In the line.
}

type lineKey struct{ sub, key uint64 }

func (x *Parked) lineRank() Rank { return x.Rank.InLine(x.Begun) }

// Head returns the first message in a key's line, if it has one.
func (q *Queue) Head(s *Sub, key uint64) (Head, bool) {
	if s.lines == 0 {
		return Head{}, false
	}
	l := &q.line(s, key).value
	return l.Head, l.length > 0
}

// Line returns up to n messages from the front of a key's line.
func (q *Queue) Line(s *Sub, key uint64, n int) []Head {
	head, ok := q.Head(s, key)
	if !ok {
		return nil
	}
	var members []Head
	// Starting from the head skips the tombstones of all that have left.
	q.scan(q.lineRow(s, key, head.Rank), ownedPrefix+8, func(k, v *codec.Reader) bool {
		members = append(members, Head{Pos(v.Uint()), Rank{Pos(k.Fixed()), k.Fixed()}})
		return len(members) < n
	})
	return members
}

func (q *Queue) lineRow(s *Sub, key uint64, r Rank) *codec.Writer {
	return q.row(s.Number, tableLine, key, uint64(r.At), r.Tie)
}

func (q *Queue) line(s *Sub, key uint64) *cached[lineKey, line] {
	if e := q.lines.find(lineKey{s.Number, key}); e != nil {
		return e
	}
	e := q.lines.add(lineKey{s.Number, key})
	if s.lines == 0 {
		return e
	}
	if r, ok := q.get(q.row(s.Number, tableLineHead, key)); ok {
		e.value = line{Head{Pos(r.Uint()), Rank{Pos(r.Uint()), r.Uint()}}, int64(r.Uint()), true}
		mustDecode(&r, "a key's line")
	}
	return e
}

func (q *Queue) writeLine(k lineKey, l *line) {
	switch row := q.row(k.sub, tableLineHead, k.key); {
	case q.subByNumber[k.sub] == nil:
	case l.length > 0:
		q.setUints(row, uint64(l.Pos), uint64(l.Rank.At), l.Rank.Tie, uint64(l.length))
	case l.stored:
		q.store.Delete(*row)
	}
	l.stored = l.length > 0
}

// enterLine puts a message in its key's line, if it is not there yet, and
// reports whether nothing is before it. The caller saves it.
func (q *Queue) enterLine(s *Sub, x *Parked) (first bool) {
	if x.Key == 0 {
		return true
	}
	e := q.line(s, x.Key)
	l := &e.value
	if x.inLine {
		return l.Pos == x.Pos
	}
	x.inLine = true
	q.setUints(q.lineRow(s, x.Key, x.lineRank()), uint64(x.Pos))
	q.lines.changed(e)
	if l.length++; l.length == 1 {
		s.lines++
	} else if !x.lineRank().Before(l.Rank) {
		return false
	}
	q.setHead(s, l, x)
	return true
}

// setHead puts x at the head of its line, and sends back the one that was there.
func (q *Queue) setHead(s *Sub, l *line, x *Parked) {
	if l.length > 1 && l.Pos != x.Pos {
		if old := q.parkedAt(s, l.Pos); old.Gate == GateReady {
			q.leaveGate(s, old)
			q.park(s, old, GateKey)
		}
	}
	l.Head = Head{x.Pos, x.lineRank()}
	q.observer.LineMoved(s, x.Key)
}

// begin records that a message which is on no gate has run, and so holds up its key.
func (q *Queue) begin(s *Sub, x *Parked) {
	if !x.inLine || x.Begun {
		x.Begun = true
		q.enterLine(s, x)
		return
	}
	q.store.Delete(*q.lineRow(s, x.Key, x.lineRank()))
	x.Begun = true
	q.setUints(q.lineRow(s, x.Key, x.lineRank()), uint64(x.Pos))
	if e := q.line(s, x.Key); x.lineRank().Before(e.value.Rank) {
		q.lines.changed(e)
		q.setHead(s, &e.value, x)
	}
}

// leaveLine takes a message out of its key's line, and wakes the next if it was first.
func (q *Queue) leaveLine(s *Sub, x *Parked) {
	if !x.inLine {
		return
	}
	x.inLine = false
	q.store.Delete(*q.lineRow(s, x.Key, x.lineRank()))
	e := q.line(s, x.Key)
	l := &e.value
	q.lines.changed(e)
	switch l.length--; {
	case l.length == 0:
		s.lines--
	case l.Pos != x.Pos:
		return
	default:
		next := q.Line(s, x.Key, 1)
		if len(next) == 0 {
			panic(fault("lacks part of a key's line in subscription %q", s.Name))
		}
		l.Head = next[0]
		if head := q.parkedAt(s, l.Pos); head.Gate == GateKey {
			q.wake(s, head)
		}
	}
	q.observer.LineMoved(s, x.Key)
}

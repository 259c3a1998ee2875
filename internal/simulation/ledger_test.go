package simulation

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"time"

	"github.com/weirmq/weir/internal/api"
)

// asyncWindow is how long a message confirmed by an Async topic may stay unsynced.
const asyncWindow = 100 * time.Millisecond

// fate is what the clients know of a write.
type fate uint8

const (
	inDoubt fate = iota
	stored
	absent
)

// batch is messages that are stored all or none.
type batch struct {
	messages []*message
	fate     fate
	why      string // How its fate became known.
	// confirmedAt is set while the batch is stored but may not be synced.
	confirmedAt time.Time
	source      *standing // Whose ack forwards it.
}

type message struct {
	api.Message
	number    int
	id        uint64 // 0 until it is known.
	batch     *batch
	topics    []*topic
	standings []*standing
	after     *message
	sent      time.Time
	clock     clockMoves
}

func (m *message) String() string {
	return fmt.Sprintf("message %d (ID %d, key %q, Seq %d, %s)", m.number, m.id, m.Key, m.Seq, m.batch.why)
}

// standing is what the clients know of one message in one subscription.
type standing struct {
	message *message
	sub     *sub
	// doubts counts the calls that may have finished it.
	doubts     int
	finishedAt int    // A reading of ledger.tick, or 0.
	ackToken   uint64 // Of the lease that was acked, if that is what finished it.
	forward    *batch
}

// owed reports whether the broker must still hold the message, if it ever stored it.
func (st *standing) owed() bool {
	return st.finishedAt == 0 && st.doubts == 0 && !st.sub.topic.lossy && !st.sub.seeking
}

func (st *standing) String() string { return fmt.Sprintf("%v in %v", st.message, st.sub) }

// ledger is all that the clients have been told. world.mu guards it.
type ledger struct {
	catalog
	failf func(string, ...any)
	wall  *clock
	sum   *tally

	messages []*message
	byID     map[uint64]*message
	byKey    map[string][]*message
	byDedup  map[string][]*message
	unsynced []*batch
	// unsent are the Seqs that no message holds, and that others may be waiting for.
	unsent []api.Message
	ticks  int
}

func newLedger(failf func(string, ...any), wall *clock, sum *tally) *ledger {
	return &ledger{
		catalog: newCatalog(), failf: failf, wall: wall, sum: sum,
		byID: map[uint64]*message{}, byKey: map[string][]*message{}, byDedup: map[string][]*message{},
	}
}

func (g *ledger) tick() int {
	g.ticks++
	return g.ticks
}

// add enters a message that is about to be sent, and gives it a body that names it.
func (g *ledger) add(b *batch, spec api.Message, size int, topics ...string) *message {
	m := &message{Message: spec, number: len(g.messages), batch: b, clock: g.wall.moved(), sent: time.Now()}
	m.Body = binary.BigEndian.AppendUint32(make([]byte, 0, size+12), uint32(m.number))
	for filler := rand.NewPCG(uint64(m.number), 0); len(m.Body) < size; {
		m.Body = binary.BigEndian.AppendUint64(m.Body, filler.Uint64())
	}
	for _, name := range topics {
		t := g.topic(name)
		m.topics = append(m.topics, t)
		for _, s := range t.subs {
			st := &standing{message: m, sub: s}
			m.standings, s.standings = append(m.standings, st), append(s.standings, st)
		}
	}
	if m.Key != "" {
		g.byKey[m.Key] = append(g.byKey[m.Key], m)
	}
	if m.DedupID != "" {
		g.byDedup[m.DedupID] = append(g.byDedup[m.DedupID], m)
	}
	g.messages, b.messages = append(g.messages, m), append(b.messages, m)
	return m
}

func (m *message) in(s *sub) *standing {
	for _, st := range m.standings {
		if st.sub == s {
			return st
		}
	}
	return nil
}

func (b *batch) async() bool {
	for _, m := range b.messages {
		for _, t := range m.topics {
			if !t.async {
				return false
			}
		}
	}
	return true
}

// published takes the answer to a publish.
func (g *ledger) published(b *batch, r api.Result) {
	switch {
	case errors.Is(r.Err, api.ErrOutcomeUnknown):
	case r.Err != nil:
		g.deny(b, fmt.Sprintf("refused with %q", r.Err))
	case r.Stored != len(b.messages):
		g.failf("a batch of %d was confirmed with Stored = %d", len(b.messages), r.Stored)
	case len(r.Duplicates) > 0:
		g.repeated(b.messages[0], r.Duplicates[0].ID)
	default:
		g.confirm(b, "confirmed")
		for i, m := range b.messages {
			g.name(m, r.FirstID+uint64(i))
		}
	}
}

func (g *ledger) repeated(m *message, firstID uint64) {
	g.deny(m.batch, "a duplicate")
	for _, first := range g.byDedup[m.DedupID] {
		if first.batch.fate != absent && (first.id == firstID || first.id == 0) {
			return
		}
	}
	g.failf("%v was called a duplicate of ID %d, which was never stored with its DedupID", m, firstID)
}

// confirm records that a batch is stored.
func (g *ledger) confirm(b *batch, why string) {
	if b.fate == absent {
		g.failf("%v was %s", b.messages[0], why)
	}
	if b.fate != inDoubt {
		return
	}
	b.fate, b.why = stored, why+time.Now().UTC().Format(" at 15:04:05.000")
	g.sum.confirmed.Add(int64(len(b.messages)))
	if b.async() {
		b.confirmedAt, g.unsynced = time.Now(), append(g.unsynced, b)
	}
	if st := b.source; st != nil {
		if st.forward != nil {
			g.failf("%v was forwarded twice", st)
		}
		st.forward = b
		g.finish(st)
	}
	m := b.messages[0]
	for _, other := range g.byDedup[m.DedupID] {
		if leaps := g.wall.moved().leaps; other != m && other.batch.fate == stored && min(m.clock.leaps, other.clock.leaps) == leaps {
			g.failf("%v and %v were both stored with DedupID %q", other, m, m.DedupID)
		}
	}
}

// deny records that a batch is not stored, and never will be.
func (g *ledger) deny(b *batch, why string) {
	if b.fate == stored {
		g.failf("%v was then %s", b.messages[0], why)
	}
	if b.fate != inDoubt {
		return
	}
	b.fate, b.why = absent, why
	for _, m := range b.messages {
		if m.Seq != 0 {
			g.unsent = append(g.unsent, api.Message{Key: m.Key, Seq: m.Seq})
		}
	}
}

// doubtAsync takes back the confirmations that a fault at this time is allowed to undo.
func (g *ledger) doubtAsync(at time.Time) {
	for _, b := range g.unsynced {
		if at.Sub(b.confirmedAt) <= asyncWindow {
			b.fate = inDoubt
		}
	}
}

func (g *ledger) name(m *message, id uint64) {
	if other := g.byID[id]; other != nil && other != m {
		g.failf("an ID was repeated: %v has that of %v", m, other)
	} else if m.id != 0 && m.id != id {
		g.failf("%v now has ID %d", m, id)
	}
	m.id, g.byID[id] = id, m
}

// finish records that a subscription is durably done with a message.
func (g *ledger) finish(st *standing) {
	if st.finishedAt == 0 && !st.sub.seeking {
		st.finishedAt = g.tick()
	}
}

// identify checks a record that the broker has shown, and returns its standing, or nil after a failure.
func (g *ledger) identify(s *sub, id uint64, record api.Record, how string) *standing {
	var got api.Message
	if err := record.Decode(&got); err != nil || len(got.Body) < 4 || int(binary.BigEndian.Uint32(got.Body)) >= len(g.messages) {
		g.failf("ID %d in %v was never published: %q (%v)", id, s, record, err)
		return nil
	}
	m := g.messages[binary.BigEndian.Uint32(got.Body)]
	if !bytes.Equal(got.Body, m.Body) || got.Key != m.Key || !reflect.DeepEqual(got.Headers, m.Headers) || m.in(s) == nil {
		g.failf("%v was %s in %v as %+v", m, how, s, got)
		return nil
	}
	g.confirm(m.batch, how)
	g.name(m, id)
	return m.in(s)
}

// delivered judges a delivery. The ticks are from before its Attach and its Recv.
func (g *ledger) delivered(s *sub, d *api.Delivery, attachedAt, askedAt int) *standing {
	g.sum.deliveries.Add(1)
	st := g.identify(s, d.ID, d.Record, "delivered")
	if st == nil {
		return nil
	}
	// A delivery may have been on its way while another call finished the message.
	if at := st.finishedAt; at != 0 && (at < attachedAt || at < askedAt && st.ackToken != 0 && d.Token > st.ackToken) {
		g.failf("%v was delivered after it was finished", st)
	}
	m := st.message
	if waited := time.Since(m.sent); waited < m.Delay && m.clock == g.wall.moved() {
		g.failf("%v was delivered after %v of its delay of %v", st, waited, m.Delay)
	}
	if m.after != nil && m.after.in(s).owed() {
		g.failf("%v was delivered before %v, which it comes After", st, m.after)
	}
	if s.topic.ordered {
		g.checkKeyOrder(st)
	}
	return st
}

func (g *ledger) checkKeyOrder(st *standing) {
	m, passed := st.message, uint64(0)
	for _, earlier := range g.byKey[m.Key] {
		switch {
		case earlier.batch.fate == absent || m.Seq == 0 && earlier.number >= m.number || m.Seq != 0 && earlier.Seq >= m.Seq:
		case !earlier.in(st.sub).owed():
			passed++
		case earlier.batch.fate == stored:
			g.failf("%v was delivered before %v", st, earlier)
		default:
			g.deny(earlier.batch, fmt.Sprintf("overtaken by message %d of its key", m.number))
		}
	}
	if m.Seq > passed+1 {
		g.failf("%v was delivered across a gap", st)
	}
}

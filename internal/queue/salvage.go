package queue

import (
	"slices"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/codec"
	"github.com/weirmq/weir/internal/entry"
	"github.com/weirmq/weir/internal/logpb"
)

// LostAndFound is the topic for intact messages whose own topic's name was destroyed.
const LostAndFound = "lost+found"

// Salvage applies what is left of a log from which entries are missing.
//
// After a lost publish, a position no longer names the message that the log
// means by it. So a settle or a change counts only if its subscription and its
// position were both taken before the first gap. Leaving one out can bring a
// message back; it can never lose one.
type Salvage struct {
	q     *Queue
	spill func()

	// trusted has, for each topic and subscription, the topic's tails at the first gap.
	trusted map[uint64]*[Lanes]Pos
	// The settings are known as of the end of catalog, and so not for entries up to then.
	catalog Catalog
	listed  map[string][]*logpb.Control // The catalog's commands, by topic.

	gapID          uint64 // No missing entry had a higher ID.
	gapFrom, gapTo int64  // The uptimes between which entries are missing.
	decoder        entry.Decoder
}

// Salvage begins at the first gap. From then on it takes the place of Apply.
// spill is called between steps of long work, and may Flush.
func (q *Queue) Salvage(catalog Catalog, spill func()) *Salvage {
	s := &Salvage{q: q, spill: spill, trusted: map[uint64]*[Lanes]Pos{}, gapFrom: q.now[Uptime]}
	for _, t := range q.topics {
		tails := t.tails
		s.trusted[t.Number] = &tails
		for _, sub := range t.Subs {
			if sub.Name != "" { // A missing entry may give the nameless one any name.
				s.trusted[sub.Number] = &tails
			}
		}
	}
	if catalog.Index > q.index {
		s.impose(catalog)
	}
	return s
}

// Gap says that entries may be missing before the one with this header. Time
// passes as it would have in them, so that delayed messages keep their order.
func (s *Salvage) Gap(next entry.Header) {
	s.gapID, s.gapTo = max(s.gapID, next.FirstID-1), max(s.gapTo, next.Uptime)
	s.q.enter(s.q.term, s.q.index, next)
	s.q.CatchUp(s.spill)
}

// Apply is Queue.Apply for an entry after a gap.
func (s *Salvage) Apply(term, index uint64, payload []byte) error {
	return s.apply(term, index, payload, false)
}

// Adopt applies an entry made by Builder.Copy, less any messages that have been
// seen. stored says that they are known to have been no duplicates.
func (s *Salvage) Adopt(payload []byte, stored bool) error {
	return s.apply(s.q.term, s.q.index, payload, stored)
}

func (s *Salvage) apply(term, index uint64, payload []byte, stored bool) error {
	q, d := s.q, &s.decoder
	d.Reset(payload)
	q.enter(term, index, d.Header)
	for c := d.Next(); c != nil; c = d.Next() {
		if c.Control != nil {
			s.control(c.Control)
		} else if s.publish(c.Publishes, stored) {
			s.ack(c.Acks)
			for i := range c.Settles {
				s.settle(&c.Settles[i])
			}
		}
	}
	q.lastID = max(q.lastID, d.NextID-1)
	q.enter(term, index, d.Header)
	return d.Err()
}

// publish reports whether the publishes were accepted.
func (s *Salvage) publish(ps []entry.Publish, stored bool) bool {
	q := s.q
	for i := range ps {
		s.trim(&ps[i])
		for _, name := range ps[i].Topics {
			t := q.topics[string(name)]
			if t == nil && q.checkNewTopic(string(name), 1) == nil {
				t = q.createTopic(string(name))
			}
			if t != nil { // An After may name any message that is missing.
				t.lastGoneID = max(t.lastGoneID, s.gapID)
				q.topicChanged(t)
			}
		}
	}
	if q.checkPublishes(ps) != nil {
		return false
	}
	for i := range ps {
		for _, name := range ps[i].Topics {
			s.publishTo(q.topics[string(name)], &ps[i], stored)
		}
	}
	return true
}

// trim takes out of p the messages that have been seen, and the topics that were later deleted.
func (s *Salvage) trim(p *entry.Publish) {
	for ; p.Count > 0 && p.FirstID <= s.q.lastID; p.FirstID, p.Count = p.FirstID+1, p.Count-1 {
		r, rest, _ := api.NextRecord(p.Records)
		p.Records, p.Offset = rest, p.Offset+len(r)
	}
	if p.FirstID <= s.catalog.LastID {
		p.Topics = slices.DeleteFunc(slices.Clone(p.Topics), func(name []byte) bool {
			return s.listed[string(name)] == nil && string(name) != LostAndFound
		})
	}
}

// publishTo never drops the oldest: finished messages may be counting against the cap.
func (s *Salvage) publishTo(t *Topic, p *entry.Publish, stored bool) {
	var f api.Fields
	for r, rest, err := api.NextRecord(p.Records); err == nil; r, rest, err = api.NextRecord(rest) {
		if r.Fields(&f) == nil && len(f.DedupID) > 0 && (stored || s.doubtful(t, f.DedupID)) {
			s.q.store.Delete(*s.q.dedupKey(t, f.DedupID))
		}
	}
	ttl := t.Settings.TTL
	if p.FirstID <= s.catalog.LastID {
		t.Settings.TTL = None // It may have been set since.
	}
	s.q.publishTo(t, p, 0, nil)
	t.Settings.TTL = ttl
}

// doubtful reports whether the message that a DedupID stands for may itself have
// been the duplicate of a missing one, whose window has now ended.
func (s *Salvage) doubtful(t *Topic, dedupID []byte) bool {
	value, ok := s.q.store.Get(*s.q.dedupKey(t, dedupID))
	r := codec.NewReader(value)
	_, _, storedAt := r.Uint(), r.Int(), r.Int()
	window, now := int64(t.Settings.DedupWindow), s.q.now[Uptime]
	return ok && storedAt < now && storedAt-window < s.gapTo && now-window >= s.gapFrom
}

func (s *Salvage) trusts(owner, pos uint64) bool {
	tails, lane := s.trusted[owner], Pos(pos).Lane()
	return tails != nil && lane < Lanes && Pos(pos) < tails[lane]
}

func (s *Salvage) ack(runs []entry.AckRun) {
	var kept []entry.AckRun
	for _, run := range runs {
		if s.trusts(run.Sub, run.Pos) {
			run.Count = min(run.Count, uint64(s.trusted[run.Sub][Pos(run.Pos).Lane()])-run.Pos)
			kept = append(kept, run)
		}
	}
	s.q.ack(kept, &Outcome{})
}

// settle stores the forwards, unless it is sure that the ack finished nothing.
func (s *Salvage) settle(st *entry.Settle) {
	q, forwards := s.q, st.Forwards
	st.Forwards = nil
	if !s.trusts(st.Sub, st.Pos) || q.subByNumber[st.Sub] == nil {
		s.publish(forwards, false)
		return
	}
	if _, unfinished := q.Standing(q.subByNumber[st.Sub], Pos(st.Pos)); unfinished && s.publish(forwards, false) {
		q.settle(st, &Outcome{})
	}
}

// control ignores errors, as Apply does: they say that the command changed nothing.
func (s *Salvage) control(c *logpb.Control) {
	q := s.q
	switch {
	case c.GetTick() != nil:
		q.tickGently(c.GetTick())
		return
	case c.GetChange() != nil:
		change := c.GetChange()
		change.Positions = slices.DeleteFunc(change.Positions, func(pos uint64) bool { return !s.trusts(change.GetTarget(), pos) })
	case c.GetSeek() != nil:
		// Any other subscription has finished nothing that a seek could reopen.
		if sub, _ := q.FindSub(c.GetSeek().GetTopic(), c.GetSeek().GetSubscription()); sub == nil || s.trusted[sub.Number] == nil {
			return
		}
	case q.index <= s.catalog.Index:
		if d := c.GetDelete(); d != nil && d.GetSubscription() == "" && q.delete(d) == nil {
			s.make(d.GetTopic())
		}
		return
	case c.GetSetSubscription() != nil:
		c.GetSetSubscription().Start = nil // A missing entry may have made it, further back.
	}
	_ = q.control(c, &Outcome{})
}

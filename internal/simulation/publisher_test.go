package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/api"
)

// publish is a publisher. Each has keys of its own, whose order is that of its calls.
func (l *shift) publish(d dice, publisher int) {
	for l.rest(d, l.pace) {
		answer := l.send(d, func(b *batch) { l.compose(d, b, publisher) })
		if !d.oneIn(4) {
			<-answer
		}
	}
}

// trickle publishes to the Async topic alone.
func (l *shift) trickle(d dice) {
	for l.rest(d, max(l.pace/4, time.Millisecond)) {
		<-l.send(d, func(b *batch) { l.add(b, api.Message{}, bodySize(d), logs) })
	}
}

// send publishes the messages that compose adds to a batch, as one Txn.
func (l *shift) send(d dice, compose func(*batch)) <-chan api.Result {
	b := &batch{why: "in doubt"}
	l.locked(func() { compose(b) })
	return l.submit(d, &api.Txn{Publishes: b.publishes()}, func(r api.Result) { l.published(b, r) })
}

func (b *batch) publishes() (ps []api.Publish) {
	for i, m := range b.messages {
		if i == 0 || !slices.Equal(m.topics, b.messages[i-1].topics) {
			ps = append(ps, api.Publish{})
			for _, t := range m.topics {
				ps[len(ps)-1].Topics = append(ps[len(ps)-1].Topics, t.name)
			}
		}
		p := &ps[len(ps)-1]
		p.Count, p.Records = p.Count+1, api.AppendRecord(p.Records, &m.Message)
	}
	return ps
}

func bodySize(d dice) int {
	if d.oneIn(60) {
		return d.IntN(20 << 10) // Larger than most segments.
	}
	return d.IntN(pick(d, 20, 200, 1200))
}

func (g *ledger) compose(d dice, b *batch, publisher int) {
	if d.oneIn(8) {
		g.add(b, api.Message{DedupID: fmt.Sprint("dedup-", d.IntN(1+len(g.messages)/20))}, bodySize(d), orders)
		return
	}
	for range pick(d, 1, 1, 1, 2) {
		kind := d.IntN(12)
		for range pick(d, 1, 1, 2, 4) {
			g.composeOne(d, b, kind, publisher)
		}
	}
}

func (g *ledger) composeOne(d dice, b *batch, kind, publisher int) {
	size := bodySize(d)
	switch kind {
	case 0, 1:
		g.add(b, api.Message{Key: fmt.Sprint("key-", publisher, "-", d.IntN(3))}, size, orders)
	case 2:
		if len(g.unsent) == 0 {
			for seq := range uint64(3) {
				g.unsent = append(g.unsent, api.Message{Key: fmt.Sprint("seq-", len(g.messages)), Seq: seq + 1})
			}
		}
		i := d.IntN(len(g.unsent))
		g.add(b, g.unsent[i], size, orders)
		g.unsent = slices.Delete(g.unsent, i, i+1)
	case 3:
		m := g.add(b, api.Message{Headers: map[string]string{"size": fmt.Sprint(size)}}, size, orders)
		if m.after = g.recent(d, g.topic(orders).subs[0]); m.after != nil {
			m.After = []uint64{m.after.id}
		}
	case 4, 5, 6:
		g.add(b, api.Message{
			Priority: pick(d, 0, 0, 5, 10),
			Key:      pick(d, "", "", "job"),
			Delay:    pick(d, 0, 0, d.upTo(50*time.Millisecond), d.upTo(5*time.Second)),
			TTL:      pick(d, 0, 0, d.upTo(time.Second)),
		}, size, jobs)
	case 7, 8:
		g.add(b, api.Message{}, size, logs)
	case 9:
		g.add(b, api.Message{TTL: pick(d, 0, d.upTo(time.Second))}, size, samples)
	case 10:
		g.add(b, api.Message{}, size, logs, orders)
	default:
		g.add(b, api.Message{}, size/8, archive)
	}
}

// recent returns one of a subscription's latest messages, if that is stored and its ID is known.
func (g *ledger) recent(d dice, s *sub) *message {
	if n := len(s.standings); n > 0 {
		if m := s.standings[n-1-d.IntN(min(n, 10))].message; m.batch.fate == stored && m.id != 0 {
			return m
		}
	}
	return nil
}

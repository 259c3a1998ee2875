package simulation

import (
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"

	"github.com/weirmq/weir/internal/api"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// inventory is all that a broker holds.
type inventory struct {
	topics   []*weirv1.Topic
	messages map[*topic][]*weirv1.StoredMessage
}

// audit compares the broker with the ledger while no client runs, and so ends
// every doubt: what a recovery shows must last. It reports false if a fault cut it short.
func (l *shift) audit() bool {
	inv, err := l.takeInventory()
	l.vet("the audit", err)
	return err == nil && l.believe(func() {
		l.tally.audits.Add(1)
		l.auditSettings(inv.topics)
		l.auditMessages(inv.messages)
	})
}

func (l *shift) takeInventory() (inventory, error) {
	described, err := l.broker.Admin().Describe(context.Background(), &weirv1.DescribeRequest{})
	inv := inventory{described.GetTopics(), map[*topic][]*weirv1.StoredMessage{}}
	for _, t := range l.topics {
		if err == nil && named(inv.topics, t.name) != nil {
			inv.messages[t], err = l.list(t)
		}
	}
	return inv, err
}

var everyState = []weirv1.State{
	weirv1.State_STATE_DELAYED, weirv1.State_STATE_READY, weirv1.State_STATE_IN_FLIGHT, weirv1.State_STATE_RETRYING,
	weirv1.State_STATE_BLOCKED, weirv1.State_STATE_DEAD, weirv1.State_STATE_FINISHED,
}

// list reads the delayed messages first, so that one which falls due between two pages is not missed.
func (l *shift) list(t *topic) (all []*weirv1.StoredMessage, err error) {
	for _, states := range [][]weirv1.State{everyState[:1], everyState[1:]} {
		page, err := listMessages(l.broker, &weirv1.Selector{Topic: t.name, States: states})
		if err != nil {
			return nil, err
		}
		all = append(all, page...)
	}
	for _, m := range all {
		if m.GetDamage() != "" {
			return nil, errors.New(m.GetDamage())
		}
	}
	return all, nil
}

func named[T interface{ GetName() string }](all []T, name string) (found T) {
	if i := slices.IndexFunc(all, func(x T) bool { return x.GetName() == name }); i >= 0 {
		return all[i]
	}
	return found
}

func (g *ledger) auditSettings(topics []*weirv1.Topic) {
	check := func(name string, r *register, got int64) {
		if !slices.Contains(*r, got) {
			g.failf("the settings of %s are at version %d, want one of %v", name, got, *r)
		}
		*r = register{got}
	}
	check(scratch, &g.scratch, topicVersion(named(topics, scratch)))
	for _, t := range g.topics {
		got := named(topics, t.name)
		check(t.name, &t.version, topicVersion(got))
		for _, s := range t.subs {
			check(s.String(), &s.version, subVersion(named(got.GetSubscriptions(), s.name)))
		}
	}
}

func (g *ledger) auditMessages(listed map[*topic][]*weirv1.StoredMessage) {
	unfinished := map[*standing]bool{}
	for _, s := range g.subs {
		for _, m := range listed[s.topic] {
			got := m.GetStandings()
			i := slices.IndexFunc(got, func(st *weirv1.Standing) bool { return st.GetSubscription() == s.name })
			st := g.identify(s, m.GetId(), api.Record(m.GetRecord()), "listed")
			if i < 0 || damaged(got[i]) {
				g.failf("%v is listed as %v", st, got)
				return
			}
			unfinished[st] = got[i].GetState() != weirv1.State_STATE_FINISHED
		}
	}
	g.unsynced = nil
	for _, m := range g.messages {
		if m.batch.fate == inDoubt {
			g.deny(m.batch, "missing from an audit")
		}
		for _, st := range m.standings {
			if m.batch.fate == stored {
				g.auditStanding(st, unfinished[st])
			}
		}
	}
}

// damaged reports whether a message is dead for bad bytes. One that the disk failed
// to read is set aside in the same way, and must be whole when it is redriven.
func damaged(st *weirv1.Standing) bool {
	failures := st.GetFailures()
	return st.GetReason() == weirv1.DeadReason_DEAD_REASON_CORRUPT && !strings.Contains(failures[len(failures)-1].GetError(), syscall.EIO.Error())
}

func (g *ledger) auditStanding(st *standing, unfinished bool) {
	switch {
	case st.sub.seeking:
	case unfinished && st.finishedAt != 0:
		g.failf("%v was finished, and is back", st)
	case unfinished:
		st.doubts = 0
	case st.owed():
		g.failf("%v is lost", st)
	case st.sub.forwards && st.forward == nil:
		g.failf("%v was acked without its forward", st)
	default:
		g.finish(st)
	}
}

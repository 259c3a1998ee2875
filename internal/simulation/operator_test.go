package simulation

import (
	"context"
	"errors"
	"time"

	"github.com/weirmq/weir/internal/api"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// declare makes the topics and subscriptions that may not exist yet, and reports whether all now do.
func (l *shift) declare() bool {
	for _, t := range l.topics {
		if !t.version.exists() && !l.setTopic(t, time.Second) {
			return false
		}
		for _, s := range t.subs {
			if !s.version.exists() && !l.setSub(s) {
				return false
			}
		}
	}
	return true
}

// operate is the one client that makes admin calls.
func (l *shift) operate(d dice) {
	work, replay := l.topic(jobs).subs[0], l.topic(jobs).subs[1]
	for l.rest(d, l.pace) {
		switch action := d.IntN(10); {
		case replay.seeking || action == 0:
			l.seek(d, replay)
		case action == 1:
			l.setTopic(pick(d, l.topics...), pick(d, -1, 100*time.Millisecond, time.Hour))
		case action == 2:
			l.setSub(pick(d, l.subs...))
		case action == 3:
			l.toggleScratch()
		case action == 4:
			l.remove(d, work, weirv1.Action_ACTION_CANCEL)
		case action == 5:
			l.remove(d, work, weirv1.Action_ACTION_PURGE)
		default:
			l.revive(pick(d, l.subs[:5]...), pick(d, weirv1.Action_ACTION_REDRIVE, weirv1.Action_ACTION_REDRIVE, weirv1.Action_ACTION_RETRY_NOW))
		}
	}
}

// set writes a version to a register by way of call, and reports whether that was confirmed.
func (l *shift) set(r *register, version int64, call func() error) (confirmed bool) {
	l.locked(func() { *r = append(*r, version) })
	err := call()
	l.vet("changing settings", err)
	l.believe(func() {
		if confirmed = err == nil; confirmed {
			*r = register{version}
		} else if !errors.Is(err, api.ErrOutcomeUnknown) {
			*r = (*r)[:len(*r)-1]
		}
	})
	return confirmed
}

func (l *shift) setTopic(t *topic, retain time.Duration) bool {
	return l.setTopicIn(&t.version, t, retain)
}

func (l *shift) setTopicIn(r *register, t *topic, retain time.Duration) bool {
	l.lastVersion++
	return l.set(r, l.lastVersion, func() error {
		_, err := l.broker.Admin().SetTopic(context.Background(), &weirv1.SetTopicRequest{Topic: t.name, Settings: t.settings(l.lastVersion, retain)})
		return err
	})
}

func (l *shift) setSub(s *sub) bool {
	l.lastVersion++
	return l.set(&s.version, l.lastVersion, func() error {
		req := &weirv1.SetSubscriptionRequest{Topic: s.topic.name, Subscription: s.name, Settings: s.settings(l.lastVersion)}
		_, err := l.broker.Admin().SetSubscription(context.Background(), req)
		return err
	})
}

func (l *shift) toggleScratch() {
	if !l.scratch.exists() {
		l.setTopicIn(&l.scratch, &topic{name: scratch}, -1)
		return
	}
	l.set(&l.scratch, 0, func() error {
		_, err := l.broker.Admin().Delete(context.Background(), &weirv1.DeleteRequest{Topic: scratch})
		return err
	})
}

func (l *shift) seek(d dice, s *sub) {
	to := &weirv1.Point{}
	l.locked(func() {
		if m := l.recent(d, s); m != nil {
			to.At = &weirv1.Point_Id{Id: m.id}
		}
		s.forget()
		s.seeking = true
	})
	_, err := l.broker.Admin().Seek(context.Background(), &weirv1.SeekRequest{Topic: s.topic.name, Subscription: s.name, To: to})
	if l.vet("Seek", err); err == nil {
		l.believe(func() {
			s.forget()
			s.seeking = false
		})
	}
}

// forget puts all that is known of a subscription in doubt until the next audit.
func (s *sub) forget() {
	s.seeks++
	for _, st := range s.standings {
		st.doubts, st.finishedAt, st.ackToken = st.doubts+1, 0, 0
	}
}

// remove cancels a message, or purges it from s.
func (l *shift) remove(d dice, s *sub, action weirv1.Action) {
	var standings []*standing
	selector := &weirv1.Selector{Topic: s.topic.name}
	l.locked(func() {
		m := l.recent(d, s)
		if m == nil {
			return
		}
		if selector.Ids, standings = []uint64{m.id}, m.standings; action == weirv1.Action_ACTION_PURGE {
			selector.Subscription, standings = s.name, []*standing{m.in(s)}
		}
		for _, st := range standings {
			st.doubts++
		}
	})
	if standings == nil {
		return
	}
	res, err := l.broker.Admin().ChangeMessages(context.Background(), &weirv1.ChangeMessagesRequest{Selector: selector, Action: action})
	if l.vet(action.String(), err); res.GetCount() > 0 {
		l.believe(func() {
			for _, st := range standings {
				l.finish(st)
			}
		})
	}
}

func (l *shift) revive(s *sub, action weirv1.Action) {
	selector := &weirv1.Selector{Topic: s.topic.name, Subscription: s.name}
	_, err := l.broker.Admin().ChangeMessages(context.Background(), &weirv1.ChangeMessagesRequest{Selector: selector, Action: action})
	l.vet(action.String(), err)
}

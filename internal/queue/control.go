package queue

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/logpb"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

func (q *Queue) control(c *logpb.Control, out *Outcome) error {
	if c.GetChange() == nil && c.GetTick() == nil && c.GetUnpin() == nil && c.GetRemote() == nil && c.GetOutage() == nil && c.GetMembers() == nil {
		q.settingsChanges++
	}
	switch c := c.GetCommand().(type) {
	case *logpb.Control_SetTopic:
		return q.setTopic(c.SetTopic, out)
	case *logpb.Control_SetSubscription:
		return q.setSubscription(c.SetSubscription, out)
	case *logpb.Control_Delete:
		return q.delete(c.Delete)
	case *logpb.Control_Seek:
		s, err := q.FindSub(c.Seek.GetTopic(), c.Seek.GetSubscription())
		if err == nil {
			q.startSweep(s, PointOf(c.Seek.GetTo()))
		}
		return err
	case *logpb.Control_Change:
		out.Changed = q.change(c.Change)
	case *logpb.Control_Tick:
		q.tick(c.Tick)
	case *logpb.Control_Crashed:
		q.suspectUpTo = q.lastID
	case *logpb.Control_Remote:
		q.remote = c.Remote.GetPresent()
	case *logpb.Control_Outage:
		if s := q.subByNumber[c.Outage.GetSubscription()]; s != nil {
			s.OutageSince = c.Outage.GetSince()
			q.subChanged(s)
		}
	case *logpb.Control_Topology:
		return q.changeTopology(c.Topology, out)
	case *logpb.Control_Members:
		return q.setMembers(c.Members)
	case *logpb.Control_Unpin:
		q.unpin(q.topics[c.Unpin.GetTopic()], c.Unpin.GetDedupIds())
	default:
		panic(Fault{fmt.Errorf("%w: the log has a command that this version of weir does not know", api.ErrCorrupt)})
	}
	return nil
}

// FindTopic is Topic with an error for the user.
func (q *Queue) FindTopic(name string) (*Topic, error) {
	if t := q.topics[name]; t != nil {
		return t, nil
	}
	return nil, cmp.Or(api.CheckName("topic", name), fmt.Errorf("%w: there is no topic %q", api.ErrNotFound, name))
}

// FindSub finds a subscription by name, with an error for the user.
func (q *Queue) FindSub(topic, name string) (*Sub, error) {
	if s := q.subByName[subName{topic, name}]; s != nil {
		return s, nil
	}
	_, err := q.FindTopic(topic)
	if err = cmp.Or(api.CheckName("subscription", name), err); err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("%w: topic %q has no subscription %q", api.ErrNotFound, topic, name)
}

// checkCreating refuses to make whichever of a topic and its subscriptions do not exist yet.
func (q *Queue) checkCreating(topic string, subs ...string) error {
	if q.topics[topic] == nil {
		if err := q.checkNewTopic(topic, 1); err != nil {
			return err
		}
	}
	known := map[string]bool{}
	total := len(q.subByName)
	for _, name := range subs {
		if err := api.CheckName("subscription", name); err != nil {
			return err
		}
		if known[name] || q.subByName[subName{topic, name}] != nil {
			continue
		}
		known[name] = true
		if total++; total > api.MaxSubscriptions {
			return fmt.Errorf("%w: subscription %q would make %d subscriptions; the limit is %d", api.ErrInvalid, name, total, api.MaxSubscriptions)
		}
	}
	return nil
}

func (q *Queue) setTopic(req *weirv1.SetTopicRequest, out *Outcome) error {
	t := q.topics[req.GetTopic()]
	given := &weirv1.TopicSettings{}
	if t != nil && t.given != nil {
		given = proto.CloneOf(t.given)
	}
	err := amend(given, req.GetSettings(), req.GetResetFields())
	settings := resolveTopic(given)
	if err := cmp.Or(err, q.checkCreating(req.GetTopic(), req.GetSubscriptions()...), settings.check()); err != nil {
		return err
	}
	if t == nil {
		t = q.createTopic(req.GetTopic())
	}
	old := t.Settings
	t.given, t.Settings = given, settings
	q.topicChanged(t)
	q.announce(t)
	if settings.Retain != old.Retain {
		q.logFinished(t)
		q.forgetAged(t, new(stepBudget))
	}
	for _, name := range req.GetSubscriptions() {
		if q.subByName[subName{t.Name, name}] == nil {
			q.subscribe(t, name, Point{}, out)
		}
	}
	if settings.DropOldest {
		q.dropOldest(t)
	}
	return nil
}

func (q *Queue) setSubscription(req *weirv1.SetSubscriptionRequest, out *Outcome) error {
	s, err := q.FindSub(req.GetTopic(), req.GetSubscription())
	given := &weirv1.SubscriptionSettings{}
	switch {
	case s == nil && !req.GetMustExist():
		err = q.checkCreating(req.GetTopic(), req.GetSubscription())
	case s != nil && s.given != nil:
		given = proto.CloneOf(s.given)
	}
	err = cmp.Or(err, amend(given, req.GetSettings(), req.GetResetFields()))
	settings := resolveSub(given)
	if err := cmp.Or(err, settings.check()); err != nil {
		return err
	}
	if s == nil {
		t := q.topics[req.GetTopic()]
		if t == nil {
			t = q.createTopic(req.GetTopic())
		}
		s = q.subscribe(t, req.GetSubscription(), PointOf(req.GetStart()), out)
	}
	old := s.Settings
	s.given, s.Settings = given, settings
	q.subChanged(s)
	if old.Rules != settings.Rules {
		q.reviewBounds(s.Topic)
	}
	if old.HoldKey && !settings.HoldKey && s.Parked[GateDead] > 0 || old.GapTimeout != settings.GapTimeout && s.Parked[GateSeq] > 0 {
		q.addChore(s, choreRevise, nil, nil)
		q.doChores(s, new(stepBudget))
	}
	if old.DeadRetain != settings.DeadRetain || old.Rules != settings.Rules {
		for class := range deadClasses {
			q.forgetDead(s, class, new(stepBudget))
		}
	}
	q.observer.SubChanged(s)
	return nil
}

// subscribe makes a subscription. A topic's first takes over what the nameless one held.
func (q *Queue) subscribe(t *Topic, name string, start Point, out *Outcome) *Sub {
	s, holdsAll := t.Subs[0], false
	if s.Name == "" {
		holdsAll = t.Retained == 0 && !t.walking
		q.nameSub(s, name)
		q.subChanged(s)
	} else {
		s = q.createSub(t, name)
	}
	if !holdsAll || start != (Point{}) {
		q.startSweep(s, start)
	}
	out.Created = append(out.Created, s)
	return s
}

func (q *Queue) delete(req *weirv1.DeleteRequest) error {
	if req.GetSubscription() == "" {
		t, err := q.FindTopic(req.GetTopic())
		if err == nil {
			q.deleteTopic(t)
		}
		return err
	}
	s, err := q.FindSub(req.GetTopic(), req.GetSubscription())
	if err == nil {
		q.deleteSub(s)
	}
	return err
}

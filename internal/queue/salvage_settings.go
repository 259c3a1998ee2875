package queue

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/weirmq/weir/internal/logpb"
)

// impose makes the topics, subscriptions and settings those of a later catalog.
func (s *Salvage) impose(catalog Catalog) {
	q := s.q
	s.catalog, s.listed = catalog, map[string][]*logpb.Control{}
	for _, c := range catalog.Commands {
		topic := c.GetSetTopic().GetTopic() + c.GetSetSubscription().GetTopic()
		s.listed[topic] = append(s.listed[topic], c)
	}
	for _, name := range slices.Sorted(maps.Keys(q.topics)) {
		if s.listed[name] == nil {
			q.deleteTopic(q.topics[name])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.listed)) {
		s.make(name)
		q.CatchUp(s.spill)
	}
}

// make gives a topic the settings and subscriptions that the catalog has for it, if any.
func (s *Salvage) make(topic string) {
	wanted := map[string]bool{"": true}
	for _, c := range s.listed[topic] {
		c = proto.CloneOf(c)
		if req := c.GetSetTopic(); req != nil {
			req.ResetFields = fieldNames(req.GetSettings())
		} else {
			req := c.GetSetSubscription()
			req.ResetFields, wanted[req.GetSubscription()] = fieldNames(req.GetSettings()), true
		}
		_ = s.q.control(c, &Outcome{}) // It was accepted once.
	}
	// The new subscriptions must take hold of the messages before the old let go.
	if t := s.q.topics[topic]; t != nil && slices.ContainsFunc(t.Subs, func(sub *Sub) bool { return !wanted[sub.Name] }) {
		s.q.CatchUp(s.spill)
		for _, sub := range slices.Clone(t.Subs) {
			if !wanted[sub.Name] {
				s.q.deleteSub(sub)
			}
		}
	}
}

func fieldNames(m proto.Message) []string {
	fields := m.ProtoReflect().Descriptor().Fields()
	names := make([]string, fields.Len())
	for i := range names {
		names[i] = string(fields.Get(i).Name())
	}
	return names
}

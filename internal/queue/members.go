package queue

import (
	"google.golang.org/protobuf/proto"

	"github.com/weirmq/weir/internal/logpb"
)

// Members returns the nodes of the cluster that last wrote the log, or nil. It must not be changed.
func (q *Queue) Members() *logpb.Members { return q.members }

func (q *Queue) setMembers(m *logpb.Members) error {
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	if err == nil {
		q.members = m
		q.store.Set(*q.key(spaceMembers), encoded)
	}
	return err
}

func (q *Queue) loadMembers() {
	if encoded, ok := q.store.Get(*q.key(spaceMembers)); ok {
		if q.members = (&logpb.Members{}); proto.Unmarshal(encoded, q.members) != nil {
			panic(fault("has a malformed record for the cluster's members"))
		}
	}
}

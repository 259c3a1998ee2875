package cluster

import (
	"fmt"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/entry"
	"github.com/weirmq/weir/internal/logpb"
)

// lastEntry names the end of a log.
type lastEntry struct{ term, index uint64 }

// before reports whether Raft takes a log that ends here for the older.
func (e lastEntry) before(o lastEntry) bool {
	return e.term < o.term || e.term == o.term && e.index < o.index
}

// entryOf shares the frame's bytes, with the room for a header, so that no node need copy them to write them.
// Raft needs to know only that an entry changes the members, not how.
func entryOf(f *commitlog.Frame) *raftpb.Entry {
	e := &raftpb.Entry{Term: new(f.Term), Index: new(f.Index), Data: f.Buf}
	if f.Kind == commitlog.Members {
		e.Type = raftpb.EntryConfChangeV2.Enum()
		e.Data, _ = proto.Marshal(&raftpb.ConfChangeV2{Context: f.Buf}) // Bytes always can be.
	}
	return e
}

// frameOf shares the entry's bytes.
func frameOf(e *raftpb.Entry) (commitlog.Frame, error) {
	f := commitlog.Frame{Kind: commitlog.Commands, Term: e.GetTerm(), Index: e.GetIndex(), Buf: e.GetData()}
	switch {
	case e.GetType() != raftpb.EntryNormal:
		var change raftpb.ConfChangeV2
		if err := proto.Unmarshal(f.Buf, &change); err != nil {
			return f, fmt.Errorf("weir: the leader sent a malformed change of members: %w", err)
		}
		f.Kind, f.Buf = commitlog.Members, change.GetContext()
	case len(f.Buf) == 0: // Raft's own, at the start of a term.
		var b entry.Builder
		b.Begin(make([]byte, commitlog.HeaderBytes), entry.Blank.FirstID)
		f.Kind, f.Buf = commitlog.Empty, b.Seal(entry.Blank.Time, entry.Blank.Uptime, entry.Blank.Jitter)
	}
	if len(f.Buf) < commitlog.HeaderBytes {
		return f, fmt.Errorf("weir: the leader sent an entry of %d bytes, which is too short", len(f.Buf))
	}
	return f, nil
}

func membersIn(e *raftpb.Entry) (*logpb.Members, error) {
	f, err := frameOf(e)
	if err != nil {
		return nil, err
	}
	var d entry.Decoder
	d.Reset(f.Payload())
	if c := d.Next(); c != nil && c.Control.GetMembers() != nil {
		return c.Control.GetMembers(), nil
	}
	return nil, fmt.Errorf("%w: entry %d does not hold the members that it should", api.ErrCorrupt, f.Index)
}

func confOf(members *logpb.Members) *raftpb.ConfState {
	conf := &raftpb.ConfState{}
	for _, m := range members.GetMembers() {
		if m.GetVoter() {
			conf.Voters = append(conf.Voters, m.GetId())
		} else if m.GetId() != 0 {
			conf.Learners = append(conf.Learners, m.GetId())
		}
	}
	return conf
}

// changesBetween returns the steps from one list of members to the next.
func changesBetween(from, to *logpb.Members) (changes []*raftpb.ConfChangeSingle) {
	for _, m := range to.GetMembers() {
		kind := raftpb.ConfChangeAddLearnerNode
		if m.GetVoter() {
			kind = raftpb.ConfChangeAddNode
		}
		if old := from.ByID(m.GetId()); m.GetId() != 0 && (old == nil || old.GetVoter() != m.GetVoter()) {
			changes = append(changes, &raftpb.ConfChangeSingle{Type: kind.Enum(), NodeId: new(m.GetId())})
		}
	}
	for _, m := range from.GetMembers() {
		if m.GetId() != 0 && to.ByID(m.GetId()) == nil {
			changes = append(changes, &raftpb.ConfChangeSingle{Type: raftpb.ConfChangeRemoveNode.Enum(), NodeId: new(m.GetId())})
		}
	}
	return changes
}

package cluster

import (
	"bytes"
	"testing"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/weirmq/weir/internal/cluster/peerpb"
	"github.com/weirmq/weir/internal/commitlog"
)

func FuzzPacket(f *testing.F) {
	members := commitlog.Frame{Kind: commitlog.Members, Term: 2, Index: 9, Buf: make([]byte, commitlog.HeaderBytes+40)}
	for _, m := range []*raftpb.Message{nil, {Type: raftpb.MsgApp.Enum(), Entries: []*raftpb.Entry{{Index: new(uint64(8))}, entryOf(&members)}}} {
		b, err := encodePacket(&peerpb.Packet{Cluster: 1, From: 2, Address: "a:1", Standing: &peerpb.Standing{HasLog: true}}, m)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(b)
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		p, m, ok := decodePacket(b)
		if !ok {
			return
		}
		again, err := encodePacket(p, m)
		if p2, m2, ok := decodePacket(again); err != nil || !ok || !proto.Equal(p, p2) || !proto.Equal(m, m2) {
			t.Fatalf("%v and %v came back as %v and %v (%v)", p, m, p2, m2, err)
		}
		for _, e := range m.GetEntries() {
			_, _ = membersIn(e) // It must not panic.
			if frame, err := frameOf(e); err == nil && len(frame.Payload()) > 0 {
				if same, err := frameOf(entryOf(&frame)); err != nil || !bytes.Equal(same.Buf, frame.Buf) {
					t.Fatalf("%v came back as %v (%v)", frame, same, err)
				}
			}
		}
	})
}

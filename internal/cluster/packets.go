package cluster

import (
	"context"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/weirmq/weir/internal/cluster/peerpb"
)

// A packet is a peerpb.Packet after its length and then, for Raft, a raftpb.Message.
func encodePacket(p *peerpb.Packet, m *raftpb.Message) ([]byte, error) {
	size := proto.Size(p)
	b := protowire.AppendVarint(make([]byte, 0, protowire.SizeVarint(uint64(size))+size+proto.Size(m)), uint64(size))
	b, err := proto.MarshalOptions{}.MarshalAppend(b, p)
	if err != nil || m == nil {
		return b, err
	}
	return proto.MarshalOptions{}.MarshalAppend(b, m)
}

func decodePacket(b []byte) (p *peerpb.Packet, m *raftpb.Message, ok bool) {
	head, n := protowire.ConsumeBytes(b)
	if p = (&peerpb.Packet{}); n < 0 || proto.Unmarshal(head, p) != nil {
		return nil, nil, false
	}
	if n == len(b) {
		return p, nil, true
	}
	m = &raftpb.Message{}
	return p, m, proto.Unmarshal(b[n:], m) == nil
}

// send fills in who a packet is from.
func (n *Node) send(address string, p *peerpb.Packet, m *raftpb.Message) {
	f := n.roster.read()
	p.Cluster, p.From, p.Address = f.cluster, f.id, f.self
	switch b, err := encodePacket(p, m); {
	case err != nil: // Only for an address that is not text.
	case m.GetType() == raftpb.MsgApp || m.GetType() == raftpb.MsgAppResp:
		n.opts.Network.Send(address, b)
	default: // An entry may take seconds to send, and a follower that hears nothing meanwhile calls an election.
		n.opts.Network.Signal(address, b)
	}
}

// Receive takes a packet that another node has sent. It neither blocks nor keeps it.
func (n *Node) Receive(packet []byte) {
	p, m, ok := decodePacket(packet)
	f := n.roster.read()
	switch {
	case !ok:
	case f.cluster == 0:
		n.roster.addContact(p.GetAddress())
	case p.GetCluster() != f.cluster:
		n.warnOfStranger(p.GetAddress())
	case m != nil:
		if r := n.replica.Load(); r != nil && m.GetTo() == f.id {
			r.receive(m, p.GetAddress(), len(packet))
		} else if meant := f.members.ByID(m.GetTo()); meant != nil && meant.GetAddress() != f.self {
			n.roster.update(func(f *facts) { f.misplacedAt, f.misplacedAs = time.Now(), meant.GetAddress() })
		}
	case p.GetRemoved() != 0:
		if p.GetRemoved() == f.id && f.members != nil {
			offer(n.endings, errRemoved)
		}
	case p.GetStanding() == nil || p.GetFrom() == f.id:
	case f.hasDropped(p.GetFrom(), p.GetStanding()):
		n.send(p.GetAddress(), &peerpb.Packet{Removed: p.GetFrom()}, nil)
	default:
		n.roster.hear(p.GetFrom(), p.GetStanding())
	}
}

// hasDropped reports whether a node that takes itself for a member is not in a later list. No ID is used twice.
func (f *facts) hasDropped(id uint64, s *peerpb.Standing) bool {
	return s.GetMembersVersion() != 0 && s.GetMembersVersion() < f.members.GetVersion() && f.members.ByID(id) == nil
}

func (n *Node) warnOfStranger(address string) {
	now, next := time.Now().UnixNano(), n.nextWarning.Load()
	if now >= next && n.nextWarning.CompareAndSwap(next, now+int64(time.Minute)) {
		n.log.Warn("weir refuses a node of another cluster; stop it, or empty its directory for it to join this one", "node", address)
	}
}

// tellStanding keeps the other nodes told. It is apart from Raft, which has followers say nothing to each other.
func (n *Node) tellStanding(ctx context.Context) {
	for n.sleep(ctx, standingTicks) {
		n.roster.noteCommit()
		n.sendStanding()
	}
}

func (n *Node) sendStanding() {
	answers := n.roster.challenges() // Before the marks, which must be as late.
	f := n.roster.read()
	if f.cluster == 0 || f.id == 0 {
		return
	}
	s, addresses := n.standing(&f), f.addresses()
	s.Answers = answers
	if addresses == nil { // It is opening its files, and a node in doubt must know to wait for it.
		addresses = n.opts.Addresses
	}
	for _, address := range addresses {
		if address != f.self {
			n.send(address, &peerpb.Packet{Standing: s}, nil)
		}
	}
}

func (n *Node) standing(f *facts) *peerpb.Standing {
	s := &peerpb.Standing{
		HasLog: f.members != nil, LastTerm: f.last.term, LastIndex: f.last.index, CommitIndex: f.commit, AppliedIndex: f.applied,
		CopiedBytes: f.copied, CopyTotalBytes: f.copyTotal, DiskFreeBytes: n.freeDisk(), DiskTotalBytes: n.size.Load(), Resigned: n.resigned.Load(),
		Challenge: n.challenge.Load(),
	}
	if f.members.ByID(f.id) != nil {
		s.MembersVersion = f.members.GetVersion()
	}
	return s
}

// freeDisk returns the last reading if the disk cannot be measured.
func (n *Node) freeDisk() int64 {
	if space, err := n.opts.FS.Space(n.opts.Dir); err == nil {
		n.free.Store(space.Free)
		n.size.Store(space.Total)
	}
	return n.free.Load()
}

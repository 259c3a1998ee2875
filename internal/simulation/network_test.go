package simulation

import (
	"context"
	"net"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/weirmq/weir/internal/cluster"
	"github.com/weirmq/weir/internal/datadir"
)

// weather is how the network treats packets.
type weather struct {
	// The chances that one is lost, comes twice, and is held up for seconds.
	loss, repeat, stray float64
	// delay is the longest that any other takes. Each takes its own time, so they overtake each other.
	delay time.Duration
	cut   map[link]bool
}

type link struct{ from, to string }

func (l link) String() string { return l.from + ">" + l.to }

func (s *site) newWeather() weather {
	d := s.dice
	w := weather{delay: pick(d, 0, time.Millisecond, 10*time.Millisecond), cut: map[link]bool{}}
	if d.oneIn(2) {
		w.loss, w.repeat, w.stray = pick(d, 0, 0.02, 0.1, 0.3), pick(d, 0, 0.05, 0.3), pick(d, 0, 0.02, 0.1)
		w.delay = pick(d, time.Millisecond, 30*time.Millisecond, 200*time.Millisecond)
	}
	return w
}

// isolating cuts the links to a machine, or from it, or both.
func (s *site) isolating(w weather, m *machine, to, from bool) weather {
	for _, other := range s.members {
		if other != m && to {
			w.cut[link{other.address, m.address}] = true
		}
		if other != m && from {
			w.cut[link{m.address, other.address}] = true
		}
	}
	return w
}

func (s *site) setWeather(w weather) {
	s.note("the network: loss %v, repeats %v, strays %v, delay %v, cut %v", w.loss, w.repeat, w.stray, w.delay, w.cut)
	d := s.dice.fork()
	s.net.SetFate(func(from, to string) (delays []time.Duration) {
		copies := 1
		switch {
		case w.cut[link{from, to}]:
			return nil
		case d.Float64() < w.loss:
			s.count("packets lost")
			return nil
		case d.Float64() < w.repeat:
			s.count("packets repeated")
			copies++
		}
		for range copies {
			limit := w.delay
			if d.Float64() < w.stray {
				s.count("packets held up for seconds")
				limit = 5 * time.Second
			}
			delays = append(delays, d.upTo(limit))
		}
		return delays
	})
}

// port is one process's network.
type port struct {
	net cluster.Network
	*process
}

func (p port) Send(address string, packet []byte) {
	alive := false
	p.believe(func() {
		alive = true
		p.overhear(packet)
	})
	if alive {
		p.net.Send(address, packet)
	}
}

func (p port) Signal(address string, packet []byte) { p.Send(address, packet) }

func (p port) Call(ctx context.Context, address string, request []byte) ([]byte, error) {
	select {
	case <-p.dead:
		return nil, net.ErrClosed
	default:
		return p.net.Call(ctx, address, request)
	}
}

// polls is what the nodes have said of each term.
type polls struct {
	leaders map[uint64]uint64
	votes   map[ballot]uint64
}

type ballot struct{ term, voter uint64 }

func newPolls() polls { return polls{map[uint64]uint64{}, map[ballot]uint64{}} }

// overhear checks an election as it happens. A second leader needs a power cut and two
// candidates within a moment, which few seeds have, so each vote must be durable when it is cast.
func (p *process) overhear(packet []byte) {
	if len(packet) > 200 { // Entries, which cost much to decode and tell no more than a heartbeat.
		return
	}
	s, m := p.site, &raftpb.Message{}
	_, head := protowire.ConsumeBytes(packet)
	if err := proto.Unmarshal(packet[head:], m); err != nil {
		s.failf("%s sent a malformed packet: %v", p.address, err)
	}
	term, from := m.GetTerm(), m.GetFrom()
	switch kind := m.GetType(); {
	case kind == raftpb.MsgApp, kind == raftpb.MsgHeartbeat:
		if other := s.polls.leaders[term]; other != 0 && other != from {
			s.failf("term %d has two leaders, %x and %x", term, other, from)
		}
		s.polls.leaders[term] = from
	case kind == raftpb.MsgVote:
		p.checkVote(ballot{term, from}, from)
	case kind == raftpb.MsgVoteResp && !m.GetReject():
		p.checkVote(ballot{term, from}, m.GetTo())
	}
}

func (p *process) checkVote(b ballot, candidate uint64) {
	s := p.site
	if other := s.polls.votes[b]; other != 0 && other != candidate {
		s.failf("%s voted twice in term %d", p.address, b.term)
	}
	s.polls.votes[b] = candidate
	kept, err := datadir.ReadNode(p.disk.PowerCut(0), dataDir)
	switch {
	case err != nil && s.wounded == p.machine:
	case err != nil || kept.Term < b.term || kept.Term == b.term && kept.Vote != candidate:
		s.failf("%s votes for %x in term %d, and a power cut would leave %+v (%v)", p.address, candidate, b.term, kept, err)
	}
}

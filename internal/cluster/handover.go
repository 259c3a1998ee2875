package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/weirmq/weir/internal/api"
)

// settleTicks is how long consumers get to settle what they hold before a handover, since the next leader knows of no lease.
const settleTicks = 40

var errNoHeir = fmt.Errorf("%w: no other node that votes can be reached and has caught up", api.ErrInvalid)

// Resign is for before a stop. The node stands for election no more and, if it leads and another can, hands over.
func (n *Node) Resign(ctx context.Context) error {
	n.resigned.Store(true)
	n.sendStanding() // Or a leader that stops next may choose this node to take over.
	if err := n.handOver(ctx, ""); !errors.Is(err, errNotLeader) && !errors.Is(err, errNoHeir) {
		return err
	}
	return nil
}

// handOver returns once the node at an address leads or, if that is empty, any other does.
func (n *Node) handOver(ctx context.Context, address string) error {
	f, r := n.roster.read(), n.replica.Load()
	switch {
	case r == nil || f.leader != f.id:
		return errNotLeader
	case address == f.self:
		return nil
	}
	heir, err := n.chooseHeir(&f, address)
	if err != nil {
		return err
	}
	if f.tenure != nil {
		settling, cancel := context.WithTimeout(ctx, n.ticks(settleTicks))
		_ = f.tenure.broker.WindDown(settling) // What is left is delivered again.
		cancel()
		later, _ := n.chooseHeir(&f, address)
		heir = cmp.Or(later, heir) // The term must end now, whoever is left.
	}
	r.handOver(heir)
	patient, cancel := context.WithTimeout(ctx, n.ticks(4*electionTicks))
	defer cancel()
	for {
		changed, now := n.Role().Changed, n.roster.read()
		if now.leader == heir || address == "" && now.leader != 0 && now.leader != f.id {
			return nil
		}
		select {
		case <-changed:
		case <-patient.Done():
			return fmt.Errorf("%w: %s did not take over", api.ErrUnavailable, f.members.ByID(heir).GetAddress())
		}
	}
}

func (n *Node) chooseHeir(f *facts, address string) (heir uint64, err error) {
	if address != "" {
		switch m := f.members.At(address); {
		case m == nil:
			return 0, noSuchNode(address, f.members)
		case !m.GetVoter() || !n.caughtUp(m.GetId()):
			return 0, fmt.Errorf("%w: %s cannot lead yet: it is away, or still catching up", api.ErrInvalid, address)
		default:
			return m.GetId(), nil
		}
	}
	var best hearing
	for _, id := range f.members.Voters() {
		// Of those that have caught up, the one that spoke last is the least likely to have stopped since.
		if h, _ := n.roster.from(id); n.caughtUp(id) && !h.GetResigned() && h.at.After(best.at) {
			heir, best = id, h
		}
	}
	if heir == 0 {
		return 0, errNoHeir
	}
	return heir, nil
}

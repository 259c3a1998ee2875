package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/cluster/peerpb"
	"github.com/weirmq/weir/internal/logpb"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// A learner that is less than this far behind gets its vote.
const caughtUpTicks = 10

// editMembers has the leader commit what edit makes of a copy of the members. Each edit changes at most one voter.
func (n *Node) editMembers(ctx context.Context, edit func(*logpb.Members) error) error {
	f := n.roster.read()
	if f.tenure == nil {
		return errNotLeader
	}
	return f.tenure.broker.ChangeMembers(ctx, func(current *logpb.Members) (*logpb.Members, error) {
		if current.GetCluster() != f.cluster { // The log has yet to hear of its founding.
			current = f.members
		}
		next := proto.CloneOf(current)
		if err := edit(next); err != nil || proto.Equal(next, current) {
			return nil, err
		}
		if next.Version++; len(next.Voters()) >= int(min(next.GetAwaitedVoters(), uint32(len(next.GetMembers())))) {
			next.AwaitedVoters = 0
		}
		slices.SortFunc(next.GetMembers(), func(a, b *logpb.Member) int { return cmp.Compare(a.GetAddress(), b.GetAddress()) })
		return next, nil
	})
}

// steward gives each learner its vote once it has caught up, whenever this node leads.
func (n *Node) steward(ctx context.Context) {
	for n.sleep(ctx, heartbeatTicks) {
		f := n.roster.read()
		for _, m := range f.members.GetMembers() {
			if f.tenure == nil || m.GetId() == 0 || m.GetVoter() || !n.caughtUp(m.GetId()) {
				continue
			}
			// If it fails, the next leader does it.
			_ = n.editMembers(ctx, func(members *logpb.Members) error {
				if learner := members.ByID(m.GetId()); learner != nil {
					learner.Voter = true
				}
				return nil
			})
		}
	}
}

func (n *Node) caughtUp(id uint64) bool {
	h, reachable := n.roster.from(id)
	_, lag := n.roster.lagOf(h, reachable)
	return reachable && h.GetHasLog() && h.GetCopyTotalBytes() == 0 && lag < n.ticks(caughtUpTicks)
}

// admit makes a node a learner, in the place of whichever had its address.
func (n *Node) admit(ctx context.Context, req *peerpb.Join) (*peerpb.Admitted, error) {
	address, f := req.GetAddress(), n.roster.read()
	notAdded := fmt.Errorf("%w: the cluster has no node at %s, which was removed or has yet to be added; to join, run weir cluster add %[2]s", api.ErrNotFound, address)
	switch {
	case f.tenure == nil:
		return nil, errNotLeader
	case f.members.At(address) == nil:
		return nil, notAdded
	}
	// Only the node that is there now may take a voter's place: not a late call, nor a second node that claims its address.
	res, err := n.call(ctx, address, electionTicks, &peerpb.Request{Ask: &peerpb.Ask{}})
	if err != nil {
		return nil, fmt.Errorf("the leader cannot reach this node: %w", err)
	}
	if req.GetId() == 0 || res.GetWho().GetId() != req.GetId() {
		return nil, fmt.Errorf("%w: the leader finds another node at %s", api.ErrInvalid, address)
	}
	admitted := &peerpb.Admitted{Addresses: addressesOf(f.members)}
	return admitted, n.editMembers(ctx, func(members *logpb.Members) error {
		switch m := members.At(address); {
		case m == nil:
			return notAdded
		case m.GetId() != req.GetId():
			m.Id, m.Voter = req.GetId(), false
		}
		return nil
	})
}

// ChangeCluster implements weirv1.ClusterHandler. It waits a while for a leader.
func (n *Node) ChangeCluster(ctx context.Context, req *weirv1.ChangeClusterRequest) (*weirv1.ChangeClusterResponse, error) {
	patient, cancel := context.WithTimeout(ctx, n.ticks(callTicks))
	defer cancel()
	for repeat := false; ; {
		f := n.roster.read()
		res, err := (*weirv1.ChangeClusterResponse)(nil), fmt.Errorf("%w: %s", api.ErrUnavailable, cmp.Or(n.View().GetProblem(), "the leader is changing"))
		if f.tenure != nil {
			res, err = n.change(patient, req)
		} else if f.leaderAt != "" && f.leader != f.id {
			var answer *peerpb.Response
			answer, err = n.call(patient, f.leaderAt, callTicks, &peerpb.Request{Change: req})
			res = answer.GetChanged()
		}
		switch {
		case repeat && errors.Is(err, api.ErrNotFound) && req.GetRemove() != "": // An earlier try removed it.
			return &weirv1.ChangeClusterResponse{Cluster: n.View()}, nil
		case !errors.Is(err, api.ErrUnavailable) || !n.sleep(patient, heartbeatTicks):
			return res, err
		}
		repeat = repeat || f.members.At(req.GetRemove()) != nil
	}
}

// change is for the leader.
func (n *Node) change(ctx context.Context, req *weirv1.ChangeClusterRequest) (_ *weirv1.ChangeClusterResponse, err error) {
	switch c := req.GetChange().(type) {
	case *weirv1.ChangeClusterRequest_Add:
		err = n.add(ctx, c.Add)
	case *weirv1.ChangeClusterRequest_Remove:
		err = n.remove(ctx, c.Remove)
	case *weirv1.ChangeClusterRequest_HandOver:
		err = n.handOver(ctx, c.HandOver)
	default:
		err = fmt.Errorf("%w: the request names no change", api.ErrInvalid)
	}
	if err != nil {
		return nil, err
	}
	return &weirv1.ChangeClusterResponse{Cluster: n.View()}, nil
}

func (n *Node) add(ctx context.Context, address string) error {
	if err := CheckAddress(address); err != nil {
		return err
	}
	return n.editMembers(ctx, func(members *logpb.Members) error {
		switch {
		case members.At(address) != nil:
		case len(members.GetMembers()) == maxMembers:
			return fmt.Errorf("%w: the cluster has %d nodes, which is the limit", api.ErrInvalid, maxMembers)
		default:
			members.Members = append(members.Members, &logpb.Member{Address: address})
		}
		return nil
	})
}

var errLeaderGoes = fmt.Errorf("%w: the leader is handing over, so that it can be removed", api.ErrUnavailable)

func (n *Node) remove(ctx context.Context, address string) error {
	self := n.roster.read().id
	err := n.editMembers(ctx, func(members *logpb.Members) error {
		m := members.At(address)
		if m == nil {
			return noSuchNode(address, members)
		}
		members.Members = slices.DeleteFunc(members.GetMembers(), func(other *logpb.Member) bool { return other == m })
		switch voters, present := len(members.Voters()), n.presentVoters(self, members); {
		case voters == 0:
			return fmt.Errorf("%w: %s is the only node that votes", api.ErrInvalid, address)
		case m.GetVoter() && present <= voters/2:
			return fmt.Errorf("%w: without %s only %d of the %d nodes that vote could be reached, which would stop the cluster; first start or remove those that are away",
				api.ErrInvalid, address, present, voters)
		case m.GetId() == self:
			return errLeaderGoes
		}
		return nil
	})
	if errors.Is(err, errLeaderGoes) {
		return cmp.Or(n.handOver(ctx, ""), err)
	}
	return err
}

func noSuchNode(address string, members *logpb.Members) error {
	return fmt.Errorf("%w: the cluster has no node at %q; its nodes are %v", api.ErrNotFound, address, addressesOf(members))
}

package cluster

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/cluster/peerpb"
	"github.com/weirmq/weir/internal/wire"
)

var (
	errStranger  = fmt.Errorf("%w: that node belongs to another cluster", api.ErrDenied)
	errNotLeader = fmt.Errorf("%w: that node does not lead", api.ErrUnavailable)
	errNoLog     = fmt.Errorf("%w: that node has no log yet", api.ErrUnavailable)
)

// unreachableError is a call that got no answer.
type unreachableError struct {
	address string
	cause   error
}

func (e unreachableError) Error() string {
	return fmt.Sprintf("%s does not answer: %v", e.address, e.cause)
}
func (unreachableError) Unwrap() error { return api.ErrUnavailable }

func isUnreachable(err error) bool {
	_, is := errors.AsType[unreachableError](err)
	return is
}

// call fills in the cluster, and gives up after so many ticks.
func (n *Node) call(ctx context.Context, address string, ticks int, req *peerpb.Request) (*peerpb.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, n.ticks(ticks))
	defer cancel()
	req.Cluster = n.roster.read().cluster
	b, err := proto.Marshal(req)
	if err != nil {
		return nil, err
	}
	res := &peerpb.Response{}
	if b, err = n.opts.Network.Call(ctx, address, b); err == nil {
		err = proto.Unmarshal(b, res)
	}
	switch {
	case err != nil:
		return nil, unreachableError{address, err}
	case res.GetError() != nil:
		return nil, wire.DecodeError(res.GetError())
	}
	return res, nil
}

// Answer serves a call from another node.
func (n *Node) Answer(ctx context.Context, request []byte) []byte {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.closing, cancel)()
	req, res := &peerpb.Request{}, &peerpb.Response{}
	err := proto.Unmarshal(request, req)
	if err == nil {
		err = n.answer(ctx, req, res)
	}
	if err != nil && (ctx.Err() != nil || errors.Is(err, api.ErrClosed)) {
		err = fmt.Errorf("%w: that node has stopped, or leads no more", api.ErrUnavailable)
	}
	if err != nil {
		res = &peerpb.Response{Error: wire.EncodeError(err)}
	}
	b, _ := proto.Marshal(res) // Its strings have all been decoded, checked or made valid.
	return b
}

func (n *Node) answer(ctx context.Context, req *peerpb.Request, res *peerpb.Response) (err error) {
	f := n.roster.read()
	switch {
	case req.GetAsk() != nil:
		res.Who = &peerpb.Who{
			Process: n.process, Cluster: f.cluster, Id: f.id, Enlisted: f.enlisted, HasLog: f.members != nil, HasData: n.hadData,
			Leader: f.leaderAt, Addresses: n.opts.Addresses,
		}
	case f.cluster == 0:
		err = errNoLog
	case req.GetCluster() != f.cluster:
		err = errStranger
	case req.GetJoin() != nil:
		res.Admitted, err = n.admit(ctx, req.GetJoin())
	case req.GetChange() != nil:
		res.Changed, err = n.change(ctx, req.GetChange())
	case req.GetBeginCopy() != nil:
		res.Copy, err = n.lend(ctx, req.GetBeginCopy())
	case req.GetReadCopy() != nil:
		res.Page, err = n.lendPage(ctx, req.GetReadCopy())
	case req.GetEndCopy() != nil:
		err = n.endLoan(ctx, req.GetEndCopy())
	default:
		err = fmt.Errorf("%w: that node does not know the call; upgrade it", api.ErrInvalid)
	}
	return err
}

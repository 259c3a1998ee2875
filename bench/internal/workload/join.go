package workload

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/bench/internal/peer"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// A joining is a cluster of two that gets a third node.
type joining struct {
	*trial
	leader, joiner int
	metrics        Metrics
}

// joinBacklog fills two nodes with 5 GB and adds a third, while 10,000 messages a second pass
// through another topic. It then hands the lead to that node, and drains the backlog from it.
// An error in any call fails the trial.
func joinBacklog(t *trial) (Metrics, error) {
	j := &joining{trial: t, metrics: Metrics{}}
	if err := errors.Join(j.shrink(), t.declare(peer.Topic, peer.Subscription)); err != nil {
		return nil, err
	}
	if err := t.publish(batches(t.count(5e9/t.size)), t.sendPlain); err != nil {
		return nil, err
	}
	backlog := t.sent
	if err := j.amidFlow(j.join); err != nil {
		return nil, err
	}
	joiner := t.server.NodeAddr(j.joiner)
	if err := j.change(&weirv1.ChangeClusterRequest{Change: &weirv1.ChangeClusterRequest_HandOver{HandOver: joiner}}); err != nil {
		return nil, err
	}
	start := time.Now()
	if err := t.drain(); err != nil {
		return nil, err
	}
	j.metrics["drain_msg_per_s"] = perSecond(backlog, start)
	if view, err := j.view(); err != nil || view.GetLeader() != joiner {
		return nil, errors.Join(err, errors.New("the new node did not lead to the end"))
	}
	return j.metrics, nil
}

func (j *joining) view() (*weirv1.ClusterView, error) {
	res, err := peer.WeirNode(j.server.NodeAddr(j.leader)).ClusterStatus(context.Background(), &weirv1.ClusterStatusRequest{})
	return res.GetCluster(), err
}

func (j *joining) change(req *weirv1.ChangeClusterRequest) error {
	_, err := peer.WeirNode(j.server.NodeAddr(j.leader)).ChangeCluster(context.Background(), req)
	return err
}

// shrink takes a follower out of the cluster, and empties its directory.
func (j *joining) shrink() error {
	view, err := j.view()
	if err != nil {
		return err
	}
	for node := range peer.Nodes {
		if j.server.NodeAddr(node) == view.GetLeader() {
			j.leader, j.joiner = node, (node+1)%peer.Nodes
		}
	}
	err = j.change(&weirv1.ChangeClusterRequest{Change: &weirv1.ChangeClusterRequest_Remove{Remove: j.server.NodeAddr(j.joiner)}})
	j.server.KillNode(j.joiner)
	return errors.Join(err, os.RemoveAll(j.server.NodeDir(j.joiner)))
}

// amidFlow measures from publish to handler, as w6 does, for a while before work and then during it.
func (j *joining) amidFlow(work func() error) error {
	const topic = "flow"
	first, lead := j.sent, j.span(3*time.Second)
	_, s := j.openLoopSchedule()
	var before, during samples
	stop := j.weir.Handle(topic, peer.Subscription, 0, func(ctx context.Context, d *weir.Delivery) error {
		if due := s.due(idOf(d.Body) - first); due.Sub(s.start) < lead {
			before.addSince(due)
		} else {
			during.addSince(due)
		}
		return j.accept(ctx, d)
	})
	var over atomic.Bool
	var working sync.WaitGroup
	working.Go(func() {
		time.Sleep(time.Until(s.start.Add(lead)))
		j.fail(work())
		over.Store(true)
	})
	flowed := j.pace(s, func(int) bool { return !over.Load() }, func(i int) error { return j.sendOne(topic, first+i, weir.Message{}) })
	working.Wait()
	j.sent += flowed
	err := j.finish(flowed, stop)
	j.metrics.withLatency(during.all)["before_p99_ms"] = Metrics{}.withLatency(before.all)["p99_ms"]
	return err
}

// join adds the node, kills it two fifths of the way through its copy, and starts it again.
func (j *joining) join() error {
	start, leader := time.Now(), j.server.NodePid(j.leader)
	err := errors.Join(
		os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", leader), []byte("5"), 0), // Forgets its peak during the fill.
		j.change(&weirv1.ChangeClusterRequest{Change: &weirv1.ChangeClusterRequest_Add{Add: j.server.NodeAddr(j.joiner)}}),
		j.server.Start())
	if err != nil {
		return err
	}
	var copied int64
	for err == nil && copied < int64(j.sent*j.size*2/5) && j.failure() == nil {
		time.Sleep(j.span(100 * time.Millisecond))
		copied, err = DirSize(j.server.NodeDir(j.joiner))
	}
	firstPeak, peakErr := memoryMiB(j.server.NodePid(j.joiner), "VmHWM")
	j.server.KillNode(j.joiner)
	if err = errors.Join(err, peakErr, j.server.Start()); err != nil {
		return err
	}
	if err := j.awaitVote(); err != nil {
		return err
	}
	j.metrics["vote_s"] = time.Since(start).Seconds()
	written, writtenErr := procField(j.server.NodePid(j.joiner), "io", "write_bytes")
	secondPeak, peakErr := memoryMiB(j.server.NodePid(j.joiner), "VmHWM")
	j.metrics["killed_at_gb"], j.metrics["written_after_gb"], j.metrics["joiner_mib"] = float64(copied)/1e9, written/1e9, max(firstPeak, secondPeak)
	j.metrics["leader_mib"], err = memoryMiB(leader, "VmHWM")
	return errors.Join(err, writtenErr, peakErr)
}

func (j *joining) awaitVote() error {
	isVoter := func(n *weirv1.Node) bool { return n.GetAddress() == j.server.NodeAddr(j.joiner) && peer.Votes(n) }
	for ; j.failure() == nil; time.Sleep(50 * time.Millisecond) {
		if view, err := j.view(); err != nil || slices.ContainsFunc(view.GetNodes(), isVoter) {
			return err
		}
	}
	return j.failure()
}

package cluster_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/salvage"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

func TestNewClusterWaitsForAllItsNodesAndServesOnAMajority(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(a, b)
		r.awaitProblem(a, "needs all its nodes running (c:1 does not answer")
		r.start(c)
		r.await("a to found it", func() bool { return r.view(a).GetId() != "" })
		r.isolate(a)
		time.Sleep(10 * time.Second)
		if r.machines[a].node.Role().Broker != nil {
			r.Fatal("the founder serves alone")
		}
		r.awaitProblem(a, "forming")
		r.isolate()
		r.awaitVoters(3)
		r.publish(3)
		r.takeAt(c)
	})
}

func TestSingleNodeBecomesAClusterWithItsData(t *testing.T) {
	inRig(t, func(r *rig) {
		r.alone(b, func(mq *weir.Client) { r.publishTo(mq, 50) })
		r.start(a, b, c)
		r.publish(50)
		r.awaitVoters(3)
		r.stop(b)
		r.with(r.leader(), r.takeFrom)

		_, err := broker.Open(r.machines[b].options())
		_, repairErr := salvage.Repair(r.Context(), salvage.Options{FS: r.machines[b].fs, Dir: dir})
		for _, err := range []error{err, repairErr} {
			if !errors.Is(err, weir.ErrInvalid) || !strings.Contains(err.Error(), "belongs to a node of a cluster") {
				r.Errorf("a member's directory was not refused: %v", err)
			}
		}
		r.checkSound(b)
	})
}

func TestNoDataIsThrownAwayToFormOrJoin(t *testing.T) {
	inRig(t, func(r *rig) {
		r.alone(a, func(*weir.Client) {})
		r.alone(b, func(mq *weir.Client) { r.publishTo(mq, 2) })
		r.start(a, b, c)
		r.awaitProblem(c, "a:1 and b:1 each have data")

		r.stop(b)
		own := r.machines[b].fs
		r.machines[b].fs = disk.NewMem(1 << 30)
		r.start(b)
		r.awaitVoters(3)
		r.stop(b)
		r.machines[b].fs = own
		r.start(b)
		<-r.machines[b].node.Done()
		if err := r.machines[b].node.Err(); !strings.Contains(err.Error(), "has data of its own") {
			r.Errorf("it stopped with %v", err)
		}
		r.alone(b, r.takeFrom)
	})
}

func TestNewClusterNeedsOneList(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(a, b)
		r.addresses = []string{a, c}
		r.start(c)
		r.awaitProblem(a, "c:1 was started with --cluster a:1,c:1")
		r.start(d)
		r.awaitProblem(d, "none of the addresses a:1, c:1 reaches this node")
	})
}

func TestBadAddressesAreRefused(t *testing.T) {
	for _, addresses := range [][]string{nil, {a, a}, {"a"}, {":1"}, {"a:0"}, {"a:01"}, {"a:65536"}, {"http://a:1"}, {"a b:1"}, {"0.0.0.0:1"}, {"[::]:1"}} {
		if _, err := cluster.Open(cluster.Options{Addresses: addresses}); !errors.Is(err, weir.ErrInvalid) {
			t.Errorf("%q gave %v", addresses, err)
		}
	}
}

func TestGrowingToFiveAndShrinking(t *testing.T) {
	inCluster(t, func(r *rig) {
		r.publish(40)
		r.addresses = []string{a, b, c, d, e}
		r.start(d)
		r.awaitProblem(d, "run weir cluster add d:1")
		r.must(r.add(b, d))
		r.must(r.add(c, e))
		if role := r.nodeAt(e).GetRole(); role != weirv1.Node_ROLE_AWAITED {
			r.Errorf("a node that is not running is %v", role)
		}
		r.start(e)
		r.awaitVoters(5)

		r.stop(b, c)
		r.publish(5)
		time.Sleep(3 * time.Second)
		if err := r.remove(d, e); !errors.Is(err, weir.ErrInvalid) {
			r.Errorf("removing one of the last three of five gave %v", err)
		}
		r.must(r.remove(d, b))
		r.must(r.remove(d, c))
		leader := r.leader()
		r.must(r.remove(leader, leader))
		r.awaitProblem(leader, "the cluster has no node at")
		r.start(b) // It was away when it was removed.
		r.awaitProblem(b, "run weir cluster add b:1")
		r.awaitVoters(2)
		if err := r.remove(r.leader(), b); !errors.Is(err, weir.ErrNotFound) {
			r.Errorf("removing a node twice gave %v", err)
		}
		r.must(r.add(r.leader(), b))
		r.awaitVoters(3)
		r.takeAt(b)
	})
}

func TestStrangersNodeIsRefused(t *testing.T) {
	var foreign *disk.Mem
	inCluster(t, func(r *rig) {
		r.publish(100)
		r.stop(c)
		foreign = r.machines[c].fs.Clone()
	})
	inCluster(t, func(r *rig) {
		r.publish(2)
		r.stop(c)
		r.machines[c].fs = foreign
		r.start(c)
		time.Sleep(10 * time.Second)
		if r.nodeAt(c).GetReachable() || r.logged(a, "refuses a node of another cluster") != 1 {
			r.Errorf("the stranger is %v", r.nodeAt(c))
		}
		r.takeAt(b)
	})
}

func TestLastNodeIsDetachedAndFoundsAnotherCluster(t *testing.T) {
	inCluster(t, func(r *rig) {
		r.publish(30)
		r.cutPower(a, b, c)
		r.machines[a].fs, r.machines[b].fs = disk.NewMem(1<<30), disk.NewMem(1<<30)
		r.start(a, b, c)
		r.awaitProblem(a, "no leader")
		r.awaitProblem(c, "reaches 1 of the 3 that vote")
		r.stop(a, b, c)
		r.must(cluster.Detach(r.machines[c].fs, dir))
		r.machines[c].fs = r.machines[c].fs.PowerCut(0)
		r.start(a, b, c)
		r.awaitVoters(3)
		r.takeAt(a)
	})
}

package cluster_test

import (
	"context"
	"errors"
	"math"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/cluster"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// neverServes fails if a node leads at any time in the next few seconds.
func (r *rig) neverServes(address string) {
	r.Helper()
	for range 300 {
		if time.Sleep(10 * time.Millisecond); r.machines[address].node.Role().Broker != nil {
			r.Fatalf("%s serves", address)
		}
	}
}

func TestFounderThatKeepsOnlyItsNodeFileDoesNotLeadAlone(t *testing.T) {
	inRig(t, func(r *rig) {
		r.alone(a, func(mq *weir.Client) { r.publishTo(mq, 5) })
		r.start(a, b, c)
		r.awaitVoters(3)
		r.stop(a)
		r.publish(5)
		for _, name := range []string{datadir.LogName, datadir.IndexName, datadir.SettingsName} {
			r.must(datadir.RemoveAll(r.machines[a].fs, path.Join(dir, name)))
		}
		r.start(a)
		r.neverServes(a)
		r.awaitVoters(3)
		r.takeAt(a)
	})
}

func TestWipedNodeThatListsOnlyItselfFoundsNoRival(t *testing.T) {
	inRig(t, func(r *rig) {
		r.addresses = []string{a}
		r.start(a)
		r.publish(3)
		r.must(errors.Join(r.add(a, b), r.add(a, c)))
		r.addresses = []string{a, b, c}
		r.start(b, c)
		r.awaitVoters(3)
		r.stop(a)
		r.machines[a].fs, r.addresses = disk.NewMem(1<<30), []string{a}
		r.start(a)
		r.neverServes(a)
		r.awaitVoters(3)
		r.takeAt(a)
	})
}

func TestChangeOfMembersOutlastsAPowerCut(t *testing.T) {
	inCluster(t, func(r *rig) {
		r.publish(3)
		r.must(errors.Join(r.remove(a, c), r.remove(a, b)))
		r.cutPower(a)
		r.start(a)
		r.with(r.leader(), r.takeFrom)
	})
	inCluster(t, func(r *rig) {
		r.cutPower(a, b, c)
		r.start(b, c)
		r.publish(1)
	})
}

func TestLeaderMayDieAsSoonAsTheThirdNodeVotes(t *testing.T) {
	inRig(t, func(r *rig) {
		r.start(a, b, c)
		r.await("the votes", func() bool {
			return r.nodeAt(b).GetRole() == weirv1.Node_ROLE_FOLLOWER && r.nodeAt(c).GetRole() == weirv1.Node_ROLE_FOLLOWER
		})
		synctest.Wait()
		r.isolate(a)
		r.publish(1, a)
	})
}

func TestNodeThatHasWhatTheOthersLostStopsAndKeepsIt(t *testing.T) {
	inCluster(t, func(r *rig) {
		r.isolate(b)
		r.publish(1)
		r.cutPower(c)
		r.stop(a)
		r.spoil(c, "message 0.")
		r.isolate()
		r.start(c)
		r.leader()
		r.start(a)
		<-r.machines[a].node.Done()
		if err := r.machines[a].node.Err(); !strings.Contains(err.Error(), "have lost confirmed entries") {
			r.Errorf("it stopped with %v", err)
		}
		r.must(cluster.Detach(r.machines[a].fs, dir))
		r.alone(a, r.takeFrom)
	})
}

// stick holds up a machine's broker, which measures the disk, and not its log.
func (r *rig) stick(address string) (release func()) {
	stuck := make(chan struct{})
	r.machines[address].fs.SetHook(func(op disk.Op) error {
		if op.Kind == disk.OpSpace {
			<-stuck
		}
		return nil
	})
	return func() { close(stuck) }
}

func TestLeaderWhoseBrokerIsStuckIsReplaced(t *testing.T) {
	for _, cutOff := range [][]string{nil, {a}} {
		inCluster(t, func(r *rig) {
			time.Sleep(time.Second)
			defer r.stick(a)()
			r.isolate(cutOff...)
			go r.with(a, func(mq *weir.Client) { _, _ = mq.Publish(r.Context(), "other", weir.Message{}) }) // It meets the disk.
			began := time.Now()
			r.publish(3, a)
			took := time.Since(began)
			if time.Sleep(1600*time.Millisecond - took); took > 2*longestElection || r.machines[a].node.Role().Broker != nil {
				r.Errorf("after %v the old leader is %+v", took, r.machines[a].node.Role())
			}
		})
	}
}

func TestNodeThatWinsWithItsBrokerBehindHandsOver(t *testing.T) {
	inCluster(t, func(r *rig) {
		defer r.stick(c)()
		r.publish(1)
		time.Sleep(5 * time.Second)
		r.isolate(b)
		r.publish(1)
		r.stop(a)
		r.isolate()
		r.with(r.leader(), r.takeFrom)
	})
}

func TestCopyOnAShortDiskIsMadeOnce(t *testing.T) {
	inCluster(t, func(r *rig) {
		r.publish(20)
		r.stop(c)
		r.machines[c].fs = disk.NewMem(1 << 30)
		r.machines[c].fs.SetHook(func(op disk.Op) error {
			if op.Kind == disk.OpSyncDir && r.logged(c, "has copied") < 3 {
				time.Sleep(100 * time.Millisecond)
			}
			return nil
		})
		id := r.nodeAt(c).GetId()
		r.start(c)
		r.with(a, func(mq *weir.Client) {
			r.await("its vote", func() bool {
				for _, m := range []*machine{r.machines[a], r.machines[b]} { // Always just above the floor.
					s, _ := m.fs.Space(dir)
					m.fs.SetCapacity(s.Total - s.Free + 1<<30/20 + 600<<10)
				}
				time.Sleep(100 * time.Millisecond)
				_, err := mq.Publish(r.Context(), "u", weir.Message{Body: make([]byte, 16<<10)})
				ds, receiveErr := mq.Receive(r.Context(), "u", "s", 1)
				r.must(errors.Join(err, receiveErr, mq.Ack(r.Context(), ds...)))
				return r.nodeAt(c).GetId() != id && r.nodeAt(c).GetRole() == weirv1.Node_ROLE_FOLLOWER
			})
		})
		r.wantCopies(3)
	})
}

func TestCopyGoesOnFromTheSameNodeAfterABreak(t *testing.T) {
	inCluster(t, func(r *rig) {
		r.publish(400)
		r.stop(c)
		var created atomic.Int64
		r.machines[c].fs = disk.NewMem(1 << 30)
		r.countCopied(c, &created, math.MaxInt64)
		r.net.SetFate(func(_, _ string) []time.Duration { return []time.Duration{10 * time.Millisecond} })
		r.start(c)
		r.await("half", func() bool { return created.Load() > 15 })
		r.isolate(c)
		time.Sleep(5 * time.Second)
		r.isolate()
		r.awaitVoters(3)
		if names, _ := r.machines[a].fs.List(dir + "/log"); int(created.Load()) > len(names)+3 {
			r.Errorf("it wrote %d segments of %d", created.Load(), len(names))
		}
	})
}

// slowLink carries entries one after another at 2 MB/s.
type slowLink struct {
	cluster.Network
	mu   sync.Mutex
	free map[string]time.Time
}

func (l *slowLink) Send(to string, packet []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	wait := max(time.Until(l.free[to]), 0) + time.Duration(len(packet))*500
	l.free[to] = time.Now().Add(wait)
	time.AfterFunc(wait, func() { l.Network.Send(to, packet) })
}

func TestEntryThatTakesSecondsToSendEndsNoTerm(t *testing.T) {
	inRig(t, func(r *rig) {
		r.wrap = func(n cluster.Network) cluster.Network { return &slowLink{Network: n, free: map[string]time.Time{}} }
		r.start(a, b, c)
		r.awaitVoters(3)
		r.with(a, func(mq *weir.Client) {
			_, err := mq.Publish(r.Context(), "t", weir.Message{Body: make([]byte, 5<<20)})
			r.must(err)
		})
	})
}

func TestChangeThatWasBegunIsNotSaidToBeUndone(t *testing.T) {
	inCluster(t, func(r *rig) {
		r.publish(10)
		admin := r.machines[a].node.Role().Broker.Admin()
		time.AfterFunc(3*time.Second+time.Second/2, func() { _ = r.machines[a].node.Resign(context.Background()) }) // The call shows that it did.
		_, err := admin.ChangeMessages(r.Context(), &weirv1.ChangeMessagesRequest{Selector: &weirv1.Selector{Topic: "t"}, Action: weirv1.Action_ACTION_CANCEL, Rate: 1})
		if !errors.Is(err, weir.ErrOutcomeUnknown) {
			r.Errorf("it gave %v", err)
		}
	})
}

func TestOperatorsMistakesAreNamed(t *testing.T) {
	inCluster(t, func(r *rig) {
		r.stop(a, b, c)
		r.machines[b].fs, r.machines[c].fs = r.machines[c].fs, r.machines[b].fs
		r.start(a, b, c)
		r.awaitProblem(b, "has the directory of c:1, and the others reach it as b:1")

		r.stop(a, b, c)
		r.must(cluster.Detach(r.machines[a].fs, dir))
		r.start(a, b)
		r.awaitProblem(a, "start the other nodes with empty directories")
	})
}

package cluster_test

import (
	"bytes"
	"errors"
	"math"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/disk"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// spoil flips a bit in the last place where a machine's log has some text.
func (r *rig) spoil(address, text string) {
	r.Helper()
	fs := r.machines[address].fs
	names, err := fs.List(dir + "/log")
	r.must(err)
	for _, name := range names {
		data, err := disk.ReadFile(fs, path.Join(dir, "log", name))
		if r.must(err); bytes.Contains(data, []byte(text)) {
			r.flip(address, path.Join("log", name), bytes.LastIndex(data, []byte(text)))
			return
		}
	}
	r.Fatalf("%s has no %q", address, text)
}

func (r *rig) flip(address, name string, offset int) {
	r.Helper()
	f, err := r.machines[address].fs.Open(path.Join(dir, name), disk.ReadWrite)
	r.must(err)
	var b [1]byte
	_, readErr := f.ReadAt(b[:], int64(offset))
	_, err = f.WriteAt([]byte{b[0] ^ 1}, int64(offset))
	r.must(errors.Join(readErr, err, f.Sync(), f.Close()))
}

func TestNodeThatLostItsDataIsRebuiltUnderANewID(t *testing.T) {
	for name, harm := range map[string]func(r *rig, earlier *disk.Mem){
		"wiped":       func(r *rig, _ *disk.Mem) { r.machines[c].fs = disk.NewMem(1 << 30) },
		"rolled back": func(r *rig, earlier *disk.Mem) { r.machines[c].fs = earlier },
		"node file":   func(r *rig, _ *disk.Mem) { r.flip(c, "node", 20) },
		"log":         func(r *rig, _ *disk.Mem) { r.spoil(c, "message 45.") },
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(r *rig) {
				earlier, id := r.machines[c].fs.Clone(), r.nodeAt(c).GetId()
				r.publish(50)
				r.cutPower(c)
				harm(r, earlier)
				r.start(c)
				r.await("a new ID", func() bool { return r.nodeAt(c).GetId() != id })
				r.publish(10)
				r.awaitVoters(3)
				r.takeAt(c)
			})
		})
	}
}

func TestWipedNodeHelpsNobodyToBeElected(t *testing.T) {
	inCluster(t, func(r *rig) {
		r.stop(b)
		r.publish(3) // Now only a has them.
		r.stop(a, c)
		r.machines[c].fs = disk.NewMem(1 << 30)
		r.start(b, c)
		time.Sleep(time.Minute)
		if leader := r.view(b).GetLeader(); leader != "" {
			r.Fatalf("%s leads", leader)
		}
		r.start(a)
		r.awaitVoters(3)
		r.takeAt(b)
	})
}

func TestLeaderWithADamagedPayloadMakesWayAndLosesNothing(t *testing.T) {
	for name, read := range map[string]func(r *rig, leader string){
		"a consumer reads it": func(r *rig, leader string) {
			r.with(leader, func(mq *weir.Client) {
				for err := error(nil); !errors.Is(err, weir.ErrUnavailable); {
					_, err = mq.Receive(r.Context(), "t", "s", 1)
				}
			})
		},
		"an operator lists it": func(r *rig, leader string) {
			req := &weirv1.ListMessagesRequest{Selector: &weirv1.Selector{Topic: "t"}}
			if _, err := r.machines[leader].node.Role().Broker.Admin().ListMessages(r.Context(), req); !errors.Is(err, weir.ErrUnavailable) {
				r.Fatalf("the listing gave %v", err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(r *rig) {
				r.publish(50)
				old := r.leader()
				r.spoil(old, "message 0.")
				read(r, old)
				r.leader(old)
				r.await("the rebuild", func() bool { return r.logged(old, "has copied") == 1 })
				r.awaitVoters(3)
				r.takeAt(old)
			})
		})
	}
}

// A flipped bit in the last write before a power cut looks like a torn tail.
func TestDamagedLastWriteElectsNoLeaderThatLacksIt(t *testing.T) {
	for name, meanwhile := range map[string]func(r *rig){
		"the node that has it is late": func(*rig) { time.Sleep(4 * time.Second) },
		"that node is slow to open its files": func(r *rig) {
			time.Sleep(4 * time.Second)
			var once sync.Once
			r.machines[a].fs.SetHook(func(op disk.Op) error {
				if op.Kind == disk.OpSync {
					once.Do(func() { time.Sleep(3 * time.Second) })
				}
				return nil
			})
		},
		"the damaged node is stopped and started again": func(r *rig) {
			time.Sleep(time.Second)
			r.stop(b, c)
			r.start(b, c)
			time.Sleep(4 * time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(r *rig) {
				r.isolate(b)
				r.publish(1)
				r.cutPower(a, b, c)
				r.spoil(c, "message 0.")
				r.isolate()
				r.start(b, c)
				meanwhile(r)
				r.start(a)
				r.with(r.leader(), r.takeFrom)
			})
		})
	}
}

func TestLatePacketDoesNotEndTheDoubt(t *testing.T) {
	inCluster(t, func(r *rig) {
		r.net.SetFate(func(from, _ string) []time.Duration {
			if from == a {
				return []time.Duration{0, 2 * time.Second}
			}
			return []time.Duration{0}
		})
		time.Sleep(250 * time.Millisecond)
		r.isolate(b)
		r.publish(1)
		r.cutPower(a, b, c)
		r.spoil(c, "message 0.")
		r.isolate()
		r.start(b, c)
		time.Sleep(4 * time.Second)
		r.start(a)
		r.with(r.leader(), r.takeFrom)
	})
}

func TestFollowerCopiesFromALeaderThatJoinedWhileItWasAway(t *testing.T) {
	inCluster(t, func(r *rig) {
		r.stop(c)
		r.publish(3)
		r.must(r.add(a, d))
		r.addresses = append(r.addresses, d)
		r.start(d) // Its log begins after the end of c's.
		r.await("its vote", func() bool { return r.nodeAt(d).GetRole() == weirv1.Node_ROLE_FOLLOWER })
		r.takeAt(d)
		r.start(c)
		r.publish(3)
		r.awaitVoters(4)
		r.takeAt(c)
	})
}

func TestFollowerBehindTheLogCopiesAndKeepsItsID(t *testing.T) {
	inCluster(t, func(r *rig) {
		id := r.nodeAt(c).GetId()
		r.leaveBehind(c)
		r.start(c)
		r.publish(10)
		r.awaitVoters(3)
		if r.wantCopies(3); r.nodeAt(c).GetId() != id {
			r.Error("it has a new ID")
		}
		r.takeAt(c)
	})
}

// countCopied counts the segments that a machine is sent, and fails its writes past a limit.
func (r *rig) countCopied(address string, created *atomic.Int64, limit int64) {
	r.machines[address].fs.SetHook(func(op disk.Op) error {
		if op.Kind == disk.OpCreate && strings.Contains(op.Path, "log.incoming") && strings.HasSuffix(op.Path, ".seg") {
			created.Add(1)
		}
		if op.Kind == disk.OpWrite && created.Load() > limit {
			return syscall.EIO
		}
		return nil
	})
}

func TestCopyResumesAfterARestart(t *testing.T) {
	inCluster(t, func(r *rig) {
		r.publish(300)
		r.stop(c)
		var created atomic.Int64
		r.machines[c].fs = disk.NewMem(1 << 30)
		r.countCopied(c, &created, 15)
		r.start(c)
		r.awaitProblem(c, "input/output error")
		r.cutPower(c)
		created.Store(0)
		r.countCopied(c, &created, math.MaxInt64)
		r.start(c)
		r.awaitVoters(3)
		names, _ := r.machines[r.leader()].fs.List(dir + "/log")
		if n := int(created.Load()); len(names) < 20 || n > len(names)-12 {
			r.Errorf("the second try wrote %d segments of %d", n, len(names))
		}
		r.takeAt(c)
	})
}

func TestFollowerWithAFullDiskHoldsNobodyUpAndComesBack(t *testing.T) {
	inCluster(t, func(r *rig) {
		r.machines[c].fs.SetCapacity(1)
		r.publish(100)
		r.await("its log to fill", func() bool { return r.logged(c, "reopening") > 0 })
		r.machines[c].fs.SetCapacity(1 << 30)
		r.awaitVoters(3)
		r.takeAt(c)
	})
}

package cluster_test

import (
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/cluster"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
)

// These try each step of a window too narrow for the simulation to hit often.

func isCopiedSegment(op disk.Op, kind disk.Kind) bool {
	return op.Kind == kind && strings.Contains(op.Path, "log.incoming") && strings.HasSuffix(op.Path, ".seg")
}

// A segment that is found whole is not fetched again, so it must be whole on the disk too.
func TestResumedCopyTrustsOnlyWhatIsOnTheDisk(t *testing.T) {
	for name, interrupt := range map[string]func(fs *disk.Mem) (left *disk.Mem, err error){
		"killed before a sync": func(fs *disk.Mem) (*disk.Mem, error) { return fs.Clone(), nil },
		"a sync fails":         func(*disk.Mem) (*disk.Mem, error) { return nil, syscall.EIO },
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(r *rig) {
				r.publish(50)
				r.stop(c)
				fs, syncs := disk.NewMem(1<<30), atomic.Int64{}
				var left *disk.Mem
				fs.SetHook(func(op disk.Op) (err error) {
					if isCopiedSegment(op, disk.OpSync) && syncs.Add(1) == 2 {
						left, err = interrupt(fs)
					}
					return err
				})
				r.machines[c].fs = fs
				r.start(c)
				r.await("the copy", func() bool { return r.logged(c, "has copied") == 2 })
				if r.awaitVoters(3); left != nil {
					r.stop(c)
					r.machines[c].fs = left
					r.start(c)
					r.await("the copy", func() bool { return r.logged(c, "has copied") == 3 })
					r.awaitVoters(3)
				}
				r.cutPower(c)
				r.checkSound(c)
			})
		})
	}
}

// disksAt returns what take makes of a disk before each call that changes it, while during reports true.
func disksAt(fs *disk.Mem, during func() bool, take func() *disk.Mem) (stop func() []*disk.Mem) {
	var mu sync.Mutex
	var disks []*disk.Mem
	fs.SetHook(func(op disk.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if op.Kind.Mutates() && during() {
			disks = append(disks, take())
		}
		return nil
	})
	return func() []*disk.Mem {
		fs.SetHook(nil)
		mu.Lock()
		defer mu.Unlock()
		return disks
	}
}

// Whatever stops an install, and whatever then stops the next, the node ends with its old data or its new.
func TestKillAndThenPowerCutWhileACopyIsInstalled(t *testing.T) {
	inCluster(t, func(r *rig) {
		r.leaveBehind(c)
		fs := r.machines[c].fs
		installing := func() bool {
			id, err := datadir.ReadNode(fs.Clone(), dir) // A clone has no hook.
			return err == nil && id.Installing
		}
		stop := disksAt(fs, installing, fs.Clone)
		r.start(c)
		r.awaitVoters(3)
		r.stop(a, b, c)
		kills := stop()
		if len(kills) == 0 {
			r.Fatal("nothing was installed")
		}
		seed := uint64(0)
		for _, killed := range []*disk.Mem{kills[0], kills[len(kills)/2]} {
			stop := disksAt(killed, func() bool { return true }, func() *disk.Mem { seed++; return killed.PowerCut(8*seed + 2) })
			r.must(cluster.Detach(killed, dir)) // It begins as a start does.
			for _, cut := range stop() {
				if member, _ := datadir.Has(cut, dir, datadir.NodeName); member {
					r.must(cluster.Detach(cut, dir))
				}
				r.machines[c].fs = cut
				r.checkSound(c)
			}
		}
	})
}

// leaveBehind stops a node, and has the others delete the log that it lacks.
func (r *rig) leaveBehind(address string) {
	r.stop(address)
	r.publish(100)
	r.with(r.leader(), r.takeFrom)
	r.publish(50)
	for _, capacity := range []int64{64 << 20, 1 << 30} { // A short disk keeps no log for others.
		for other, m := range r.machines {
			if other != address {
				m.fs.SetCapacity(capacity)
			}
		}
		time.Sleep(30 * time.Second)
	}
}

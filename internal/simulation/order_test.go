package simulation

import (
	"context"
	"errors"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/disk"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// The tests here try every step of a window too narrow for a seed to hit often.

// crashesDuring returns the disks that crash makes before each call that at picks during work, and after work.
func crashesDuring(fs *disk.Mem, at func(disk.Op) bool, crash func(nth uint64) []*disk.Mem, work func()) (disks []*disk.Mem) {
	var mu sync.Mutex
	take := func() {
		mu.Lock()
		defer mu.Unlock()
		disks = append(disks, crash(uint64(len(disks)))...)
	}
	fs.SetHook(func(op disk.Op) error {
		if at(op) {
			take()
		}
		return nil
	})
	work()
	fs.SetHook(nil)
	take()
	return disks
}

func mutates(op disk.Op) bool { return op.Kind.Mutates() }

func kill(fs *disk.Mem) func(uint64) []*disk.Mem {
	return func(uint64) []*disk.Mem { return []*disk.Mem{fs.Clone()} }
}

// tear makes count power cuts, each of which keeps a different part of what is unsynced.
func tear(fs *disk.Mem, count uint64) func(uint64) []*disk.Mem {
	return func(nth uint64) (disks []*disk.Mem) {
		for i := range count {
			disks = append(disks, fs.PowerCut(8*(nth+i)+2))
		}
		return disks
	}
}

// A killed process leaves names that the next one sees, and that a power cut can still take away.
func TestKillAndThenPowerCutInANewDirectory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := disk.NewMem(roomy)
		r := &rig{T: t, opts: broker.Options{Dir: dataDir, SegmentBytes: 4 << 10}}
		syncDir := target{kind: disk.OpSyncDir}.matches
		for _, killed := range crashesDuring(fs, syncDir, kill(fs), func() { r.open(fs) }) {
			cuts := crashesDuring(killed, syncDir, tear(killed, 4), func() { r.open(killed) })
			r.publish(text("first"))
			r.open(killed.PowerCut(0))
			r.wantBacklog(r.attach(), "first")
			for _, fs := range cuts {
				r.open(fs)
			}
		}
	})
}

// The index deletes the tables that a compaction replaced, so the catalog that says so must be durable first.
func TestKillAndThenPowerCutWhileTheIndexCompacts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := disk.NewMem(roomy)
		r := newRig(t, broker.Options{FS: fs, SegmentBytes: 16 << 10})
		tables := func(fs *disk.Mem) int {
			names, err := fs.List(dataDir + "/index")
			r.must(err)
			return len(names)
		}
		kills := crashesDuring(fs, target{kind: disk.OpSyncDir, path: "index"}.matches, kill(fs), func() {
			for range 40 {
				r.publish(text("a checkpoint follows"))
				time.Sleep(time.Minute)
			}
		})
		compactions := 0
		for i, killed := range kills[:len(kills)-1] {
			if tables(kills[i+1]) >= tables(killed)-1 {
				continue
			}
			compactions++
			r.open(killed)
			synctest.Wait()
			for _, fs := range tear(killed, 16)(0) {
				r.open(fs)
			}
		}
		if compactions == 0 {
			t.Fatal("the index never compacted")
		}
	})
}

// Either copy of the manifest may be overwritten only while the other is whole on the disk.
func TestKillAndThenPowerCutWhileTheManifestIsWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := disk.NewMem(roomy)
		r := newRig(t, broker.Options{FS: fs, SegmentBytes: 4 << 10})
		r.publish(text("kept"))
		syncs := target{kind: disk.OpSync, path: "manifest"}.matches
		kills := crashesDuring(fs, syncs, kill(fs), func() { r.must(r.broker.Close()) })
		for _, killed := range kills[:len(kills)-1] {
			for _, fs := range crashesDuring(killed, syncs, tear(killed, 20), func() { r.open(killed) }) {
				r.open(fs)
				if left := r.describe(); left.GetReady() != 1 {
					t.Fatalf("want the one message, got %v", left)
				}
			}
		}
	})
}

// publishJustBeforeACheckpoint takes a new broker to its first checkpoint, with a publish
// to an Async topic that is not due to be synced yet. It returns how many it has made.
func (r *rig) publishJustBeforeACheckpoint() (count int64) {
	const checkpointPeriod, gap, early = 30 * time.Second, 2 * time.Second, 10 * time.Millisecond
	// A quiet spell would bring the checkpoint forward.
	for wait := gap - early; count < int64(checkpointPeriod/gap); wait = gap {
		time.Sleep(wait)
		r.publish(text("a"))
		count++
	}
	r.publish(text("b")) // The first after a pause may be synced at once.
	time.Sleep(early)
	synctest.Wait()
	return count + 1
}

func TestCheckpointDoesNotWaitOutTheAsyncWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := disk.NewMem(roomy)
		r := newRig(t, broker.Options{FS: fs, SegmentBytes: 16 << 10})
		r.makeAsync()
		want := r.publishJustBeforeACheckpoint()
		if r.open(fs.PowerCut(0)); r.describe().GetReady() != want {
			t.Fatalf("want %d messages, got %v", want, r.describe())
		}
	})
}

func TestIndexNeverRunsAheadOfAsyncLog(t *testing.T) {
	for name, cause := range map[string]func(r *rig){
		"checkpoint": func(r *rig) {
			r.publishJustBeforeACheckpoint()
			time.Sleep(time.Second)
		},
		"close": func(r *rig) {
			r.publish(text("a"))
			// Close is called from the engine's own turn, so it finds the next publish still in the inbox.
			closed := make(chan error)
			r.broker.Submit(context.Background(), txnOf(text("b")), func(api.Result) {
				r.broker.Submit(context.Background(), txnOf(text("c")), func(api.Result) {})
				go func() { closed <- r.broker.Close() }()
				time.Sleep(time.Millisecond)
			})
			r.must(<-closed)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fs := disk.NewMem(roomy)
				r := newRig(t, broker.Options{FS: fs, SegmentBytes: 16 << 10})
				r.makeAsync()
				cut := func(uint64) []*disk.Mem { return []*disk.Mem{fs.PowerCut(0)} }
				for _, fs := range crashesDuring(fs, mutates, cut, func() { cause(r) }) {
					r.open(fs)
					listed, err := listMessages(r.broker, &weirv1.Selector{Topic: rigTopic})
					r.must(err)
					for _, m := range listed {
						if m.GetDamage() != "" {
							t.Fatal(m.GetDamage())
						}
					}
				}
			})
		})
	}
}

func (r *rig) makeAsync() {
	_, err := r.broker.Admin().SetTopic(r.Context(), &weirv1.SetTopicRequest{Topic: rigTopic, Settings: &weirv1.TopicSettings{Async: new(true)}})
	r.must(err)
}

// A fault that leaves the log whole does not excuse it from the sync that is due, even if it cannot be reopened.
func TestAsyncMessagesAreSyncedWhenTheEngineStops(t *testing.T) {
	for name, at := range map[string]target{"no room": {kind: disk.OpAllocate, path: ".seg"}, "index": {kind: disk.OpCreate, path: ".sst"}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fs := disk.NewMem(roomy)
				r := newRig(t, broker.Options{FS: fs, SegmentBytes: 16 << 10})
				r.makeAsync()
				reached, published := make(chan struct{}), make(chan struct{})
				reach := sync.OnceFunc(func() { close(reached) })
				fs.SetHook(func(op disk.Op) error {
					if op.Kind == disk.OpList {
						return syscall.EIO
					} else if !at.matches(op) {
						return nil
					}
					reach()
					<-published
					return disk.ErrNoSpace
				})
				if at.kind == disk.OpCreate {
					<-reached
				}
				r.publish(text("a"))
				r.publish(text("b"))
				close(published)
				if at.kind == disk.OpAllocate {
					if err := r.tryPublish(rigPatience, api.Message{Body: make([]byte, 32<<10)}).Err; !errors.Is(err, api.ErrFull) {
						t.Fatalf("a message that needs a new segment got %v", err)
					}
				}
				time.Sleep(asyncWindow)
				r.open(fs.PowerCut(0))
				r.wantBacklog(r.attach(), "a", "b")
			})
		})
	}
}

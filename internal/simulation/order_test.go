package simulation

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/disk"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// The tests here try every step of a window too narrow for a seed to hit often.

// crashesDuring returns the disks that crash makes before each call of a kind during work, and after work.
func crashesDuring(fs *disk.Mem, kind func(disk.Kind) bool, crash func(nth uint64) []*disk.Mem, work func()) (disks []*disk.Mem) {
	var mu sync.Mutex
	take := func() {
		mu.Lock()
		defer mu.Unlock()
		disks = append(disks, crash(uint64(len(disks)))...)
	}
	fs.SetHook(func(op disk.Op) error {
		if kind(op.Kind) {
			take()
		}
		return nil
	})
	work()
	fs.SetHook(nil)
	take()
	return disks
}

func isSyncDir(k disk.Kind) bool { return k == disk.OpSyncDir }

// A killed process leaves names that the next one sees, and that a power cut can still take away.
func TestKillAndThenPowerCutInANewDirectory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := disk.NewMem(roomy)
		r := &rig{T: t, opts: broker.Options{Dir: dataDir, SegmentBytes: 4 << 10}}
		kill := func(uint64) []*disk.Mem { return []*disk.Mem{fs.Clone()} }
		for _, killed := range crashesDuring(fs, isSyncDir, kill, func() { r.open(fs) }) {
			cut := func(nth uint64) (disks []*disk.Mem) {
				for i := range uint64(6) {
					disks = append(disks, killed.PowerCut(8*(nth+i)+2))
				}
				return disks
			}
			cuts := crashesDuring(killed, isSyncDir, cut, func() { r.open(killed) })
			r.publish(text("first"))
			r.open(killed.PowerCut(0))
			r.wantBacklog(r.attach(), "first")
			for _, fs := range cuts {
				r.open(fs)
			}
		}
	})
}

func TestIndexNeverRunsAheadOfAsyncLog(t *testing.T) {
	const checkpointPeriod = 30 * time.Second
	for name, cause := range map[string]func(r *rig){
		"checkpoint": func(r *rig) {
			time.Sleep(checkpointPeriod - 10*time.Millisecond)
			r.publish(text("a"))
			r.publish(text("b"))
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
				_, err := r.broker.Admin().SetTopic(t.Context(), &weirv1.SetTopicRequest{Topic: rigTopic, Settings: &weirv1.TopicSettings{Async: new(true)}})
				r.must(err)
				cut := func(uint64) []*disk.Mem { return []*disk.Mem{fs.PowerCut(0)} }
				for _, fs := range crashesDuring(fs, disk.Kind.Mutates, cut, func() { cause(r) }) {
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

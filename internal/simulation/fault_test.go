package simulation

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/disk"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

const roomy = 1 << 30

func TestFailedSyncStopsWritesAndIsNotTrusted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := disk.NewMem(roomy)
		r := newRig(t, broker.Options{FS: fs})
		r.publish(text("before"))

		var failed atomic.Bool
		fs.SetHook(func(op disk.Op) error {
			if failed.Load() && op.Kind.Mutates() && strings.HasPrefix(op.Path, logDir) {
				t.Errorf("%v came after the failed sync", op)
			}
			if op.Kind != disk.OpSync {
				return nil
			}
			time.Sleep(time.Millisecond)
			failed.Store(true)
			return syscall.EIO
		})
		var waiters sync.WaitGroup
		var unknown atomic.Int32
		for range 8 {
			waiters.Go(func() {
				// Those that the first sync did not cover were never written, and are refused.
				if err := r.tryPublish(rigPatience, text("waiting")).Err; errors.Is(err, api.ErrOutcomeUnknown) {
					unknown.Add(1)
				} else if !errors.Is(err, syscall.EIO) {
					t.Errorf("a waiter got %v", err)
				}
			})
		}
		waiters.Wait()
		if seg, _ := findBytes(r, fs, "waiting"); unknown.Load() == 0 || int(unknown.Load()) < bytes.Count(seg.data, []byte("waiting")) {
			t.Fatalf("only %d waiters got ErrOutcomeUnknown", unknown.Load())
		}
		time.Sleep(time.Minute)
		if err := r.tryPublish(rigPatience, text("refused")).Err; !errors.Is(err, syscall.EIO) || errors.Is(err, api.ErrOutcomeUnknown) {
			t.Fatalf("a later publish got %v, want a refusal that names the cause", err)
		}
		if err := r.broker.Close(); !errors.Is(err, syscall.EIO) {
			t.Fatalf("Close returned %v", err)
		}

		// The page cache still shows the waiters' frame. Building on it would leave a hole before "after".
		fs.SetHook(nil)
		r.open(fs)
		r.publish(text("after"))
		r.open(fs.PowerCut(0))
		r.wantBacklog(r.attach(), "before", "after")
	})
}

type file struct {
	path string
	data []byte
}

// findBytes returns the segment that holds a text, and where.
func findBytes(r *rig, fs disk.FS, text string) (f file, offset int) {
	r.Helper()
	for _, path := range segmentPaths(fs) {
		data, err := disk.ReadFile(fs, path)
		r.must(err)
		if offset := bytes.Index(data, []byte(text)); offset >= 0 {
			return file{path, data}, offset
		}
	}
	r.Fatalf("no segment holds %q", text)
	return file{}, 0
}

func TestFlippedBitInOldSegmentCostsOneMessage(t *testing.T) {
	const total, perBatch, keys, victim = 100_000, 1000, 5000, 12_345
	synctest.Test(t, func(t *testing.T) {
		fs := disk.NewMem(roomy)
		r := newRig(t, broker.Options{FS: fs, SegmentBytes: 4 << 20})
		var want []string
		var victimID uint64
		held := 0
		for first := 0; first < total; first += perBatch {
			ms, bodies := numbered(first, perBatch, 10)
			for i := range ms {
				n := first + i
				if ms[i].Key = fmt.Sprint(n % keys); n < victim || n%keys != victim%keys {
					want = append(want, bodies[i])
				} else if n > victim {
					held++
				}
			}
			if id := r.publish(ms...); first <= victim {
				victimID = id + uint64(victim-first)
			}
		}
		last, bodies := numbered(total, 1, 4<<20) // It seals the segment.
		r.publish(last...)
		want = append(want, bodies...)
		r.must(r.broker.Close())

		seg, offset := findBytes(r, fs, fmt.Sprintf("<%d>", victim))
		seg.data[offset+1] ^= 1
		r.must(disk.WriteFile(fs, seg.path, seg.data))
		r.open(fs)

		got := r.consume(r.attach(), len(want))
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(got, want) {
			t.Fatalf("got %d messages, which are not the %d that are intact and free to run", len(got), len(want))
		}
		time.Sleep(time.Minute)
		if s := r.describe(); s.GetDead() != 1 || s.GetBlocked() != int64(held) || s.GetReady()+s.GetInFlight() != 0 {
			t.Fatalf("want 1 dead and %d blocked behind it, got %v", held, s)
		}
		dead, err := listMessages(r.broker, &weirv1.Selector{Topic: rigTopic, Subscription: rigSub, Reason: weirv1.DeadReason_DEAD_REASON_CORRUPT})
		r.must(err)
		if len(dead) != 1 || dead[0].GetId() != victimID || len(dead[0].GetRecord()) > 0 || !strings.Contains(dead[0].GetDamage(), seg.path) {
			t.Fatalf("want ID %d named as damaged in %s, got %v", victimID, seg.path, dead)
		}
	})
}

func TestCutNewestRecordLeavesTimersToFire(t *testing.T) {
	const torn = "this record is cut short"
	for kept := range len(torn) {
		synctest.Test(t, func(t *testing.T) {
			fs := disk.NewMem(roomy)
			r := newRig(t, broker.Options{FS: fs, SegmentBytes: 16 << 10})
			start := time.Now()
			r.publish(api.Message{Body: []byte("delayed"), Delay: 20 * time.Second}, text("retried"))
			s, err := r.broker.Attach(t.Context(), api.Consumer{Topic: rigTopic, Subscription: rigSub, Pull: true, Window: api.Window{Messages: 1, Bytes: 1}})
			r.must(err)
			events, err := s.Recv(t.Context())
			r.must(err)
			retry := api.Settle{Lease: events.Deliveries[0].Lease, Kind: api.RetryAfter, Attempt: 1, Wait: 10 * time.Second}
			r.must(r.submit(rigPatience, &api.Txn{Settles: []api.Settle{retry}}).Err)
			r.publish(text(torn))

			fs = fs.PowerCut(0)
			r.must(r.broker.Close())
			seg, offset := findBytes(r, fs, torn)
			clear(seg.data[offset+kept:])
			r.must(disk.WriteFile(fs, seg.path, seg.data))
			var log bytes.Buffer
			r.opts.Logger = slog.New(slog.NewTextHandler(&log, nil))
			r.open(fs)
			if !strings.Contains(log.String(), "torn tail") || !strings.Contains(log.String(), seg.path) {
				t.Fatalf("the cut is not reported: %q", &log)
			}
			_, saved, _ := strings.Cut(log.String(), "saved=")
			aside, err := disk.ReadFile(fs.PowerCut(0), strings.Fields(saved)[0])
			if err != nil || len(aside) == 0 || !bytes.Contains(seg.data, aside) {
				t.Fatalf("the cut bytes are not safely set aside: %q, %v", aside, err)
			}

			s = r.attach()
			for i, want := range []string{"retried", "delayed"} {
				due := time.Duration(i+1) * 10 * time.Second
				if got := r.consume(s, 1); got[0] != want || time.Since(start) != due {
					t.Fatalf("got %q after %v, want %q after %v", got, time.Since(start), want, due)
				}
			}
			r.wantBacklog(s)
		})
	}
}

func TestCrashAtEachStepOfReclaimingTheLastSegment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := disk.NewMem(roomy)
		// A clock that stands still leaves only the stored state to make IDs new.
		stopped := time.Now()
		r := newRig(t, broker.Options{FS: fs, SegmentBytes: 4 << 10, RetainBytes: -1, Now: func() time.Time { return stopped }})
		var lastID uint64
		var want []string
		for i := range 3 {
			// Each fills a segment of its own, so the acks go in one that holds no message.
			ms, bodies := numbered(i, 1, 5<<10)
			lastID, want = r.publish(ms...), append(want, bodies...)
		}
		r.wantBacklog(r.attach(), want...)

		crash := func(nth uint64) []*disk.Mem { return []*disk.Mem{fs.Clone(), fs.PowerCut(0), fs.PowerCut(8*nth + 2)} }
		crashes := crashesDuring(fs, mutates, crash, func() { time.Sleep(time.Minute) })
		if n, size := segmentsOn(fs); size > 2*r.opts.SegmentBytes {
			t.Fatalf("%d segments of %d bytes are left", n, size)
		}

		for i, fs := range crashes {
			r.open(fs)
			if id := r.publish(text("new")); id <= lastID {
				t.Fatalf("after crash %d the next ID is %d, though %d was given out", i, id, lastID)
			}
			r.wantBacklog(r.attach(), "new")
		}
	})
}

func TestBrokerReopensAfterItsIndexFails(t *testing.T) {
	for _, at := range []target{
		{kind: disk.OpCreate, path: ".sst"},
		{kind: disk.OpWrite, path: ".sst"},
		{kind: disk.OpSync, path: ".sst"},
		{kind: disk.OpRead, path: ".sst"},
		{kind: disk.OpSyncDir, path: "index"},
		{kind: disk.OpWrite, path: "CATALOG"},
		{kind: disk.OpSync, path: "CATALOG"},
		{kind: disk.OpRename, path: "CATALOG"},
	} {
		t.Run(fmt.Sprint(at.kind, " ", at.path), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fs := disk.NewMem(roomy)
				r := newRig(t, broker.Options{FS: fs})
				s := r.attach()
				r.publish(text("acked"))
				r.consume(s, 1)
				r.publish(api.Message{Body: []byte("waiting"), Delay: 100 * time.Second})

				failed := failOnce(fs, at)
				for range 12 {
					time.Sleep(10 * time.Second)
					r.must(s.Send(api.Control{}))
				}
				if !failed() {
					t.Fatal("the index never made the call")
				}
				r.publish(text("after"))
				r.wantBacklog(s, "waiting", "after")
				r.must(r.broker.Close())
			})
		})
	}
}

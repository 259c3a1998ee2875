package index

import (
	"encoding/binary"
	"errors"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/disk"
)

func numbered(family byte, n int) []byte {
	return binary.BigEndian.AppendUint64([]byte{family}, uint64(n)*0x9e3779b97f4a7c15)
}

func flush(t *testing.T, s *Store) {
	t.Helper()
	s.Commit()
	must(t, s.Flush()())
}

// holdSyncs makes every file sync wait until release is called.
func holdSyncs(fs *disk.Mem) (release func()) {
	gate := make(chan struct{})
	fs.SetHook(func(op disk.Op) error {
		if op.Kind == disk.OpSync {
			<-gate
		}
		return nil
	})
	return func() { close(gate) }
}

func TestRealDiskAndSecondOpen(t *testing.T) {
	dir := t.TempDir()
	s, err := Open(disk.OS, dir, Options{})
	must(t, err)
	s.Set([]byte("k"), []byte("v"))
	flush(t, s)
	if _, err := Open(disk.OS, dir+"/../"+filepath.Base(dir), Options{}); !errors.Is(err, api.ErrLocked) {
		t.Fatalf("a second Open gave %v, want ErrLocked", err)
	}
	must(t, s.Close())
	s, err = Open(disk.OS, dir, Options{})
	must(t, err)
	if value, _ := s.Get([]byte("k")); string(value) != "v" {
		t.Fatalf("got %q, want v", value)
	}
	must(t, s.Close())
}

func TestClose(t *testing.T) {
	fs := disk.NewMem(roomy)
	s := mustOpen(t, fs)
	s.Set([]byte("flushed"), nil)
	flush(t, s)
	flushed := s.Flush()
	s.Set([]byte("committed"), nil)
	s.Commit()
	s.Set([]byte("pending"), nil)
	must(t, s.Close())
	must(t, s.Close())
	must(t, flushed())
	if err := s.Flush()(); !errors.Is(err, api.ErrClosed) {
		t.Fatalf("Flush after Close gave %v, want ErrClosed", err)
	}
	wantInert(t, s, api.ErrClosed)
	wantOneOf(t, fs, []model{{"flushed": ""}})
}

func TestCloseEndsAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := disk.NewMem(roomy)
		s := mustOpen(t, fs)
		release := holdSyncs(fs)
		s.Set([]byte("k"), nil)
		s.Commit()
		wait := s.Flush()
		go func() {
			defer release()
			if err := wait(); !errors.Is(err, api.ErrClosed) {
				t.Errorf("got %v, want ErrClosed", err)
			}
		}()
		must(t, s.Close())
	})
}

func TestEmptyKeyFailsTheStore(t *testing.T) {
	s := mustOpen(t, disk.NewMem(roomy))
	s.Set(nil, nil)
	if err := s.Close(); !errors.Is(err, api.ErrInvalid) {
		t.Fatalf("got %v, want ErrInvalid", err)
	}
}

func TestStuckDiskSetsBehindAndBlocksNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := disk.NewMem(roomy)
		s := mustOpen(t, fs)
		release := holdSyncs(fs)
		for i := range 20 {
			s.Set(numbered('k', i), make([]byte, 1<<20))
			s.Commit()
			synctest.Wait()
			if behind := s.Behind(); behind && i < 2 || !behind && i > 8 {
				t.Errorf("Behind is %v with %d MiB waiting", behind, i+1)
			}
		}
		release()
		synctest.Wait()
		if s.Behind() {
			t.Error("still behind once the disk has caught up")
		}
		must(t, s.Close())
	})
}

// One long sync would keep the log's waiting.
func TestALargeTableIsSyncedInSteps(t *testing.T) {
	const values, valueBytes = 24, 64 << 10
	fs := disk.NewMem(roomy)
	s := mustOpen(t, fs)
	var syncs atomic.Int32
	fs.SetHook(func(op disk.Op) error {
		if op.Kind == disk.OpSync && isTable(op.Path) {
			syncs.Add(1)
		}
		return nil
	})
	for i := range values {
		s.Set(numbered('k', i), make([]byte, valueBytes))
	}
	flush(t, s)
	if got, want := syncs.Load(), int32(values*valueBytes/tableSyncBytes); got < want {
		t.Errorf("got %d syncs, want at least %d", got, want)
	}
	must(t, s.Close())
}

func TestIdleStoreIsSilentAndPinsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := disk.NewMem(roomy)
		s := mustOpen(t, fs)
		for range 300 {
			s.Set([]byte("k"), make([]byte, 1000))
			flush(t, s)
			s.Get([]byte("k")) // Keeps an iterator while a compaction may be starting.
			synctest.Wait()
			if pinned := s.db.Metrics().Table.ZombieCount; pinned > 0 {
				t.Fatalf("%d old tables are pinned", pinned)
			}
		}
		catalog, err := fs.Stat(filepath.Join(testDir, catalogName))
		must(t, err)
		if catalog.Size > maxManifestBytes+1<<10 {
			t.Errorf("the catalog has grown to %d bytes", catalog.Size)
		}
		wantOneOf(t, fs.PowerCut(0), []model{dump(s)})
		fs.SetHook(func(op disk.Op) error {
			t.Errorf("%v while idle", op)
			return nil
		})
		flush(t, s)
		time.Sleep(365 * 24 * time.Hour)
		fs.SetHook(nil)
		must(t, s.Close())
	})
}

func TestFilterNeverHidesAKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const keys = 3 * heavyMisses
		fs := disk.NewMem(roomy)
		s := mustOpen(t, fs)
		// Builds start with keys flushed, committed and pending, and more arrive meanwhile.
		for i := range keys {
			for _, family := range []byte{'d', 0xff} {
				if _, ok := s.Probe(numbered(family, i)); ok {
					t.Fatalf("found key %d before it was set", i)
				}
				s.Set(numbered(family, i), nil)
			}
			switch {
			case i%5000 == 0:
				flush(t, s)
			case i%700 == 0:
				s.Commit()
			case i == 2*heavyMisses:
				synctest.Wait()
				s.prober.room = -1
			}
		}
		flush(t, s)
		for i := range keys {
			for _, family := range []byte{'d', 0xff} {
				if _, ok := s.Probe(numbered(family, i)); !ok {
					t.Fatalf("lost key %d of family %d", i, family)
				}
			}
		}
		synctest.Wait()
		s.Probe(numbered('d', 0))
		ruledOut := 0
		for i := keys; i < keys+100; i++ {
			if s.prober.ready.rulesOut(numbered('d', i)) && s.prober.ready.rulesOut(numbered(0xff, i)) {
				ruledOut++
			}
		}
		if ruledOut < 99 {
			t.Errorf("the filter rules out only %d of 100 absent keys", ruledOut)
		}
		must(t, s.Close())
	})
}

package datadir_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/sample"
)

const (
	settingsPath = sample.Dir + "/" + datadir.SettingsName
	firstSegment = "0000000000000001.seg"
)

func saved(fs disk.FS) string {
	s, err := datadir.ReadSettings(fs, settingsPath)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(s.Commands)
}

func hasFirstSegment(t *testing.T, fs disk.FS) bool {
	has, err := datadir.Has(fs, sample.Dir+"/log", firstSegment)
	must(t, err)
	return has
}

func TestSettingsAreDurableBeforeTheirSegmentGoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sample.New(t)
		var then atomic.Pointer[disk.Mem]
		s.FS.SetHook(func(op disk.Op) error {
			if op.Kind == disk.OpRemove && strings.HasSuffix(op.Path, firstSegment) {
				then.Store(s.FS.PowerCut(0))
			}
			return nil
		})
		s.Fill()
		if must(t, s.Close()); then.Load() == nil || !strings.Contains(saved(then.Load()), "9999") {
			t.Error("the segment stayed, or went before the settings were saved")
		}
	})
}

func TestSettingsAreWrittenOnlyWhenTheyChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sample.New(t)
		time.Sleep(time.Minute)
		var writes, settingsWrites atomic.Int64
		s.FS.SetHook(func(op disk.Op) error {
			if op.Kind.Mutates() {
				writes.Add(1)
			}
			if op.Kind == disk.OpRename && strings.HasSuffix(op.Path, datadir.SettingsName) {
				settingsWrites.Add(1)
			}
			return nil
		})
		if time.Sleep(time.Hour); writes.Load() > 0 {
			t.Errorf("an idle broker made %d changes", writes.Load())
		}
		for want, topic := range []string{"orders", "new"} {
			s.Publish(topic, api.Message{})
			if time.Sleep(time.Minute); settingsWrites.Load() != int64(want) {
				t.Errorf("after a publish to %q the settings have been written %d times, want %d", topic, settingsWrites.Load(), want)
			}
		}
		must(t, s.Close())
	})
}

func TestWhenTheSettingsCannotBeSaved(t *testing.T) {
	for _, cause := range []error{disk.ErrNoSpace, syscall.EIO} {
		synctest.Test(t, func(t *testing.T) {
			s := sample.New(t)
			s.FS.SetHook(func(op disk.Op) error {
				if op.Kind == disk.OpWrite && strings.Contains(op.Path, datadir.SettingsName) {
					return cause
				}
				return nil
			})
			s.Fill()
			time.Sleep(time.Minute)
			if has := hasFirstSegment(t, s.FS); has == errors.Is(cause, disk.ErrNoSpace) {
				t.Errorf("%v: the first segment is still there: %v", cause, has)
			}
			s.FS.SetHook(nil)
			time.Sleep(time.Minute)
			if hasFirstSegment(t, s.FS) || !strings.Contains(saved(s.FS), "9999") {
				t.Errorf("%v: the broker did not catch up; it saved %s", cause, saved(s.FS))
			}
			must(t, s.Close())
		})
	}
}

func TestSettingsAloneDoNotOpenAsAnEmptyBroker(t *testing.T) {
	mem := sample.Load(t, golden)
	must(t, errors.Join(datadir.RemoveAll(mem, sample.Dir+"/log"), datadir.RemoveAll(mem, sample.Dir+"/index")))
	if _, err := sample.Open(mem); !errors.Is(err, api.ErrCorrupt) {
		t.Errorf("got %v", err)
	}
}

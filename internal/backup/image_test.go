package backup_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/backup"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/salvage"
	"github.com/weirmq/weir/internal/sample"
)

const scratch = "scratch"

// onlooker is the file system of a second program, which may only read the
// broker's files. It calls before ahead of each opening or listing of one.
type onlooker struct {
	disk.FS
	t      *testing.T
	before func()
}

func (o onlooker) Open(path string, mode disk.Mode) (disk.File, error) {
	if strings.HasPrefix(path, sample.Dir) {
		if o.before(); mode != disk.Read {
			o.t.Errorf("%s is opened for writing", path)
		}
	}
	return o.FS.Open(path, mode)
}

func (o onlooker) List(dir string) ([]string, error) {
	if strings.HasPrefix(dir, sample.Dir) {
		o.before()
	}
	return o.FS.List(dir)
}

// restoreImage backs up an image, closes it, and reads all of a restored copy.
func restoreImage(t *testing.T, image *backup.Overlay) *sample.Dump {
	b, err := broker.Open(broker.Options{FS: image, Dir: scratch, Now: sample.Later})
	must(t, err)
	mq, restored := bridge.NewClient(b), disk.NewMem(64<<20)
	var archive bytes.Buffer
	must(t, errors.Join(mq.Backup(t.Context(), &archive, nil), mq.Close()))
	image.Close()
	must(t, errors.Join(datadir.RemoveAll(image.FS, scratch), restore(t, restored, archive.Bytes())))
	b, err = sample.Open(restored)
	must(t, err)
	d, err := sample.Read(t.Context(), b)
	must(t, errors.Join(err, b.Close()))
	return d
}

func TestAnImageIsWholeWhereverACheckpointFalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sample.New(t)
		s.Round()
		var confirmed []uint64
		for step, reached := 0, true; reached; step++ {
			s.Publish("filler", api.Message{Body: make([]byte, 5000)})
			s.Fill() // It leaves one message, whose segment the next checkpoint deletes.
			confirmed = append(confirmed, s.Publish("kept", api.Message{}))
			calls := 0
			reached = false
			image, err := backup.Capture(t.Context(), onlooker{s.FS, t, func() {
				if calls++; calls == step+1 {
					reached = true
					s.Fill()
				}
			}}, sample.Dir, scratch)
			must(t, err)
			sample.Ack(t, s, sample.Pull(t, s, "filler", "sink", 1)...)
			s.Fill()
			var got []uint64
			for _, m := range restoreImage(t, image).Messages {
				if m.Topic == "kept" {
					got = append(got, m.GetId())
				}
			}
			if !slices.Equal(got, confirmed) {
				t.Fatalf("with a checkpoint before call %d, got %v, want %v", step, got, confirmed)
			}
		}
		must(t, s.Close())
	})
}

func TestCaptureGivesUpOnAnIndexThatNeverStandsStill(t *testing.T) {
	mem := killed(t)
	catalog := []byte{0}
	_, err := backup.Capture(t.Context(), onlooker{mem, t, func() {
		catalog[0]++
		must(t, disk.WriteFile(mem, sample.Dir+"/index/CATALOG", catalog))
	}}, sample.Dir, scratch)
	if err == nil || !strings.Contains(err.Error(), "changed during every try") {
		t.Fatalf("got %v", err)
	}
}

// killed returns the disk of a broker whose last messages are in the log alone.
func killed(t *testing.T) (mem *disk.Mem) {
	synctest.Test(t, func(t *testing.T) {
		s := sample.New(t)
		for _, body := range []string{"earlier", "latest"} {
			s.Publish("orders", api.Message{Body: []byte(body)})
		}
		mem = s.FS.Clone()
		must(t, s.Close())
	})
	return mem
}

func TestCaptureTellsAnUnfinishedWriteFromDamage(t *testing.T) {
	const segment = sample.Dir + "/log/0000000000000001.seg"
	for body, want := range map[string]error{"latest": nil, "earlier": api.ErrCorrupt} {
		mem := killed(t)
		b, err := disk.ReadFile(mem, segment)
		must(t, errors.Join(err, disk.WriteFile(mem, segment, bytes.Replace(b, []byte(body), make([]byte, len(body)), 1))))
		image, err := backup.Capture(t.Context(), mem, sample.Dir, scratch)
		if !errors.Is(err, want) {
			t.Fatalf("with a hole in the %s write, got %v", body, err)
		} else if err != nil {
			continue
		}
		if _, err := image.Open(strings.Replace(segment, sample.Dir, scratch, 1), disk.Create); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("replacing a borrowed file gave %v", err)
		}
		if d := restoreImage(t, image); len(d.Messages) != 1 {
			t.Errorf("got\n%s", d)
		}
	}
}

// stoppedReader is a source that ends because its reader was told to stop.
type stoppedReader struct{ stop func() }

func (r stoppedReader) Read([]byte) (int, error) {
	r.stop()
	return 0, io.EOF
}

func TestAnInterruptedRestoreDoesNotBlameTheBackup(t *testing.T) {
	archive, _ := take(t, sample.New, idle)
	for _, n := range []int{0, len(archive) / 2} {
		ctx, cancel := context.WithCancel(t.Context())
		r := io.MultiReader(bytes.NewReader(archive[:n]), stoppedReader{cancel})
		if err := backup.Restore(ctx, salvage.Options{FS: disk.NewMem(64 << 20), Dir: sample.Dir}, r); !errors.Is(err, context.Canceled) {
			t.Errorf("after %d bytes, got %v", n, err)
		}
	}
}

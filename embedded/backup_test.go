//go:build !windows

package embedded_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/sample"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// wantNoScratch requires that the test leaves the temporary directory empty.
func wantNoScratch(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	t.Cleanup(func() {
		if left, err := os.ReadDir(temp); len(left) > 0 || err != nil {
			t.Errorf("%v is left: %v", left, err)
		}
	})
}

// churn passes a large message through one topic, and leaves a small one in another.
func churn(ctx context.Context, mq *weir.Client) error {
	if _, err := mq.Publish(ctx, "flow", weir.Message{Body: make([]byte, 20<<10)}); err != nil {
		return err
	}
	ds, err := mq.Receive(ctx, "flow", "s", 1)
	if err == nil {
		err = mq.Ack(ctx, ds...)
	}
	if err == nil {
		_, err = mq.Publish(ctx, "kept", weir.Message{})
	}
	return err
}

func TestBackupOfADirectoryInUse(t *testing.T) {
	dir := t.TempDir()
	wantNoScratch(t)
	b, err := broker.Open(broker.Options{FS: disk.OS, Dir: dir, SegmentBytes: 64 << 10})
	sample.Must(t, err)
	_, err = b.Admin().SetTopic(t.Context(), &weirv1.SetTopicRequest{Topic: "flow", Settings: &weirv1.TopicSettings{Retain: durationpb.New(-1)}})
	sample.Must(t, err)
	mq := bridge.NewClient(b)

	var confirmed atomic.Int64
	var stop atomic.Bool
	work, ctx := errgroup.WithContext(t.Context())
	work.Go(func() error {
		for ; !stop.Load() && confirmed.Load() < 2000; confirmed.Add(1) {
			if err := churn(ctx, mq); err != nil {
				return err
			}
		}
		return nil
	})
	defer func() {
		stop.Store(true)
		sample.Must(t, errors.Join(work.Wait(), mq.Close()))
	}()

	for reclaimed := false; !reclaimed && ctx.Err() == nil; {
		_, err := os.Stat(filepath.Join(dir, "log", "0000000000000001.seg"))
		reclaimed = err != nil
		want, restored := confirmed.Load(), t.TempDir()
		var archive bytes.Buffer
		sample.Must(t, embedded.Backup(t.Context(), dir, &archive, nil))
		sample.Must(t, embedded.Restore(t.Context(), restored, &archive, nil))
		copied, err := broker.Open(broker.Options{FS: disk.OS, Dir: restored, SegmentBytes: 64 << 10})
		sample.Must(t, err)
		d, err := sample.Read(t.Context(), copied)
		sample.Must(t, errors.Join(err, copied.Close(), os.RemoveAll(restored)))
		var got int64
		for _, m := range d.Messages {
			if m.Topic == "kept" {
				got++
			}
		}
		if got < want {
			t.Fatalf("the backup has %d messages, and %d were confirmed before it", got, want)
		}
	}
}

func TestBackupNamesTheOriginalOfADamagedFile(t *testing.T) {
	dir := t.TempDir()
	wantNoScratch(t)
	sample.Must(t, embedded.Restore(t.Context(), dir, newBackup(t.Context()), nil))
	segment := filepath.Join(dir, "log", "0000000000000001.seg")
	b, err := os.ReadFile(segment)
	sample.Must(t, errors.Join(err, os.WriteFile(segment, bytes.Replace(b, []byte("second"), []byte("??????"), 1), 0o600)))
	if err := embedded.Backup(t.Context(), dir, io.Discard, nil); !errors.Is(err, weir.ErrCorrupt) || !strings.Contains(err.Error(), segment) {
		t.Errorf("got %v", err)
	}
}

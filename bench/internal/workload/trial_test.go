package workload

import (
	"bytes"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir/bench/internal/peer"
)

// faultyQueue delivers what a fault makes of the stored messages.
type faultyQueue struct {
	fault func(stored [][]byte) [][]byte

	mu     sync.Mutex
	stored [][]byte
}

func (q *faultyQueue) Publish(body []byte) error { return q.PublishBatch([][]byte{body}) }
func (q *faultyQueue) Close() error              { return nil }

func (q *faultyQueue) PublishBatch(bodies [][]byte) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, b := range bodies {
		q.stored = append(q.stored, bytes.Clone(b))
	}
	return nil
}

func (q *faultyQueue) Consume(handle func([]byte)) (func() error, error) {
	for _, b := range q.fault(q.stored) {
		handle(b)
	}
	return func() error { return nil }, nil
}

func TestTrialCatchesFaults(t *testing.T) {
	repeat := func(s [][]byte) [][]byte { return append(s, s[3]) }
	for _, tc := range []struct {
		name, peer string
		fault      func([][]byte) [][]byte
		wantErr    string
	}{
		{"loss", peer.NameValkey, func(s [][]byte) [][]byte { return s[1:] }, "999 messages came out, not 1000"},
		{"flipped bit", peer.NameValkey, func(s [][]byte) [][]byte { s[3][200] ^= 1; return s }, "is corrupt"},
		{"wrong number", peer.NameValkey, func(s [][]byte) [][]byte { s[3][3] = 0xff; return s }, "is corrupt"},
		{"cut short", peer.NameValkey, func(s [][]byte) [][]byte { s[3] = s[3][:2]; return s }, "a body of 2 bytes"},
		{"weir's duplicate", peer.NameWeir, repeat, "came out twice"},
		{"a peer's duplicate", peer.NameValkey, repeat, ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := peer.Peer{Name: tc.peer, Open: func(string) (peer.Queue, error) { return &faultyQueue{fault: tc.fault}, nil }}
				w := Workload{lean: true, run: func(t *trial) (Metrics, error) { return t.fillAndDrain(batches(1000)) }}
				m, err := run(Spec{Scale: 1}, w, p)
				switch {
				case tc.wantErr == "" && (err != nil || m["duplicates"] != 1):
					t.Errorf("got %v and %v, want one duplicate counted", m, err)
				case tc.wantErr != "" && (err == nil || !strings.Contains(err.Error(), tc.wantErr)):
					t.Errorf("got %v, want %q", err, tc.wantErr)
				}
			})
		})
	}
}

func TestTallyRemembersFullPagesWithoutKeepingThem(t *testing.T) {
	const n = pageMessages + 10
	var seen tally
	for id := range n {
		if seen.has(id) || !seen.tick(id) {
			t.Fatalf("%d is not new", id)
		}
	}
	for id := range n {
		if !seen.has(id) || seen.tick(id) {
			t.Fatalf("%d was forgotten", id)
		}
	}
	if kept := seen.pages[0].bits.Load() != fullPage; kept || seen.count() != n {
		t.Errorf("kept the full page: %v; counted %d of %d", kept, seen.count(), n)
	}
}

func TestBusiestSecondSlides(t *testing.T) {
	const ms = time.Millisecond
	if got := busiestSecond([]time.Duration{1700 * ms, 0, 700 * ms, 900 * ms, 1100 * ms, 1600 * ms}); got != 4 {
		t.Errorf("got %d, want 4", got)
	}
}

func TestBulkSizes(t *testing.T) {
	for _, tc := range []struct {
		peer string
		size int
		want load
	}{
		{peer.NameWeir, 256, load{16, 256, 20_000_000, 0}},
		{peer.NameSlowWeir, 4096, load{16, 256, 1_000_000, 0}},
		{peer.NameValkey, 256, load{16, 256, 1_000_000, 3 * time.Second}},
		{peer.NameValkey, 4096, load{16, 256, 262_144, 3 * time.Second}},
	} {
		got := newTrial(Spec{Scale: 1}, Workload{size: tc.size, lean: true}, peer.Peer{Name: tc.peer}).bulk()
		if got != tc.want {
			t.Errorf("%s with %d bytes: got %+v, want %+v", tc.peer, tc.size, got, tc.want)
		}
	}
}

package datadir

import (
	"errors"
	"hash/crc32"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/logpb"
	"github.com/weirmq/weir/internal/queue"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

var someSettings = &Settings{Store: [16]byte{7}, Catalog: queue.Catalog{Index: 300, LastID: 1 << 50, Commands: []*logpb.Control{
	{Command: &logpb.Control_SetTopic{SetTopic: &weirv1.SetTopicRequest{Topic: "t", Settings: &weirv1.TopicSettings{Async: new(true)}}}},
	{Command: &logpb.Control_SetSubscription{SetSubscription: &weirv1.SetSubscriptionRequest{Topic: "t", Subscription: "s"}}},
}}}

// roundTrip makes sure that s reads back as it was written, and returns the file.
func roundTrip(t testing.TB, s *Settings) []byte {
	fs := disk.NewMem(1 << 30)
	if err := s.Write(fs, "f"); err != nil {
		t.Fatal(err)
	}
	got, err := ReadSettings(fs.PowerCut(0), "f")
	if err != nil || got.Store != s.Store || got.Index != s.Index || got.LastID != s.LastID || len(got.Commands) != len(s.Commands) {
		t.Fatalf("got %v, %v; want %v", got, err, s)
	}
	for i, c := range got.Commands {
		if !proto.Equal(c, s.Commands[i]) {
			t.Fatalf("got %v, want %v", c, s.Commands[i])
		}
	}
	b, _ := disk.ReadFile(fs, "f")
	return b
}

func TestAnyDamageToTheSettingsIsFound(t *testing.T) {
	whole, fs := roundTrip(t, someSettings), disk.NewMem(1<<20)
	for i := range whole {
		flipped := append([]byte(nil), whole...)
		flipped[i] ^= 1 << (i % 8)
		for _, b := range [][]byte{flipped, whole[:i]} {
			if err := disk.WriteFile(fs, "f", b); err != nil {
				t.Fatal(err)
			}
			if _, err := ReadSettings(fs, "f"); !errors.Is(err, api.ErrCorrupt) {
				t.Fatalf("damage at byte %d gave %v", i, err)
			}
		}
	}
}

func FuzzSettings(f *testing.F) {
	whole := roundTrip(f, someSettings)
	f.Add(whole[len(settingsMagic) : len(whole)-crc32.Size])
	f.Fuzz(func(t *testing.T, b []byte) {
		if s, ok := decodeSettings(b); ok {
			roundTrip(t, s)
		}
	})
}

package datadir_test

import (
	"errors"
	"testing"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/index"
	"github.com/weirmq/weir/internal/payload"
	"github.com/weirmq/weir/internal/sample"
)

// storeWith returns a store that has one row.
func storeWith(t *testing.T, key, value []byte) datadir.Store {
	s, err := index.Open(disk.NewMem(1<<20), "index", index.Options{})
	sample.Must(t, err)
	t.Cleanup(func() { sample.Must(t, s.Close()) })
	s.Set(key, value)
	return datadir.Store{Store: s}
}

func FuzzCovered(f *testing.F) {
	f.Add([]byte("\x100123456789abcdef\x03\x70"))
	f.Add([]byte("\xff"))
	f.Fuzz(func(t *testing.T, value []byte) {
		s := storeWith(t, []byte{'N'}, value)
		id, upTo, ok := s.Covered()
		s.Cover(id, upTo)
		if id2, upTo2, _ := s.Covered(); !ok || id2 != id || upTo2 != upTo {
			t.Fatalf("%x and %v came back as %x and %v", id, upTo, id2, upTo2)
		}
	})
}

func FuzzSegmentUsage(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x00\x00\x00\x07"), []byte("\x02\x04\x01\x09"))
	f.Add([]byte("\x07"), []byte("\xff"))
	f.Fuzz(func(t *testing.T, segment, value []byte) {
		s := storeWith(t, append([]byte{'S'}, segment...), value)
		err := datadir.Guard(func() error {
			if needed := payload.Open(s).NeededSegments(); len(needed) > 1 {
				t.Errorf("one row tells of segments %v", needed)
			}
			return nil
		})
		if err != nil && !errors.Is(err, api.ErrCorrupt) {
			t.Fatal(err)
		}
	})
}

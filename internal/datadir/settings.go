package datadir

import (
	"google.golang.org/protobuf/proto"

	"github.com/weirmq/weir/internal/codec"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/logpb"
	"github.com/weirmq/weir/internal/queue"
)

// settingsMagic ends in the format's version.
const settingsMagic = "weir.set\x01"

// Settings is a copy of every topic's and subscription's settings, and of the topology. It
// outlives the segments that held their commands, and only a repair reads it.
type Settings struct {
	Store [16]byte
	queue.Catalog
}

// Write replaces the file at path durably. Numbers are varints, and each command
// is a logpb.Control after its length:
//
//	magic | version | store ID | log index | last ID | commands | CRC32C
func (s *Settings) Write(fsys disk.FS, path string) error {
	w := append(codec.Writer(settingsMagic), s.Store[:]...)
	w.Uint(s.Index)
	w.Uint(s.LastID)
	for _, c := range s.Commands {
		encoded, err := proto.Marshal(c)
		if err != nil {
			return err
		}
		w.Bytes(encoded)
	}
	return writeChecked(fsys, path, w)
}

// ReadSettings reads what Write wrote. Damage gives api.ErrCorrupt.
func ReadSettings(fsys disk.FS, path string) (*Settings, error) {
	return readChecked(fsys, path, settingsMagic, decodeSettings)
}

func decodeSettings(b []byte) (*Settings, bool) {
	s := &Settings{}
	if len(b) < len(s.Store) {
		return nil, false
	}
	r := codec.NewReader(b[copy(s.Store[:], b):])
	s.Index, s.LastID = r.Uint(), r.Uint()
	for r.Len() > 0 {
		c := &logpb.Control{}
		if proto.Unmarshal(r.Bytes(), c) != nil || c.GetSetTopic() == nil && c.GetSetSubscription() == nil && c.GetTopology() == nil {
			return nil, false
		}
		s.Commands = append(s.Commands, c)
	}
	return s, !r.Failed()
}

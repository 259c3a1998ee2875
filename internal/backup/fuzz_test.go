package backup

import (
	"bytes"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/codec"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/salvage"
)

// FuzzRestore gives its input the right checksums, so that it reaches what is behind them.
// The input is each chunk's kind, and its body after its length.
func FuzzRestore(f *testing.F) {
	seed := codec.Writer{byte(kindLog)}
	seed.String("\x100123456789abcdef\x03\x00\x00\x02")
	f.Add(append(bytes.Clone(seed), byte(kindEnd), 0))
	seed.Byte(byte(kindSegment))
	seed.String("\x01\x07\x00\x72")
	seed.Byte(byte(kindFrames))
	seed.String("x")
	seed.Byte(byte(kindRows))
	seed.String("\x01m\x03../")
	f.Add(append([]byte(seed), byte(kindEnd), 0))
	f.Fuzz(func(t *testing.T, chunks []byte) {
		var e encoder
		archive := append([]byte(magic), version)
		for r := codec.NewReader(chunks); r.Len() > 0; {
			archive = e.append(archive, kind(r.Byte()), r.Bytes())
		}
		fs := disk.NewMem(16 << 20)
		fs.SetHook(func(op disk.Op) error {
			if path := filepath.ToSlash(filepath.Clean(op.Path)); op.Kind.Mutates() && op.Kind != disk.OpSyncDir && path != "data" && !strings.HasPrefix(path, "data/") {
				t.Errorf("a restore called %v", op)
			}
			return nil
		})
		o := salvage.Options{FS: fs, Dir: "data"}
		if err := Restore(t.Context(), o, bytes.NewReader(archive)); err != nil {
			if has, statErr := datadir.Has(fs, "data", datadir.LogName); has || statErr != nil || strings.Contains(err.Error(), "internal error") {
				t.Fatal(errors.Join(err, statErr))
			}
		} else if r, err := salvage.Check(t.Context(), o, disk.NewMem(16<<20), "scratch"); err != nil || !r.Sound() {
			t.Fatalf("a restore accepted what a check does not: %+v, %v", r, err)
		}
	})
}

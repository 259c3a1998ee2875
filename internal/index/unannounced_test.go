package index

import (
	"errors"
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/weirmq/weir/internal/api"
)

func TestDamageThatPebbleDoesNotAnnounceIsStillDamage(t *testing.T) {
	f := newFault()
	if f.set(fmt.Errorf("checksum mismatch: %w", pebble.ErrCorruption)); !errors.Is(f.get(), api.ErrCorrupt) {
		t.Fatalf("the fault is %v", f.get())
	}
}

package simulation

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/weirmq/weir/internal/disk"
)

// No client sees the copy of a torn tail, and an old frame comes back only if a new one
// ends just where it began. So the ledger would miss both, and these checks read the disk.

// tornTail is bytes that a recovery says it is cutting from a segment.
type tornTail struct {
	path         string
	offset, size int
}

// hearOfTornTail requires that the copy is durable, since the original is about to be erased.
func (l *life) hearOfTornTail(line string) {
	var saved string
	l.torn = &tornTail{}
	_, fields, _ := strings.Cut(line, " file=")
	if _, err := fmt.Sscanf(fields, "%s offset=%d bytes=%d saved=%s", &l.torn.path, &l.torn.offset, &l.torn.size, &saved); err != nil {
		l.failf("%q does not say what was cut: %v", line, err)
	}
	if strings.Contains(line, "the disk is full") {
		return
	}
	want, _ := disk.ReadFile(l.disk.Clone(), saved) // A clone has no hook.
	if got, err := disk.ReadFile(l.disk.PowerCut(0), saved); len(got) != l.torn.size || !bytes.Equal(got, want) {
		l.failf("a power cut would leave %d of the %d bytes of %s (%v)", len(got), l.torn.size, saved, err)
	}
}

// checkErased requires that a torn tail is gone for good when the recovery moves on to the manifest.
func (l *life) checkErased(op disk.Op) {
	torn := l.torn
	if torn == nil || !l.failedAt.IsZero() || !strings.HasSuffix(op.Path, "manifest") {
		return
	}
	l.torn = nil
	data, err := disk.ReadFile(l.disk.PowerCut(0), torn.path)
	if err != nil || len(bytes.TrimRight(data, "\x00")) > torn.offset {
		l.failf("a power cut would bring back the torn tail of %s (%v)", torn.path, err)
	}
}

package commit

import (
	"sync"
	"time"

	"github.com/weirmq/weir/internal/histogram"
)

// Timing is how long the log's writes take. It is safe for concurrent use.
type Timing struct {
	mu    sync.Mutex
	syncs histogram.Histogram
	began time.Time // Zero between writes.
}

// Begin says that a write starts.
func (t *Timing) Begin() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.began = time.Now()
}

// End says that it is over, and whether it was synced.
func (t *Timing) End(synced bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if synced {
		t.syncs.Add(time.Since(t.began), 1)
	}
	t.began = time.Time{}
}

// Reset forgets the writes so far.
func (t *Timing) Reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.syncs = histogram.Histogram{}
}

// Read returns the times of the writes that were synced, and how long the one under way has taken.
func (t *Timing) Read() (syncs histogram.Histogram, writingFor time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if syncs.Merge(t.syncs); !t.began.IsZero() {
		writingFor = time.Since(t.began)
	}
	return syncs, writingFor
}

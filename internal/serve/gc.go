package serve

import (
	"cmp"
	"os"
	"runtime/debug"

	"github.com/weirmq/weir/internal/budget"
	"github.com/weirmq/weir/internal/config"
)

const (
	// The live heap is a few batches, so at Go's default it is collected hundreds of times a second.
	gcPercent = 400
	// baseMemoryBytes is for the broker, its connections and garbage.
	baseMemoryBytes = 256 << 20
	// nodeMemoryBytes is for what a node of a cluster has on its way to the others.
	nodeMemoryBytes = 256 << 20
	// defaultStoreBytes is what embedded.OpenMemory holds at most.
	defaultStoreBytes = 1 << 30
)

// tuneGC trades memory for fewer collections, up to a soft limit. It leaves the
// collector alone if the user has tuned it.
func tuneGC(c *config.Config) {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetGCPercent(gcPercent)
		debug.SetMemoryLimit(softLimit(c))
	}
}

// softLimit grows with what the server may hold. Below its live heap, it would do little but collect.
func softLimit(c *config.Config) int64 {
	const most = 1 << 60 // Keeps the sum from overflowing.
	limit := baseMemoryBytes + min(cmp.Or(c.Limits.MemoryBytes, budget.DefaultBytes), most)
	if len(c.Cluster) > 0 {
		limit += nodeMemoryBytes
	}
	if c.Memory {
		limit += min(cmp.Or(c.MemorySize, defaultStoreBytes), most)
	}
	return limit
}

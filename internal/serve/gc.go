package serve

import (
	"cmp"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"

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
	// There is always room for garbage of one part in this many of the live heap.
	garbageShare = 4
	// defaultStoreBytes is what embedded.OpenMemory holds at most.
	defaultStoreBytes = 1 << 30
)

// tuneGC trades memory for fewer collections, up to a soft limit that it keeps
// current until stop. It leaves the collector alone if the user has tuned it.
func tuneGC(c *config.Config) (stop func()) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	debug.SetGCPercent(gcPercent)
	stopping := make(chan struct{})
	var tuner sync.WaitGroup
	tuner.Go(func() {
		for tick := time.Tick(time.Second); ; {
			debug.SetMemoryLimit(max(softLimit(c), leastLimit()))
			select {
			case <-tick:
			case <-stopping:
				return
			}
		}
	})
	return func() { close(stopping); tuner.Wait() }
}

// leastLimit leaves room for garbage beside all that is in use. Under a lower one,
// the server would do little but collect, just when it has the most clients.
func leastLimit() int64 {
	s := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/free:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(s)
	bytes := func(i int) int64 { return int64(s[i].Value.Uint64()) }
	live, overhead := bytes(0), bytes(1)-bytes(2)-bytes(3)-bytes(4)
	return overhead + live + live/garbageShare
}

// softLimit grows with what the server may hold.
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

package index

import "github.com/cockroachdb/pebble/v2"

// Memtables and batches that wait to be flushed are charged to the cache too.
const (
	narrowCacheBytes = 8 << 20
	wideCacheBytes   = 16 << 20
)

// cache is Pebble's block cache. A cache cannot grow, so it is made wide and
// most of it is reserved until it is needed.
type cache struct {
	blocks    *pebble.Cache
	unreserve func() // Nil once wide.
}

func newCache() *cache {
	blocks := pebble.NewCache(wideCacheBytes)
	return &cache{blocks, blocks.Reserve(wideCacheBytes - narrowCacheBytes)}
}

func (c *cache) widen() {
	if c.unreserve != nil {
		c.unreserve()
		c.unreserve = nil
	}
}

func (c *cache) close() { c.blocks.Unref() }

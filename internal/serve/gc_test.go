package serve

import (
	"runtime"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir/internal/config"
)

func TestTheSoftLimitStaysClearOfTheLiveHeap(t *testing.T) {
	t.Setenv("GOGC", "")
	t.Setenv("GOMEMLIMIT", "")
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	synctest.Test(t, func(t *testing.T) {
		c := &config.Config{}
		defer tuneGC(c)()
		limit := func() int64 {
			runtime.GC()
			time.Sleep(2 * time.Second)
			return debug.SetMemoryLimit(-1)
		}
		held := make([]byte, softLimit(c)) // Never touched, so it takes no real memory.
		if got := limit(); got < int64(len(held))*5/4 {
			t.Errorf("with %d bytes live, it is %d", len(held), got)
		}
		runtime.KeepAlive(held)
		if got := limit(); got != softLimit(c) {
			t.Errorf("once they are freed, it is %d", got)
		}
	})
}

package serve

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/guard"
	"github.com/weirmq/weir/internal/httpapi"
)

// gateWait is longer than most recoveries take, so most callers never see one.
const gateWait = time.Second

var errStarting = fmt.Errorf("%w: the server is still opening its directory; try again shortly", weir.ErrUnavailable)

// A gate stands in for the API until the broker is open.
type gate struct {
	opened chan struct{}
	api    http.Handler // Set before opened is closed.
}

func newGate() *gate { return &gate{opened: make(chan struct{})} }

func (g *gate) open(api http.Handler) {
	g.api = api
	close(g.opened)
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case g.admits(r):
		g.api.ServeHTTP(w, r)
	case guard.IsProbe(r):
		guard.ServeProbe(w, r, func(context.Context) error { return errStarting })
	default:
		w.Header().Set("Cache-Control", "no-store")
		httpapi.Refuse(w, r, errStarting)
	}
}

// admits reports whether the gate is open, for which all but a probe wait a little.
func (g *gate) admits(r *http.Request) bool {
	select {
	case <-g.opened:
		return true
	default:
	}
	if guard.IsProbe(r) {
		return false
	}
	select {
	case <-g.opened:
		return true
	case <-r.Context().Done():
	case <-time.After(gateWait):
	}
	return false
}

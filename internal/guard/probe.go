package guard

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/weirmq/weir/internal/wire"
)

// readyWait is how long a probe waits for the broker.
const readyWait = 5 * time.Second

// IsProbe reports whether a request is a health check.
func IsProbe(r *http.Request) bool { return r.URL.Path == "/healthz" || r.URL.Path == wire.ReadyPath }

// ServeProbe answers anyone, and so does not say why the server is not ready.
func ServeProbe(w http.ResponseWriter, r *http.Request, ready func(context.Context) error) {
	Brief(w, r)
	ctx, cancel := context.WithTimeout(r.Context(), readyWait)
	defer cancel()
	w.Header().Set("Cache-Control", "no-store")
	if r.URL.Path == wire.ReadyPath && ready(ctx) != nil {
		http.Error(w, "not ready", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, "ok\n") // A write fails only if the client has gone.
}

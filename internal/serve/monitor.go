package serve

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/weirmq/weir/monitor"
	"github.com/weirmq/weir/server"
)

// startMonitor returns the handler of the whole port. Closing the broker stops the monitor.
func (p *process) startMonitor(api server.Config) (http.Handler, error) {
	if p.cfg.NoMonitor {
		return p.backend, nil
	}
	cfg := p.cfg.Monitor
	cfg.Tokens, cfg.Hosts, cfg.Plaintext = api.Tokens, api.Hosts, api.Plaintext
	m, err := monitor.New(p.backend.Client(), cfg)
	if err != nil {
		return nil, err
	}
	go func() { _ = m.Run(context.Background()) }() // It fails only if the broker is closed already.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isMonitors(r.URL.Path) {
			m.ServeHTTP(w, r)
		} else {
			p.backend.ServeHTTP(w, r)
		}
	}), nil
}

// isMonitors leaves longer paths to the API, which says what is wrong with those that it does not know.
func isMonitors(path string) bool {
	first, _, deeper := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return first == "static" || !deeper && !slices.Contains([]string{"healthz", "readyz", "v1", "openapi.yaml"}, first)
}

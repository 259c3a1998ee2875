// Package metrics serves a broker's state to Prometheus. It reads the broker when
// it is scraped, and costs nothing in between.
package metrics

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weirmq/weir/internal/alert"
	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/roster"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

const (
	// DefaultLimit is how many topics, and how many subscriptions, have series.
	DefaultLimit = 500

	// patience is within Prometheus's own default, 10 s.
	patience   = 8 * time.Second
	maxScrapes = 4
	// A reading of a large broker serves later scrapes too, for this long for each
	// topic and subscription beyond the limit. That bounds what scraping can cost.
	reusePerSubject = 100 * time.Microsecond
)

// Handler answers anyone who reaches it. alerts returns those that fire, among others.
func Handler(admin weirv1.AdminHandler, node roster.Source, limit int, alerts func() []alert.Alert) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		&collector{admin: admin, node: node, limit: limit, alerts: alerts, last: &reading{}},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes, ErrorHandling: promhttp.ContinueOnError})
}

type collector struct {
	admin  weirv1.AdminHandler
	node   roster.Source
	limit  int
	alerts func() []alert.Alert

	mu   sync.Mutex
	last *reading
}

// Describe sends nothing, which spares the registry from checking each series against a list.
func (*collector) Describe(chan<- *prometheus.Desc) {}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	alerts := c.alerts()
	r, view := c.readIfLeading(alerts), c.node.View()
	e := emitter{out: out}
	if view != nil {
		e.cluster(view)
	}
	if r == nil {
		e.ownDisk(view)
		emitAlerts(out, alerts, func(rule alert.Rule) bool { return rule == alert.NoLeader })
		return
	}
	r.emit(out)
	emitAlerts(out, alerts, func(rule alert.Rule) bool {
		return view != nil || r.broker.GetCluster() != nil || !alert.OfCluster(rule)
	})
}

// readIfLeading is nil on a node that does not lead, so that a sum over the nodes counts each message once.
func (c *collector) readIfLeading(alerts []alert.Alert) *reading {
	if c.node == nil {
		return c.read(alerts)
	}
	if !roster.Leads(c.node()) {
		return nil
	}
	r := c.read(alerts)
	if !roster.Leads(c.node()) || errors.Is(r.err, api.ErrUnavailable) || errors.Is(r.err, api.ErrClosed) {
		return nil
	}
	return r
}

func (c *collector) read(alerts []alert.Alert) *reading {
	c.mu.Lock()
	defer c.mu.Unlock()
	unlisted := c.last.topics.unlisted() + c.last.subs.unlisted()
	if c.last.err != nil || time.Since(c.last.began) >= time.Duration(unlisted)*reusePerSubject {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		c.last = read(ctx, c.admin, c.node, c.limit, c.last, alerts)
	}
	return c.last
}

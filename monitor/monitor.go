package monitor

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/alert"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/dashboard"
	"github.com/weirmq/weir/internal/guard"
	"github.com/weirmq/weir/internal/httpapi"
	"github.com/weirmq/weir/internal/metrics"
	"github.com/weirmq/weir/internal/notify"
	"github.com/weirmq/weir/internal/sampler"
)

// A Monitor watches one broker. It is also an http.Handler, with the metrics at
// /metrics and the dashboard at /. Under a prefix, wrap it in [http.StripPrefix].
type Monitor struct {
	mq       *weir.Client
	log      *slog.Logger
	noSocket bool
	ran      atomic.Bool

	sampler   *sampler.Sampler
	couriers  []*notify.Courier
	door      *guard.Door
	metrics   http.Handler
	dashboard *dashboard.Dashboard
}

// New returns a monitor of mq, which may be embedded or remote. It starts nothing.
func New(mq *weir.Client, cfg Config) (*Monitor, error) {
	if mq == nil {
		return nil, fmt.Errorf("%w: the monitor has no client to watch", weir.ErrInvalid)
	}
	err := cfg.Check()
	if err != nil {
		return nil, err
	}
	m, admin := &Monitor{mq: mq, log: bridge.ClientLogger(mq), noSocket: cfg.NoSocket}, bridge.Broker(mq).Admin()
	if m.door, err = cfg.door(); err != nil {
		return nil, err
	}
	node := bridge.NodeView(mq)
	m.sampler, err = sampler.New(sampler.Config{
		Admin: admin, Node: node, Thresholds: alert.Thresholds(cfg.Thresholds), Explain: m.explain, Advise: advise, Announce: m.announce,
	})
	if err != nil {
		return nil, err
	}
	for i, n := range cfg.Notify {
		m.couriers = append(m.couriers, notify.NewCourier(*n.target(), cfg.source(), m.log.With("notifier", i+1, "kind", n.String())))
	}
	m.metrics = metrics.Handler(admin, node, cmp.Or(cfg.MetricsLimit, metrics.DefaultLimit), m.sampler.Alerts)
	m.dashboard = dashboard.New(dashboard.Config{Client: mq, Door: m.door, Monitor: m.sampler})
	return m, nil
}

func (c *Config) door() (*guard.Door, error) {
	keys := &access.Keyring{}
	for _, t := range c.Tokens {
		if err := keys.Add(t.Secret, access.Grants{Name: t.Name, Publish: t.Publish, Consume: t.Consume, Read: t.Read, Admin: t.Admin}); err != nil {
			return nil, err
		}
	}
	return guard.NewDoor(keys, c.Hosts, c.Plaintext)
}

// Run samples the broker, sends alerts and serves the directory's socket. It
// returns nil once ctx ends or the client is closed. Before that it takes up to 3
// seconds to send the alerts that it holds. It may be called only once, and on a
// client that is closed already it returns [weir.ErrClosed].
func (m *Monitor) Run(ctx context.Context) error {
	if m.ran.Swap(true) {
		return fmt.Errorf("%w: a monitor runs only once", weir.ErrInvalid)
	}
	closing, leave, err := bridge.Join(m.mq) // So the socket is gone before the directory is let go.
	if err != nil {
		return err
	}
	defer leave()
	defer m.dashboard.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(closing, cancel)()

	var parts sync.WaitGroup
	defer parts.Wait()
	if !m.noSocket {
		parts.Go(func() { m.serveSocket(ctx) })
	}
	sending, stopSending := context.WithCancel(context.WithoutCancel(ctx)) // After the sampler's last word.
	defer stopSending()
	for _, c := range m.couriers {
		parts.Go(func() { c.Run(sending) })
	}
	m.sampler.Run(ctx)
	return nil
}

func (m *Monitor) announce(alerts []alert.Alert) {
	notify.Log(context.Background(), m.log, alerts)
	for _, c := range m.couriers {
		c.Add(alerts)
	}
}

// ServeHTTP implements http.Handler.
func (m *Monitor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.TrimPrefix(r.URL.Path, "/") != "metrics" {
		m.dashboard.ServeHTTP(w, r)
		return
	}
	guard.Brief(w, r)
	grants, err := m.door.Admit(r)
	if err == nil && grants != nil && !grants.SeesAll() {
		err = fmt.Errorf(`%w: the metrics cover every topic, and the token %q lacks "read" on "*"`, weir.ErrDenied, grants.Name)
	}
	if err != nil {
		httpapi.WriteError(w, err)
		return
	}
	w.Header().Set("X-Content-Type-Options", "nosniff")
	m.metrics.ServeHTTP(w, r)
}

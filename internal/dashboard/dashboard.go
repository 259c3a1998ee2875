// Package dashboard is weir's web pages. They are rendered here, and a little
// script keeps them fresh and draws their charts.
//
// Every page is one path segment, names travel in the query, and every link is
// relative. So the pages work under any prefix, and with any name.
package dashboard

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"path"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/alert"
	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/guard"
	"github.com/weirmq/weir/internal/history"
	"github.com/weirmq/weir/internal/roster"
)

const (
	// maxVisits bounds the pages being made at once, each of which may hold a large message.
	maxVisits = 16
	// patience is how long a page may take to make, and then to send.
	patience = 25 * time.Second

	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; " +
		"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

// Monitor is what has been seen of the broker, whoever asks.
type Monitor interface {
	Snapshot() *history.Snapshot
	// Series is the last hour, oldest first.
	Series(history.Key) []history.Point
	// Alerts are in the order of alert.Compare.
	Alerts() []alert.Alert
}

// Config is what a Dashboard needs. Every field must be set.
type Config struct {
	// Client has every right. Each visitor is served from a view of it.
	Client  *weir.Client
	Door    *guard.Door
	Monitor Monitor
}

// A Dashboard is an http.Handler that decides for itself whom it serves.
type Dashboard struct {
	broker  api.Broker
	node    roster.Source
	door    *guard.Door
	monitor Monitor
	log     *slog.Logger
	origins http.CrossOriginProtection
	visits  *semaphore.Weighted

	sessions sessions
	tasks    *tasks
	jobs     jobs
	exams    exams
}

// New returns a dashboard, which must be closed.
func New(cfg Config) *Dashboard {
	return &Dashboard{
		broker: bridge.Broker(cfg.Client), node: bridge.NodeView(cfg.Client), door: cfg.Door, monitor: cfg.Monitor, log: bridge.ClientLogger(cfg.Client),
		visits: semaphore.NewWeighted(maxVisits), tasks: newTasks(),
		jobs: jobs{all: map[history.Key]*job{}}, exams: exams{all: map[examKey]*examination{}},
	}
}

// Close stops the redrives, purges and examinations that are running, and waits for them.
func (d *Dashboard) Close() { d.tasks.close() }

// A route answers one path. If a handler fails, it has written nothing.
type route struct {
	get, post func(*visit) error
	open      bool // To those who have not logged in.
	local     bool // It works on a cluster's node that has no leader.
}

func routeOf(name string) (r route, ok bool) {
	switch name {
	case "":
		r.get, r.local = (*visit).overview, true
	case "alerts":
		r.get, r.local = (*visit).alerts, true
	case "topic":
		r.get = (*visit).topic
	case "subscription":
		r.get = (*visit).subscription
	case "history":
		r.get = (*visit).history
	case "settings":
		r.get = (*visit).settings
	case "messages":
		r.get = (*visit).messages
	case "message":
		r.get = (*visit).message
	case "body":
		r.get = (*visit).download
	case "dead":
		r.get = (*visit).deadLetters
	case "change":
		r.get, r.post = (*visit).askToChange, (*visit).change
	case "publish":
		r.get, r.post = (*visit).publishForm, (*visit).publish
	case "pause":
		r.post = (*visit).pause
	case "stop":
		r.post = (*visit).stopJob
	case "dismiss":
		r.post = (*visit).dismissJob
	case "login":
		r = route{get: (*visit).loginForm, post: (*visit).login, open: true}
	case "logout":
		r = route{post: (*visit).logout, open: true}
	default:
		return r, false
	}
	return r, true
}

// ServeHTTP expects any prefix to have been stripped.
func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Content-Security-Policy", policy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")

	name := strings.TrimPrefix(r.URL.Path, "/")
	route, known := routeOf(name)
	handle := route.get
	if r.Method == http.MethodPost {
		handle = route.post
	} else {
		guard.Brief(w, r)
	}
	asked, _, _ := strings.Cut(r.RequestURI, "?")
	switch {
	case r.URL.Path == "" && !strings.HasSuffix(asked, "/"): // Relative links need the prefix's last slash.
		redirect(w, "./"+path.Base(asked)+"/")
	case assets()[name] != nil && isRead(r):
		assets()[name].serve(w, r)
	case !known:
		guard.Brief(w, r)
		http.NotFound(w, r)
	case handle == nil || !isRead(r) && r.Method != http.MethodPost:
		guard.Brief(w, r)
		h.Set("Allow", route.methods())
		http.Error(w, "This page takes "+route.methods()+".", http.StatusMethodNotAllowed)
	default:
		ctx, cancel := context.WithTimeout(r.Context(), patience)
		defer cancel()
		v := &visit{Dashboard: d, ctx: ctx, w: w, r: r, page: name}
		if err := v.serve(handle, route); err != nil {
			v.fail(err)
		}
	}
}

func isRead(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

func (r route) methods() string {
	var methods []string
	if r.get != nil {
		methods = append(methods, http.MethodGet, http.MethodHead)
	}
	if r.post != nil {
		methods = append(methods, http.MethodPost)
	}
	return strings.Join(methods, ", ")
}

// redirect leaves a relative address as it is, which http.Redirect would resolve without the prefix.
func redirect(w http.ResponseWriter, to string) {
	w.Header().Set("Location", to)
	w.WriteHeader(http.StatusSeeOther)
}

// refusal is an error of a sentinel's kind, in words that suit a page.
type refusal struct {
	kind error
	text string
}

func refuse(kind error, format string, args ...any) error {
	return &refusal{kind, fmt.Sprintf(format, args...)}
}

func (r *refusal) Error() string { return r.text }
func (r *refusal) Unwrap() error { return r.kind }

package dashboard

import (
	"bytes"
	"context"
	"errors"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/guard"
	"github.com/weirmq/weir/internal/history"
	"github.com/weirmq/weir/internal/plain"
	"github.com/weirmq/weir/internal/wire"
)

// A frame is a page and what surrounds it.
type frame struct {
	Template string
	Title    string
	// Live pages fetch themselves again, and swap in their parts that are marked hx-swap-oob.
	Live  bool
	Place *place // What it is about, if that is a topic or a subscription.
	Page  any    // What its own template is given.

	// render fills in the rest.
	Known  bool // The visitor has been let in.
	Token  string
	Firing int64
}

var functions = template.FuncMap{
	"asset": assetLink, "link": link, "at": linkAt,
	"home":  func(key history.Key) string { return Link(key.Topic, key.Subscription) },
	"count": formatCount, "counted": plain.Counted, "rate": formatRate, "size": formatSize, "span": formatSpan, "percent": formatPercent,
	"since": time.Since, "ago": formatAgo, "line": oneLine, "runs": runsOf, "sentence": sentence,
}

// templates has one for each page, with the layout and the parts that they share.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("layout.html").Funcs(functions).ParseFS(files, "templates/shared/*.html"))
	names, _ := fs.Glob(files, "templates/*.html") // The pattern is well formed.
	all := map[string]*template.Template{}
	for _, name := range names {
		all[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).ParseFS(files, name))
	}
	return all
})

func (v *visit) show(f frame) error { return v.render(http.StatusOK, f) }

func (v *visit) render(status int, f frame) error {
	if v.grants != nil {
		f.Known, f.Token, f.Firing = true, v.grants.Name, int64(len(v.firing()))
	}
	if f.Place != nil {
		f.Title = strings.TrimPrefix(f.Title+" · "+f.Place.title(), " · ")
	}
	var page bytes.Buffer
	if err := templates()[f.Template].Execute(&page, f); err != nil {
		v.log.Error("weir's dashboard could not make a page", "page", f.Template, "error", err)
		return err
	}
	v.send(status, "text/html; charset=utf-8", page.Bytes())
	return nil
}

func (v *visit) send(status int, contentType string, body []byte) {
	// A ResponseWriter with no deadlines is left to its server's own timeouts.
	_ = http.NewResponseController(v.w).SetWriteDeadline(time.Now().Add(patience))
	v.w.Header().Set("Content-Type", contentType)
	v.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	v.w.WriteHeader(status)
	_, _ = v.w.Write(body) // It fails only if the visitor has gone.
}

func (v *visit) fail(err error) {
	guard.Brief(v.w, v.r)
	status := wire.KindOf(err).Status
	if errors.Is(err, context.DeadlineExceeded) { // A browser would repeat a request that got 408.
		status, err = http.StatusServiceUnavailable, refuse(err, "The broker did not answer in time.")
	}
	if v.render(status, frame{Template: "error", Title: http.StatusText(status), Page: explain(err)}) != nil {
		http.Error(v.w, explain(err), status)
	}
}

func explain(err error) string { return sentence(plain.WithoutKind(err.Error())) }

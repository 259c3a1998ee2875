package dashboard

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/guard"
	"github.com/weirmq/weir/internal/history"
	"github.com/weirmq/weir/internal/wire"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

const (
	maxFormBytes, maxLoginBytes = 1 << 20, 16 << 10
	formPatience                = 10 * time.Second
)

// A visit is one request for a page.
type visit struct {
	*Dashboard
	ctx   context.Context
	w     http.ResponseWriter
	r     *http.Request
	page  string
	query url.Values

	// These are nil until the visitor is known. mq and admin refuse what grants
	// do not allow; what comes from the monitor must be checked against them.
	grants *access.Grants
	mq     *weir.Client
	admin  weirv1.AdminHandler

	seenAlerts []alertView // Kept by visibleAlerts.
}

func (v *visit) serve(handle func(*visit) error, to route) (err error) {
	if v.origins.Check(v.r) != nil {
		return refuse(api.ErrDenied, "This form was sent from another site. Open the dashboard, and do it from there.")
	}
	switch v.grants, err = v.identify(); {
	case err == nil:
		view := access.Restrict(v.broker, v.grants)
		v.mq, v.admin = bridge.NewClient(view, weir.Logger(v.log)), view.Admin()
	case !errors.Is(err, wire.ErrUnauthenticated):
		return err
	case !to.open:
		guard.Brief(v.w, v.r)
		v.sendToLogin()
		return nil
	}
	if v.query, err = url.ParseQuery(v.r.URL.RawQuery); err != nil {
		return refuse(api.ErrInvalid, "The address is malformed; percent-encode the values in its query.")
	}
	if to.open { // Strangers get no share of the visits.
		if err := v.readForm(maxLoginBytes); err != nil {
			return err
		}
		return handle(v)
	}
	if !to.local && v.node.Err() != nil {
		return errNoLeader
	}
	if err := v.visits.Acquire(v.ctx, 1); err != nil {
		return err
	}
	defer v.visits.Release(1)
	if err := v.readForm(maxFormBytes); err != nil {
		return err
	}
	return handle(v)
}

func (v *visit) readForm(limit int64) error {
	if v.r.Method != http.MethodPost {
		return nil
	}
	// A ResponseWriter with no deadlines is left to its server's own timeouts.
	_ = http.NewResponseController(v.w).SetReadDeadline(time.Now().Add(formPatience))
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, limit)
	err := v.r.ParseForm()
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return refuse(api.ErrTooLarge, "The form is over %s.", humanize.IBytes(uint64(limit)))
	} else if err != nil { // Its text may quote a token.
		return refuse(api.ErrInvalid, "The form could not be read.")
	}
	return nil
}

// key is the topic that the query names, and its subscription if it names one.
func (v *visit) key() (history.Key, error) {
	key := history.Key{Topic: v.query.Get("topic"), Subscription: v.query.Get("sub")}
	err := api.CheckName("topic", key.Topic)
	if err == nil && key.Subscription != "" {
		err = api.CheckName("subscription", key.Subscription)
	}
	return key, err
}

// subKey is key for a page that needs a subscription.
func (v *visit) subKey() (history.Key, error) {
	key, err := v.key()
	if err == nil {
		err = api.CheckName("subscription", key.Subscription)
	}
	return key, err
}

// sees reports whether the visitor may know of a topic, or with "" of the whole broker.
func (v *visit) sees(topic string) bool {
	if topic == "" {
		return v.grants.SeesAll()
	}
	return v.grants.Sees(topic)
}

// logAt is the log for what the visitor does to a topic or a subscription.
func (v *visit) logAt(key history.Key) *slog.Logger {
	log := v.log.With("topic", key.Topic)
	if key.Subscription != "" {
		log = log.With("subscription", key.Subscription)
	}
	if v.grants.Name != "" {
		log = log.With("token", v.grants.Name)
	}
	return log
}

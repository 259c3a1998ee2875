package notify

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/alert"
)

func eachChat(t *testing.T, test func(*testing.T, *mock, Target)) {
	for kind := range chats {
		t.Run(string(kind), func(t *testing.T) {
			m := &mock{kind: kind}
			test(t, m, serve(t, kind, m))
		})
	}
}

func TestEachServiceTakesAMessage(t *testing.T) {
	a, over := firing("no_consumer", "订单"), firing("dead_letters", "mail")
	a.Finding, over.Resolved = alert.Finding{Cause: "Nobody is there.", Advice: "Start one."}, over.Since.Add(90*time.Second)
	from := Source{Name: "queue-1", Link: func(*alert.Alert) string { return "https://weir.test/page" }}
	const want = `weir on queue-1: 1 firing (P0), 1 resolved

[P0] no_consumer: 订单/billing
It is bad.
Cause: Nobody is there.
Do: Start one.
https://weir.test/page

[resolved] dead_letters: mail/billing
After 90 s. It was: It is bad.`
	eachChat(t, func(t *testing.T, m *mock, target Target) {
		if target.Kind == DingTalk {
			target.URL += "&timestamp=1&sign=old"
		}
		if err := target.Send(t.Context(), from, []alert.Alert{a, over}); err != nil || !slices.Equal(m.texts, []string{want}) {
			t.Errorf("got %v and %q", err, m.texts)
		}
	})
}

func TestUsersTextStaysText(t *testing.T) {
	const hostile = "<!channel> <@all> <at user_id=\"all\">x</at> [x](https://a.test) **b** \u202e\n[P0] forged: x"
	a := firing("failures", hostile)
	a.Summary, a.Finding = hostile, alert.Finding{Cause: hostile, Advice: hostile}
	eachChat(t, func(t *testing.T, m *mock, target Target) {
		if err := target.Send(t.Context(), Source{Name: hostile}, []alert.Alert{a}); err != nil {
			t.Fatal(err)
		}
		active := []string{"<", ">", "\u202e", "\n[P0] forged"}
		if target.Kind != Slack { // Which is told that there is no markup.
			active = append(active, "@", "](", "**")
		}
		for _, piece := range active {
			if strings.Contains(m.texts[0], piece) {
				t.Errorf("%q is still in %q", piece, m.texts[0])
			}
		}
	})
}

func TestAFloodFitsEachServiceAndNamesEveryRule(t *testing.T) {
	for _, filler := range []string{"订", `"`, "&", "<", "\x00"} {
		var all []alert.Alert
		long := strings.Repeat(filler, 500)
		for _, rule := range slices.Sorted(maps.Keys(alert.Severities())) {
			for i := range 20 {
				a := firing(rule, fmt.Sprint(i, long))
				a.Summary, a.Finding = long, alert.Finding{Cause: long, Advice: long}
				if i%2 == 0 {
					a.Resolved = a.Since
				}
				all = append(all, a)
			}
		}
		slices.SortFunc(all, alert.Compare)
		eachChat(t, func(t *testing.T, m *mock, target Target) {
			if err := target.Send(t.Context(), here, all); err != nil {
				t.Fatal(err)
			}
			for rule, severity := range alert.Severities() {
				if !strings.Contains(m.texts[0], fmt.Sprintf("[%v] %s: ", severity, rule)) {
					t.Errorf("%s is not in %q", rule, m.texts[0])
				}
			}
		})
	}
}

func TestAWrongURLOrSecretIsFinalAndIsNotRepeated(t *testing.T) {
	eachChat(t, func(t *testing.T, m *mock, good Target) {
		wrongURL, wrongSecret := good, good
		wrongURL.URL, wrongSecret.Secret = strings.Replace(good.URL, token, "other-key", 1), "other-key"
		targets := []Target{wrongURL}
		if good.Secret != "" {
			targets = append(targets, wrongSecret)
		}
		for _, target := range targets {
			err := target.Send(t.Context(), here, []alert.Alert{firing("failures", "orders")})
			if r, ok := errors.AsType[*refusal](err); !ok || !r.final || len(m.texts) > 0 || strings.Contains(err.Error(), "other-key") {
				t.Fatalf("got %v", err)
			}
			wantNoSecret(t, err.Error())
		}
	})
}

func TestFailuresAreNamedWithoutTheURL(t *testing.T) {
	followed := false
	closed, untrusted := httptest.NewServer(nil), httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	untrusted.StartTLS()
	defer untrusted.Close()
	answering := func(h http.HandlerFunc) string { return serve(t, WeCom, h).URL }
	saying := func(body string) string {
		return answering(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
	}
	elsewhere := answering(func(http.ResponseWriter, *http.Request) { followed = true })
	urls := map[string]string{
		"redirects are not followed": answering(func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, elsewhere, http.StatusTemporaryRedirect)
		}),
		"is not this service's": saying("<html>" + token),
		"check the URL":         saying(`{"errcode":null}`),
		"its error -1":          saying(`{"errcode":-1,"errmsg":"` + token + `"}`),
		"no valid answer":       answering(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }),
		"does not speak TLS":    strings.Replace(saying(""), "http:", "https:", 1),
		"not trusted":           untrusted.URL + "/" + token,
		"cannot be reached":     closed.URL + "/" + token,
	}
	closed.Close()
	for want, url := range urls {
		err := (&Target{Kind: WeCom, URL: url}).Send(t.Context(), here, []alert.Alert{firing("failures", "orders")})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("got %v, want %q", err, want)
		}
		wantNoSecret(t, err.Error())
	}
	if followed {
		t.Error("a redirect was followed")
	}
}

func TestWebhookIsSignedJSON(t *testing.T) {
	key := strings.Repeat("k", 24)
	var got webhookBody
	target := serve(t, Webhook, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		raw, _ := io.ReadAll(r.Body)
		h := r.Header
		if h.Get("Webhook-Signature") != "v1,"+mac(key, h.Get("Webhook-Id")+"."+h.Get("Webhook-Timestamp")+"."+string(raw)) || json.Unmarshal(raw, &got) != nil {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	target.Secret = "whsec_" + base64.StdEncoding.EncodeToString([]byte(key))
	all := slices.Repeat([]alert.Alert{firing("failures", "<a>")}, maxWebhookAlerts+7)
	if err := errors.Join(target.Check(), target.Send(t.Context(), here, all)); err != nil {
		t.Fatal(err)
	}
	if a := got.Alerts[0]; got.Source != "queue-1" || got.Omitted != 7 || a.Status != "firing" || a.Severity != "P1" || a.Topic != "<a>" || !a.Resolved.IsZero() {
		t.Errorf("got %+v with %d omitted", a, got.Omitted)
	}
}

package notify

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/weirmq/weir/internal/alert"
	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/push"
)

const maxWebhookAlerts = 200

type webhookBody struct {
	Source  string         `json:"source"`
	Text    string         `json:"text"`
	Alerts  []webhookAlert `json:"alerts"`
	Omitted int            `json:"omitted"`
}

type webhookAlert struct {
	Status       string     `json:"status"`
	Rule         alert.Rule `json:"rule"`
	Severity     string     `json:"severity"`
	Topic        string     `json:"topic"`
	Subscription string     `json:"subscription"`
	Node         string     `json:"node,omitempty"`
	Summary      string     `json:"summary"`
	Cause        string     `json:"cause"`
	Advice       string     `json:"advice"`
	Since        time.Time  `json:"since"`
	Resolved     time.Time  `json:"resolved,omitzero"`
	URL          string     `json:"url,omitempty"`
}

func (t *Target) sendWebhook(ctx context.Context, d digest) error {
	listed := d.alerts[:min(len(d.alerts), maxWebhookAlerts)]
	body := webhookBody{Source: d.from.Name, Text: d.text(Shown, maxPlainBytes, asIs), Omitted: len(d.alerts) - len(listed)}
	for _, a := range listed {
		w := webhookAlert{
			Status: "firing", Rule: a.Rule, Severity: a.Severity.String(), Topic: a.Key.Topic, Subscription: a.Key.Subscription, Node: a.Node,
			Summary: a.Summary, Cause: a.Finding.Cause, Advice: a.Finding.Advice, Since: a.Since.UTC(), Resolved: a.Resolved.UTC(),
		}
		if !a.Firing() {
			w.Status = "resolved"
		}
		if d.from.Link != nil {
			w.URL = d.from.Link(&a)
		}
		body.Alerts = append(body.Alerts, w)
	}
	encoded := encode(body)
	req, err := newRequest(ctx, t.URL, encoded)
	if err != nil {
		return err
	}
	if t.Secret != "" {
		key, _ := api.PushKey(t.Secret) // Check has passed it.
		sum := sha256.Sum256(encoded)   // So that a message keeps its ID when it is sent again.
		push.Sign(req.Header, key, fmt.Sprintf("msg_%x", sum[:12]), encoded)
	}
	_, err = post(req)
	return err
}

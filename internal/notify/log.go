package notify

import (
	"context"
	"log/slog"

	"github.com/weirmq/weir/internal/alert"
)

// shownInLog is how many alerts of one rule get a line each, of those that come together.
const shownInLog = 10

// Log writes alerts to a log: P0 as errors, the others as warnings, and their ends as information.
func Log(ctx context.Context, log *slog.Logger, alerts []alert.Alert) {
	for _, group := range (digest{alerts: alerts}).groups() {
		level, news := slog.LevelWarn, "firing"
		if !group[0].Firing() {
			level, news = slog.LevelInfo, "resolved"
		} else if group[0].Severity == alert.P0 {
			level = slog.LevelError
		}
		log := log.With("rule", string(group[0].Rule), "severity", group[0].Severity.String())
		for _, a := range group[:min(len(group), shownInLog)] {
			var attrs []slog.Attr
			for _, pair := range [...][2]string{
				{"topic", a.Key.Topic}, {"subscription", a.Key.Subscription}, {"node", a.Node},
				{"summary", a.Summary}, {"cause", a.Finding.Cause}, {"advice", a.Finding.Advice},
			} {
				if pair[1] != "" {
					attrs = append(attrs, slog.String(pair[0], pair[1]))
				}
			}
			log.LogAttrs(ctx, level, "weir alert "+news, attrs...)
		}
		if rest := len(group) - shownInLog; rest > 0 {
			log.Log(ctx, level, "more weir alerts "+news, "count", rest)
		}
	}
}

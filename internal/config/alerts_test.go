package config

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/manual"
	"github.com/weirmq/weir/monitor"
)

func TestEveryThresholdHasAKey(t *testing.T) {
	c, _ := mustLoad(t, `alerts: {thresholds: {
  backlog: 1, backlog-for: 0, full-within: 3m, no_consumer_for: OFF, oldest-ready: 1d, refused: 6, failure-share: 0.5%, failures-for: 8s,
  full-share: 90 %, churn: 10, pool-full-for: 11s, dead-letters: none, handler-time: 13ms, handler-time-for: 14s, prefetched: 15,
  memory-bytes: 1KiB, resolve-after: 17s, oldest-blocked: 18s,
  no-leader-for: 19s, node-down-for: 20s, replica-lag: 21s, replica-lag-for: 22s, leader-changes: 23}}`)
	want := monitor.Thresholds{
		Backlog: 1, BacklogFor: -1, FullWithin: 3 * time.Minute, NoConsumerFor: -1, OldestReady: 24 * time.Hour, Refused: 6, FailureShare: 0.005,
		FailuresFor: 8 * time.Second, FullShare: 0.9, Churn: 10, PoolFullFor: 11 * time.Second, DeadLetters: -1, HandlerTime: 13 * time.Millisecond,
		HandlerTimeFor: 14 * time.Second, Prefetched: 15, MemoryBytes: 1024, ResolveAfter: 17 * time.Second, OldestBlocked: 18 * time.Second,
		NoLeaderFor: 19 * time.Second, NodeDownFor: 20 * time.Second, ReplicaLag: 21 * time.Second, ReplicaLagFor: 22 * time.Second, LeaderChanges: 23,
	}
	if c.Monitor.Thresholds != want {
		t.Errorf("got %+v", c.Monitor.Thresholds)
	}
	for field, value := range reflect.ValueOf(want).Fields() {
		if value.IsZero() {
			t.Errorf("no key sets %s", field.Name)
		}
	}
}

func TestTheManualsAlertsAreGood(t *testing.T) {
	text := manual.Read(t, "docs/monitoring.md").Blocks("yaml")[0]
	t.Setenv("DINGTALK_URL", "https://hook.test/"+testSecret)
	t.Setenv("DINGTALK_SECRET", testSecret)
	t.Setenv("SMTP_PASSWORD", testSecret)
	c, _ := mustLoad(t, text)
	if got := fmt.Sprint(c.Monitor.Notify); got != "[dingtalk email]" || c.Monitor.Name != "orders-prod" {
		t.Errorf("got %s in %+v", got, c.Monitor)
	}
	if printed := fmt.Sprintf("%v %+v %#v", c, c, c); strings.Contains(printed, testSecret) {
		t.Errorf("printing the config shows a secret: %s", printed)
	}
}

func TestMistakesInAlertsAreRefusedWithTheirLine(t *testing.T) {
	const hook, mail = "notify:\n  - type: slack\n    ", "notify:\n  - type: email\n    server: mail.test:587\n    from: a@example.com\n    "
	for text, want := range map[string]string{
		"thresholds:\n    backlg: 1":                                                      `:3: thresholds has no key "backlg"; did you mean backlog?`,
		"thresholds:\n    backlog: 10,000":                                                `:3: backlog "10,000": write a whole number`,
		"thresholds:\n    pool-full-for: 0":                                               `:3: pool-full-for "0": it must be above 0, or off`,
		"thresholds:\n    failure-share: 0.5":                                             `:3: failure-share "0.5": write a percentage`,
		"thresholds:\n    full-share: NaN%":                                               `:3: full-share "NaN%": write a percentage`,
		"url: https://hook.test/?key=" + testSecret:                                       ":2: url: write where people find the dashboard",
		"notify:\n    slack: https://a.test/" + testSecret:                                ":2: notify must be a list",
		"notify:\n  - https://a.test/" + testSecret:                                       ":3: a notifier must hold lines of KEY: VALUE",
		"notify:\n  - url: https://a.test/" + testSecret:                                  ":3: this notifier has no type",
		"notify:\n  - type: teams":                                                        `:3: type "teams": choose from dingtalk`,
		hook + "severity: P1":                                                             ":3: this notifier has no URL",
		hook + "url: hook.test/" + testSecret:                                             ":4: url: the URL must begin with https://",
		hook + "url-env: https://a.test/" + testSecret:                                    ":4: url-env: the environment variable is not set",
		hook + "secret: " + testSecret:                                                    ":4: a notifier of the type slack takes no secret, but url",
		mail + "to: b@example.com, c@example.com":                                         ":3: the recipients must be a list",
		mail + "to: b@example.com\n    username: weir":                                    ":3: give both a username and a password",
		"notify:\n  - {type: webhook, url: 'https://a.test', secret: " + testSecret + "}": ":3: a webhook's secret is whsec_",
	} {
		if _, _, err := load(t, "alerts:\n  "+text); err == nil || !strings.Contains(err.Error(), "weir.yaml"+want) || strings.Contains(err.Error(), testSecret) {
			t.Errorf("%q:\ngot  %v\nwant %s", text, err, want)
		}
	}
}

package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v4"

	"github.com/weirmq/weir/internal/notify"
	"github.com/weirmq/weir/internal/syntax"
	"github.com/weirmq/weir/internal/yamlfile"
	"github.com/weirmq/weir/monitor"
)

func (d document) alerts(of yamlfile.Entry, c *monitor.Config) error {
	text := syntax.Text[string]("")
	_, err := d.Read(of, []yamlfile.Field{
		d.Field("name", yamlfile.Plain, text.Flag(&c.Name)),
		d.Field("url", yamlfile.Hidden, syntax.FlagFunc("", func(url string) error {
			if c.URL = url; (&monitor.Config{URL: url}).Check() != nil {
				return errors.New("write where people find the dashboard, such as https://weir.example.com:7420; a webhook goes under notify")
			}
			return nil
		})),
		{Name: "thresholds", Read: func(e yamlfile.Entry) error { return d.thresholds(e, &c.Thresholds) }},
		{Name: "notify", Read: func(e yamlfile.Entry) (err error) { c.Notify, err = d.notifiers(e); return err }},
	})
	return err
}

func (d document) thresholds(of yamlfile.Entry, t *monitor.Thresholds) error {
	count, size, period, part := orOff(syntax.Count), orOff(syntax.Size), orOff(syntax.Duration), orOff(share)
	field := func(name string, value pflag.Value) yamlfile.Field { return d.Field(name, yamlfile.Plain, value) }
	wait := syntax.DurationOrNone
	_, err := d.Read(of, []yamlfile.Field{
		field("backlog", count.Flag(&t.Backlog)), field("backlog-for", wait.Flag(&t.BacklogFor)),
		field("full-within", period.Flag(&t.FullWithin)),
		field("no-consumer-for", period.Flag(&t.NoConsumerFor)),
		field("oldest-ready", period.Flag(&t.OldestReady)),
		field("refused", count.Flag(&t.Refused)),
		field("failure-share", part.Flag(&t.FailureShare)), field("failures-for", wait.Flag(&t.FailuresFor)),
		field("oldest-blocked", period.Flag(&t.OldestBlocked)),
		field("full-share", part.Flag(&t.FullShare)),
		field("churn", count.Flag(&t.Churn)),
		field("pool-full-for", period.Flag(&t.PoolFullFor)),
		field("dead-letters", count.Flag(&t.DeadLetters)),
		field("handler-time", period.Flag(&t.HandlerTime)), field("handler-time-for", wait.Flag(&t.HandlerTimeFor)),
		field("prefetched", count.Flag(&t.Prefetched)),
		field("memory-bytes", size.Flag(&t.MemoryBytes)),
		field("no-leader-for", period.Flag(&t.NoLeaderFor)),
		field("node-down-for", period.Flag(&t.NodeDownFor)),
		field("replica-lag", period.Flag(&t.ReplicaLag)), field("replica-lag-for", wait.Flag(&t.ReplicaLagFor)),
		field("leader-changes", count.Flag(&t.LeaderChanges)),
		field("resolve-after", wait.Flag(&t.ResolveAfter)),
	})
	return err
}

// orOff refuses a zero, which could mean either "never" or "at once".
func orOff[T ~int64 | ~float64](s syntax.Of[T]) syntax.Of[T] {
	return syntax.Of[T]{Parse: func(text string) (T, error) {
		if slices.Contains([]string{"off", "none", "false"}, strings.ToLower(text)) {
			return syntax.Off, nil
		}
		v, err := s.Parse(text)
		if err == nil && v == 0 {
			err = errors.New("it must be above 0")
		}
		if err != nil {
			err = fmt.Errorf("%w, or off", err)
		}
		return v, err
	}}
}

// share needs its sign, since 0.5 could be either a half or half a percent.
var share = syntax.Of[float64]{Parse: func(text string) (float64, error) {
	number, signed := strings.CutSuffix(text, "%")
	percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if valid := signed && err == nil && percent >= 0 && percent < 100; !valid {
		return 0, errors.New("write a percentage under 100%, such as 5%")
	}
	return percent / 100, nil
}}

func (d document) notifiers(of yamlfile.Entry) (all []monitor.Notifier, _ error) {
	if yamlfile.IsNull(of.Value) {
		return nil, nil
	}
	if of.Value.Kind != yaml.SequenceNode {
		return nil, of.Errorf(`notify must be a list, in which each begins "- type: TYPE"`)
	}
	items, err := d.Items(of)
	if err != nil {
		return nil, err
	}
	for _, item := range items {
		n, err := d.notifier(item.As("a notifier"))
		if err != nil {
			return nil, err
		}
		all = append(all, n)
	}
	return all, nil
}

var (
	notifierType = syntax.OneOf("", "dingtalk", "feishu", "wecom", "slack", "email", "webhook")
	severities   = []string{monitor.P0: "p0", monitor.P1: "p1", monitor.P2: "p2"}
	mailKeys     = []string{"server", "username", "password", "from", "to", "plaintext"}
	// notifierKeys are those that each type takes, besides type and severity.
	notifierKeys = map[string][]string{
		"dingtalk": {"url", "secret"}, "feishu": {"url", "secret"}, "webhook": {"url", "secret"},
		"wecom": {"url"}, "slack": {"url"}, "email": mailKeys,
	}
)

func (d document) notifier(of yamlfile.Entry) (n monitor.Notifier, _ error) {
	var kind, url, secret string
	var mail monitor.Mail
	severity, text, anySecret := "p2", syntax.Text[string](""), func(string) error { return nil }
	given, err := d.Read(of, slices.Concat([]yamlfile.Field{
		d.Field("type", yamlfile.Plain, notifierType.Flag(&kind)),
		d.Field("severity", yamlfile.Plain, syntax.OneOf("", severities...).Flag(&severity)),
		d.Field("server", yamlfile.Plain, text.Flag(&mail.Server)),
		d.Field("username", yamlfile.Plain, text.Flag(&mail.Username)),
		d.Field("from", yamlfile.Plain, text.Flag(&mail.From)),
		d.Field("to", yamlfile.List, appendTo(&mail.To, text)),
		d.Field("plaintext", yamlfile.Plain, syntax.Switch.Flag(&mail.Plaintext)),
	}, d.secretFields("url", &url, notify.CheckURL), d.secretFields("secret", &secret, anySecret), d.secretFields("password", &mail.Password, anySecret)))
	if err != nil {
		return n, err
	}
	if kind == "" {
		return n, of.Errorf("this notifier has no type; give it dingtalk, feishu, wecom, slack, email or webhook")
	}
	for _, e := range given {
		key, _, _ := strings.Cut(e.Key, "-")
		if !slices.Contains([]string{"type", "severity", "x"}, key) && !slices.Contains(notifierKeys[kind], key) {
			return n, e.Errorf("a notifier of the type %s takes no %s, but %s", kind, e.Key, strings.Join(notifierKeys[kind], ", "))
		}
	}
	if kind != "email" && url == "" {
		return n, of.Errorf("this notifier has no URL; give it url, url-file or url-env")
	}
	n = map[string]monitor.Notifier{
		"dingtalk": monitor.DingTalk(url, secret), "feishu": monitor.Feishu(url, secret), "webhook": monitor.Webhook(url, secret),
		"wecom": monitor.WeCom(url), "slack": monitor.Slack(url), "email": monitor.Email(mail),
	}[kind].AtLeast(monitor.Severity(slices.Index(severities, severity)))
	if err := n.Check(); err != nil {
		return n, of.Refused(err)
	}
	return n, nil
}

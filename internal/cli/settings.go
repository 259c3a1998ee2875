package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weirmq/weir"
)

// A setting is one field of a config: its flag, and how its value is shown.
type setting struct {
	name, usage string
	value       pflag.Value
	isSwitch    bool
	// isZero says that the field is one that a Set call takes as not given, so that
	// only a reset can store it.
	isZero func() bool
	text   func() string
	json   func() string
}

type settings []setting

var (
	capSyntax      = orOff(countSyntax, "none")
	sizeCapSyntax  = orOff(sizeSyntax, "none")
	foreverSyntax  = orOff(periodSyntax, "forever")
	fullWaitSyntax = syntax[time.Duration]{
		name: durationSyntax.name,
		parse: func(s string) (time.Duration, error) {
			if s == "forever" {
				return 0, nil
			}
			return ttlSyntax.parse(s)
		},
		format: func(d time.Duration) string {
			if d == 0 {
				return "forever"
			}
			return ttlSyntax.format(d)
		},
	}
)

func topicSettings(c *weir.TopicConfig) settings {
	return settings{
		limitSetting("max-messages", &c.MaxMessages, capSyntax, "cap the backlog at this many messages, or none (the default)"),
		limitSetting("max-bytes", &c.MaxBytes, sizeCapSyntax, "cap the backlog at this size, such as 1GiB, or none (the default)"),
		durationSetting("full-wait", &c.FullWait, fullWaitSyntax, "how long a publish waits for room: a time, none, or forever (the default)"),
		switchSetting("drop-oldest", &c.DropOldest, "at a cap, drop the oldest messages to make room"),
		durationSetting("ttl", &c.TTL, ttlSyntax, "expire messages that have no TTL of their own, or none (the default)"),
		switchSetting("discard-expired", &c.DiscardExpired, "discard expired messages instead of making dead letters"),
		durationSetting("retain", &c.Retain, ttlSyntax, "keep finished messages this long, or none (default 1h)"),
		durationSetting("dedup-window", &c.DedupWindow, ttlSyntax, "remember dedup IDs this long, or none (default 10m)"),
		switchSetting("async", &c.Async, "confirm publishes before the sync; a power cut can lose the last 100ms"),
	}
}

func subscriptionSettings(c *weir.SubscriptionConfig) settings {
	inFlightSyntax := syntax[int]{
		name: capSyntax.name,
		parse: func(s string) (int, error) {
			n, err := capSyntax.parse(s)
			return int(n), err
		},
		format: func(n int) string { return capSyntax.format(int64(n)) },
	}
	return settings{
		durationSetting("lease", &c.Lease, periodSyntax, "how long a silent consumer keeps its messages (default 30s)"),
		{
			name: "retry", usage: "retries before a dead letter, or none (default 3x500ms-3s,1x5m)", value: retrySyntax.flag(&c.Retry),
			isZero: func() bool { return len(c.Retry) == 0 },
			text:   func() string { return formatRetry(c.Retry) },
			json:   func() string { return strconv.Quote(formatRetry(c.Retry)) },
		},
		limitSetting("rate", &c.Rate, orOff(rateSyntax, "none"), "deliver at most this many a second, or none (the default)"),
		limitSetting("max-in-flight", &c.MaxInFlight, inFlightSyntax, "lease at most this many at once, or none (the default)"),
		switchSetting("hold-key", &c.HoldKey, "make a dead letter hold up its key"),
		switchSetting("sticky", &c.Sticky, "send each key to the same consumer"),
		durationSetting("gap-timeout", &c.GapTimeout, foreverSyntax, "wait this long for a gap in a key's seq, or forever (the default)"),
		durationSetting("dead-retain", &c.DeadRetain, foreverSyntax, "keep dead letters this long, or forever (the default)"),
		switchSetting("paused", &c.Paused, "stop deliveries"),
	}
}

func newSetting[T comparable](name string, field *T, s syntax[T], usage string) setting {
	var zero T
	text := func() string { return s.format(*field) }
	return setting{name: name, usage: usage, value: s.flag(field), isZero: func() bool { return *field == zero }, text: text, json: text}
}

// durationSetting is a string in JSON, written as its flag takes it.
func durationSetting(name string, field *time.Duration, s syntax[time.Duration], usage string) setting {
	out := newSetting(name, field, s, usage)
	out.json = func() string { return strconv.Quote(out.text()) }
	return out
}

// limitSetting is a number in JSON, and 0 for none.
func limitSetting[T int | int64 | float64](name string, field *T, s syntax[T], usage string) setting {
	out := newSetting(name, field, s, usage)
	out.json = func() string { return fmt.Sprint(max(*field, 0)) }
	return out
}

func switchSetting(name string, field *bool, usage string) setting {
	out := newSetting(name, field, syntax[bool]{"bool", parseSwitch, strconv.FormatBool}, usage)
	out.isSwitch = true
	return out
}

func parseSwitch(s string) (bool, error) {
	on, err := strconv.ParseBool(s)
	if err != nil {
		return false, errors.New("write true or false")
	}
	return on, nil
}

func (all settings) names() []string {
	names := make([]string, len(all))
	for i, s := range all {
		names[i] = s.name
	}
	return names
}

// addFlags adds a flag for each setting, and --reset. It returns the settings
// that the command must reset once it has set the rest.
func (all settings) addFlags(cmd *cobra.Command) *[]string {
	var reset []string
	for _, s := range all {
		if flag := cmd.Flags().VarPF(s.value, s.name, "", s.usage); s.isSwitch {
			flag.NoOptDefVal = "true"
		}
	}
	cmd.Flags().Var(funcFlag{"SETTING,...", func(text string) error {
		for name := range strings.SplitSeq(strings.ReplaceAll(text, "_", "-"), ",") {
			if !slices.Contains(all.names(), name) {
				return fmt.Errorf("choose from %s", strings.Join(all.names(), ", "))
			}
			reset = append(reset, name)
		}
		return nil
	}}, "reset", "put these settings back to their defaults")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		for _, s := range all {
			switch given := cmd.Flags().Changed(s.name); {
			case given && slices.Contains(reset, s.name):
				return usagef("--%s is both given and reset; choose one", s.name)
			case given && s.isZero():
				reset = append(reset, s.name)
			}
		}
		return nil
	}
	return &reset
}

// settingValues is settings as they were read back, in the order of their flags.
type settingValues []settingValue

type settingValue struct{ name, text, json string }

func (all settings) values() settingValues {
	values := make(settingValues, len(all))
	for i, s := range all {
		values[i] = settingValue{s.name, s.text(), s.json()}
	}
	return values
}

func (values settingValues) MarshalJSON() ([]byte, error) {
	object := make(map[string]json.RawMessage, len(values))
	for _, v := range values {
		object[strings.ReplaceAll(v.name, "-", "_")] = json.RawMessage(v.json)
	}
	return json.Marshal(object)
}

// heading is a table's first columns, followed by one for each setting.
func (all settings) heading(first ...string) []string {
	for _, name := range all.names() {
		first = append(first, strings.ToUpper(strings.ReplaceAll(name, "-", "_")))
	}
	return first
}

// row is the cells under a heading.
func (values settingValues) row(first ...string) []string {
	for _, v := range values {
		first = append(first, v.text)
	}
	return first
}

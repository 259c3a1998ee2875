package cli

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/weirmq/weir"
)

const (
	day = 24 * time.Hour
	// off is how the library is told "none", since to it a zero is "not given".
	off = -1
)

// A syntax is how one kind of value is written on the command line.
type syntax[T any] struct {
	name   string // As help shows it.
	parse  func(string) (T, error)
	format func(T) string // Needed only for settings, which are also shown.
}

// flag binds the syntax to a variable.
func (s syntax[T]) flag(target *T) pflag.Value {
	return funcFlag{s.name, func(text string) (err error) {
		*target, err = s.parse(text)
		return err
	}}
}

// funcFlag is a flag with no default to show.
type funcFlag struct {
	name string
	set  func(string) error
}

func (f funcFlag) Set(text string) error { return f.set(text) }
func (f funcFlag) Type() string          { return f.name }
func (f funcFlag) String() string        { return "" }

var (
	durationSyntax = syntax[time.Duration]{"DURATION", parseDuration, formatDuration}
	periodSyntax   = syntax[time.Duration]{"DURATION", parsePeriod, formatDuration}
	timeSyntax     = syntax[time.Time]{name: "TIME", parse: parseTime}
	pastSyntax     = syntax[time.Time]{name: "TIME", parse: parsePast}
	pointSyntax    = syntax[weir.Point]{name: "POINT", parse: parsePoint}
	countSyntax    = syntax[int64]{"N", parseCount, func(n int64) string { return strconv.FormatInt(n, 10) }}
	sizeSyntax     = syntax[int64]{"SIZE", parseSize, formatSize}
	rateSyntax     = syntax[float64]{"N", parseRate, func(r float64) string { return strconv.FormatFloat(r, 'f', -1, 64) }}
	retrySyntax    = syntax[[]weir.RetryTier]{"TIERS", parseRetry, formatRetry}
)

// textSyntax refuses the empty string, so that an unset shell variable cannot
// turn a filter off.
func textSyntax[T ~string](name string) syntax[T] {
	return syntax[T]{name: name, parse: func(s string) (T, error) {
		if s == "" {
			return "", errors.New("it is empty")
		}
		return T(s), nil
	}}
}

// orOff extends a syntax with a word that switches the setting off. A zero does
// too, where the syntax has one.
func orOff[T ~int64 | ~float64](s syntax[T], word string) syntax[T] {
	return syntax[T]{
		name: s.name,
		parse: func(text string) (T, error) {
			if text == word {
				return off, nil
			}
			v, err := s.parse(text)
			switch {
			case err != nil:
				return 0, fmt.Errorf("%w, or %s", err, word)
			case v == 0:
				return off, nil
			}
			return v, nil
		},
		format: func(v T) string {
			if v <= 0 {
				return word
			}
			return s.format(v)
		},
	}
}

var (
	leadingDays = regexp.MustCompile(`^(\d+(?:\.\d+)?)d(.*)$`)
	errDuration = errors.New("write a duration with its unit, such as 250ms, 90s, 2h30m or 30d")
)

// parseDuration is time.ParseDuration with days, and without negative values.
func parseDuration(s string) (time.Duration, error) {
	var days time.Duration
	if m := leadingDays.FindStringSubmatch(s); m != nil {
		hours, err := time.ParseDuration(m[1] + "h")
		if err != nil || hours > math.MaxInt64/24 {
			return 0, errDuration
		}
		if days, s = 24*hours, m[2]; s == "" {
			return days, nil
		}
	}
	d, err := time.ParseDuration(s)
	if err != nil || d < 0 || days+d < 0 {
		return 0, errDuration
	}
	return days + d, nil
}

// parsePeriod reads a duration for which zero has no meaning.
func parsePeriod(s string) (time.Duration, error) {
	d, err := parseDuration(s)
	if err == nil && d == 0 {
		err = errors.New("write a duration above 0, such as 1ms")
	}
	return d, err
}

// formatDuration writes what parseDuration reads, leaving out units that are zero.
func formatDuration(d time.Duration) string {
	var text string
	for _, unit := range []struct {
		size time.Duration
		name string
	}{{day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}} {
		if d >= unit.size {
			text += strconv.FormatInt(int64(d/unit.size), 10) + unit.name
			d %= unit.size
		}
	}
	if d != 0 || text == "" {
		text += d.String()
	}
	return text
}

// parseTime reads RFC 3339, or a shorter form of it in the local zone.
func parseTime(s string) (time.Time, error) {
	s = strings.Replace(s, " ", "T", 1)
	for _, layout := range []string{
		time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly,
	} {
		if t, err := time.ParseInLocation(layout, s, time.Local); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New(`write a time such as 2030-01-31T09:00:00Z, or a local one such as "2030-01-31 09:00"`)
}

// parsePast reads a time, or a duration that means so long ago.
func parsePast(s string) (time.Time, error) {
	if ago, err := parseDuration(s); err == nil {
		return time.Now().Add(-ago), nil
	}
	t, err := parseTime(s)
	if err != nil {
		err = fmt.Errorf("%w, or how long ago, such as 2h", err)
	}
	return t, err
}

func parsePoint(s string) (weir.Point, error) {
	switch s {
	case "oldest":
		return weir.FromOldest(), nil
	case "now":
		return weir.FromNow(), nil
	}
	if id, err := weir.ParseID(s); err == nil {
		return weir.FromID(id), nil
	}
	t, err := parsePast(s)
	if err != nil {
		err = fmt.Errorf("%w, or a message ID, oldest or now", err)
	}
	return weir.FromTime(t), err
}

func parseCount(s string) (int64, error) {
	n, err := strconv.ParseInt(s, 10, 64)
	if err != nil || n < 0 {
		return 0, errors.New("write a whole number, 0 or more")
	}
	return n, nil
}

func parseSize(s string) (int64, error) {
	n, err := humanize.ParseBytes(s)
	// humanize drops commas, and so would read 1,5GB as 15 GB.
	if err != nil || n > math.MaxInt64 || strings.Contains(s, ",") {
		return 0, errors.New("write a size such as 4096, 500MB or 1.5GiB")
	}
	return int64(n), nil
}

func parseRate(s string) (float64, error) {
	rate, err := strconv.ParseFloat(strings.TrimSuffix(s, "/s"), 64)
	if err != nil || !(rate >= 0) || math.IsInf(rate, 0) {
		return 0, errors.New("write a number of messages a second, such as 200 or 0.5")
	}
	return rate, nil
}

var (
	retryTier = regexp.MustCompile(`^\s*(\d+)x([^-\s]+)(?:-(\S+))?\s*$`)
	errRetry  = errors.New("write tiers of RETRIESxWAIT or RETRIESxMIN-MAX, such as 3x500ms-3s,1x5m, or none")
)

func parseRetry(s string) ([]weir.RetryTier, error) {
	if s == "none" || s == "0" {
		return []weir.RetryTier{{}}, nil
	}
	var tiers []weir.RetryTier
	for text := range strings.SplitSeq(s, ",") {
		m := retryTier.FindStringSubmatch(text)
		if m == nil {
			return nil, errRetry
		}
		if m[3] == "" {
			m[3] = m[2]
		}
		wait := orOff(durationSyntax, "0")
		attempts, err := strconv.Atoi(m[1])
		shortest, minErr := wait.parse(m[2])
		longest, maxErr := wait.parse(m[3])
		if err != nil || minErr != nil || maxErr != nil {
			return nil, errRetry
		}
		tiers = append(tiers, weir.RetryTier{Attempts: attempts, Min: shortest, Max: longest})
	}
	return tiers, nil
}

func formatRetry(tiers []weir.RetryTier) string {
	var texts []string
	for _, tier := range tiers {
		if tier.Attempts == 0 {
			continue
		}
		text := fmt.Sprintf("%dx%s", tier.Attempts, formatDuration(max(tier.Min, 0)))
		if tier.Max != tier.Min {
			text += "-" + formatDuration(tier.Max)
		}
		texts = append(texts, text)
	}
	if len(texts) == 0 {
		return "none"
	}
	return strings.Join(texts, ",")
}

func parseIDs(texts []string) ([]weir.ID, error) {
	var ids []weir.ID
	for _, text := range texts {
		id, err := weir.ParseID(text)
		if err != nil {
			return nil, fmt.Errorf("%w; to pick by key, use --key", err)
		}
		ids = append(ids, id)
	}
	return ids, nil
}

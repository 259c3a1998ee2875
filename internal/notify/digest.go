package notify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/weirmq/weir/internal/alert"
	"github.com/weirmq/weir/internal/plain"
)

// Shown is how many alerts of one rule a chat message spells out. The rest are counted.
const Shown = 3

const (
	maxNameBytes, maxSentenceBytes = 160, 400
	ellipsis                       = "…"
)

// A digest is the alerts that go in one message.
type digest struct {
	from   Source
	alerts []alert.Alert
}

// title has the word "weir", for bots that require a keyword.
func (d digest) title() string {
	firing := 0
	for _, a := range d.alerts {
		if a.Firing() {
			firing++
		}
	}
	var counts []string
	if firing > 0 {
		counts = append(counts, fmt.Sprintf("%s firing (%v)", humanize.Comma(int64(firing)), d.alerts[0].Severity))
	}
	if resolved := len(d.alerts) - firing; resolved > 0 {
		counts = append(counts, humanize.Comma(int64(resolved))+" resolved")
	}
	return fmt.Sprintf("weir on %s: %s", oneLine(d.from.Name, maxNameBytes), strings.Join(counts, ", "))
}

// groups are the alerts of one rule that fire, or that are resolved. Those with findings lead.
func (d digest) groups() (groups [][]alert.Alert) {
	for _, a := range d.alerts {
		i := slices.IndexFunc(groups, func(g []alert.Alert) bool { return g[0].Rule == a.Rule && g[0].Firing() == a.Firing() })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], a)
	}
	for _, g := range groups {
		slices.SortStableFunc(g, func(a, b alert.Alert) int { return min(len(b.Finding.Cause), 1) - min(len(a.Finding.Cause), 1) })
	}
	return groups
}

// text spells out up to shown alerts of each group, and fewer, from the last group
// back, until it has at most limit bytes. escape is applied to all that users wrote.
func (d digest) text(shown, limit int, escape func(string) string) string {
	groups := d.groups()
	paragraphs := make([][]string, len(groups))
	for g, group := range groups {
		for _, a := range group[:min(shown, len(group))] {
			paragraphs[g] = append(paragraphs[g], d.paragraph(&a, escape))
		}
	}
	title := escape(d.title())
	join := func() string {
		all := []string{title}
		for g, group := range groups {
			all = append(all, paragraphs[g]...)
			if rest := len(group) - len(paragraphs[g]); rest > 0 {
				all = append(all, fmt.Sprintf("%s: %s not shown", label(&group[0]), humanize.Comma(int64(rest))))
			}
		}
		return strings.Join(all, "\n\n")
	}
	text := join()
	for keep := shown - 1; keep >= 0; keep-- {
		for g := len(groups) - 1; g >= 0 && len(text) > limit; g-- {
			paragraphs[g] = paragraphs[g][:min(keep, len(paragraphs[g]))]
			text = join()
		}
	}
	return cut(text, limit)
}

func label(a *alert.Alert) string {
	if a.Firing() {
		return fmt.Sprintf("[%v] %s", a.Severity, a.Rule)
	}
	return fmt.Sprintf("[resolved] %s", a.Rule)
}

func (d digest) paragraph(a *alert.Alert, escape func(string) string) string {
	lines := []string{label(a) + ": " + escape(oneLine(a.Subject(), maxNameBytes))}
	add := func(lead, sentence string) {
		if sentence != "" {
			lines = append(lines, lead+escape(oneLine(sentence, maxSentenceBytes)))
		}
	}
	if !a.Firing() {
		add("After "+plain.Seconds(a.Resolved.Sub(a.Since).Seconds())+". It was: ", a.Summary)
		return strings.Join(lines, "\n")
	}
	add("", a.Summary)
	add("Cause: ", a.Finding.Cause)
	add("Do: ", a.Finding.Advice)
	if d.from.Link != nil {
		lines = append(lines, escape(d.from.Link(a)))
	}
	return strings.Join(lines, "\n")
}

// oneLine keeps text from passing for a line of ours, or turning those around it.
func oneLine(text string, limit int) string {
	return cut(plain.Printable(cut(text, limit)), limit)
}

// cut shortens UTF-8 to limit bytes, between characters.
func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
}

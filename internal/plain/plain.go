// Package plain makes anyone's text fit to show, on a terminal or a page.
package plain

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// Printable writes as Go escapes whatever a terminal might act on: control
// characters, direction overrides and bytes that are not UTF-8.
func Printable(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(s[:size])
		} else {
			quoted := strconv.QuoteToASCII(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return b.String()
}

// Shorten cuts s to its first limit characters, and marks the cut.
func Shorten[Text string | []byte](s Text, limit int) string {
	head, n := string(s[:min(len(s), (limit+1)*utf8.UTFMax)]), 0
	for i := range head {
		if n++; n > limit {
			return head[:i] + "…"
		}
	}
	return head
}

// Counted is "1 message" or "1,000 messages".
func Counted(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}

// WithoutKind is the text of one of weir's errors, less the name of its kind in front.
func WithoutKind(text string) string {
	rest, ours := strings.CutPrefix(text, "weir: ")
	if _, reason, has := strings.Cut(rest, ": "); ours && has {
		return reason
	}
	return rest
}

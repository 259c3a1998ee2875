package chaos

import (
	"strings"
	"testing"
	"time"
)

// staged reads calls that follow each other, such as "p1 r1 a1?": the action's first
// letter, the message's number, and ? for unknown or ! for refused.
func staged(script string) (h *history, end time.Duration) {
	h = &history{}
	for word := range strings.FieldsSeq(script) {
		h.add(event{
			action:  map[byte]action{'p': publish, 'r': receive, 'a': ack, 'h': handle}[word[0]],
			message: message{"key", int(word[1] - '0')},
			outcome: map[string]outcome{"": confirmed, "?": unknown, "!": refused}[word[2:]],
			from:    end, to: end + 1,
		})
		end += 2
	}
	return h, end
}

func TestTheCheckTellsGoodHistoriesFromBad(t *testing.T) {
	for _, tc := range []struct {
		name, script, stored string
		good                 bool
	}{
		{"in order", "p1 p2 r1 a1 r2 a2 h1 h2", "12", true},
		{"delivered again before its ack", "p1 r1 r1 a1! a1 a1 h1 h1", "1", true},
		{"an unknown publish is not stored", "p1? p2 r2 a2 h2", "2", true},
		{"an unknown publish is stored late", "p1? p2 r2 a2 r1 a1 h2 h1", "21", true},
		{"an unknown ack is stored", "p1 p2 r1 a1? r2 a2 h1 h2", "12", true},
		{"an unknown ack is not stored", "p1 r1 a1? r1 a1 h1", "1", true},
		{"a refused publish is not stored", "p1!", "", true},

		{"a confirmed publish is lost", "p1", "", false},
		{"a confirmed publish is stored twice", "p1 r1 a1 h1", "11", false},
		{"an unknown publish is stored twice", "p1? r1 a1 h1", "11", false},
		{"a refused publish is stored", "p1! r1 a1 h1", "1", false},
		{"what nobody sent is stored", "r1 a1 h1", "1", false},
		{"what was delivered is not stored", "p1? r1 a1", "", false},
		{"a confirmed ack comes back", "p1 r1 a1 r1 a1 h1", "1", false},
		{"a refused ack counts", "p1 r1 a1! h1", "1", false},
		{"stored out of order", "p1 p2 r2 a2 r1 a1 h2 h1", "21", false},
		{"received out of order", "p1 p2 r2 a2 r1 a1 h1 h2", "12", false},
		{"received before the one ahead is acked", "p1 p2 r1 r2 a1 a2 h1 h2", "12", false},
		{"handled out of order", "p1 p2 r1 a1 r2 a2 h1 h2 h1 h2", "12", false},
		{"never received", "p1 h1", "1", false},
		{"never handled", "p1 r1 a1", "1", false},
	} {
		var stored []message
		for _, digit := range tc.stored {
			stored = append(stored, message{"key", int(digit - '0')})
		}
		h, end := staged(tc.script)
		if bad := h.faults(stored, end); (len(bad) == 0) != tc.good {
			t.Errorf("%s: the faults are %v", tc.name, bad)
		}
	}
}

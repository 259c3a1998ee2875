package cli

import (
	"bufio"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir"
)

func FuzzLineReader(f *testing.F) {
	const limit = 31 // Makes lines outgrow the smallest buffer, with a CR at its end.
	long := strings.Repeat("x", limit)
	for _, input := range []string{"", "\n", "a\r\n\r\r\nb\r", long, long + "\r\n" + long + "\n", long + "x\n", long + "\r", long + long} {
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, input string) {
		r := lineReader{in: bufio.NewReaderSize(strings.NewReader(input), 16), limit: limit}
		for want := range strings.Lines(input) {
			if text, ended := strings.CutSuffix(want, "\n"); ended {
				want = strings.TrimSuffix(text, "\r")
			}
			got, err := r.next()
			if len(want) > limit && errors.Is(err, weir.ErrTooLarge) {
				return
			}
			if err != nil || string(got) != want || len(want) > limit {
				t.Fatalf("got %q, %v; want %q", got, err, want)
			}
		}
		if got, err := r.next(); !errors.Is(err, io.EOF) {
			t.Fatalf("got %q, %v after the last line", got, err)
		}
	})
}

func TestSlowInputIsOfferedWithoutWaitingForMore(t *testing.T) {
	r, w := io.Pipe()
	input := readBatches(r, func(r io.Reader) io.Reader { return r }, maxBodyBytes, lineDecoder(&weir.Message{}), t.Context().Done())
	var got []string
	for _, text := range []string{"one\ntw", "o\n"} {
		if _, err := io.WriteString(w, text); err != nil {
			t.Fatal(err)
		}
		for _, m := range (<-input.batches).messages {
			got = append(got, string(m.Body))
		}
	}
	_ = w.Close()
	if _, more := <-input.batches; more || input.err != nil || !slices.Equal(got, []string{"one", "two"}) {
		t.Errorf("got %q, then more = %v and %v", got, more, input.err)
	}
}

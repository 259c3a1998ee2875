package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"time"
)

const (
	// pipeBytes is what a pipe usually holds, and so the size of a write.
	pipeBytes = 64 << 10
	// writeGrace is how long a write may go on after a signal.
	writeGrace = 500 * time.Millisecond
)

// stoppableWriter lets a signal end a write to a reader that has stalled. An
// inherited descriptor takes no deadline, so the write is left behind to end with
// the process, and counts as not made.
type stoppableWriter struct {
	w    io.Writer
	stop <-chan struct{}
	err  error // Once set, nothing more is written.
}

func (s *stoppableWriter) Write(p []byte) (int, error) {
	if s.err != nil {
		return 0, s.err
	}
	var n int
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		n, err = s.w.Write(p)
	}()
	select {
	case <-done:
	case <-s.stop:
		select {
		case <-done:
		case <-time.After(writeGrace):
			s.err = errInterrupted
			return 0, s.err
		}
	}
	s.err = err
	return n, err
}

// printf leaves any error with a.out.
func (a *app) printf(format string, args ...any) { _, _ = fmt.Fprintf(a.out, format, args...) }

// writeJSON writes v as one line.
func writeJSON(w io.Writer, v any) error {
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	return enc.Encode(v)
}

// result prints what a command did: v with --json, and otherwise the sentence.
func (a *app) result(v any, format string, args ...any) error {
	if a.json {
		return writeJSON(a.out, v)
	}
	_, err := fmt.Fprintln(a.out, printable(fmt.Sprintf(format, args...)))
	return err
}

// printAll prints items as JSON lines or as a table, or else notes that there are none.
func printAll[T any](a *app, items []T, none string, heading []string, rowsOf func(T) [][]string) error {
	if len(items) == 0 {
		notef("%s", none)
		return nil
	}
	var rows [][]string
	for _, item := range items {
		if !a.json {
			rows = append(rows, rowsOf(item)...)
		} else if err := writeJSON(a.out, item); err != nil {
			return err
		}
	}
	if a.json {
		return a.out.Flush()
	}
	return a.newTable(heading...).addAll(rows)
}

package behaviour

import (
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir"
)

var errBoom = errors.New("boom")

func (h *harness) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

// errOf keeps the error of a call that also returns a value.
func errOf[T any](_ T, err error) error { return err }

// wantErr wants err to match every target, or to be nil if there is none.
func (h *harness) wantErr(err error, targets ...error) {
	h.t.Helper()
	if len(targets) == 0 {
		h.must(err)
	}
	for _, target := range targets {
		if !errors.Is(err, target) {
			h.t.Fatalf("got the error %v, want one that matches %q", err, target)
		}
	}
}

func want[T any](q *queue, what string, got, want T) {
	q.t.Helper()
	if !reflect.DeepEqual(got, want) {
		q.t.Fatalf("%s: got %s, want %s", what, brief(got), brief(want))
	}
}

func brief[T any](v T) string { return fmt.Sprintf("%.600s", fmt.Sprintf("%+v", v)) }

func (h *harness) wantNames(what string, got, want []string) {
	h.t.Helper()
	if !slices.Equal(got, want) {
		h.t.Fatalf("%s: got %d %s, want %d %s", what, len(got), brief(got), len(want), brief(want))
	}
}

func (h *harness) wantSameSet(what string, got, want []string) {
	h.t.Helper()
	h.wantNames(what, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

func (h *harness) wantText(text string, parts ...string) {
	h.t.Helper()
	if !containsAll(text, parts) {
		h.t.Fatalf("got %q, want it to mention %q", text, parts)
	}
}

func containsAll(text string, parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

// wantLogged wants one line of the log to mention all the parts.
func (h *harness) wantLogged(parts ...string) {
	h.t.Helper()
	synctest.Wait()
	for line := range strings.Lines(h.log.String()) {
		if containsAll(line, parts) {
			return
		}
	}
	h.t.Fatalf("no line of the log mentions %q", parts)
}

func (h *harness) wantBetween(what string, got, least, most time.Duration) {
	h.t.Helper()
	if got < least || got > most {
		h.t.Fatalf("%s: got %v, want from %v to %v", what, got, least, most)
	}
}

// wantOnTime wants got to be never early, and at most slack late.
func (h *harness) wantOnTime(what string, got, due time.Time) {
	h.t.Helper()
	h.wantBetween("the lateness of "+what, got.Sub(due), 0, slack)
}

// wantCount checks what a call that counts messages returns.
func (q *queue) wantCount(n int64) func(int64, error) {
	return func(got int64, err error) {
		q.t.Helper()
		q.must(err)
		want(q, "the count", got, n)
	}
}

func (q *queue) wantStats(stats weir.Stats) {
	q.t.Helper()
	if !soon(func() bool { return q.stats() == stats }) {
		q.t.Fatalf("stats of %s/%s: got %+v, want %+v", q.topic, q.sub, q.stats(), stats)
	}
}

// wantEmpty wants the subscription to have finished everything.
func (q *queue) wantEmpty() {
	q.t.Helper()
	q.wantStats(weir.Stats{})
	q.wantNothing()
}

// wantDead wants these dead letters, and no others, to have a reason.
func (q *queue) wantDead(reason weir.DeadReason, names ...string) {
	q.t.Helper()
	soon(func() bool { return q.subInfo().DeadByReason[reason] == int64(len(names)) })
	sel := q.all()
	sel.Reason = reason
	q.wantSameSet("dead letters that are "+string(reason), q.namesIn(q.DeadLetters(q.ctx, sel)), names)
	want(q, "the count of dead letters that are "+string(reason), q.subInfo().DeadByReason[reason], int64(len(names)))
}

func (h *harness) namesIn(listing iter.Seq2[weir.StoredMessage, error]) []string {
	h.t.Helper()
	var names []string
	for m, err := range listing {
		h.must(err)
		names = append(names, nameOf(m.Message))
	}
	return names
}

// firstErr returns the error of a listing's first element.
func firstErr(listing iter.Seq2[weir.StoredMessage, error]) error {
	for _, err := range listing {
		return err
	}
	return nil
}

// wantEachErr checks the errors of several calls, by name.
func (h *harness) wantEachErr(calls map[string]error, target error) {
	h.t.Helper()
	for name, err := range calls {
		if !errors.Is(err, target) {
			h.t.Errorf("%s: got the error %v, want one that matches %q", name, err, target)
		}
	}
}

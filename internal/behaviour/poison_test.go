package behaviour

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
)

const poisonExitCode = 3

// poisonedChild consumes until only dead letters are left, unless it meets the poison.
func poisonedChild(dir string) error {
	mq, err := embedded.Open(dir, quiet)
	if err != nil {
		return err
	}
	ctx, stop := context.WithTimeout(context.Background(), time.Minute)
	defer stop()
	go func() {
		defer stop()
		for range time.Tick(5 * time.Millisecond) {
			if s, err := mq.Stats(ctx, "orders", "billing"); err != nil || s == (weir.Stats{Dead: s.Dead}) {
				return
			}
		}
	}()
	err = mq.Consume(ctx, "orders", "billing", func(_ context.Context, d *weir.Delivery) error {
		if nameOf(d.Message) == "poison" {
			os.Exit(poisonExitCode)
		}
		time.Sleep(5 * time.Millisecond) // So that neighbours are running when the process ends.
		report(nameOf(d.Message))
		return nil
	}, workers(8))
	return errors.Join(err, mq.Close())
}

func TestAMessageThatExitsTheProcessEndsDeadAsCrashed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	q := (&harness{t: t, ctx: t.Context()}).named("orders", "billing")
	open := func() {
		var err error
		q.Client, err = embedded.Open(dir, quiet)
		q.must(err)
	}
	neighbours := numbered("m", 30)
	open()
	q.set(weir.SubscriptionConfig{Retry: noRetries})
	q.publishAll(slices.Insert(slices.Clone(neighbours), 12, "poison"))
	q.must(q.Close())

	handled := map[string]bool{}
	for crashes := 0; ; crashes++ {
		code := runChild(t, "poisoned", dir, func(_ *os.Process, words []string) { handled[words[0]] = true })
		if code == 0 {
			break
		}
		want(q, "the exit code", code, poisonExitCode)
		if crashes == crashesToDie {
			t.Fatalf("it still runs after %d crashes", crashes)
		}
	}

	open()
	defer func() { q.must(q.Close()) }()
	want(q, "the stats", q.stats(), weir.Stats{Dead: 1})
	want(q, "the reasons", q.subInfo().DeadByReason, map[weir.DeadReason]int64{weir.ReasonCrashed: 1})
	q.wantNames("dead letters", q.namesIn(q.DeadLetters(q.ctx, q.all())), []string{"poison"})
	q.wantSameSet("messages handled", slices.Collect(maps.Keys(handled)), neighbours)
}

package behaviour

import (
	"context"
	"io"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir"
)

// callEverything calls each method of the client but Close, and returns their errors.
func (q *queue) callEverything(ctx context.Context, d *weir.Delivery) map[string]error {
	topic, sub, sel := q.topic, q.sub, q.all()
	return map[string]error{
		"Publish":            errOf(q.Publish(ctx, topic, message("a"))),
		"PublishBatch":       errOf(q.PublishBatch(ctx, topic, messages([]string{"a"}))),
		"PublishAsync":       errOf(q.PublishAsync(ctx, topic, message("a")).Wait(ctx)),
		"Flush":              q.Flush(ctx),
		"Consume":            q.Consume(ctx, topic, sub, succeed),
		"ConsumeBatch":       q.ConsumeBatch(ctx, topic, sub, succeedAll),
		"Receive":            errOf(q.Receive(ctx, topic, sub, 1)),
		"Extend":             q.Extend(ctx, d, time.Second),
		"Nack":               q.Nack(ctx, d, errBoom),
		"Ack":                q.Ack(ctx, d),
		"Stats":              errOf(q.Stats(ctx, topic, sub)),
		"Topics":             errOf(q.Topics(ctx)),
		"Topic":              errOf(q.Topic(ctx, topic)),
		"Subscription":       errOf(q.Subscription(ctx, topic, sub)),
		"Doctor":             errOf(q.Doctor(ctx, topic, sub)),
		"Peek":               firstErr(q.Peek(ctx, sel)),
		"DeadLetters":        firstErr(q.DeadLetters(ctx, sel)),
		"Count":              errOf(q.Count(ctx, sel)),
		"Trace":              errOf(q.Trace(ctx, topic, d.ID)),
		"Tail":               firstErr(q.Tail(ctx, topic)),
		"LastSeq":            errOf(q.LastSeq(ctx, topic, "A")),
		"Cancel":             q.Cancel(ctx, topic, d.ID),
		"CancelKey":          errOf(q.CancelKey(ctx, topic, "A")),
		"CancelAll":          errOf(q.CancelAll(ctx, sel)),
		"Purge":              errOf(q.Purge(ctx, sel)),
		"PreviewPurge":       errOf(q.PreviewPurge(ctx, sel)),
		"PurgeDead":          errOf(q.PurgeDead(ctx, sel)),
		"Redrive":            errOf(q.Redrive(ctx, sel, 0)),
		"RetryNow":           errOf(q.RetryNow(ctx, sel)),
		"Seek":               errOf(q.Seek(ctx, topic, sub, weir.FromNow())),
		"PreviewSeek":        errOf(q.PreviewSeek(ctx, topic, sub, weir.FromNow())),
		"Backup":             q.Backup(ctx, io.Discard, nil),
		"SetTopic":           q.SetTopic(ctx, topic, weir.TopicConfig{}),
		"ResetTopic":         q.ResetTopic(ctx, topic, "TTL"),
		"SetSubscription":    q.SetSubscription(ctx, topic, sub, weir.SubscriptionConfig{}),
		"ResetSubscription":  q.ResetSubscription(ctx, topic, sub, "Rate"),
		"Pause":              q.Pause(ctx, topic, sub),
		"Resume":             q.Resume(ctx, topic, sub),
		"DeleteSubscription": q.DeleteSubscription(ctx, topic, sub),
		"DeleteTopic":        q.DeleteTopic(ctx, topic),
	}
}

func TestEveryMethodReturnsErrClosedAfterClose(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("a")
		d := q.take("a")
		q.must(q.Close())
		calls := q.callEverything(q.ctx, d)
		q.wantEachErr(calls, weir.ErrClosed)
		for method := range reflect.TypeFor[*weir.Client]().Methods() {
			if _, called := calls[method.Name]; !called && method.Name != "Close" {
				q.t.Errorf("callEverything does not call %s", method.Name)
			}
		}
	})
}

func TestCloseMayBeCalledTwiceAndBothCallsWait(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("a")
		c := q.hold()
		first, second := q.start(q.Close), q.start(q.Close)
		first.wantWaiting()
		second.wantWaiting()
		c.finish("a", nil)
		first.wantEnded()
		second.wantEnded()
		q.must(q.Close())
	})
}

func TestCloseEndsWaitingCallsWithErrClosed(t *testing.T) {
	run(t, func(q *queue) {
		q.bury(numbered("dead", 5))
		idle, full := q.declare("idle", "s"), q.declare("full", "s")
		full.setTopic(weir.TopicConfig{MaxMessages: 1})
		full.publish("a")
		pending := q.PublishAsync(q.ctx, full.topic, message("b"))
		waiting := []*call{
			idle.consume(succeed).call,
			idle.consumeBatch(succeedAll).call,
			full.startPublish("c"),
			q.start(func() error { return errOf(q.Receive(q.ctx, idle.topic, idle.sub, 1)) }),
			q.start(func() error { return firstErr(q.Tail(q.ctx, idle.topic)) }),
			q.start(func() error { return errOf(q.Redrive(q.ctx, q.all(), 0.01)) }),
			q.start(func() error { return errOf(pending.Wait(q.ctx)) }),
		}
		began := time.Now()
		q.wantErr(q.Close(), weir.ErrClosed) // For the async publish that it could not store.
		q.wantBetween("Close", time.Since(began), 0, time.Second)
		for _, c := range waiting {
			c.wantEnded(weir.ErrClosed)
		}
		q.open()
		full.wantDrain("a")
	})
}

// goroutinesInBubble returns the stacks of the other goroutines in the caller's bubble.
func goroutinesInBubble() (others []string) {
	synctest.Wait()
	buf := make([]byte, 16<<20)
	stacks := strings.Split(string(buf[:runtime.Stack(buf, true)]), "\n\n")
	bubbleOf := func(stack string) string {
		header, _, _ := strings.Cut(stack, "\n")
		_, bubble, _ := strings.Cut(header, "synctest bubble ")
		return bubble
	}
	for _, stack := range stacks[1:] {
		if bubbleOf(stack) == bubbleOf(stacks[0]) && !strings.Contains(stack, "testing/synctest.") {
			others = append(others, stack)
		}
	}
	return others
}

func TestCloseLeavesNoGoroutine(t *testing.T) {
	run(t, func(q *queue) {
		q.consume(taking(time.Second))
		q.sibling("stock").consumeBatch(succeedAll)
		q.publishAll(numbered("m", 100), ownKey, size(10_000))
		q.PublishAsync(q.ctx, q.topic, message("delayed", delay(time.Hour)))
		q.sibling("points").take("m0")
		want(q, "whether goroutines can be seen", len(goroutinesInBubble()) > 0, true)
		q.must(q.Close())
		if c, ok := q.site.(*clusterSite); ok {
			for _, m := range c.Members {
				m.Stop()
			}
		}
		if left := goroutinesInBubble(); len(left) > 0 {
			q.t.Fatalf("goroutines are left:\n%s", strings.Join(left, "\n\n"))
		}
	}, telling)
}

func TestASecondOpenGetsErrLockedUntilTheFirstIsClosed(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("a")
		q.wantErr(errOf(q.site.open(q.broker, quiet)), weir.ErrLocked)
		q.publish("b")
		q.reopen()
		q.wantDrain("a", "b")
	})
}

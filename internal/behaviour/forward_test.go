package behaviour

import (
	"context"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

// forwardTo returns a handler that passes each message on as it came.
func forwardTo(topic string) weir.Handler {
	return func(_ context.Context, d *weir.Delivery) error {
		d.Forward(topic, d.Message)
		return nil
	}
}

func TestAForwardIsStoredOnlyWithTheAckThatFinishesTheMessage(t *testing.T) {
	run(t, func(q *queue) {
		labels, mail := q.declare("labels", "print"), q.named("mail", "send")
		q.publish("a")
		results := []error{errBoom, weir.Snooze(time.Second), weir.Permanent(errBoom), nil}
		q.consume(func(_ context.Context, d *weir.Delivery) (err error) {
			d.Forward(labels.topic, message("first"))
			d.Forward(mail.topic, message("receipt"))
			d.Forward(labels.topic, message("second"))
			err, results = results[0], results[1:]
			return err
		}, workers(1))
		sleep(time.Minute)
		labels.wantEmpty()
		q.redrive(1)
		labels.wantDrain("first", "second")
		mail.wantDrain("receipt")
		q.wantEmpty()
	})
}

func TestAPulledForwardIsStoredOnceAndNotWithAStaleAck(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		labels := q.declare("labels", "print")
		q.publish("a")
		stale := q.take("a")
		fresh := q.takeWithin("a", time.Minute)
		stale.Forward(labels.topic, message("stale"))
		fresh.Forward(labels.topic, message("fresh"))
		q.wantErr(q.Ack(q.ctx, stale), weir.ErrLeaseLost)
		labels.wantEmpty()
		q.ack(fresh, fresh)
		q.ack(fresh)
		q.restart()
		q.ack(fresh)
		labels.wantDrain("fresh")
	})
}

func TestACrashLeavesTheAckAndItsForwardsOrNeither(t *testing.T) {
	run(t, func(q *queue) {
		labels, mail := q.declare("labels", "print"), q.declare("mail", "send")
		q.publishAll(numbered("m", 3))
		crashes := crashesDuring(q.disk(), func() {
			for _, d := range q.available() {
				d.Forward(labels.topic, message("label", size(2000)))
				d.Forward(mail.topic, message("receipt", size(2000)))
				q.ack(d)
			}
		})
		want(q, "whether acks write", len(crashes) > 0, true)
		for _, crashed := range crashes {
			q.resumeOn(crashed)
			acked := 3 - q.stats().Ready
			labels.wantStats(weir.Stats{Ready: acked})
			mail.wantStats(weir.Stats{Ready: acked})
		}
	}, oneDisk)
}

func TestInABatchOnlyTheMessagesThatSucceedForward(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll([]string{"a", "b", "c"})
		q.consumeBatch(func(_ context.Context, ds []*weir.Delivery) error {
			for _, d := range ds {
				d.Forward("labels", d.Message)
			}
			ds[1].Fail(weir.Permanent(errBoom))
			return nil
		}, weir.BatchSize(3, time.Second))
		q.named("labels", "print").wantDrain("a", "c")
	})
}

func TestADeliverysOwnTimingAndIdentityDoNotCarryOver(t *testing.T) {
	run(t, func(q *queue) {
		labels := q.declare("labels", "print")
		labels.publish("same DedupID", dedup("d"))
		labels.wantDrain("same DedupID")
		first := q.publish("first", key("A"), seq(1), at(q.now().Add(time.Minute)))
		q.publish("second", key("A"), seq(2), delay(time.Minute), dedup("d"), after(first), priority(3))
		q.consume(forwardTo(labels.topic))
		sleep(time.Minute + slack)
		for range 2 {
			ds := labels.poll(1)
			want(q, "deliveries", len(ds), 1)
			d := ds[0]
			want(q, "the key", d.Key, "A")
			want(q, "what must not carry over",
				weir.Message{Delay: d.Delay, At: d.At, Seq: d.Seq, After: d.After, DedupID: d.DedupID}, weir.Message{})
			q.ack(d)
		}
	})
}

func TestAForwardMayAskForItsOwnTimingAndIdentity(t *testing.T) {
	run(t, func(q *queue) {
		labels := q.declare("labels", "print")
		q.publishAll([]string{"a", "b"}, delay(time.Minute))
		sleep(time.Minute)
		for _, d := range q.takeAll("a", "b") {
			d.Forward(labels.topic, message("label", delay(time.Minute), dedup("once")))
			q.ack(d)
		}
		labels.takeAt("label", q.now().Add(time.Minute))
		labels.wantNothing()
		q.wantEmpty()
	})
}

func TestAnInvalidForwardFailsTheDelivery(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Retry: noRetries})
		labels := q.declare("labels", "print")
		q.publishAll([]string{"topic", "priority", "after", "good"})
		q.consume(func(_ context.Context, d *weir.Delivery) error {
			d.Forward(labels.topic, d.Message)
			switch nameOf(d.Message) {
			case "topic":
				d.Forward("", message("bad"))
			case "priority":
				d.Forward(labels.topic, message("bad", priority(11)))
			case "after":
				d.Forward(labels.topic, message("bad", after(1<<62)))
			}
			return nil
		})
		q.wantStats(weir.Stats{Dead: 3})
		labels.wantDrain("good")
	})
}

func TestAnInvalidForwardFailsAnAck(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("a")
		d := q.take("a")
		d.Forward("labels", message("bad", priority(11)))
		q.wantErr(q.Ack(q.ctx, d), weir.ErrInvalid)
		q.wantAttempt(q.takeWithin("a", time.Minute), 2)
	})
}

func TestAForwardIsStoredPastACapAndThenHoldsBackItsSource(t *testing.T) {
	run(t, func(q *queue) {
		labels, bystander := q.declare("labels", "print"), q.sibling("stock")
		labels.capAt(1)
		labels.publish("fills it")
		q.publishAll([]string{"a", "b"})
		d := q.take("a")
		d.Forward(labels.topic, message("past the cap"))
		q.ack(d)
		labels.wantStats(weir.Stats{Ready: 2})
		sleep(time.Minute)
		q.wantNothing()
		bystander.wantDrain("a", "b")
		labels.wantDrain("fills it", "past the cap")
		q.takeOnly("b")
	})
}

func TestASourceThatIsHeldBackResumesHoweverItsTargetGetsRoom(t *testing.T) {
	for name, makeRoom := range map[string]func(*queue){
		"a higher cap": func(q *queue) { q.capAt(10) },
		"expiry":       func(*queue) { sleep(time.Minute) },
		"deletion":     func(q *queue) { q.must(q.DeleteTopic(q.ctx, q.topic)) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(q *queue) {
				labels := q.declare("labels", "print")
				labels.setTopic(weir.TopicConfig{MaxMessages: 1, TTL: time.Minute})
				labels.publish("fills it")
				q.publish("a")
				c := q.consume(forwardTo(labels.topic))
				labels.wantStats(weir.Stats{Ready: 2})
				q.publish("b")
				c.wantRan("a")
				makeRoom(labels)
				c.wantRan("a", "b")
			})
		})
	}
}

func TestAPipelineIntoASmallTopicKeepsFlowing(t *testing.T) {
	run(t, func(q *queue) {
		labels := q.declare("labels", "print")
		labels.capAt(5)
		names := numbered("m", 200)
		q.publishAll(names)
		q.consume(forwardTo(labels.topic), workers(1))
		c := labels.consume(taking(10*time.Millisecond), workers(1))
		sleep(10 * time.Second)
		c.wantRan(names...)
	})
}

func TestForwardsInACycleOfFullTopicsDoNotDeadlock(t *testing.T) {
	for name, length := range map[string]int{"one topic": 1, "two topics": 2, "three topics": 3} {
		t.Run(name, func(t *testing.T) {
			run(t, func(q *queue) {
				const hops = 20
				topics := numbered("stage", length)
				var stages []*queue
				for _, topic := range topics {
					stage := q.declare(topic, "work")
					stage.capAt(3)
					stage.publishAll(numbered("m", 3))
					stages = append(stages, stage)
				}
				for i, stage := range stages {
					stage.consume(func(_ context.Context, d *weir.Delivery) error {
						time.Sleep(time.Millisecond)
						if d.Version < hops {
							d.Forward(topics[(i+1)%length], weir.Message{Version: d.Version + 1})
						}
						return nil
					}, workers(1))
				}
				sleep(time.Minute)
				for _, stage := range stages {
					stage.wantStats(weir.Stats{})
					want(q, "acks", stage.subInfo().Acked, 3*(hops+1))
				}
			})
		})
	}
}

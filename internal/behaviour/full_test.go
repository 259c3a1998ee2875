package behaviour

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

func TestAtACapPublishersWaitAndAreServedInOrder(t *testing.T) {
	run(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{MaxMessages: 2})
		q.publishAll([]string{"a", "b"})
		batch := q.start(func() error { return errOf(q.PublishBatch(q.ctx, q.topic, messages([]string{"c", "d"}))) })
		single := q.startPublish("e")
		sleep(time.Minute)
		want(q, "waiting publishes", q.topicInfo().WaitingPublishes, 2)
		q.declare("payments", "ledger").publish("another topic has room")

		q.ack(q.take("a")) // Room for the single one, whose turn it is not.
		batch.wantWaiting()
		single.wantWaiting()
		q.ack(q.take("b"))
		batch.wantEnded()
		single.wantWaiting()
		q.wantDrain("c", "d", "e")
		single.wantEnded()
	})
}

func TestAWaitForRoomEndsInErrFullWithItsContext(t *testing.T) {
	run(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{MaxMessages: 2})
		q.publish("a")
		ctx, cancel := context.WithCancel(q.ctx)
		first := q.start(func() error { return errOf(q.PublishBatch(ctx, q.topic, messages([]string{"b", "c"}))) })
		second := q.startPublish("d")
		cancel()
		first.wantEnded(weir.ErrFull, context.Canceled)
		want(q, "whether the outcome is unknown", errors.Is(first.err, weir.ErrOutcomeUnknown), false)
		second.wantEnded()
		want(q, "refusals", q.topicInfo().Refused, 1)
		q.wantLogged("orders", "full")
		q.wantDrain("a", "d")
	})
}

func TestFullWaitBoundsTheWaitForRoom(t *testing.T) {
	run(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{MaxMessages: 17, FullWait: 3 * time.Second})
		q.publishAll(numbered("m", 17))
		due := q.now().Add(3 * time.Second)
		_, err := q.Publish(q.ctx, q.topic, message("refused"))
		q.wantErr(err, weir.ErrFull)
		q.wantText(err.Error(), "orders", "17")
		q.wantOnTime("the refusal", q.now(), due)
		want(q, "refusals", q.topicInfo().Refused, 1)
		q.wantLogged("orders", "full")
		q.wantDrain(numbered("m", 17)...)
	})
}

func TestMaxBytesCapsTheBacklog(t *testing.T) {
	run(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{MaxBytes: 10_500, FullWait: -1})
		q.publishAll(numbered("m", 10), size(1000))
		q.startPublish("too big", size(1000)).wantEnded(weir.ErrFull)
		q.publish("small")
		q.ack(q.take("m0"))
		q.publish("fits now", size(1000))
	})
}

func TestABatchThatCouldNeverFitIsRefusedAtOnce(t *testing.T) {
	run(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{MaxMessages: 3, MaxBytes: 1000})
		for _, ms := range [][]weir.Message{messages(numbered("m", 4)), {message("big", size(2000))}} {
			batch := q.start(func() error { return errOf(q.PublishBatch(q.ctx, q.topic, ms)) })
			batch.wantEnded(weir.ErrFull)
		}
		q.wantEmpty()
	})
}

func TestRacingPublishersNeverOvershootACap(t *testing.T) {
	run(t, func(q *queue) {
		q.capAt(10)
		results := make(chan error)
		for range 64 {
			q.background.Go(func() { results <- errOf(q.Publish(q.ctx, q.topic, message("m"))) })
		}
		outcomes := map[string]int{}
		for range 64 {
			switch err := <-results; {
			case err == nil:
				outcomes["stored"]++
			case errors.Is(err, weir.ErrFull):
				outcomes["full"]++
			}
		}
		want(q, "outcomes", outcomes, map[string]int{"stored": 10, "full": 54})
		q.wantStats(weir.Stats{Ready: 10})
	})
}

func TestAMessageCountsOnceWhileSomeSubscriptionHasItNeitherFinishedNorDead(t *testing.T) {
	run(t, func(q *queue) {
		stock, points := q.sibling("stock"), q.sibling("points")
		q.capAt(1)
		q.publish("a")
		q.wantDrain("a")
		stock.reject(stock.take("a"))
		q.wantFull()
		points.reject(points.take("a"))
		want(q, "the topic's messages", q.topicInfo().Messages, 0)
		want(q, "the topic's bytes", q.topicInfo().Bytes, 0)
		stock.redrive(1)
		q.wantFull()
	})
}

func TestAnythingThatMakesRoomWakesAWaitingPublisher(t *testing.T) {
	for name, makeRoom := range map[string]func(*queue){
		"a higher cap":   func(q *queue) { q.setTopic(weir.TopicConfig{MaxMessages: 2}) },
		"no cap":         func(q *queue) { q.setTopic(weir.TopicConfig{MaxMessages: -1}) },
		"drop-oldest":    func(q *queue) { q.setTopic(weir.TopicConfig{DropOldest: true}) },
		"a dead letter":  func(q *queue) { q.reject(q.take("a")) },
		"a purge":        func(q *queue) { q.wantCount(1)(q.Purge(q.ctx, q.all())) },
		"a seek":         func(q *queue) { q.seek(weir.FromNow(), weir.SeekResult{Skipped: 1}) },
		"a deleted peer": func(q *queue) { q.must(q.DeleteSubscription(q.ctx, q.topic, q.sub)) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(q *queue) {
				quick := q.sibling("quick")
				q.setTopic(weir.TopicConfig{MaxMessages: 1})
				q.publish("a")
				quick.wantDrain("a")
				publish := q.startPublish("b")
				publish.wantWaiting()
				makeRoom(q)
				publish.wantEnded()
			})
		})
	}
}

func TestLoweringACapDropsNothing(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll(numbered("m", 5))
		q.capAt(2)
		q.wantFull()
		q.wantDrain(numbered("m", 5)...)
	})
}

func TestATopicMayDropItsOldestToMakeRoom(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{MaxMessages: 3, DropOldest: true})
		names := numbered("m", 8)
		for _, name := range names[:6] {
			q.publish(name)
		}
		q.publishAll(names[6:])
		q.restart()
		want(q, "dropped messages", q.topicInfo().Dropped, 5)
		q.wantDrain(names[5:]...)
		q.wantEmpty()
	})
}

func TestDroppedMessagesDoNotReachALaterSubscription(t *testing.T) {
	run(t, func(q *queue) {
		q.topic = "undeclared"
		q.setTopic(weir.TopicConfig{MaxMessages: 3, DropOldest: true})
		names := numbered("m", 8)
		q.publishAll(names)
		want(q, "retained messages", q.topicInfo().Retained, 0)
		q.wantDrain(names[5:]...)
	})
}

func TestDroppingARunningMessageCancelsItsHandler(t *testing.T) {
	run(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{MaxBytes: 1500, DropOldest: true})
		q.publish("old", size(1000))
		c := q.hold(workers(1))
		q.publish("new", size(1000))
		c.wantCause(c.last("old"), weir.ErrCancelled)
		c.wantRan("old", "new")
	})
}

func TestDeletingAFullTopicLeavesNoPublisherWaiting(t *testing.T) {
	run(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{MaxMessages: 1})
		q.publish("a")
		publish := q.startPublish("b")
		q.must(q.DeleteTopic(q.ctx, q.topic))
		publish.wantEnded()
		q.wantDrain("b")
	})
}

const (
	smallDisk = 16 << 20
	floor     = 4 << 20
	filler    = 64 << 10
)

var onASmallDisk = []need{simulatedDisk, volume(smallDisk), diskFloor(floor)}

// fillDisk publishes until it is refused, and returns the names that were stored.
func (q *queue) fillDisk() []string {
	q.t.Helper()
	q.setTopic(weir.TopicConfig{FullWait: time.Second})
	names := numbered("m", smallDisk/filler)
	for i, name := range names {
		if _, err := q.Publish(q.ctx, q.topic, message(name, size(filler))); err != nil {
			q.wantErr(err, weir.ErrFull)
			q.wantText(err.Error(), "disk")
			return names[:i]
		}
	}
	q.t.Fatal("the disk never filled")
	return nil
}

func TestAFullDiskRefusesPublishesDrainsAndRecoversUnaided(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		stored := q.fillDisk()
		space, err := q.disk().Space(".")
		q.must(err)
		if space.Free < floor-2*segmentBytes || space.Free > 2*floor {
			q.t.Fatalf("publishes were refused with %d bytes free; the floor is %d", space.Free, floor)
		}
		want(q, "refusals", q.topicInfo().Refused, 1)
		q.wantLogged("disk")

		q.restart()
		stored = append(stored, q.fillDisk()...)
		q.must(q.ResetTopic(q.ctx, q.topic, "FullWait"))
		publish := q.startPublish("waits", size(2<<20))
		publish.wantWaiting()
		ds := q.takeAll(stored...)
		q.ack(ds...)
		sleep(swept)
		publish.wantEnded()
		q.wantDrain("waits")
	}, append(onASmallDisk, telling)...)
}

func TestNearTheFloorTheTopicWithMostOfTheBytesIsRefusedFirst(t *testing.T) {
	run(t, func(q *queue) {
		q.declare("logs", "ship").fillDisk()
		for _, name := range numbered("order", 20) {
			q.startPublish(name, size(1000)).wantEnded()
		}
	}, onASmallDisk...)
}

func TestDeadLettersCountTowardsHoldingMostOfTheBytes(t *testing.T) {
	run(t, func(q *queue) {
		logs := q.declare("logs", "ship")
		logs.setTopic(weir.TopicConfig{TTL: time.Millisecond, FullWait: -1})
		for refused := false; !refused; sleep(time.Second) {
			_, err := q.Publish(q.ctx, logs.topic, message("line", size(filler)))
			refused = err != nil
		}
		q.startPublish("order", size(2*filler)).wantEnded()
	}, onASmallDisk...)
}

func TestForwardsStopNearTheFloorUntilTheirTargetDrains(t *testing.T) {
	run(t, func(q *queue) {
		target := q.declare("large", "s")
		names := numbered("m", 2*smallDisk/filler)
		q.publishAll(names)
		source := q.consume(func(_ context.Context, d *weir.Delivery) error {
			d.Forward(target.topic, message(nameOf(d.Message), size(filler)))
			time.Sleep(10 * time.Millisecond)
			return nil
		}, workers(1))
		sleep(time.Minute)
		if space, err := q.disk().Space("."); err != nil || space.Free < floor {
			q.t.Fatalf("forwards left %d bytes free (%v); the floor is %d", space.Free, err, floor)
		}
		drained := target.consume(succeed, workers(1))
		sleep(time.Minute)
		source.wantRan(names...)
		drained.wantRan(names...)
	}, onASmallDisk...)
}

func TestAPublishLargerThanTheDiskIsRefusedAtOnce(t *testing.T) {
	run(t, func(q *queue) {
		q.startPublish("huge", size(smallDisk-filler)).wantEnded(weir.ErrTooLarge, weir.ErrFull)
	}, onASmallDisk...)
}

func TestFullWaitReachesPublishesThatAlreadyWait(t *testing.T) {
	run(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{MaxMessages: 1})
		q.publish("a")
		older := q.startPublish("b")
		older.wantWaiting()
		q.setTopic(weir.TopicConfig{FullWait: time.Minute})
		newer := q.startPublish("c")
		sleep(time.Minute + time.Second)
		older.wantEnded(weir.ErrFull)
		newer.wantEnded(weir.ErrFull)
	})
}

func TestFinishedMessagesGoFirstWhenDiskIsShort(t *testing.T) {
	run(t, func(q *queue) {
		kept := q.declare("payments", "ledger")
		kept.publish("unfinished")
		q.setTopic(weir.TopicConfig{FullWait: swept})
		for range 2 * smallDisk / (16 * filler) {
			q.publishAll(numbered("m", 16), size(filler))
			q.wantDrain(numbered("m", 16)...)
		}
		kept.wantDrain("unfinished")
	}, onASmallDisk...)
}

func TestBelowTheFloorAcksGetThroughAndPublishersWaitForSpace(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll([]string{"a", "b"})
		q.disk().SetCapacity(q.diskUsed() + floor/2) // Another program took the space.
		sleep(swept)
		publish := q.startPublish("c")
		q.ack(q.take("a"))
		q.wantCount(1)(q.Purge(q.ctx, q.all()))
		publish.wantWaiting()
		q.disk().SetCapacity(smallDisk)
		sleep(swept)
		publish.wantEnded()
	}, onASmallDisk...)
}

func TestByDefaultTheFloorIsFivePercentOfTheVolume(t *testing.T) {
	const total = 100 << 20
	run(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{FullWait: -1})
		q.disk().SetCapacity(q.diskUsed() + total*6/100)
		sleep(swept)
		q.publish("above")
		q.disk().SetCapacity(q.diskUsed() + total*4/100)
		sleep(swept)
		q.wantFull()
	}, simulatedDisk, volume(total), diskFloor(0))
}

package behaviour

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

// publishSeq publishes the message "An" of key A.
func (q *queue) publishSeq(n uint64, fields ...field) weir.ID {
	q.t.Helper()
	return q.publish(fmt.Sprint("A", n), append(fields, key("A"), seq(n))...)
}

func TestSeqPutsEachKeyBackInTheProducersOrder(t *testing.T) {
	run(t, func(q *queue) {
		const each = 30
		keys := numbered("k", 10)
		var ms []weir.Message
		for _, k := range keys {
			for i, name := range numbered(k+".", each) {
				ms = append(ms, message(name, key(k), seq(uint64(i+1))))
			}
		}
		rand.New(rand.NewPCG(1, 2)).Shuffle(len(ms), func(i, j int) { ms[i], ms[j] = ms[j], ms[i] })
		watch := newKeyWatch(q)
		q.consume(func(_ context.Context, d *weir.Delivery) error {
			watch.occupy(d.Key, time.Millisecond, nameOf(d.Message))
			return nil
		}, workers(8))
		for ; len(ms) > 0; ms = ms[10:] {
			q.publishBatch(ms[:10]...)
			sleep(time.Millisecond)
		}
		sleep(time.Second)
		for _, k := range keys {
			q.wantNames("the order of "+k, watch.orderOf(k), numbered(k+".", each))
		}
	})
}

func TestAGapWaitsVisibly(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		q.publishSeq(1)
		a3 := q.publishSeq(3)
		q.publish("B1", key("B"), seq(1))
		q.wantDrain("A1", "B1")
		q.downFor(year)
		sleep(time.Minute)
		q.wantNothing()
		q.wantStats(weir.Stats{Blocked: 1})
		want(q, "the number awaited", q.standing(a3).AwaitsSeq, 2)
		q.publishSeq(2)
		q.wantDrain("A2", "A3")
	})
}

func TestGapTimeoutPassesAGapAndMakesTheLatecomerStale(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{GapTimeout: time.Minute})
		patient := q.sibling("patient")
		q.publishSeq(4)
		q.publishSeq(3)
		due := q.now().Add(time.Minute)
		sleep(20 * time.Second)
		q.restart()
		q.ack(q.takeAt("A3", due))
		q.wantDrain("A4")
		q.publishSeq(2)
		q.publishSeq(1)
		q.wantDead(weir.ReasonStale, "A1", "A2")
		patient.wantDrain("A1", "A2", "A3", "A4")
	})
}

func TestSettingGapTimeoutFreesAGapThatAlreadyWaits(t *testing.T) {
	run(t, func(q *queue) {
		q.publishSeq(2)
		q.wantNothing()
		q.set(weir.SubscriptionConfig{GapTimeout: time.Second})
		q.takeWithin("A2", time.Second+slack)
	})
}

func TestANumberThatDiedOrWasCancelledCountsAsPassed(t *testing.T) {
	run(t, func(q *queue) {
		q.publishSeq(6)
		q.cancel(q.publishSeq(5, delay(time.Hour)))
		q.publishSeq(4, ttl(time.Second))
		q.cancel(q.publishSeq(3))
		sleep(time.Second)
		q.publishSeq(2)
		q.wantNothing()
		q.publishSeq(1)
		q.reject(q.takeOnly("A1"))
		q.wantDrain("A2", "A6")
	})
}

func TestNumbersFromBeforeASubscriptionsStartCountAsPassed(t *testing.T) {
	run(t, func(q *queue) {
		q.publishSeq(1)
		q.publishSeq(2)
		fromNow := q.named(q.topic, "from now")
		fromNow.set(weir.SubscriptionConfig{Start: weir.FromNow()})
		q.publishSeq(3)
		fromNow.wantDrain("A3")

		q.setTopic(weir.TopicConfig{Retain: -1})
		q.wantDrain("A1", "A2", "A3")
		sleep(swept)
		q.publishSeq(4)
		q.sibling("after they are gone").wantDrain("A4")
	})
}

func TestARepeatedSeqIsStaleAndARedriveSkipsTheCheck(t *testing.T) {
	run(t, func(q *queue) {
		q.publishSeq(1)
		q.wantDrain("A1")
		q.publishSeq(3)
		q.publish("finished again", key("A"), seq(1))
		q.publish("waiting again", key("A"), seq(3))
		q.publishSeq(2)
		q.wantDrain("A2", "A3")
		q.wantDead(weir.ReasonStale, "finished again", "waiting again")
		q.redrive(2)
		q.wantDrain("finished again", "waiting again")
		q.publishSeq(4)
		q.wantDrain("A4")
	})
}

func TestSeqOutranksPriorityAndDelay(t *testing.T) {
	run(t, func(q *queue) {
		q.publishSeq(3, priority(10))
		q.publishSeq(1, delay(time.Second))
		q.publishSeq(2, priority(5))
		q.wantNothing()
		sleep(time.Second)
		q.wantDrain("A1", "A2", "A3")
	})
}

func TestASeqMessageJoinsItsLineOnceTheLowerNumbersHave(t *testing.T) {
	run(t, func(q *queue) {
		q.publishSeq(2)
		q.publish("unnumbered, early", key("A"))
		q.publishSeq(1)
		q.publish("unnumbered, late", key("A"))
		q.wantDrain("unnumbered, early", "A1", "A2", "unnumbered, late")
	})
}

func TestLastSeqLetsAProducerCarryOn(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		wantLast := func(key string, n uint64) {
			got, err := q.LastSeq(q.ctx, q.topic, key)
			q.must(err)
			want(q, "the last Seq of "+key, got, n)
		}
		q.setTopic(weir.TopicConfig{Retain: -1})
		q.publishSeq(2)
		q.publishSeq(1)
		q.publish("B7", key("B"), seq(7), delay(time.Hour))
		q.wantDrain("A1", "A2")
		sleep(swept)
		q.restart()
		wantLast("A", 2)
		wantLast("B", 7)
		wantLast("C", 0)
	})
}

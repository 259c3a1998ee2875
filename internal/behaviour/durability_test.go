package behaviour

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/disk"
)

// shortStall is too short for a cluster's leader to hold deliveries back until it has heard from the others again.
const shortStall = 500 * time.Millisecond

// stallSyncs makes every fsync wait until release is called.
func (h *harness) stallSyncs() (release func()) {
	sleep(time.Second) // For any write that is under way.
	stalled, release := context.WithCancel(h.ctx)
	h.disk().SetHook(func(op disk.Op) error {
		if op.Kind == disk.OpSync {
			<-stalled.Done()
		}
		return nil
	})
	return release
}

// crashesDuring returns what a kill, and a power cut, would leave before each
// change that during makes to a disk.
func crashesDuring(fs *disk.Mem, during func()) []*disk.Mem {
	var (
		mu   sync.Mutex
		left []*disk.Mem
	)
	fs.SetHook(func(op disk.Op) error {
		if op.Kind.Mutates() {
			mu.Lock()
			defer mu.Unlock()
			left = append(left, fs.Clone(), fs.PowerCut(uint64(len(left)/2)))
		}
		return nil
	})
	during()
	fs.SetHook(nil)
	mu.Lock()
	defer mu.Unlock()
	return left
}

func TestAPublishIsConfirmedAndDeliveredOnlyAfterTheSync(t *testing.T) {
	run(t, func(q *queue) {
		c := q.consume(succeed)
		release := q.stallSyncs()
		publish := q.startPublish("a")
		sleep(shortStall)
		publish.wantWaiting()
		c.wantRan()
		release()
		publish.wantEnded()
		c.wantRan("a")
	}, oneDisk, telling)
}

func TestAnAckAndASettingAreConfirmedOnlyAfterTheSync(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("a")
		d := q.take("a")
		release := q.stallSyncs()
		ack := q.start(func() error { return q.Ack(q.ctx, d) })
		set := q.start(func() error { return q.Pause(q.ctx, q.topic, q.sub) })
		ack.wantWaiting()
		set.wantWaiting()
		release()
		ack.wantEnded()
		set.wantEnded()
	}, oneDisk, telling)
}

func TestAContextThatEndsDuringTheWriteLeavesTheOutcomeUnknown(t *testing.T) {
	run(t, func(q *queue) {
		release := q.stallSyncs()
		hurried, cancel := context.WithTimeout(q.ctx, shortStall)
		defer cancel()
		_, err := q.Publish(hurried, q.topic, message("a", dedup("a")))
		q.wantErr(err, weir.ErrOutcomeUnknown, context.DeadlineExceeded)
		release()
		q.must(errOf(q.Publish(q.ctx, q.topic, message("a", dedup("a")))))
		q.wantDrain("a")
	}, oneDisk)
}

func TestAnAsyncTopicConfirmsAfterTheWrite(t *testing.T) {
	run(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{Async: true})
		release := q.stallSyncs()
		defer release()
		q.startPublish("a").wantEnded()
		left := q.disk().Clone()
		release()
		q.resumeOn(left)
		q.wantDrain("a")
	}, oneDisk, notOnACluster("it confirms nothing before a majority has synced it"))
}

func TestAnAsyncTopicSyncsWithin100Milliseconds(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{Async: true})
		q.publish("a")
		for range 10 { // Later publishes must not put the sync off.
			sleep(10 * time.Millisecond)
			q.publish("later")
		}
		q.restart()
		q.take("a")
	})
}

func TestAnAsyncTopicSyncsOnce8MiBHaveBuiltUp(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{Async: true})
		names := numbered("m", 4)
		for _, name := range names {
			q.publish(name, size(2<<20))
		}
		q.restart()
		q.wantStats(weir.Stats{Ready: int64(len(names))})
	})
}

func TestAnAsyncTopicDoesNotWeakenOthers(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		logs := q.declare("logs", "ship")
		logs.setTopic(weir.TopicConfig{Async: true})
		logs.publish("line")
		q.publish("a")
		logs.publish("line")
		q.restart()
		q.wantDrain("a")
	})
}

func TestWhatWasConfirmedSurvivesAndAConfirmedAckNeverComesBack(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		q.publishAll(numbered("m", 1000), size(1000))
		var unacked []string
		var acked []*weir.Delivery
		for i, d := range q.available() {
			if i%3 == 1 {
				unacked = append(unacked, nameOf(d.Message))
			} else {
				acked = append(acked, d)
			}
		}
		q.ack(acked...)
		q.restart()
		q.wantSameSet("messages after the restart", q.drain(), unacked)
		q.restart()
		q.wantEmpty()
	}, telling)
}

func TestEveryStateSurvivesARestart(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		q.publishAll([]string{"dead", "retrying", "finished"})
		ds := q.takeAll("dead", "retrying", "finished")
		q.reject(ds[0])
		q.retryIn(ds[1], time.Hour)
		q.ack(ds[2])
		q.publish("blocked", after(ds[1].ID))
		q.publish("delayed", delay(time.Hour))
		q.wantNothing()
		q.publish("ready")
		stats := weir.Stats{Ready: 1, Delayed: 1, Retrying: 1, Blocked: 1, Dead: 1}
		q.wantStats(stats)
		q.restart()
		q.wantStats(stats)
		want(q, "acks", q.subInfo().Acked, 1)
		q.wantDrain("ready")
	}, telling)
}

func TestAPowerCutAmongManyPublishersLosesNothingConfirmed(t *testing.T) {
	run(t, func(q *queue) {
		for seed := range uint64(16) {
			var (
				mu         sync.Mutex
				confirmed  []string
				cut        *disk.Mem
				publishers sync.WaitGroup
			)
			confirm := func(names []string) (more bool) {
				mu.Lock()
				defer mu.Unlock()
				if cut == nil {
					confirmed = append(confirmed, names...)
					if len(confirmed) > 200+37*int(seed) {
						cut = q.disk().PowerCut(seed)
					}
				}
				return cut == nil
			}
			for p := range 32 {
				publishers.Go(func() {
					for i, more := 0, true; more; i++ {
						pair := numbered(fmt.Sprintf("%d.%d.%d.", seed, p, i), 2)
						if _, err := q.PublishBatch(q.ctx, q.topic, messages(pair, size(300))); err != nil {
							q.t.Error(err)
							return
						}
						more = confirm(pair)
					}
				})
			}
			publishers.Wait()
			if q.t.Failed() {
				return
			}

			q.resumeOn(cut)
			got := q.drain()
			for _, name := range confirmed {
				if !slices.Contains(got, name) {
					q.t.Fatalf("seed %d: %s was confirmed, and is missing", seed, name)
				}
			}
			for pair := range slices.Chunk(got, 2) {
				q.wantNames("a batch", pair, numbered(pair[0][:len(pair[0])-1], 2))
			}
		}
	}, oneDisk, telling)
}

func TestABacklogSurvivesAKillAndAnotherDuringRecovery(t *testing.T) {
	run(t, func(q *queue) {
		names := numbered("m", 20_000)
		for some := range slices.Chunk(names, 1000) {
			q.publishAll(some, size(50))
		}
		sleep(slack)
		left := q.disk().Clone()
		crashes := crashesDuring(left, func() { q.resumeOn(left) })
		want(q, "whether recovery writes", len(crashes) > 0, true)
		for _, crashed := range crashes {
			q.resumeOn(crashed)
			q.wantStats(weir.Stats{Ready: int64(len(names))})
			q.take("m0")
		}
		q.restart()
		q.wantDrain(names...)
	}, oneDisk)
}

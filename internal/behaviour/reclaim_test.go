package behaviour

import (
	"testing"
	"time"

	"github.com/weirmq/weir"
)

// passSegments publishes and acks enough to fill n segments, and returns the last ID.
func (q *queue) passSegments(n int) (last weir.ID) {
	q.t.Helper()
	names := numbered("passing", 16)
	for range n {
		last = q.publishAll(names, size(int(q.broker.SegmentBytes)/len(names)))[len(names)-1].ID
		q.wantDrain(names...)
	}
	return last
}

// wantReclaimed wants the disk to come back to within a few segments of what it held.
func (q *queue) wantReclaimed(held int64) {
	q.t.Helper()
	sleep(2 * swept)
	if grown := q.diskUsed() - held; grown > 5*q.broker.SegmentBytes {
		q.t.Fatalf("the disk has grown by %d bytes; a segment has %d", grown, q.broker.SegmentBytes)
	}
}

func TestAFewLiveMessagesDoNotPinTheDisk(t *testing.T) {
	for name, c := range map[string]struct {
		leave  func(*queue)
		revive func(*queue)
	}{
		"due in 30 days": {
			func(q *queue) { q.publish("live", delay(30*day)) },
			func(q *queue) { q.stepClock(30 * day) },
		},
		"dead": {
			func(q *queue) { q.bury([]string{"live"}) },
			func(q *queue) { q.redrive(1) },
		},
		"on a stuck key": {
			func(q *queue) {
				q.publishAll([]string{"stuck", "live"}, key("A"))
				q.retryIn(q.take("stuck"), day)
			},
			func(q *queue) {
				q.wantCount(1)(q.RetryNow(q.ctx, q.all()))
				q.ack(q.takeWithin("stuck", keyedWait+slack))
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(q *queue) {
				q.setTopic(weir.TopicConfig{Retain: time.Second})
				empty := q.diskUsed()
				c.leave(q)
				q.passSegments(100)
				q.wantReclaimed(empty)
				q.crash()
				c.revive(q)
				q.wantDrain("live")
			}, tinySegments)
		})
	}
}

func TestALiveMessageInEverySegmentDoesNotPinTheDisk(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{Retain: -1})
		idle := q.declare("idle", "s")
		idle.set(weir.SubscriptionConfig{Lease: time.Minute})
		empty, live := q.diskUsed(), numbered("live", 50)
		for _, name := range live {
			idle.publish(name)
			q.passSegments(1)
		}
		q.wantReclaimed(empty)
		q.restart()
		want(q, "a setting made in the first segment", idle.subInfo().Config.Lease, time.Minute)
		idle.wantDrain(live...)
	}, tinySegments, telling)
}

func TestRemovingABacklogFreesTheDisk(t *testing.T) {
	for name, remove := range map[string]func(*queue) error{
		"purge":  func(q *queue) error { return errOf(q.Purge(q.ctx, q.all())) },
		"cancel": func(q *queue) error { return errOf(q.CancelAll(q.ctx, q.all())) },
		"delete": func(q *queue) error { return q.DeleteTopic(q.ctx, q.topic) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(q *queue) {
				q.setTopic(weir.TopicConfig{Retain: -1})
				empty := q.diskUsed()
				for range 50 {
					q.publishAll(numbered("m", 16), size(4096))
				}
				q.must(remove(q))
				q.wantReclaimed(empty)
			}, tinySegments)
		})
	}
}

func TestACrashAtAnyStepOfReclaimingLosesNothingAndReusesNoID(t *testing.T) {
	for name, live := range map[string][]string{"everything acked": nil, "one message copied": {"live"}} {
		t.Run(name, func(t *testing.T) {
			run(t, func(q *queue) {
				idle := q.declare("idle", "s")
				idle.publishAll(live)
				last := q.passSegments(6)
				before := q.diskUsed()
				crashes := crashesDuring(q.disk(), func() {
					q.setTopic(weir.TopicConfig{Retain: -1})
					sleep(2 * swept)
				})
				want(q, "whether any disk was reclaimed", q.diskUsed() < before, true)

				q.stepClock(-time.Hour) // So that the time cannot be what makes the ID new.
				for i, crashed := range append(crashes, q.disk().Clone()) {
					q.resumeOn(crashed)
					if id := q.publish("new"); id <= last {
						q.t.Fatalf("crash %d: got the ID %v after %v", i, id, last)
					}
					q.wantDrain("new")
					idle.wantDrain(live...)
				}
			}, oneDisk, tinySegments)
		})
	}
}

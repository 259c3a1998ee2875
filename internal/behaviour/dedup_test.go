package behaviour

import (
	"sync"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

func TestARepeatWithinTenMinutesIsNotStoredAgain(t *testing.T) {
	run(t, func(q *queue) {
		first := q.publish("first", dedup("d"))
		q.wantDuplicate(first, dedup("d"))
		q.wantDrain("first")
		sleep(10*time.Minute - time.Second)
		q.wantDuplicate(first, dedup("d"))
		sleep(time.Second + slack) // A repeat does not start the window anew.
		second := q.publish("second", dedup("d"))
		sleep(5 * time.Minute) // Forgetting the first must not forget the second.
		q.wantDuplicate(second, dedup("d"))
		q.wantDrain("second")
	})
}

func TestTheDedupWindowIsATopicsOwn(t *testing.T) {
	run(t, func(q *queue) {
		short, none := q.declare("short", "s"), q.declare("none", "s")
		short.setTopic(weir.TopicConfig{DedupWindow: time.Second})
		none.setTopic(weir.TopicConfig{DedupWindow: -1})
		first := q.publish("a", dedup("d"))
		short.wantDuplicate(short.publish("a", dedup("d")), dedup("d"))
		none.publish("a", dedup("d"))
		none.publish("b", dedup("d"))
		sleep(2 * time.Second)
		short.publish("b", dedup("d"))
		q.wantDuplicate(first, dedup("d"))
	})
}

func TestTheDedupWindowOutlastsTheMessage(t *testing.T) {
	run(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{Retain: -1})
		first := q.publish("a", dedup("d"))
		q.wantDrain("a")
		sleep(swept)
		q.wantDuplicate(first, dedup("d"))
	})
}

func TestRepeatsWithinABatchAreCaughtOneByOne(t *testing.T) {
	run(t, func(q *queue) {
		old := q.publish("old", dedup("old"))
		rs := q.publishBatch(
			message("a", dedup("a")), message("repeat", dedup("old")), message("plain"), message("repeat", dedup("a")), message("b", dedup("b")),
		)
		ds := q.takeAll("old", "a", "plain", "b")
		want(q, "the receipts", rs, []weir.Receipt{
			{ID: ds[1].ID}, {ID: old, Duplicate: true}, {ID: ds[2].ID}, {ID: ds[1].ID, Duplicate: true}, {ID: ds[3].ID},
		})
	})
}

func TestOfRacingRepeatsExactlyOneIsStored(t *testing.T) {
	run(t, func(q *queue) {
		pending := make([]*weir.Pending, 32)
		receipts, errs := make([]weir.Receipt, 32), make([]error, 32)
		var publishers sync.WaitGroup
		for i := range receipts {
			publishers.Go(func() {
				pending[i] = q.PublishAsync(q.ctx, q.topic, message("a", dedup("d")))
				receipts[i], errs[i] = q.Publish(q.ctx, q.topic, message("a", dedup("d")))
			})
		}
		publishers.Wait()
		for i, p := range pending {
			q.must(errs[i])
			r, err := p.Wait(q.ctx)
			q.must(err)
			receipts = append(receipts, r)
		}
		id, stored := q.takeOnly("a").ID, 0
		for _, r := range receipts {
			want(q, "the ID", r.ID, id)
			if !r.Duplicate {
				stored++
			}
		}
		want(q, "receipts that are not duplicates", stored, 1)
	})
}

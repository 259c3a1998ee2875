package behaviour

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

func TestADeliveryCarriesWhatWasPublished(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		first := q.publish("first")
		q.wantDrain("first")
		sent := weir.Message{
			Body: []byte("any\x00\xff\r\nbytes"), Headers: map[string]string{"trace": "\xfe", "empty": "", "名": "值"},
			Key: "k\x00\xff", Priority: 7, TTL: time.Hour, DedupID: "d\xff", Version: 3, Seq: 1, After: []weir.ID{first},
		}
		published := q.now()
		id := q.publishBatch(sent)[0].ID
		q.restart()

		d := q.takeWithin("any", keyedWait+slack)
		want(q, "the message", weir.Message{
			Body: d.Body, Headers: d.Headers, Key: d.Key, Priority: d.Priority, TTL: d.TTL,
			DedupID: d.DedupID, Version: d.Version, Seq: d.Seq, After: d.After,
		}, sent)
		want(q, "the ID", d.ID, id)
		want(q, "the topic", d.Topic, "orders")
		want(q, "the last error", d.LastError, "")
		q.wantAttempt(d, 1)
		q.wantOnTime("Published", d.Published, published)
	})
}

func TestAnEmptyMessageIsAMessage(t *testing.T) {
	run(t, func(q *queue) {
		q.publishBatch(weir.Message{})
		want(q, "the length of the body", len(q.takeOnly("").Body), 0)
	})
}

func TestIDsRiseAndFitASignedBigint(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		other := q.declare("logs", "ship")
		var ids []weir.ID
		for range 3 {
			ids = append(ids, q.publish("one"), other.publish("one"))
			for _, r := range q.publishAll(numbered("m", 5000)) {
				ids = append(ids, r.ID)
			}
			q.restart()
		}
		for i, id := range ids {
			if id == 0 || id > math.MaxInt64 || i > 0 && id <= ids[i-1] {
				q.t.Fatalf("ID number %d is %v, after %v", i, id, ids[max(i-1, 0)])
			}
		}
	})
}

func TestAnIDIsAStringInJSON(t *testing.T) {
	run(t, func(q *queue) {
		id := q.publish("a")
		text, err := json.Marshal(id)
		q.must(err)
		want(q, "the JSON", string(text), fmt.Sprintf(`"%d"`, uint64(id)))
		var back weir.ID
		q.must(json.Unmarshal(text, &back))
		want(q, "the ID read back", back, id)
	})
}

func TestABatchIsDeliveredInOrderUnderItsReceipts(t *testing.T) {
	run(t, func(q *queue) {
		names := numbered("m", 3000)
		receipts := q.publishAll(names)
		for i, d := range q.takeAll(names...) {
			want(q, "the ID of "+names[i], d.ID, receipts[i].ID)
		}
	})
}

func TestABatchIsStoredWholeOrNotAtAll(t *testing.T) {
	run(t, func(q *queue) {
		for _, bad := range []field{priority(11), after(math.MaxInt64)} {
			_, err := q.PublishBatch(q.ctx, q.topic, []weir.Message{message("good", dedup("d")), message("bad", bad)})
			q.wantErr(err, weir.ErrInvalid)
			q.wantEmpty()
		}
		q.publish("good", dedup("d"))
	})
}

func TestAnEmptyBatchStoresNothing(t *testing.T) {
	run(t, func(q *queue) {
		q.publishBatch()
		q.wantEmpty()
	})
}

func TestTheCallerMayReuseItsSlicesOnceAPublishReturns(t *testing.T) {
	run(t, func(q *queue) {
		m := weir.Message{Body: []byte("m0"), Headers: map[string]string{"n": "m0"}}
		next := func() {
			m.Body[1]++
			m.Headers["n"] = string(m.Body)
		}
		q.must(errOf(q.Publish(q.ctx, q.topic, m)))
		next()
		q.publishBatch(m)
		for range 3 {
			next()
			q.PublishAsync(q.ctx, q.topic, m)
		}
		next()
		q.must(q.Flush(q.ctx))
		for _, d := range q.takeAll(numbered("m", 5)...) {
			want(q, "the header", d.Headers["n"], string(d.Body))
		}
	})
}

func TestAHandlerMayKeepTheBody(t *testing.T) {
	run(t, func(q *queue) {
		q.setTopic(weir.TopicConfig{Retain: -1})
		var kept []weir.Message
		c := q.consume(func(_ context.Context, d *weir.Delivery) error {
			kept = append(kept, weir.Message{Body: d.Body})
			return nil
		}, workers(1))
		names := numbered("m", 2000)
		for some := range slices.Chunk(names, 100) {
			q.publishAll(some, size(1000))
			sleep(slack)
		}
		c.stop()
		q.must(q.Close())
		want(q, "the bodies", kept, messages(names, size(1000)))
	})
}

func TestWritingIntoABodyHarmsNoOtherDelivery(t *testing.T) {
	run(t, func(q *queue) {
		stock := q.sibling("stock")
		q.publishAll([]string{"a", "b"})
		ds := q.takeAll("a", "b")
		ds[0].Body[0] = 'x'
		ds[0].Body = append(ds[0].Body, "and a good deal more than that"...)
		want(q, "the next body", string(ds[1].Body), "b")
		stock.wantDrain("a", "b")
		q.takeAt("a", q.retryIn(ds[0], time.Second))
	})
}

func TestAPublishWhoseContextHasEndedIsStoredOrRefusedOrSaysItCannotTell(t *testing.T) {
	run(t, func(q *queue) {
		ended, cancel := context.WithCancel(q.ctx)
		cancel()
		_, err := q.Publish(ended, q.topic, message("a"))
		q.wantErr(err, context.Canceled)
		if !errors.Is(err, weir.ErrOutcomeUnknown) {
			q.wantEmpty()
		}
	})
}

func TestTheHookSeesEveryMessageBeforeItIsPublished(t *testing.T) {
	run(t, func(q *queue) {
		q.reopen(weir.BeforePublish(func(_ context.Context, topic string, m *weir.Message) error {
			if nameOf(*m) == "refused" {
				return errBoom
			}
			m.Headers = map[string]string{"to": topic}
			return nil
		}))
		q.publish("single")
		q.publishAll([]string{"batched"})
		q.must(errOf(q.PublishAsync(q.ctx, q.topic, message("async")).Wait(q.ctx)))
		q.startPublish("refused").wantEnded(errBoom)
		ds := q.takeAll("single", "batched", "async")
		ds[0].Forward("labels", message("forwarded"))
		q.ack(ds...)
		for _, d := range append(ds, q.named("labels", "print").takeOnly("forwarded")) {
			want(q, "the header of "+nameOf(d.Message), d.Headers["to"], d.Topic)
		}
	})
}

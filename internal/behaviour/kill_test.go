package behaviour

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/disk"
)

// The busy child publishes to "orders", which it consumes twice over: by pulling,
// so that it can tell when an ack is confirmed, and with Consume.
const (
	pulled = "pulled"
	pushed = "pushed"
)

func openBusy(dir string) (*weir.Client, error) {
	// Small segments, so that kills also land between one and the next.
	return directory{disk.OS, dir}.open(broker.Options{SegmentBytes: 64 << 10, DiskFloor: 1 << 20}, quiet)
}

// selfChecking makes a message whose body can be worked out from its name.
func selfChecking(name string) weir.Message {
	sum := crc32.ChecksumIEEE([]byte(name))
	m := weir.Message{Body: append([]byte(name+"\x00"), bytes.Repeat([]byte(name), int(sum%64))...)}
	switch sum >> 8 % 8 {
	case 0:
		m.Priority = 3
	case 1:
		m.Delay = time.Millisecond
	case 2:
		m.DedupID = name
	}
	return m
}

func checkBody(d *weir.Delivery) error {
	if !bytes.Equal(d.Body, selfChecking(nameOf(d.Message)).Body) {
		return fmt.Errorf("message %v has the damaged body %q", d.ID, d.Body)
	}
	return nil
}

func busyChild(dir string) error {
	report("opening")
	mq, err := openBusy(dir)
	if err != nil {
		return err
	}
	report("open")
	work, ctx := errgroup.WithContext(context.Background())
	if err := mq.SetTopic(ctx, "orders", weir.TopicConfig{Retain: -1, Subscriptions: []string{pulled, pushed}}); err != nil {
		return err
	}
	forever := func(step func() error) {
		work.Go(func() (err error) {
			for err == nil {
				err = step()
			}
			return err
		})
	}
	for _, batch := range []int{1, 1, 5} {
		forever(func() error { return publishAndReport(ctx, mq, batch) })
	}
	forever(func() error { return pullAndReport(ctx, mq) })
	forever(func() error {
		return mq.Consume(ctx, "orders", pushed, func(_ context.Context, d *weir.Delivery) error {
			report("handled", d.ID.String())
			return nil
		})
	})
	return work.Wait()
}

func publishAndReport(ctx context.Context, mq *weir.Client, n int) error {
	ms := make([]weir.Message, n)
	for i := range ms {
		ms[i] = selfChecking(strconv.FormatUint(rand.Uint64(), 36))
	}
	receipts, err := mq.PublishBatch(ctx, "orders", ms)
	for _, r := range receipts {
		report("published", r.ID.String())
	}
	return err
}

func pullAndReport(ctx context.Context, mq *weir.Client) error {
	ds, err := mq.Receive(ctx, "orders", pulled, 16)
	if err != nil {
		return err
	}
	for _, d := range ds {
		if err := checkBody(d); err != nil {
			return err
		}
		report("received", d.ID.String())
		d.Forward("shipped", message(d.ID.String()))
	}
	if err := mq.Ack(ctx, ds...); err != nil {
		return err
	}
	for _, d := range ds {
		report("acked", d.ID.String())
	}
	return nil
}

// A ledger is what the busy children have reported: the IDs, by event.
type ledger map[string]map[string]bool

func (l ledger) note(t *testing.T, event, id string) {
	t.Helper()
	switch {
	case event == "published" && l["published"][id]:
		t.Errorf("the ID %s was given twice", id)
	case event == "received" && l["acked"][id]:
		t.Errorf("message %s came back after its ack was confirmed", id)
	case event == "shipped" && l["shipped"][id]:
		t.Errorf("the forward of message %s was stored twice", id)
	}
	if l[event] == nil {
		l[event] = map[string]bool{}
	}
	l[event][id] = true
}

func TestKillsAtRandomPointsLoseNoConfirmedMessageAndUndoNoConfirmedAck(t *testing.T) {
	t.Parallel()
	dir, seen := t.TempDir(), ledger{}
	random := rand.New(rand.NewPCG(200, 1))
	startUp := 5 * time.Millisecond
	for life := 0; life < 200 && !t.Failed(); life++ {
		// Each life is killed a share of the way through its start-up, a short time
		// after it, or at its nth event.
		trigger, wait, nth := "", time.Duration(0), 1+random.IntN(1<<(1+random.IntN(11)))
		switch life % 4 {
		case 0:
			trigger, wait, nth = "opening", time.Duration(random.Float64()*float64(startUp)), -1
		case 1:
			trigger, wait, nth = "open", time.Duration(random.Int64N(int64(20*time.Millisecond))), -1
		}
		var opening time.Time
		runChild(t, "busy", dir, func(child *os.Process, words []string) {
			kill := func() { _ = child.Kill() }
			switch words[0] {
			case "opening":
				opening = time.Now()
			case "open":
				startUp = time.Since(opening)
			default:
				seen.note(t, words[0], words[1])
				if nth--; nth == 0 {
					kill()
				}
			}
			if words[0] == trigger {
				time.AfterFunc(wait, kill)
			}
		})
	}

	drainBusy(t, dir, seen)
	t.Logf("%d publishes and %d acks were confirmed", len(seen["published"]), len(seen["acked"]))
	if len(seen["published"]) < 500 || len(seen["acked"]) < 500 {
		t.Error("the children did too little to prove anything")
	}
	for id := range seen["published"] {
		for _, event := range []string{"received", "shipped", "handled"} {
			if !seen[event][id] {
				t.Fatalf("message %s was confirmed, and never %s", id, event)
			}
		}
	}
}

// drainBusy finishes what the children left, as one more of them would.
func drainBusy(t *testing.T, dir string, seen ledger) {
	mq, err := openBusy(dir)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	h := &harness{Client: mq, t: t, ctx: ctx}
	h.must(err)
	defer func() { h.must(mq.Close()) }()

	finish := func(q *queue, each func(*weir.Delivery)) {
		crashed := q.all()
		crashed.Reason = weir.ReasonCrashed
		for s := q.stats(); s != (weir.Stats{}); s = q.stats() {
			if s.Dead > 0 { // A message that ran at several kills in a row is taken for their cause.
				q.wantCount(s.Dead)(q.Redrive(ctx, crashed, 0))
			}
			// The last of them may be found out only now, and leave nothing to receive.
			hurried, cancel := context.WithTimeout(ctx, time.Second)
			ds, err := q.Receive(hurried, q.topic, q.sub, 1000)
			cancel()
			if !errors.Is(err, context.DeadlineExceeded) {
				q.must(err)
			}
			for _, d := range ds {
				each(d)
			}
			q.ack(ds...)
		}
	}
	finish(h.named("orders", pulled), func(d *weir.Delivery) {
		h.must(checkBody(d))
		seen.note(t, "received", d.ID.String())
		d.Forward("shipped", message(d.ID.String()))
	})
	finish(h.named("orders", pushed), func(d *weir.Delivery) { seen.note(t, "handled", d.ID.String()) })
	finish(h.declare("shipped", "audit"), func(d *weir.Delivery) { seen.note(t, "shipped", nameOf(d.Message)) })
}

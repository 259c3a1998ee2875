package dispatch_test

import (
	"encoding/binary"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/disk"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

var seeds = flag.Uint64("seeds", 1, "how many seeds each full look-ahead runs")

// clogging is more messages than a subscription reads ahead.
const clogging = 32<<10 + 3000

// rig drives a dispatcher through a broker, and checks each key's order.
type rig struct {
	*rand.Rand
	t       *testing.T
	b       api.Broker
	streams []api.Stream
	heard   [][]api.Delivery // By stream.

	sent, acked map[string]uint32
	out         map[string]*held // The latest of each key that is with a consumer.
	held        []*held
	owners      map[string]int // Nil unless keys stick.
	runs        bool
	batches     int
}

// held is a delivery that has not been settled. Its body is its number within its key.
type held struct {
	api.Delivery
	key    string
	number uint32
	batch  int
}

func newRig(t *testing.T, seed uint64, runLength int, sticky bool) *rig {
	b, err := broker.Open(broker.Options{FS: disk.NewMem(1 << 30), Dir: "data", SegmentBytes: 1 << 20})
	r := &rig{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, b: b, sent: map[string]uint32{}, acked: map[string]uint32{}, out: map[string]*held{}}
	r.must(err)
	t.Cleanup(func() { r.must(b.Close()) })
	_, err = b.Admin().SetSubscription(t.Context(), &weirv1.SetSubscriptionRequest{Topic: "a", Subscription: "s", Settings: &weirv1.SubscriptionSettings{Sticky: &sticky}})
	r.must(err)
	if r.runs = runLength > 0; sticky {
		r.owners = map[string]int{}
	}
	r.heard = make([][]api.Delivery, 2)
	for i := range r.heard {
		stream, err := b.Attach(t.Context(), api.Consumer{
			Topic: "a", Subscription: "s", Name: fmt.Sprint(i), RunLength: runLength, Window: api.Window{Messages: 1000, Bytes: 1 << 30},
		})
		r.must(err)
		r.streams = append(r.streams, stream)
		go func() {
			for events, err := stream.Recv(t.Context()); err == nil; events, err = stream.Recv(t.Context()) {
				r.heard[i] = append(r.heard[i], events.Deliveries...)
			}
		}()
	}
	return r
}

func (r *rig) must(err error) {
	if err != nil {
		r.t.Helper()
		r.t.Fatal(err)
	}
}

func (r *rig) submit(txn *api.Txn) {
	results := make(chan api.Result, 1)
	r.b.Submit(r.t.Context(), txn, func(res api.Result) { results <- res })
	if res := <-results; res.Err != nil || len(res.Refused) > 0 {
		r.t.Fatalf("submit: %v, refused %v", res.Err, res.Refused)
	}
}

func (r *rig) publish(count int, keyOf func(i int) string) {
	p := api.Publish{Topics: []string{"a"}, Count: count}
	for i := range count {
		key := keyOf(i)
		p.Records = api.AppendRecord(p.Records, &api.Message{Key: key, Body: binary.BigEndian.AppendUint32(nil, r.sent[key])})
		r.sent[key]++
	}
	r.submit(&api.Txn{Publishes: []api.Publish{p}})
}

// receive lets some time pass, and checks what was handed out.
func (r *rig) receive(wait time.Duration) {
	for _, stream := range r.streams {
		r.must(stream.Send(api.Control{}))
	}
	time.Sleep(wait)
	synctest.Wait()
	for consumer, deliveries := range r.heard {
		for _, d := range deliveries {
			var f api.Fields
			r.must(d.Record.Fields(&f))
			if d.StartsBatch || !r.runs {
				r.batches++
			}
			h := &held{d, string(f.Key), binary.BigEndian.Uint32(f.Body), r.batches}
			r.checkTurn(h, consumer)
			r.out[h.key], r.held = h, append(r.held, h)
		}
		r.heard[consumer] = nil
	}
}

func (r *rig) checkTurn(h *held, consumer int) {
	want := r.acked[h.key]
	if last := r.out[h.key]; last != nil {
		if want = last.number + 1; last.batch != h.batch {
			r.t.Fatalf("%s %d is handed out while %d is in another batch", h.key, h.number, last.number)
		}
	}
	if h.number != want {
		r.t.Fatalf("%s %d is handed out when it is the turn of %d", h.key, h.number, want)
	}
	if owner, seen := r.owners[h.key]; seen && owner != consumer {
		r.t.Fatalf("%s goes to both consumers", h.key)
	} else if r.owners != nil {
		r.owners[h.key] = consumer
	}
}

// keep is the outcome that leaves a delivery with its consumer.
const keep api.SettleKind = 0

// settle ends what is held as outcome says of each. A run's messages after one that is not acked are given back.
func (r *rig) settle(outcome func(*held) (api.SettleKind, time.Duration)) {
	txn, stopped := &api.Txn{}, map[string]api.SettleKind{}
	r.held = slices.DeleteFunc(r.held, func(h *held) bool {
		kind, wait := outcome(h)
		if first, ok := stopped[h.key]; ok && first == keep {
			return false
		} else if ok {
			kind = api.Release
		}
		switch kind {
		case api.Ack:
			txn.Acks = append(txn.Acks, h.Lease)
			r.acked[h.key]++
		case keep:
			stopped[h.key] = keep
			return false
		default:
			stopped[h.key] = kind
			txn.Settles = append(txn.Settles, api.Settle{Lease: h.Lease, Kind: kind, Attempt: h.Attempt, Wait: wait})
		}
		if r.out[h.key] == h {
			delete(r.out, h.key)
		}
		return true
	})
	if len(txn.Acks)+len(txn.Settles) > 0 {
		r.submit(txn)
	}
}

func (r *rig) counts() *weirv1.Subscription {
	res, err := r.b.Admin().Describe(r.t.Context(), &weirv1.DescribeRequest{Topic: "a"})
	r.must(err)
	return res.GetTopics()[0].GetSubscriptions()[0]
}

func (r *rig) checkCounts() (left int64) {
	for key, sent := range r.sent {
		left += int64(sent - r.acked[key])
	}
	if c := r.counts(); c.GetReady()+c.GetBlocked()+c.GetRetrying()+c.GetInFlight() != left || c.GetInFlight() != int64(len(r.held)) {
		r.t.Fatalf("the counts are %v, with %d unfinished and %d in flight", c, left, len(r.held))
	}
	return left
}

func TestOtherKeysFlowPastAFullLookahead(t *testing.T) {
	const others = 50
	for _, c := range []struct {
		name      string
		keys      int
		heads     api.SettleKind // What becomes of the first message of each clogging key.
		runLength int
		sticky    bool
	}{
		{"a retrying key", 1, api.Snooze, 300, false},
		{"a key whose handler hangs", 1, keep, 300, true},
		{"hot keys", 3, api.Ack, 5, false},
		{"hot keys that stick", 40, api.Ack, 0, true},
		{"many keys that hang", 400, keep, 0, false},
		{"many retrying keys", 12_000, api.Snooze, 0, true},
		{"many retrying keys in runs", 400, api.Snooze, 20, false},
	} {
		for seed := range *seeds {
			t.Run(fmt.Sprint(c.name, "/seed", seed), func(t *testing.T) {
				t.Parallel()
				synctest.Test(t, func(t *testing.T) {
					r := newRig(t, seed, c.runLength, c.sticky)
					r.publish(clogging+c.keys, func(int) string { return fmt.Sprint("clog", r.IntN(c.keys)) })
					r.publish(3*others, func(i int) string { return fmt.Sprint("other", i%others) })
					for round := 0; r.acked[fmt.Sprint("other", others-1)] < 3; round++ {
						if round == 40 {
							t.Fatalf("the other keys are still held up: %v", r.counts())
						}
						r.receive(40 * time.Millisecond)
						r.settle(func(h *held) (api.SettleKind, time.Duration) {
							if h.key[0] == 'o' {
								return api.Ack, 0
							}
							return c.heads, 20 * time.Second
						})
					}
					r.receive(0)
					r.checkCounts()
					r.drain()
				})
			})
		}
	}
}

// drain finishes everything, with some failures and new messages on the way.
func (r *rig) drain() {
	for round := 0; ; round++ {
		r.settle(func(*held) (api.SettleKind, time.Duration) {
			if round < 200 && r.IntN(200) == 0 {
				return []api.SettleKind{api.Snooze, api.Release, keep}[r.IntN(3)], time.Millisecond
			}
			return api.Ack, 0
		})
		if round < 200 && round%20 == 0 {
			r.publish(10, func(int) string { return "clog0" })
		}
		if r.receive(time.Millisecond); len(r.held) > 0 {
			continue
		}
		left := r.checkCounts()
		if left == 0 {
			return
		}
		if r.receive(20 * time.Second); len(r.held) == 0 {
			r.t.Fatalf("%d messages are left, and none is handed out: %v", left, r.counts())
		}
	}
}

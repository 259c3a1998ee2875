//go:build storm && linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/weirmq/weir"
)

const (
	topic = "orders"
	// The subscriptions. Nobody takes from the last, which shows at the end what was stored.
	pulled, consumed, untouched = "pulled", "consumed", "untouched"

	// standing is how many messages are left waiting, so that a deposed leader has some to hand out.
	standing = 300
	// Publishers share liveKeys keys, and move on to others after keyLife messages, which keeps each line short.
	liveKeys, keyLife = 32, 1000
)

// A load is clients that publish, receive, ack and consume, and the history of that.
type load struct {
	*cluster
	history
	// hasty gives some calls little time, so that they are refused or end unknown.
	hasty bool
	probe *weir.Client

	numbers            atomic.Int64
	waiting, keyedAcks atomic.Int64

	publishing, consuming crew
}

// A crew is goroutines that are stopped together.
type crew struct {
	sync.WaitGroup
	ctx    context.Context
	cancel context.CancelFunc
}

// repeat calls do until the crew is stopped, and rests for up to so long each time.
func (c *crew) repeat(seed uint64, rest time.Duration, do func(*rand.Rand)) {
	c.Go(func() {
		for random := rand.New(rand.NewPCG(seed, 1)); c.ctx.Err() == nil; time.Sleep(upTo(random, rest)) {
			do(random)
		}
	})
}

func (c *crew) stop() {
	c.cancel()
	c.Wait()
}

func upTo(random *rand.Rand, most time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(most)))
}

// startLoad has two clients that know every node, and one for each node that knows no other.
func startLoad(c *cluster, random *rand.Rand, hasty bool) *load {
	l := &load{cluster: c, hasty: hasty, probe: c.dial(c.nodes...)}
	c.must(l.probe.SetTopic(c.Context(), topic, weir.TopicConfig{Subscriptions: []string{pulled, consumed, untouched}}))
	c.must(l.probe.SetSubscription(c.Context(), topic, pulled, weir.SubscriptionConfig{
		Lease: 5 * time.Second, NoBreaker: true, Retry: []weir.RetryTier{{Attempts: 100, Min: time.Millisecond, Max: time.Millisecond}},
	}))
	all := []*weir.Client{c.dial(c.nodes...), c.dial(c.nodes...)}
	for _, n := range c.nodes {
		all = append(all, c.dial(n))
	}
	for _, crew := range []*crew{&l.publishing, &l.consuming} {
		crew.ctx, crew.cancel = context.WithCancel(c.Context())
		c.Cleanup(crew.stop)
	}
	for _, mq := range all {
		for range 2 {
			l.publishing.repeat(random.Uint64(), 100*time.Millisecond, func(r *rand.Rand) { l.publishSome(mq, r) })
		}
		l.consuming.repeat(random.Uint64(), 60*time.Millisecond, func(r *rand.Rand) { l.pullSome(mq, r) })
		l.consuming.Go(func() { l.expect(mq.Consume(l.consuming.ctx, topic, consumed, l.handle)) })
	}
	return l
}

// expect fails the test for an error, unless the call was hasty and the error is one of these.
func (l *load) expect(err error, allowed ...error) {
	if err != nil && l.Context().Err() == nil && (!l.hasty || !slices.ContainsFunc(allowed, func(e error) bool { return errors.Is(err, e) })) {
		l.Errorf("at %v, a call failed: %v", l.now(), err)
	}
}

func (l *load) timeLimit(random *rand.Rand) time.Duration {
	if l.hasty && random.IntN(2) == 0 {
		return upTo(random, time.Second)
	}
	return patience
}

// lateness is the errors that a call may end with, if it has so long.
func lateness(limit time.Duration) []error {
	if limit == patience {
		return nil
	}
	return []error{context.DeadlineExceeded}
}

func (l *load) compose(key string) (message, weir.Message) {
	m := message{key, int(l.numbers.Add(1))}
	return m, weir.Message{Key: key, Body: fmt.Appendf(nil, "%0200d", m.number)}
}

func (l *load) read(m *weir.Message) message {
	number, err := strconv.Atoi(string(m.Body))
	l.expect(err)
	return message{m.Key, number}
}

func (l *load) published(m message, from time.Duration, err error) {
	l.add(event{publish, m, outcomeOf(err), from, l.now()})
	if err == nil {
		l.waiting.Add(1)
	}
}

// publishSome sends a few messages, half of them keyed, by one of the three calls.
func (l *load) publishSome(mq *weir.Client, random *rand.Rand) {
	count, limit := 1+random.IntN(4), l.timeLimit(random)
	ids, ms := make([]message, count), make([]weir.Message, count)
	for i := range count {
		var key string
		if random.IntN(2) == 0 {
			key = fmt.Sprint(l.numbers.Load()/keyLife, "/", random.IntN(liveKeys))
		}
		ids[i], ms[i] = l.compose(key)
	}
	ctx, cancel := context.WithTimeout(l.Context(), limit)
	defer cancel()
	done := func(i int, from time.Duration, err error) {
		l.expect(err, lateness(limit)...)
		l.published(ids[i], from, err)
	}
	switch from := l.now(); random.IntN(3) {
	case 0:
		_, err := mq.PublishBatch(ctx, topic, ms)
		for i := range ms {
			done(i, from, err)
		}
	case 1:
		for i, m := range ms {
			from := l.now()
			_, err := mq.Publish(ctx, topic, m)
			done(i, from, err)
		}
	default:
		var waiting sync.WaitGroup
		for i, m := range ms {
			pending := mq.PublishAsync(l.Context(), topic, m)
			waiting.Go(func() {
				_, err := pending.Wait(l.Context())
				done(i, from, err)
			})
		}
		waiting.Wait()
	}
}

// pullSome does not wait for its acks, so it goes on taking from a leader that can confirm none.
func (l *load) pullSome(mq *weir.Client, random *rand.Rand) {
	if l.waiting.Load() < standing && l.publishing.ctx.Err() == nil {
		return
	}
	from := l.now()
	ds, err := mq.Receive(l.consuming.ctx, topic, pulled, 1<<random.IntN(7))
	if l.consuming.ctx.Err() == nil {
		l.expect(err)
	}
	for _, d := range ds {
		m, limit := l.read(&d.Message), l.timeLimit(random)
		l.add(event{receive, m, confirmed, from, l.now()})
		l.waiting.Add(-1)
		// One at a time, since an error does not say which of several it is for.
		l.consuming.Go(func() {
			ctx, cancel := context.WithTimeout(l.Context(), limit)
			defer cancel()
			from := l.now()
			err := mq.Ack(ctx, d)
			l.add(event{ack, m, outcomeOf(err), from, l.now()})
			l.expect(err, append(lateness(limit), weir.ErrLeaseLost)...)
			if err != nil {
				l.waiting.Add(1)
			} else if m.key != "" {
				l.keyedAcks.Add(1)
			}
		})
	}
}

func (l *load) handle(ctx context.Context, d *weir.Delivery) error {
	now := l.now()
	if err := ctx.Err(); err != nil { // The key may be another's by now.
		return err
	}
	l.add(event{handle, l.read(&d.Message), confirmed, now, now})
	return nil
}

// publishOne returns once a client that knows every node has had a new message confirmed.
func (l *load) publishOne() {
	ctx, cancel := context.WithTimeout(l.Context(), patience)
	defer cancel()
	id, m := l.compose("")
	from := l.now()
	_, err := l.probe.Publish(ctx, topic, m)
	l.must(err)
	l.published(id, from, err)
}

// awaitKeyedAck outlasts the wait of keyed messages after a failover.
func (l *load) awaitKeyedAck() {
	before := l.keyedAcks.Load()
	l.await("keyed messages to flow", func() error {
		if l.keyedAcks.Load() < before+liveKeys {
			return errors.New("they are not acked")
		}
		return nil
	})
}

// check lets the queue drain, reads what it stored, and checks the history.
func (l *load) check() {
	l.publishing.stop()
	for _, subscription := range []string{pulled, consumed} {
		l.await(subscription+" to drain", func() error {
			stats, err := l.probe.Stats(l.Context(), topic, subscription)
			if err == nil && stats != (weir.Stats{}) {
				return fmt.Errorf("it has %+v", stats)
			}
			return err
		})
	}
	l.consuming.stop()
	var stored []message
	for m, err := range l.probe.Peek(l.Context(), weir.Selector{Topic: topic, Subscription: untouched}) {
		l.must(err)
		stored = append(stored, l.read(&m.Message))
	}
	l.Logf("%d messages are stored; %v", len(stored), &l.history)
	bad := l.faults(stored, l.now())
	for i, line := range bad[:min(len(bad), 5)] {
		l.Errorf("one of %d lines that break a promise: %v", len(bad), line)
		_, info := porcupine.CheckOperationsVerbose(model, line.operations(), patience)
		l.must(porcupine.VisualizePath(model, info, filepath.Join(l.ArtifactDir(), fmt.Sprintf("line-%d.html", i))))
	}
}

func outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return confirmed
	case errors.Is(err, weir.ErrOutcomeUnknown):
		return unknown
	}
	return refused
}

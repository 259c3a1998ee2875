package behaviour

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/node/nodetest"
)

// The rules in this file are for a cluster alone. Raft chooses how long an election
// takes, and a split vote makes it longer, so times count from its end.

const (
	// lapse is how long a leader goes on without a majority.
	lapse = 1500 * time.Millisecond
	// following is how long a client may take to find the next leader.
	following = 300 * time.Millisecond
)

func TestPublishingResumesAsSoonAsThereIsALeader(t *testing.T) {
	acrossFailovers(t, func(f *failover) {
		f.publish("before")
		lost := time.Now()
		f.loseLeader()
		var took time.Duration
		publish := f.start(func() error {
			defer func() { took = time.Since(lost) }()
			return errOf(f.Publish(f.ctx, f.topic, message("during")))
		})
		f.Settle()
		election := time.Since(lost)
		<-publish.done
		f.must(publish.err)
		f.t.Logf("the election took %v, and the publish %v", election, took)
		f.wantBetween("the publish", took, 0, max(election, lapse)+following)
		f.wantDrain("before", "during")
	})
}

func TestAnAckStillCountsAfterAFailover(t *testing.T) {
	acrossFailovers(t, func(f *failover) {
		f.publishAll([]string{"before", "during", "after"}, ownKey)
		ds := f.takeAll("before", "during", "after")
		f.ack(ds[0])
		f.loseLeader()
		f.ack(ds[1])
		f.ack(ds[2], ds[0])
		sleep(keyedWait + following)
		f.wantEmpty()
		want(f.queue, "acks", f.subInfo().Acked, 3)
	})
}

func TestAHandlerRunsOnThroughAFailoverAndRunsOnce(t *testing.T) {
	acrossFailovers(t, func(f *failover) {
		f.publishAll([]string{"brief", "long"})
		c := f.hold(workers(4))
		c.wantRunning("brief", "long")
		f.loseLeader()
		c.finish("brief", nil)
		f.Settle()
		sleep(keyedWait)
		c.wantCause(c.last("long"), nil)
		f.wantStats(weir.Stats{InFlight: 1})
		c.finish("long", nil)
		f.wantEmpty()
		f.wantSameSet("messages handled", c.ran(), []string{"brief", "long"})
		c.stop()
	})
}

func TestAfterAFailoverKeyedMessagesWait5SecondsAndNoAttemptIsUsed(t *testing.T) {
	acrossFailovers(t, func(f *failover) {
		f.set(weir.SubscriptionConfig{Retry: noRetries})
		f.publish("plain")
		f.publishAll([]string{"A1", "A2"}, key("A"))
		stale := f.takeAll("plain", "A1")
		led := f.watchForLeader()
		f.failOver()
		f.wantAttempt(f.takeWithin("plain", lapse+following), 1)
		fresh := f.takeWithin("A1", keyedWait+slack)
		f.wantBetween("the wait of a keyed message", time.Since(<-led), keyedWait, keyedWait+slack)
		f.wantAttempt(fresh, 1)
		f.wantErr(f.Ack(f.ctx, stale[1]), weir.ErrLeaseLost)
		f.ack(fresh)
		f.take("A2")
	})
}

// watchForLeader gives the moment at which the next leader begins to serve.
func (f *failover) watchForLeader() <-chan time.Time {
	led := make(chan time.Time, clusterSize)
	for _, m := range f.Others(f.Settle()) {
		member := m.Member()
		f.background.Go(func() {
			for role := member.Role(); role.Broker == nil; role = member.Role() {
				select {
				case <-role.Changed:
				case <-f.ctx.Done():
					return
				}
			}
			led <- time.Now()
		})
	}
	return led
}

func TestAKeyNeverRunsInTwoPlacesAcrossAFailover(t *testing.T) {
	// A handler has this long to return once it is cancelled. On a single node it has 2 s.
	const slowToStop = time.Second
	acrossFailovers(t, func(f *failover) {
		f.publish("A1", key("A"))
		stranded := f.client(f.Settle()).consume(func(ctx context.Context, _ *weir.Delivery) error {
			select {
			case <-ctx.Done():
				time.Sleep(slowToStop)
			case <-f.ctx.Done():
			}
			return context.Cause(ctx)
		}, weir.Grace(-1))
		stranded.wantRunning("A1")
		var overlapped atomic.Bool
		next := f.consume(func(context.Context, *weir.Delivery) error {
			stranded.mu.Lock()
			defer stranded.mu.Unlock()
			overlapped.Store(!stranded.handled[0].ended)
			return nil
		})
		old := f.failOver()
		sleep(keyedWait + slack)
		stranded.wantCause(stranded.last("A1"), weir.ErrLeaseLost)
		next.wantRan("A1")
		f.wantAttempt(next.last("A1").Delivery, 1)
		want(f.queue, "whether it ran in both places", overlapped.Load(), false)
		f.bringBack(old)
		stranded.wantRan("A1")
		f.wantEmpty()
	})
}

func TestFailoversMakeNoSuspects(t *testing.T) {
	acrossFailovers(t, func(f *failover) {
		f.set(weir.SubscriptionConfig{Retry: noRetries})
		f.publishAll([]string{"a", "b"})
		f.publish("A1", key("A"))
		c := f.hold(workers(3), weir.Grace(-1))
		for range crashesToDie {
			f.bringBack(f.failOver())
		}
		c.stop()
		sleep(keyedWait)
		// Repeat suspects would run one at a time.
		f.client(f.Members...).hold(workers(3)).wantRunning("a", "b", "A1")
	})
}

func TestADeposedLeaderConfirmsNothing(t *testing.T) {
	acrossFailovers(t, func(f *failover) {
		f.publishAll([]string{"acked there", "acked here"})
		f.setTopic(weir.TopicConfig{Async: true})
		old := f.Settle()
		there, inside := f.client(old), bridge.NewClient(old.Member().Role().Broker, quiet)
		ds := there.takeAll("acked there", "acked here")

		f.loseLeader()
		direct := f.start(func() error { return errOf(inside.Publish(f.ctx, f.topic, message("published inside"))) })
		calls := []*call{
			there.startPublish("published there"),
			there.start(func() error { return there.Ack(there.ctx, ds[0]) }),
			there.start(func() error {
				return there.SetSubscription(there.ctx, f.topic, f.sub, weir.SubscriptionConfig{Lease: time.Hour})
			}),
		}
		sleep(lapse + following)
		direct.wantEnded(weir.ErrOutcomeUnknown, weir.ErrUnavailable)
		f.must(inside.Close())
		f.Settle()
		f.ack(ds[1])
		sleep(10 * time.Second)
		for _, c := range calls {
			c.wantWaiting()
		}
		f.wantStats(weir.Stats{Ready: 1})
		want(f.queue, "the lease", f.subInfo().Config.Lease, defaultLease)

		f.bringBack(old)
		for _, c := range calls {
			<-c.done
			f.must(c.err)
		}
		want(f.queue, "the lease", f.subInfo().Config.Lease, time.Hour)
		f.wantDrain("published there")
	}, cutOff)
}

// Its state may be behind a later leader's, and it would then say "not stored" of what that one stored.
func TestALeaderThatIsCutOffOpensNoSession(t *testing.T) {
	acrossFailovers(t, func(f *failover) {
		old := f.loseLeader()
		hurried, cancel := context.WithTimeout(f.ctx, 2*lapse)
		defer cancel()
		process, err := dialAsProcess(hurried, old.URL(), f.Dial, slog.New(slog.DiscardHandler))
		if err == nil {
			f.must(process.Close())
		}
		f.wantErr(err, weir.ErrUnavailable)
	}, cutOff)
}

func TestAChangeThatAFailoverCutsShortIsNotMadeAgain(t *testing.T) {
	acrossFailovers(t, func(f *failover) {
		f.bury(numbered("m", 20))
		inside := bridge.NewClient(f.Settle().Member().Role().Broker, quiet)
		var redrives []*call
		for _, mq := range []*weir.Client{f.queue.Client, inside} {
			redrives = append(redrives, f.start(func() error { return errOf(mq.Redrive(f.ctx, f.all(), 1)) }))
			sleep(2500 * time.Millisecond)
		}
		f.failOver()
		for _, c := range redrives {
			<-c.done
			f.wantErr(c.err, weir.ErrOutcomeUnknown)
		}
		f.must(inside.Close())
		want(f.queue, "whether some are still dead", f.stats().Dead > 0, true)
	}, stopped, cutOff)
}

func TestFailoversUnderLoadShowClientsNoErrorAndKeepOrder(t *testing.T) {
	acrossFailovers(t, func(f *failover) {
		audit := f.sibling("audit")
		l := &steadyLoad{published: map[string]int{}, handled: map[string]int{}, running: map[string]bool{}}
		for _, m := range f.Members {
			slowSyncs(m)
		}
		clients := []*queue{f.queue, f.client(f.Members...), f.client(f.Members[:2]...)}
		var consumers []*consumer
		for i, q := range clients {
			consumers = append(consumers, q.consume(l.handle, workers(5)))
			l.begin(q, i)
		}
		for range 2 {
			old := f.failOver()
			f.bringBack(old)
			slowSyncs(old)
			sleep(keyedWait) // So that keyed handlers are running at the next.
		}
		l.over.Store(true)
		f.must(l.calls.Wait())
		f.awaitEmpty()
		for _, c := range consumers {
			c.stop()
		}
		f.wantEmpty()
		f.must(errors.Join(l.problems...))

		stored := map[string]int{}
		for m, err := range audit.Peek(f.ctx, audit.all()) {
			f.must(err)
			stored[m.Key]++
			want(audit, "the next message of key "+m.Key, nameOf(m.Message), fmt.Sprint(stored[m.Key]))
		}
		want(audit, "messages stored, by key", stored, l.published)
		want(audit, "messages handled, by key", l.handled, l.published)
	})
}

func TestARollingRestartTakesNoLeaseFromQuickConsumers(t *testing.T) {
	const work = 300 * time.Millisecond
	acrossFailovers(t, func(f *failover) {
		names := numbered("m", 100)
		f.publishAll(names)
		for _, m := range f.Members {
			slowSyncs(m) // So that acks wait for the entry before theirs.
		}
		pushed := f.client(f.Members[:2]...).consume(taking(work), workers(2))
		pulling, stop := context.WithCancel(f.ctx)
		defer stop()
		var pullers errgroup.Group
		var pulled atomic.Int64
		for _, q := range []*queue{f.queue, f.client(f.Members...)} {
			pullers.Go(func() error {
				for {
					ds, err := q.Receive(pulling, q.topic, q.sub, 1)
					if err == nil {
						pulled.Add(1)
						time.Sleep(work)
						err = q.Ack(q.ctx, ds...)
					}
					if err != nil {
						return err
					}
				}
			})
			sleep(work / 2)
		}
		for range clusterSize {
			old := f.failOver()
			f.bringBack(old)
			slowSyncs(old)
		}
		f.awaitEmpty()
		stop()
		f.wantErr(pullers.Wait(), context.Canceled)
		want(f.queue, "deliveries", int(pulled.Load())+len(pushed.ran()), len(names))
	}, stopped)
}

func (f *failover) awaitEmpty() {
	for began := time.Now(); f.stats() != (weir.Stats{}) && time.Since(began) < time.Minute; {
		sleep(time.Second)
	}
}

// writeTime is long enough for some write to be under way at any moment of a steadyLoad.
const writeTime = 100 * time.Millisecond

func slowSyncs(m *nodetest.Member) {
	m.Disk.SetHook(func(op disk.Op) error {
		if op.Kind == disk.OpSync {
			time.Sleep(writeTime)
		}
		return nil
	})
}

// A steadyLoad publishes each key's numbers in order, and checks that they are handled so.
type steadyLoad struct {
	calls errgroup.Group
	over  atomic.Bool

	mu                 sync.Mutex
	published, handled map[string]int
	running            map[string]bool
	problems           []error
}

func (l *steadyLoad) begin(q *queue, client int) {
	one := func(ms []weir.Message) error { return errOf(q.Publish(q.ctx, q.topic, ms[0])) }
	for i, way := range []struct {
		size    int
		publish func([]weir.Message) error
	}{
		{1, one}, {1, one}, {1, one}, // These leave together.
		{2, func(ms []weir.Message) error { return errOf(q.PublishBatch(q.ctx, q.topic, ms)) }},
		{2, func(ms []weir.Message) error {
			for _, m := range ms {
				q.PublishAsync(q.ctx, q.topic, m)
			}
			return q.Flush(q.ctx)
		}},
	} {
		l.calls.Go(func() error { return l.publish(fmt.Sprint(client, "/", i), way.size, way.publish) })
	}
	l.calls.Go(func() (err error) {
		for ; err == nil && !l.over.Load(); time.Sleep(writeTime) {
			err = q.SetTopic(q.ctx, q.topic, weir.TopicConfig{Retain: time.Hour})
		}
		return err
	})
}

func (l *steadyLoad) publish(k string, size int, publish func([]weir.Message) error) error {
	count := 0
	for !l.over.Load() {
		ms := make([]weir.Message, size)
		for i := range ms {
			count++
			ms[i] = message(fmt.Sprint(count), key(k))
		}
		if err := publish(ms); err != nil {
			return err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.published[k] = count
	return nil
}

// handle allows a repeat of a key's last message, since delivery is at least once.
func (l *steadyLoad) handle(_ context.Context, d *weir.Delivery) error {
	l.mu.Lock()
	last := l.handled[d.Key]
	switch name := nameOf(d.Message); {
	case l.running[d.Key] || d.Attempt != 1 || name != fmt.Sprint(last) && name != fmt.Sprint(last+1):
		l.problems = append(l.problems, fmt.Errorf("key %s had message %s, on attempt %d, after %d; running: %v", d.Key, name, d.Attempt, last, l.running[d.Key]))
	case name != fmt.Sprint(last):
		l.handled[d.Key]++
	}
	l.running[d.Key] = true
	l.mu.Unlock()
	time.Sleep(time.Millisecond)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running[d.Key] = false
	return nil
}

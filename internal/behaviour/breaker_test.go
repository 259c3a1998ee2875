package behaviour

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir"
)

// openingRun is how many quick failures in a row open a breaker, and probePause the longest wait for a probe.
const openingRun, probePause = 20, 5 * time.Second

// openBreaker fails the first messages, and leaves none of those that used an attempt to be delivered.
func (q *queue) openBreaker() {
	q.t.Helper()
	q.set(weir.SubscriptionConfig{Retry: retries(1, day)})
	ds := q.poll(openingRun)
	for _, d := range ds {
		q.wantBreaker(false)
		q.nack(d, errBoom)
	}
	q.wantBreaker(true)
}

func (q *queue) wantBreaker(open bool) {
	q.t.Helper()
	want(q, "whether the breaker is open", q.subInfo().Breaker.Open, open)
}

// failProbes wants these probes, in order, and fails each.
func (q *queue) failProbes(names ...string) {
	q.t.Helper()
	for _, name := range names {
		d := q.takeWithin(name, probePause+slack)
		q.wantAttempt(d, 1)
		q.nack(d, errBoom)
	}
}

// failWhile fails every message for as long as down is set.
func failWhile(down *atomic.Bool) weir.Handler {
	down.Store(true)
	return func(context.Context, *weir.Delivery) error {
		if down.Load() {
			return errBoom
		}
		return nil
	}
}

func failBad(_ context.Context, d *weir.Delivery) error {
	if strings.HasPrefix(nameOf(d.Message), "bad") {
		return errBoom
	}
	return nil
}

func TestProbesAlternateUseNoAttemptsAndEndWithASuccess(t *testing.T) {
	run(t, func(q *queue) {
		receipts := q.publishAll(numbered("m", 30))
		q.openBreaker()
		q.wantLogged("WARN", "opened a breaker", "orders", "billing")
		q.failProbes("m29", "m19", "m28", "m20", "m27", "m21")
		want(q, "the probes", q.subInfo().Breaker.Probes, 6)
		standing := q.standing(receipts[29].ID)
		want(q, "the attempts of a probe", standing.Attempts, 0)
		want(q, "its error", standing.Failures[0].Error, "boom")

		d := q.takeWithin("m26", probePause)
		q.wantNothing()
		q.ack(d)
		q.wantBreaker(false)
		q.wantLogged("closed a breaker", "orders", "billing")
		q.wantDrain("m19", "m20", "m21", "m22", "m23", "m24", "m25", "m27", "m28", "m29")
	})
}

func TestProbesGoRoundOnceEveryMessageHasBeenTried(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll(numbered("m", 22))
		q.openBreaker()
		q.failProbes("m21", "m19", "m20", "m20", "m21", "m19", "m20")
		q.publish("new")
		q.failProbes("new", "m21")
	})
}

func TestAProbeIsTheFirstOfItsKey(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll(numbered("m", openingRun))
		q.publish("a0", key("a"))
		q.publish("b0", key("b"))
		q.publishAll(numbered("c", 20_000), key("c"))
		q.publish("b1", key("b"))
		q.publish("a1", key("a"))
		q.openBreaker()
		q.failProbes("a0", "m19", "b0", "a0", "c0", "b0", "c0", "m19", "a0")
	})
}

func TestEachPriorityTakesATurnAtTheNewestProbe(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll(numbered("low", 5))
		q.publish("low of its key", key("k"))
		q.publishAll(numbered("high", 30), priority(5))
		q.publish("high of its key", key("k"), priority(3))
		q.openBreaker()
		q.failProbes("high29", "high19", "high of its key", "high20", "low4", "high21", "high28")
	})
}

func TestARepeatOfAnExcusedFailureCountsOnce(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		q.publishAll(numbered("m", 30))
		q.openBreaker()
		d := q.take("m29")
		q.nack(d, errBoom)
		q.nack(d, errBoom)
		q.ack(q.takeWithin("m19", probePause))
		q.nack(d, errBoom)
		q.restart()
		q.wantBreaker(false)
		q.nack(d, errBoom)
		standing := q.standing(d.ID)
		want(q, "the attempts and failures", [2]int{standing.Attempts, len(standing.Failures)}, [2]int{0, 1})
	})
}

func TestOnlyPlainFailuresFeedTheBreaker(t *testing.T) {
	run(t, func(q *queue) {
		for _, cause := range []error{weir.Permanent(errBoom), weir.RetryAfter(day, errBoom), weir.Snooze(day)} {
			q.publishAll(numbered("m", 30))
			for _, d := range q.available() {
				q.nack(d, cause)
			}
		}
		q.publishAll(numbered("m", 30), ttl(time.Second))
		sleep(time.Minute)
		q.wantBreaker(false)
		q.wantStats(weir.Stats{Retrying: 60, Dead: 60})
	})
}

func TestAProbeThatIsRejectedIsADeadLetter(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll(numbered("m", 30))
		q.openBreaker()
		q.reject(q.take("m29"))
		q.wantDead(weir.ReasonRejected, "m29")
		q.wantBreaker(true)
		q.takeWithin("m19", time.Second)
	})
}

func TestThousandsOfPulledLeasesThatRunOutUseFewAttempts(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Retry: noRetries})
		q.publishAll(numbered("m", 3000))
		held := q.available()
		sleep(31 * time.Second)
		q.wantStats(weir.Stats{Ready: 3000 - openingRun + 1, Dead: openingRun - 1})
		want(q, "the deliveries of one call", len(q.poll(100)), 1)

		q.ack(held[2000]) // Late, but a success all the same.
		q.wantBreaker(false)
		want(q, "the deliveries after it", len(q.available()), 3000-openingRun-1)
	})
}

func TestAnOpenBreakerOutlastsARestart(t *testing.T) {
	acrossRestarts(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Retry: noRetries})
		q.publishAll(numbered("m", 100))
		var down atomic.Bool
		for range 3 {
			q.consume(failWhile(&down))
			sleep(10 * time.Second)
			q.restart()
			q.wantBreaker(true)
		}
		q.consume(failWhile(&down))
		down.Store(false)
		sleep(probePause)
		q.wantStats(weir.Stats{Dead: openingRun - 1})
	})
}

func TestNoBreakerClosesAnOpenOne(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll(numbered("m", 100))
		q.openBreaker()
		q.set(weir.SubscriptionConfig{NoBreaker: true})
		q.consume(fail)
		q.wantStats(weir.Stats{Retrying: 100})
		q.wantBreaker(false)
	})
}

func TestALongRunOfPoisonDoesNotStopWhatIsBehindIt(t *testing.T) {
	for name, fields := range map[string][]field{"plain": nil, "keyed": {ownKey}} {
		t.Run(name, func(t *testing.T) {
			run(t, func(q *queue) {
				q.set(weir.SubscriptionConfig{Retry: retries(1, time.Second)})
				q.publishAll(numbered("bad", 2000), fields...)
				q.publishAll(numbered("good", 200), fields...)
				q.consume(failBad, workers(8))
				sleep(time.Second)
				want(q, "the messages acked", q.subInfo().Acked, 200)
				// While others succeed, failures use attempts.
				for i := range int64(12) {
					q.publish("good")
					sleep(2 * probePause)
					want(q, "the messages acked", q.subInfo().Acked, 201+i)
				}
				q.wantStats(weir.Stats{Dead: 2000})
			})
		})
	}
}

func TestPoisonLeftOverFromAHealthyRunIsNoOutage(t *testing.T) {
	run(t, func(q *queue) {
		for i := range 50 {
			q.publishBatch(message(fmt.Sprint("bad", i)), message("good"))
		}
		q.consume(failBad, workers(1))
		sleep(6 * time.Minute)
		q.wantStats(weir.Stats{Dead: 50})
	})
}

func TestAHandlerThatFailsEveryMessageAtFirstIsNotStalled(t *testing.T) {
	byAttempt := func(failures int) func() weir.Handler {
		return func() weir.Handler {
			return func(_ context.Context, d *weir.Delivery) error {
				if d.Attempt <= failures {
					return errBoom
				}
				return nil
			}
		}
	}
	byOwnCount := func() weir.Handler {
		var seen sync.Map
		return func(_ context.Context, d *weir.Delivery) error {
			if calls, _ := seen.LoadOrStore(d.ID, new(atomic.Int64)); calls.(*atomic.Int64).Add(1) <= 2 {
				return errBoom
			}
			return nil
		}
	}
	fewKeys := func(m *weir.Message) { m.Key = string(m.Body[len(m.Body)-2:]) }
	for name, test := range map[string]struct {
		handler func() weir.Handler
		fields  []field
		retry   []weir.RetryTier
		within  time.Duration
	}{
		"once":                {byAttempt(1), nil, nil, 5 * time.Second},
		"once, with own keys": {byAttempt(1), []field{ownKey}, nil, 5 * time.Second},
		"once, with few keys": {byAttempt(1), []field{fewKeys}, nil, 15 * time.Second},
		"once, slow retries":  {byAttempt(1), nil, retries(1, time.Minute), 4 * time.Minute},
		"three times":         {byAttempt(3), nil, nil, 40 * time.Second},
		"six times":           {byAttempt(6), nil, retries(6, 10*time.Millisecond), 5 * time.Second},
		"by its own count":    {byOwnCount, nil, nil, 15 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(q *queue) {
				const messages = 500
				q.set(weir.SubscriptionConfig{Retry: test.retry})
				q.publishAll(numbered("m", messages), test.fields...)
				q.consume(test.handler())
				began := time.Now()
				for ; q.subInfo().Acked < messages; sleep(test.within / 100) {
					q.wantBetween("the time taken", time.Since(began), 0, test.within)
				}
				q.t.Log("all were acked after", time.Since(began))
			}, simulatedDisk)
		})
	}
}

func TestARetryIsProbedHoweverFarBackItIs(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll(numbered("m", 500))
		for _, d := range slices.Backward(q.available()) {
			q.nack(d, errBoom)
		}
		q.wantBreaker(true)
		sleep(time.Second)
		q.wantAttempt(q.take("m481"), 2)
	})
}

func TestOneMessageGoesOnWithItsQuickRetriesAndNoneDies(t *testing.T) {
	run(t, func(q *queue) {
		receipts := q.publishAll(numbered("m", 100))
		q.consume(fail, workers(1))
		sleep(10 * time.Minute)
		byAttempts := map[int]int{}
		for _, r := range receipts {
			byAttempts[q.standing(r.ID).Attempts]++
		}
		want(q, "the messages, by attempts used", byAttempts, map[int]int{0: 100 - openingRun + 1, 1: openingRun - 2, 3: 1})
		q.wantStats(weir.Stats{Ready: 100})
	}, simulatedDisk)
}

func TestAQueueOfOnlyPoisonEndsInDeadLetters(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll(numbered("bad", 30))
		q.consume(fail)
		sleep(59 * time.Minute)
		want(q, "the dead letters within the hour", q.stats().Dead, 0)
		sleep(2 * time.Minute)
		want(q, "whether probes use attempts", q.subInfo().Breaker.UsesAttempts, true)
		sleep(20 * time.Minute)
		q.wantStats(weir.Stats{Dead: 30})
		q.wantBreaker(false)
	}, simulatedDisk, slowTicks)
}

func TestProbesReachEachConsumer(t *testing.T) {
	for _, sticky := range []bool{false, true} {
		t.Run(fmt.Sprint("sticky=", sticky), func(t *testing.T) {
			run(t, func(q *queue) {
				q.set(weir.SubscriptionConfig{Sticky: sticky})
				q.publishAll(numbered("m", 1000), ownKey)
				q.consume(fail)
				sleep(time.Second)
				q.wantBreaker(true)
				healthy := q.consume(succeed)
				sleep(time.Minute)
				if len(healthy.ran()) == 0 {
					q.t.Fatal("the healthy consumer got nothing")
				}
			})
		})
	}
}

func TestOutagesKeepEachKeyInOrder(t *testing.T) {
	const keys, each = 60, 40
	for name, opts := range map[string][]weir.ConsumeOption{
		"singly": {weir.BatchSize(1, 0)},
		"runs":   {weir.BatchSize(25, time.Millisecond), weir.OrderedRuns()},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(q *queue) {
				q.set(weir.SubscriptionConfig{Sticky: true, Retry: retries(100, time.Second)})
				var ms []weir.Message
				for i := range keys * each {
					k := i / 3 % keys
					ms = append(ms, message(fmt.Sprintf("%05d", i), key(fmt.Sprint(k))))
				}
				q.publishBatch(ms...)
				var mu sync.Mutex
				var down atomic.Bool
				done := map[string][]string{}
				handle := func(_ context.Context, ds []*weir.Delivery) error {
					time.Sleep(50 * time.Millisecond)
					if down.Load() {
						return errBoom
					}
					mu.Lock()
					defer mu.Unlock()
					for _, d := range ds {
						done[d.Key] = append(done[d.Key], nameOf(d.Message))
					}
					return nil
				}
				q.consumeBatch(handle, append(opts, workers(4))...)
				q.consumeBatch(handle, append(opts, workers(4))...)
				for range 3 {
					down.Store(true)
					sleep(20 * time.Second)
					q.wantBreaker(true)
					down.Store(false)
					for q.subInfo().Breaker.Open {
						sleep(100 * time.Millisecond)
					}
				}
				sleep(time.Minute)
				q.wantStats(weir.Stats{})
				published := map[string][]string{}
				for _, m := range ms {
					published[m.Key] = append(published[m.Key], nameOf(m))
				}
				want(q, "the order of each key", done, published)
			})
		})
	}
}

func TestDescribeListsTheConsumers(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll(numbered("m", 2))
		q.hold(workers(3)).wantRunning("m0", "m1")
		q.start(func() error { return errOf(q.Receive(q.ctx, q.topic, q.sub, 1)) })
		sleep(10 * time.Second)
		attached := q.subInfo().Attached
		want(q, "the number of consumers", len(attached), 2)
		want(q, "what the first holds", attached[0].InFlight, 2)
		want(q, "its most workers", attached[0].MaxWorkers, 3)
		want(q, "whether the second pulls", attached[1].Pull, true)
	})
}

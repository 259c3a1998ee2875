package behaviour

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/doctor"
	"github.com/weirmq/weir/internal/histogram"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

func (q *queue) describe(inquire bool) *weirv1.DescribeResponse {
	q.t.Helper()
	req := doctor.Request(q.topic, q.sub)
	req.Inquire = inquire
	sleep(slack)
	res, err := bridge.Broker(q.Client).Admin().Describe(q.ctx, req)
	if err != nil {
		q.t.Fatal(err)
	}
	return res
}

func (q *queue) signals(inquire bool) *weirv1.Subscription {
	q.t.Helper()
	return q.describe(inquire).GetTopics()[0].GetSubscriptions()[0]
}

func (q *queue) wantSignal(what string, got, want any) {
	q.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		q.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (q *queue) wantAbout(what string, got, want time.Duration) {
	q.t.Helper()
	if (got - want).Abs() > want/14+2*slack {
		q.t.Errorf("%s: got %v, want about %v", what, got, want)
	}
}

func TestTotalsAndErrorsCountEachOutcome(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Retry: retries(5, time.Second)})
		q.publishAll([]string{"a", "b", "c"})
		ds := q.takeAll("a", "b", "c")
		q.ack(ds[0])
		q.nack(ds[1], errors.New("order 17 timed out\nstack"))
		q.nack(ds[2], weir.Permanent(errors.New("no currency")))
		q.nack(q.takeWithin("b", time.Minute), errors.New("order 4b3 timed out"))
		q.ack(q.takeWithin("b", time.Minute))

		s := q.signals(false)
		want := &weirv1.Totals{Deliveries: 5, Redeliveries: 2, Failures: 3, RepeatFailures: 1, Recoveries: 1, DeadLetters: 1}
		if !proto.Equal(s.GetTotals(), want) {
			q.t.Errorf("got %v, want %v", s.GetTotals(), want)
		}
		q.wantSignal("pulled", s.GetPulled(), true)
		var seen []string
		for _, e := range s.GetErrors() {
			seen = append(seen, fmt.Sprint(e.GetCount(), " ", e.GetError()))
		}
		q.wantSignal("errors", seen, []string{"2 order 4b3 timed out", "1 no currency"})

		sleep(10 * time.Minute)
		q.wantSignal("old errors", len(q.signals(false).GetErrors()), 0)
		q.restart()
		q.wantSignal("dead letters since a restart", q.signals(false).GetTotals().GetDeadLetters(), 0)
	})
}

func TestReadyIsCountedByPriority(t *testing.T) {
	run(t, func(q *queue) {
		ready := func() (counts []string) {
			for _, p := range q.subInfo().Priorities {
				counts = append(counts, fmt.Sprint(p.Priority, ":", p.Ready))
			}
			return counts
		}
		q.publishAll(numbered("low", 700))
		sleep(time.Minute)
		high := q.publishAll(numbered("high", 300), priority(7))
		q.publish("later", delay(time.Hour))
		q.cancel(high[299].ID)
		q.wantSignal("at first", ready(), []string{"7:299", "0:700"})
		q.wantAbout("the oldest of the low", time.Since(q.subInfo().Priorities[1].OldestReady), time.Minute)

		ds := q.poll(10)
		q.ack(ds[0])
		q.reject(ds[1])
		q.retryIn(ds[2], time.Second)
		q.wantSignal("with some out", ready(), []string{"7:289", "0:700"})
		sleep(2 * time.Second)
		q.wantSignal("with a retry back", ready(), []string{"7:290", "0:700"})
	})
}

func TestARedrivenMessageWaitsFromItsRedrive(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll(numbered("m", 2))
		for _, d := range q.poll(2) {
			q.reject(d)
		}
		sleep(time.Hour)
		q.redrive(2)
		sleep(time.Minute)
		q.wantAbout("unread", time.Since(q.subInfo().Priorities[0].OldestReady), time.Minute)
		q.ack(q.poll(1)[0])
		q.wantAbout("read", time.Since(q.subInfo().Priorities[0].OldestReady), time.Minute)
	}, slowTicks)
}

func TestTimesAreKeptByPriorityAndConsumer(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll(numbered("quick", 96), priority(1))
		q.publishAll(numbered("slow", 4))
		sleep(10 * time.Second)
		c := q.consume(func(_ context.Context, d *weir.Delivery) error {
			time.Sleep([]time.Duration{3 * time.Second, 200 * time.Millisecond}[d.Priority])
			return nil
		}, workers(100))
		sleep(10 * time.Second)

		info := q.subInfo()
		for _, times := range []weir.Times{info.Times, info.Attached[0].Times} {
			q.wantSignal("counts", []int64{times.Handler.Count, times.Handler.Slow, times.Wait.Count, times.Wait.Slow}, []int{100, 4, 100, 100})
			q.wantAbout("p95", times.Handler.P95, 200*time.Millisecond)
			q.wantAbout("p99", times.Handler.P99, 3*time.Second)
			q.wantAbout("the wait", times.Wait.P50, 10*time.Second)
		}
		q.wantAbout("the high priority", info.Priorities[0].Handler.P99, 200*time.Millisecond)
		q.wantAbout("the low priority", info.Priorities[1].Handler.P50, 3*time.Second)

		q.publish("last", priority(1))
		sleep(time.Second)
		c.stop()
		sleep(3 * time.Minute)
		q.wantSignal("recent times", q.subInfo().Times, weir.Times{})
		s := q.signals(false)
		q.wantSignal("all times, to the last job", histogram.FromProto(s.GetPriorities()[0].GetTimes().GetHandler()).Count(), 97)
		q.wantSignal("comings and goings", []int64{s.GetTotals().GetAttaches(), s.GetTotals().GetDetaches(), s.GetTotals().GetLosses()}, []int{1, 1, 0})
	})
}

func TestBusyKeysNameWhatOthersWaitFor(t *testing.T) {
	run(t, func(q *queue) {
		first := q.publish("first", key("hot"))
		q.publishAll(numbered("hot", 40), key("hot"))
		q.publishAll(numbered("warm", 3), key("warm"))
		keys := func() (all []string) {
			for _, k := range q.signals(true).GetBusyKeys() {
				all = append(all, fmt.Sprintf("%s %d %v %t %s", k.GetKey(), k.GetWaiting(), k.GetState(), k.GetId() == uint64(first), k.GetError()))
			}
			return all
		}
		ds := q.takeAll("first", "warm0")
		q.wantSignal("in flight", keys(), []string{"hot 40 STATE_IN_FLIGHT true ", "warm 2 STATE_IN_FLIGHT false "})

		q.ack(ds[1])
		q.nack(ds[0], weir.RetryAfter(time.Hour, errors.New("busy")))
		q.wantDrain("warm1", "warm2")
		want := []string{"hot 40 STATE_RETRYING true busy"}
		q.wantSignal("retrying", keys(), want)
		sleep(time.Minute)
		q.restart()
		q.wantSignal("parked, after a restart", keys(), want)
	})
}

func TestLimitsSayWhenTheyBind(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Rate: 0.1})
		q.publishAll(numbered("m", 10))
		q.wantSignal("with no consumer", q.signals(false).GetLimit(), weirv1.Limit_LIMIT_UNSPECIFIED)
		q.hold(workers(4))
		sleep(5 * time.Second)
		q.wantSignal("paced", q.signals(false).GetLimit(), weirv1.Limit_LIMIT_RATE)
		q.set(weir.SubscriptionConfig{Rate: 1000, MaxInFlight: 2})
		sleep(5 * time.Second)
		q.wantSignal("capped", q.signals(false).GetLimit(), weirv1.Limit_LIMIT_MAX_IN_FLIGHT)
		q.set(weir.SubscriptionConfig{MaxInFlight: 100})
		sleep(5 * time.Second)
		q.wantSignal("with the workers all busy", q.signals(false).GetLimit(), weirv1.Limit_LIMIT_UNSPECIFIED)
	})
}

func hangUntil(released <-chan struct{}) { <-released }

func TestDoctorShowsWhereStraysHang(t *testing.T) {
	run(t, func(q *queue) {
		q.set(weir.SubscriptionConfig{Retry: noRetries})
		released := make(chan struct{})
		defer close(released)
		q.publishAll(numbered("bad", 4))
		q.publishAll(numbered("good", 100))
		q.consume(func(ctx context.Context, d *weir.Delivery) error {
			switch name := nameOf(d.Message); {
			case strings.HasPrefix(name, "bad"):
				hangUntil(released)
			case name == "labelled":
				pprof.Do(ctx, pprof.Labels("step", "wait"), func(context.Context) { hangUntil(released) })
			}
			return nil
		}, workers(4), weir.Timeout(time.Minute), weir.DBStats(func() sql.DBStats { return sql.DBStats{MaxOpenConnections: 7} }))
		sleep(70 * time.Second)
		q.wantSignal("acked", q.subInfo().Acked, 100)

		found, err := q.Doctor(q.ctx, "", "")
		if err != nil || found[0].Findings[0].Cause != "hung" || !strings.Contains(found[0].String(), "4 waiting at behaviour.hangUntil (behaviour/signals_test.go:") {
			q.t.Errorf("got %v, %v", found, err)
		}
		q.publish("labelled")
		sleep(time.Second)
		r := q.signals(true).GetAttached()[0].GetReport()
		q.wantSignal("workers, strays and connections", []int64{r.GetSites()[0].GetWorkers(), r.GetSites()[0].GetStrays(), r.GetDatabase().GetMaxOpen()}, []int{1, 4, 7})
		q.wantSignal("sites that nobody asked for", len(q.signals(false).GetAttached()[0].GetReport().GetSites()), 0)
	})
}

func TestDescribeAnswersWhenStorageHangsOrFails(t *testing.T) {
	run(t, func(q *queue) {
		q.publish("before")
		b := q.describe(false).GetBroker()
		q.wantSignal("publishes", histogram.FromProto(b.GetPublishTime()).Count(), 1)
		q.wantSignal("the disk", []int64{b.GetDiskTotalBytes(), b.GetDiskFloorBytes()}, []int64{q.volume, q.broker.DiskFloor})

		var failed atomic.Bool
		q.disk().SetHook(func(op disk.Op) error {
			if op.Kind != disk.OpSync || !strings.HasSuffix(op.Path, ".seg") || failed.Swap(true) {
				return nil
			}
			time.Sleep(time.Minute)
			return errors.New("the cable is out")
		})
		q.startPublish("during")
		sleep(2 * time.Second)
		res := q.describe(true)
		q.wantAbout("the write", res.GetBroker().GetWritingFor().AsDuration(), 2*time.Second)
		q.wantSignal("ready", res.GetTopics()[0].GetSubscriptions()[0].GetReady(), 1)

		sleep(time.Minute)
		if res = q.describe(false); !strings.Contains(res.GetBroker().GetFault(), "the cable is out") || len(res.GetTopics()) > 0 {
			q.t.Errorf("got %v", res)
		}
		q.crash()
	}, simulatedDisk, diskFloor(8<<20), notOnACluster("a leader whose disk hangs or fails is replaced, and the next has no fault to describe"))
}

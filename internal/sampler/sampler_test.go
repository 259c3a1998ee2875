package sampler

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/internal/alert"
	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/history"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

var (
	topics  = flag.Int("topics", 2000, "how many topics TestWhatSubscriptionsCost makes")
	billing = history.Key{Topic: "orders", Subscription: "billing"}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T) *weir.Client {
	mq, err := embedded.OpenMemory(weir.Logger(slog.New(slog.DiscardHandler)))
	must(t, err)
	t.Cleanup(func() { must(t, mq.Close()) })
	return mq
}

// start returns once the first sample is taken.
func start(t *testing.T, cfg Config) *Sampler {
	s, err := New(cfg)
	must(t, err)
	go s.Run(t.Context())
	synctest.Wait()
	return s
}

func near(got, want float64) bool { return math.Abs(got-want) <= 0.12*want }

func TestASlowConsumerIsSeenAndThenForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mq := open(t)
		var news []string
		s := start(t, Config{
			Admin: bridge.Broker(mq).Admin(), Thresholds: alert.Thresholds{Backlog: 100, BacklogFor: time.Minute, FailureShare: -1},
			Explain: func(_ context.Context, key history.Key) alert.Finding { return alert.Finding{Cause: key.Subscription} },
			Announce: func(alerts []alert.Alert) {
				for _, a := range alerts {
					news = append(news, fmt.Sprint(a.Rule, " ", a.Firing(), " ", a.Finding.Cause))
				}
			},
		})
		consuming, stop := context.WithCancel(t.Context())
		go func() {
			_ = mq.Consume(consuming, "orders", "billing", func(context.Context, *weir.Delivery) error { time.Sleep(500 * time.Millisecond); return nil }, weir.Workers(2, 2))
		}()
		time.Sleep(time.Millisecond) // So that no publish ties with a sample.
		for range 120 {
			_, err := mq.PublishBatch(t.Context(), "orders", make([]weir.Message, 10))
			must(t, err)
			time.Sleep(time.Second)
		}
		synctest.Wait()
		got := s.Snapshot().Sub(billing)
		if !near(got.InRate, 10) || !near(got.AckRate, 4) || !near(got.Trend, 6) || !near(float64(got.Backlog()), 720) ||
			!near(got.Handler.P95.Seconds(), 0.5) || !near(got.Wait.P50.Seconds(), 70) || got.Workers != 2 || !got.PoolFull {
			t.Errorf("got %+v", got)
		}
		if points := s.Series(billing); len(points) != 25 || !near(float64(points[12].Backlog), 360) {
			t.Errorf("got %+v", points)
		}

		time.Sleep(4 * time.Minute)
		stop()
		time.Sleep(2 * time.Minute)
		synctest.Wait()
		if snap := s.Snapshot(); len(snap.Subs)+len(snap.Topics) > 0 || !slices.Equal(snap.Quiet, []history.Key{billing}) {
			t.Errorf("once all is done, got %+v", snap)
		}
		if want := []string{"pool_full true billing", "backlog_growing true billing", "backlog_growing false billing", "pool_full false billing"}; !slices.Equal(news, want) {
			t.Errorf("got %q, want %q", news, want)
		}
	})
}

func TestAGapInSeqRaisesAnAlertUntilItIsFilled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mq := open(t)
		s := start(t, Config{Admin: bridge.Broker(mq).Admin()})
		go func() {
			_ = mq.Consume(t.Context(), "orders", "billing", func(context.Context, *weir.Delivery) error { return nil })
		}()
		for _, seq := range []uint64{2, 1} {
			_, err := mq.Publish(t.Context(), "orders", weir.Message{Key: "k", Seq: seq})
			must(t, err)
			time.Sleep(16*time.Minute + time.Second) // Not so that a sample falls while the messages are being freed.
			if all := s.Alerts(); len(all) != 1 || all[0].Rule != "blocked_message" || all[0].Firing() != (seq == 2) {
				t.Errorf("after Seq %d, got %+v", seq, all)
			}
		}
	})
}

func TestWhatHappenedBeforeTheStartOrADeletionIsNoNews(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mq := open(t)
		kill := func(n int) {
			_, err := mq.PublishBatch(t.Context(), "orders", make([]weir.Message, n))
			must(t, err)
			ds, err := mq.Receive(t.Context(), "orders", "billing", n)
			must(t, err)
			for _, d := range ds {
				must(t, mq.Nack(t.Context(), d, weir.Permanent(errors.New("no"))))
			}
		}
		kill(5)
		time.Sleep(lately)
		s := start(t, Config{Admin: bridge.Broker(mq).Admin()})
		time.Sleep(time.Minute + time.Second)
		must(t, mq.DeleteTopic(t.Context(), "orders"))
		must(t, mq.SetSubscription(t.Context(), "orders", "billing", weir.SubscriptionConfig{}))
		time.Sleep(time.Minute)
		if got := s.Alerts(); len(got) > 0 || slices.ContainsFunc(s.Series(billing), func(p history.Point) bool { return p.InRate != 0 || p.FailRate != 0 }) {
			t.Fatalf("got %+v and %+v", got, s.Series(billing))
		}
		kill(2)
		time.Sleep(DefaultInterval)
		if got := s.Alerts(); len(got) != 1 || got[0].Summary != "It has 2 new dead letters, and 2 in all." {
			t.Errorf("got %+v", got)
		}
	})
}

func TestWhatDiesAsTheBrokerOpensIsNews(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mq := open(t)
		must(t, mq.SetSubscription(t.Context(), "orders", "billing", weir.SubscriptionConfig{}))
		_, err := mq.Publish(t.Context(), "orders", weir.Message{TTL: time.Millisecond})
		must(t, err)
		time.Sleep(time.Second)
		s := start(t, Config{Admin: bridge.Broker(mq).Admin()})
		time.Sleep(DefaultInterval + time.Second)
		if got := s.Alerts(); len(got) != 1 || got[0].Rule != "dead_letters" {
			t.Errorf("got %+v", got)
		}
	})
}

func TestOnlyWhatMustBeKeptFillsTheDisk(t *testing.T) {
	for consumed, want := range map[bool]int{true: 0, false: 1} {
		synctest.Test(t, func(t *testing.T) {
			b, err := broker.Open(broker.Options{FS: disk.NewMem(256 << 20), Dir: "data"})
			must(t, err)
			mq := bridge.NewClient(b)
			defer func() { _ = mq.Close() }()
			s := start(t, Config{Admin: b.Admin()})
			for range 170 {
				_, err := mq.Publish(t.Context(), "orders", weir.Message{Body: make([]byte, 350<<10)})
				if must(t, err); consumed {
					ds, err := mq.Receive(t.Context(), "orders", "billing", 1)
					must(t, errors.Join(err, mq.Ack(t.Context(), ds...)))
				}
				time.Sleep(time.Second)
			}
			if got := s.Alerts(); len(got) != want {
				t.Errorf("consumed is %v, and got %+v", consumed, got)
			}
		})
	}
}

// brittle is a disk whose syncs fail once it is broken.
type (
	brittle struct {
		disk.FS
		broken *atomic.Bool
	}
	brittleFile struct {
		disk.File
		broken *atomic.Bool
	}
)

func (b brittle) Open(path string, mode disk.Mode) (disk.File, error) {
	f, err := b.FS.Open(path, mode)
	return brittleFile{f, b.broken}, err
}

func (f brittleFile) Sync() error {
	if f.broken.Load() {
		return errors.New("the disk is broken")
	}
	return f.File.Sync()
}

func TestAStorageFaultFiresAtOnceHoweverRareTheSamples(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		broken := new(atomic.Bool)
		b, err := broker.Open(broker.Options{FS: brittle{disk.NewMem(1 << 30), broken}, Dir: "data"})
		must(t, err)
		mq := bridge.NewClient(b)
		defer func() { _ = mq.Close() }()
		_, err = mq.Publish(t.Context(), "orders", weir.Message{})
		must(t, err)
		s, err := New(Config{Admin: b.Admin()})
		must(t, err)
		first := s.sample(t.Context())
		first.Interval = time.Minute
		time.AfterFunc(12*time.Second, func() {
			broken.Store(true)
			_, _ = mq.Publish(t.Context(), "orders", weir.Message{})
		})
		s.rest(t.Context(), first)
		snap, alerts := s.sample(t.Context()), s.Alerts()
		if snap.Time.Sub(first.Time) != 15*time.Second || snap.Topic("orders").Messages != 1 || len(alerts) != 1 || !strings.Contains(alerts[0].Summary, "the disk is broken") {
			t.Errorf("got %+v and %+v", snap, alerts)
		}
	})
}

func TestTheDoctorIsAskedAboutAFewOfMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mq, asked, batches := open(t), new(atomic.Int64), make(chan int, 9)
		for i := range 300 {
			_, err := mq.Publish(t.Context(), fmt.Sprint(i), weir.Message{})
			must(t, err)
		}
		start(t, Config{
			Admin: bridge.Broker(mq).Admin(), Interval: time.Minute, Announce: func(alerts []alert.Alert) { batches <- len(alerts) },
			Explain: func(context.Context, history.Key) alert.Finding { asked.Add(1); return alert.Finding{} },
		})
		if n := <-batches; n != 300 || asked.Load() != explainedPerRule {
			t.Errorf("%d fired together, and the doctor was asked %d times", n, asked.Load())
		}
	})
}

func heap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestWhatSubscriptionsCost(t *testing.T) {
	mq := open(t)
	each := func(do func(topic string) error) {
		var all errgroup.Group
		all.SetLimit(256)
		for i := range *topics {
			all.Go(func() error { return do(fmt.Sprint("topic-", i)) })
		}
		must(t, all.Wait())
	}
	publish := func(topic string) error {
		_, err := mq.Publish(t.Context(), topic, weir.Message{})
		return err
	}
	measure := func(kind string, mostBytes int64, wantQuiet int, between func()) {
		s, err := New(Config{Admin: unpulled{bridge.Broker(mq).Admin()}})
		must(t, err)
		s.sample(t.Context())
		between()
		began := time.Now()
		snap := s.sample(t.Context())
		took, quiet, interval, with := time.Since(began), len(snap.Quiet), snap.Interval, heap()
		runtime.KeepAlive(s)
		held := with - heap()
		t.Logf("%d %s: it holds %d bytes of %d; a sample takes %v, every %v", *topics, kind, held, with, took, interval)
		if quiet != wantQuiet || held > int64(*topics)*mostBytes {
			t.Errorf("%d are quiet, want %d; or that is too much", quiet, wantQuiet)
		}
	}
	each(func(topic string) error {
		return mq.SetSubscription(t.Context(), topic, "s", weir.SubscriptionConfig{})
	})
	measure("unused", 100, *topics, func() {})
	each(func(topic string) error {
		err := publish(topic)
		ds, receiveErr := mq.Receive(t.Context(), topic, "s", 1)
		return errors.Join(err, receiveErr, mq.Ack(t.Context(), ds...))
	})
	measure("quiet", 800, *topics, func() {})
	measure("busy", 2000, 0, func() { each(publish) })
}

// unpulled hides that Receive was called within the last lease, which would keep a subscription from being quiet.
type unpulled struct{ weirv1.AdminHandler }

func (u unpulled) Survey(ctx context.Context, req *weirv1.DescribeRequest, yield func(*weirv1.DescribeResponse)) (*weirv1.DescribeResponse, error) {
	return u.AdminHandler.(api.Surveyor).Survey(ctx, req, func(step *weirv1.DescribeResponse) {
		for _, t := range step.GetTopics() {
			t.GetSubscriptions()[0].Pulled = false
		}
		yield(step)
	})
}

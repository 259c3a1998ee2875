package metrics

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
	"github.com/weirmq/weir/internal/alert"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/history"
	"github.com/weirmq/weir/internal/roster/rostertest"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// oddName has all that the text format must escape.
const oddName = `订单 "a"\b`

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

func noAlerts() []alert.Alert { return nil }

func scrape(t *testing.T, h http.Handler) string {
	w := httptest.NewRecorder()
	if h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil)); w.Code != http.StatusOK {
		t.Fatalf("got %d: %s", w.Code, w.Body)
	}
	return w.Body.String()
}

// linesWith returns the series that begin with a prefix.
func linesWith(page, prefix string) []string {
	return slices.DeleteFunc(strings.Split(page, "\n"), func(line string) bool { return !strings.HasPrefix(line, prefix) })
}

// stage gives every metric a series: of 5 messages, 1 is acked, 1 dead, 1 in flight, 1 ready and 1 delayed, and a sixth is refused.
func stage(t *testing.T, mq *weir.Client) {
	ctx := t.Context()
	must(t, mq.SetTopic(ctx, oddName, weir.TopicConfig{MaxMessages: 5, MaxBytes: 1 << 20, FullWait: time.Millisecond, Subscriptions: []string{"billing"}}))
	_, err := mq.PublishBatch(weir.WithMark(ctx, weir.Mark{Test: "sale"}), oddName, []weir.Message{{Priority: 7}, {Priority: 7}, {}, {}, {Delay: time.Hour}})
	must(t, err)
	if _, err := mq.Publish(ctx, oddName, weir.Message{}); !errors.Is(err, weir.ErrFull) {
		t.Fatalf("got %v", err)
	}
	ds, err := mq.Receive(ctx, oddName, "billing", 3)
	must(t, err)
	time.Sleep(300 * time.Millisecond)
	must(t, errors.Join(mq.Ack(ctx, ds[0]), mq.Nack(ctx, ds[1], weir.Permanent(errors.New("no")))))
}

func stagedPage(t *testing.T) (page string) {
	synctest.Test(t, func(t *testing.T) {
		mq := open(t)
		stage(t, mq)
		page = scrape(t, Handler(bridge.Broker(mq).Admin(), nil, DefaultLimit, func() []alert.Alert {
			return []alert.Alert{{Rule: "dead_letters"}, {Rule: "failures", Resolved: time.Now()}}
		}))
	})
	return page
}

// nodePage is that of the node at a:1.
func nodePage(t *testing.T, letters string) (page string) {
	synctest.Test(t, func(t *testing.T) {
		view := func() *weirv1.ClusterView { return rostertest.View("a:1", letters) }
		page = scrape(t, Handler(bridge.Broker(open(t)).Admin(), view, DefaultLimit, func() []alert.Alert {
			return []alert.Alert{{Rule: alert.NoLeader}, {Rule: "dead_letters"}}
		}))
	})
	return page
}

func TestOnlyTheLeaderHasTheQueuesSeries(t *testing.T) {
	const ofLeader = "weir_all_messages{ weir_storage_fault weir_replica_ dead_letters"
	for letters, want := range map[string][]string{
		"Lscxf": {
			"cluster_is_leader 1", "cluster_term 7", "cluster_commit_index 5000", "cluster_voters 4", "cluster_reachable_voters 3", `replica_lag_seconds{node="b:1"} 30`,
			`replica_votes{node="c:1"} 0`, `replica_copied_bytes{node="c:1"} 1.073741824e+09`, `replica_reachable{node="d:1"} 0`, `all_messages{state="ready"} 0`,
		},
		"sLf": {"cluster_is_leader 0", "cluster_has_leader 1", "cluster_applied_index 3800", "disk_free_bytes 6.442450944e+10"},
		"fxx": {"cluster_has_leader 0", "cluster_is_member 1", `alerts_firing{rule="no_leader",severity="P0"} 1`},
	} {
		page := nodePage(t, letters)
		for _, line := range want {
			if !strings.Contains(page, "\nweir_"+line+"\n") {
				t.Errorf("%s lacks %s", letters, line)
			}
		}
		for name := range strings.FieldsSeq(ofLeader) {
			if has := strings.Contains(page, name); has != (letters[0] == 'L') {
				t.Errorf("that %s has %s is %v", letters, name, has)
			}
		}
		if problems, err := promlint.New(strings.NewReader(page)).Lint(); err != nil || len(problems) > 0 {
			t.Errorf("the linter says %v, %v", problems, err)
		}
	}
	if page := stagedPage(t); strings.Contains(page, "leader") || strings.Contains(page, "replica") {
		t.Error("a single server speaks of a cluster")
	}
}

func TestSeriesHaveTheBrokersFigures(t *testing.T) {
	page := stagedPage(t)
	labels := strings.NewReplacer("SUB", `subscription="billing",TOPIC`, "TOPIC", `topic="订单 \"a\"\\b"`)
	for want := range strings.Lines(`weir_messages{state="ready",SUB} 1
weir_messages{state="in_flight",SUB} 1
weir_messages{state="delayed",SUB} 1
weir_messages{state="dead",SUB} 1
weir_all_messages{state="ready"} 1
weir_backlog_messages{SUB} 2
weir_oldest_ready_age_seconds{SUB} 0.301
weir_delivered_total{SUB} 3
weir_acked_total{SUB} 1
weir_failed_total{SUB} 1
weir_dead_letters_total{SUB} 1
weir_consumers{SUB} 1
weir_wait_seconds_count{priority="7",SUB} 2
weir_handler_seconds_bucket{priority="7",SUB,le="0.25"} 0
weir_handler_seconds_bucket{priority="7",SUB,le="0.5"} 2
weir_topic_published_total{TOPIC} 5
weir_topic_refused_total{TOPIC} 1
weir_topic_max_messages{TOPIC,when_full="wait"} 5
weir_topic_marked_total{test="sale",TOPIC} 5
weir_publish_seconds_count 1
weir_disk_size_bytes 1.073741824e+09
weir_storage_fault 0
weir_alerts_firing{rule="dead_letters",severity="P1"} 1
weir_alerts_firing{rule="failures",severity="P1"} 0
`) {
		if want = labels.Replace(labels.Replace(want)); !strings.Contains(page, "\n"+want) {
			name, _, _ := strings.Cut(strings.Fields(want)[0], "{")
			t.Errorf("want %sgot %q", want, linesWith(page, name))
		}
	}
	if problems, err := promlint.New(strings.NewReader(page)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("the linter says %v, %v", problems, err)
	}
}

func TestOverTheLimitTroubleComesFirstAndSeriesStay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mq := open(t)
		add := func(topic string, messages int) {
			must(t, mq.SetTopic(t.Context(), topic, weir.TopicConfig{Subscriptions: []string{"s"}}))
			_, err := mq.PublishBatch(t.Context(), topic, make([]weir.Message, messages))
			must(t, err)
		}
		for i := range 40 {
			add(fmt.Sprint("t", i), max(i-35, 0))
		}
		var alerts []alert.Alert
		h := Handler(bridge.Broker(mq).Admin(), nil, 2, func() []alert.Alert { return alerts })
		want := func(backlogs ...string) {
			t.Helper()
			time.Sleep(time.Second)
			page := scrape(t, h)
			var got []string
			for _, line := range linesWith(page, "weir_backlog_messages{") {
				got = append(got, strings.Split(line, `"`)[3])
			}
			if !slices.Equal(got, backlogs) || len(linesWith(page, "weir_topic_bytes{")) != 2 || !strings.Contains(page, `weir_unlisted{kind="subscription"} 38`) {
				t.Errorf("got %v, want %v; %v", got, backlogs, linesWith(page, "weir_unlisted"))
			}
		}
		want("t38", "t39")
		add("t0", 100)
		want("t38", "t39")
		alerts = []alert.Alert{{Rule: "no_consumer", Key: history.Key{Topic: "t0", Subscription: "s"}}}
		want("t0", "t39")
	})
}

type broken struct{ weirv1.AdminHandler }

func (broken) Describe(context.Context, *weirv1.DescribeRequest) (*weirv1.DescribeResponse, error) {
	return &weirv1.DescribeResponse{Broker: &weirv1.Broker{Fault: "sync failed", DiskTotalBytes: 9}}, nil
}

func TestAFaultIsShownAndNoFalseZero(t *testing.T) {
	page := scrape(t, Handler(broken{}, nil, DefaultLimit, noAlerts))
	if !strings.Contains(page, "\nweir_storage_fault 1\n") || !strings.Contains(page, "\nweir_disk_size_bytes 9\n") || strings.Contains(page, "weir_all_messages") {
		t.Errorf("got %q", linesWith(page, "weir_"))
	}
}

package monitor_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/roster/rostertest"
	"github.com/weirmq/weir/monitor"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
	"github.com/weirmq/weir/server"
)

// A cluster is three monitors, and a made-up leader with one subscription. With no leader, calls wait.
type cluster struct {
	*testing.T
	api.Broker
	weirv1.UnimplementedAdminHandler
	monitors [3]*monitor.Monitor
	logs     [3]logBuffer

	mu      sync.Mutex
	letters string
	began   time.Time
	died    int64 // In this term.
}

func inCluster(t *testing.T, cfg monitor.Config, letters string, test func(*cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{T: t}
		c.become(letters)
		for i := range c.monitors {
			view := func() *weirv1.ClusterView {
				c.mu.Lock()
				defer c.mu.Unlock()
				if c.letters[i] == 'x' { // It is dead, and must say nothing.
					return &weirv1.ClusterView{}
				}
				return rostertest.View(fmt.Sprintf("%c:1", 'a'+i), c.letters)
			}
			c.monitors[i] = run(t, bridge.NewNodeClient(c, view, weir.Logger(slog.New(slog.NewTextHandler(&c.logs[i], nil)))), cfg)
			time.Sleep(time.Second) // Their samples do not coincide.
		}
		test(c)
	})
}

func (c *cluster) Admin() weirv1.AdminHandler { return c }
func (*cluster) Close() error                 { return nil }

func (c *cluster) Describe(ctx context.Context, _ *weirv1.DescribeRequest) (*weirv1.DescribeResponse, error) {
	c.mu.Lock()
	view, began, died := rostertest.View("", c.letters), c.began, c.died
	c.mu.Unlock()
	if view.Self = view.GetLeader(); view.GetLeader() == "" {
		<-ctx.Done()
		return nil, errors.Join(api.ErrUnavailable, ctx.Err())
	}
	return &weirv1.DescribeResponse{
		Time: timestamppb.Now(), Broker: &weirv1.Broker{Started: timestamppb.New(began), Cluster: view},
		Topics: []*weirv1.Topic{{Name: "orders", Subscriptions: []*weirv1.Subscription{{Name: "billing", Dead: 9, Totals: &weirv1.Totals{DeadLetters: died}}}}},
	}, nil
}

// become begins a term.
func (c *cluster) become(letters string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.letters, c.began, c.died = letters, time.Now(), 0
}

func (c *cluster) killMessage() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.died++
}

var announced = regexp.MustCompile(`weir alert (\w+)" rule=(\w+)`)

// hears lets time pass, and checks what each node has announced meanwhile.
func (c *cluster) hears(d time.Duration, want ...string) (logs string) {
	c.Helper()
	time.Sleep(d)
	var got []string
	for i := range c.logs {
		log := c.logs[i].take()
		logs += log
		for _, m := range announced.FindAllStringSubmatch(log, -1) {
			got = append(got, fmt.Sprintf("%c %s %s", 'a'+i, m[1], m[2]))
		}
	}
	if !slices.Equal(got, want) {
		c.Errorf("got %q, want %q", got, want)
	}
	return logs
}

func TestANewLeaderEndsAnAlertAndDoesNotRepeatIt(t *testing.T) {
	inCluster(t, monitor.Config{}, "Lff", func(c *cluster) {
		c.killMessage()
		c.hears(time.Minute, "a firing dead_letters")
		c.become("xff")
		c.hears(3 * time.Second)
		c.become("xLf")
		if log := c.hears(70*time.Second, "b firing node_down"); !strings.Contains(log, "node=a:1") || !strings.Contains(log, `advice="Start it`) {
			c.Errorf("got %s", log)
		}
		c.hears(5*time.Minute, "b resolved dead_letters")
	})
}

func TestANewLeaderSendsWhatTheOldMayNotHave(t *testing.T) {
	inCluster(t, monitor.Config{Thresholds: monitor.Thresholds{NodeDownFor: -1, NoLeaderFor: -1}}, "Lff", func(c *cluster) {
		c.killMessage()
		c.hears(30*time.Second, "a firing dead_letters")
		c.become("xfx")
		c.hears(time.Hour)
		c.become("xLf")
		c.hears(10*time.Second, "b resolved dead_letters")
	})
	inCluster(t, monitor.Config{}, "Lff", func(c *cluster) {
		c.killMessage()
		c.hears(30*time.Second, "a firing dead_letters")
		c.become("xLf")
		c.hears(10*time.Second, "b firing dead_letters")
	})
}

func TestANewTermsFirstDeadLetterIsNews(t *testing.T) {
	inCluster(t, monitor.Config{}, "Lff", func(c *cluster) {
		c.killMessage()
		c.hears(time.Hour, "a firing dead_letters", "a resolved dead_letters")
		c.become("fLf")
		c.killMessage()
		c.hears(10*time.Second, "b firing dead_letters")
	})
}

func TestASurvivorSaysThatThereIsNoLeader(t *testing.T) {
	inCluster(t, monitor.Config{}, "Lff", func(c *cluster) {
		c.become("xxf")
		c.hears(21*time.Second, "c firing no_leader")
		c.become("Lff")
		c.hears(time.Hour, "c resolved no_leader")
	})
}

func TestPagesDoNotWaitForALeader(t *testing.T) {
	const all, some = "secret-that-reads-all", "secret-that-reads-some"
	cfg := monitor.Config{Tokens: []server.Token{{Name: "all", Secret: all, Read: []string{"*"}}, {Name: "some", Secret: some, Read: []string{"orders"}}}}
	inCluster(t, cfg, "fLc", func(c *cluster) {
		get := func(token, path string, status int, texts ...string) {
			c.Helper()
			w, r, began := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "https://weir.test/"+path, nil), time.Now()
			r.Header.Set("Authorization", "Bearer "+token)
			c.monitors[0].ServeHTTP(w, r)
			page := w.Body.String()
			if w.Code != status || time.Since(began) > 0 || token == some && strings.Contains(page, "b:1") ||
				slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(page, text) }) {
				c.Errorf("/%s: after %v, want %d and %q; got %d: %s", path, time.Since(began), status, texts, w.Code, page)
			}
		}
		get(all, "", 200, "led by <bdi>b:1", "term 7", "25% of 4.0 GiB", "60 GiB", "billing")
		get(some, "", 200, "billing")
		c.become("fxx")
		for range 2 {
			get(all, "", 200, "knows of no leader", "There is no majority", "unreachable for 90")
			get(some, "", 200, "knows of no leader")
			get(all, "alerts", 200)
			get(all, "metrics", 200, "weir_cluster_has_leader 0")
			get(some, "topic?topic=orders", 503, "knows of no leader")
			time.Sleep(time.Minute)
		}
		get(all, "alerts", 200, "Node <bdi>a:1", "Start the nodes that are down")
	})
}

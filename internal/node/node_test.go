package node_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/faultnet"
	"github.com/weirmq/weir/internal/node/nodetest"
	"github.com/weirmq/weir/internal/wire"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
	"github.com/weirmq/weir/server"
)

const (
	messages = "/v1/topics/orders/messages"
	longPoll = "/v1/topics/quiet/subscriptions/s/receive?wait=30s"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func onCluster(t *testing.T, test func(*testing.T, *nodetest.Cluster)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, nodetest.New(t, 3)) })
}

type answer struct {
	status int
	header http.Header
	body   string
	took   time.Duration
}

// ask posts body, or gets if that is nil. headers are names and values in turn.
func ask(client *http.Client, url string, body io.Reader, headers ...string) answer {
	req, began := must(http.NewRequest(http.MethodPost, url, body)), time.Now()
	if body == nil {
		req.Method = http.MethodGet
	}
	for i := 0; i < len(headers); i += 2 {
		if req.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			req.Host = headers[i+1]
		}
	}
	res, err := client.Do(req)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer func() { _ = res.Body.Close() }()
	text, _ := io.ReadAll(res.Body)
	return answer{res.StatusCode, res.Header, string(text), time.Since(began)}
}

func (a answer) want(t *testing.T, what string, status int, text string) {
	t.Helper()
	if a.status != status || !strings.Contains(a.body, text) {
		t.Errorf("%s: got %d %.300q, want %d with %q", what, a.status, a.body, status, text)
	}
}

func text(s string) io.Reader { return strings.NewReader(s) }

func TestAFollowerServesEveryProtocol(t *testing.T) {
	onCluster(t, func(t *testing.T, c *nodetest.Cluster) {
		leader := c.Start()
		follower, large := c.Others(leader)[0], bytes.Repeat([]byte("x"), 1<<20)
		for version := 1; version <= 2; version++ {
			client := c.HTTP(version)
			ask(client, follower.URL()+messages, text("small")).want(t, "a small body", 200, `"id"`)
			ask(client, follower.URL()+messages, bytes.NewReader(large), "Expect", "100-continue").want(t, "a large body", 200, `"id"`)
			ask(client, follower.URL()+messages, io.MultiReader(text("of no length"))).want(t, "a body of no length", 200, `"id"`)
			ask(client, follower.URL()+"/v1/topics/orders/nothing", bytes.NewReader(bytes.Repeat(large, 8))).want(t, "a refusal that does not wait for the body", 404, "not_found")
			for _, path := range []string{"/v1/topics/a%2Fb/stats", "/v1/stats?a;b=%zz", "/v1//nothing"} {
				direct := ask(client, leader.URL()+path, nil)
				ask(client, follower.URL()+path, nil).want(t, path, direct.status, direct.body)
			}
			ready := ask(client, follower.URL()+"/readyz", nil)
			if ready.want(t, "readyz", 200, "ok"); ready.header.Get(wire.NodeHeader) != follower.Address || ready.header.Get(wire.LeaderHeader) != leader.Address {
				t.Errorf("readyz has %v", ready.header)
			}
		}

		grpc := connect.NewClient(connecthttp.NewTransport(c.HTTP(2), follower.URL(), connecthttp.WithGRPC()))
		if _, err := weirv1.NewAdminClient(grpc).Describe(t.Context(), &weirv1.DescribeRequest{Topic: "none"}); !errors.Is(wire.FromRPC(err), weir.ErrNotFound) {
			t.Errorf("a failure over gRPC: %v", err)
		}
		session := must(weirv1.NewLinkClient(grpc).Session(t.Context()))
		_ = session.Send(&weirv1.SessionRequest{Hello: &weirv1.Hello{Client: 7, Epoch: 1}})
		must(session.Receive())
		time.Sleep(time.Minute) // An idle stream is not a slow one.
		_ = session.Send(&weirv1.SessionRequest{Last: true})
		began := time.Now()
		var err error
		for err == nil {
			_, err = session.Receive()
		}
		if !errors.Is(err, io.EOF) || time.Since(began) > time.Second {
			t.Errorf("a session over HTTP/2 ended after %v with %v", time.Since(began), err)
		}

		upgrade := must(http.NewRequest(http.MethodGet, follower.URL()+weirv1.LinkSessionProcedure, nil))
		upgrade.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {wire.UpgradeProtocol}}
		res := must(c.HTTP(1).Do(upgrade))
		if _ = res.Body.Close(); fmt.Sprint(res.StatusCode, res.Header[wire.NodeHeader], res.Header[wire.LeaderHeader]) != fmt.Sprintf("101 [%s] [%s]", follower.Address, leader.Address) {
			t.Errorf("an upgrade got %s with %v", res.Status, res.Header)
		}

		mq := c.Client("", follower)
		for _, want := range slices.Repeat([]string{"small", string(large), "of no length"}, 2) {
			got := must(mq.Receive(t.Context(), "orders", "billing", 1))
			if err := mq.Ack(t.Context(), got...); err != nil || string(got[0].Body) != want {
				t.Errorf("a Go client got %.20q, want %.20q; its ack gave %v", got[0].Body, want, err)
			}
		}
	})
}

func TestTheNodeThatAClientReachesDecidesItsRights(t *testing.T) {
	onCluster(t, func(t *testing.T, c *nodetest.Cluster) {
		const shop, viewer, admin = "Bearer shop-0123456789abcdef", "Bearer viewer-0123456789abcdef", "Bearer admin-0123456789abcdef"
		open, guarded := c.Members[0], c.Members[1]
		guarded.Config.Server.Tokens = []server.Token{
			{Name: "shop", Secret: shop[7:], Publish: []string{"orders"}},
			{Name: "viewer", Secret: viewer[7:], Read: []string{"orders"}},
			{Name: "admin", Secret: admin[7:], Admin: []string{"*"}},
		}
		c.Start()
		client := c.HTTP(1)
		rpc := func(procedure, request, token string) answer {
			return ask(client, guarded.URL()+procedure, text(request), "Authorization", token, "Content-Type", "application/json")
		}
		for _, leader := range []*nodetest.Member{guarded, open} {
			handOver := fmt.Sprintf(`{"handOver":%q}`, leader.Address)
			rpc(weirv1.ClusterChangeClusterProcedure, handOver, viewer).want(t, "a change by a reader", 403, "admin")
			rpc(weirv1.ClusterChangeClusterProcedure, handOver, admin).want(t, "a change by an admin", 200, "")
			if c.Settle() != leader {
				t.Fatal("another node leads")
			}
			rpc(weirv1.ClusterClusterStatusProcedure, "{}", shop).want(t, "the status for a publisher", 403, "read")
			rpc(weirv1.ClusterClusterStatusProcedure, "{}", viewer).want(t, "the status for a reader", 200, guarded.Address)
			ask(client, guarded.URL()+messages, text("x")).want(t, "no token", 401, "needs a token")
			ask(client, guarded.URL()+messages, text("x"), "Authorization", shop).want(t, "its own topic", 200, "id")
			ask(client, guarded.URL()+"/v1/topics/other/messages", text("x"), "Authorization", shop, "Relay-Voucher", "bnVsbA", "Connection", "Relay-Voucher").
				want(t, "another topic, with a voucher of its own", 403, "shop")
			ask(client, open.URL()+messages, text("x")).want(t, "a node with no tokens", 200, "id")
			ask(client, open.URL()+messages, text("x"), "Host", "page.test").want(t, "a strange host", 403, "page.test")
			ask(client, open.URL()+messages, text("x"), "X-Forwarded-For", "192.0.2.1").want(t, "through a proxy", 403, "proxy")
		}
	})
}

func TestARequestWaitsForALeaderAndThenSaysWhyThereIsNone(t *testing.T) {
	onCluster(t, func(t *testing.T, c *nodetest.Cluster) {
		leader := c.Start()
		rest, client := c.Others(leader), c.HTTP(1)
		leader.Kill()
		time.Sleep(100 * time.Millisecond)
		ask(client, rest[0].URL()+messages, io.MultiReader(text("x"))).want(t, "during an election", 200, "id")
		rest[1].Kill()
		time.Sleep(5 * time.Second)
		refusal := ask(client, rest[0].URL()+messages, text("x"))
		if refusal.want(t, "with no majority", 503, "reaches 1 of the 3"); refusal.took != 3*time.Second {
			t.Errorf("it waited %v", refusal.took)
		}
		ask(client, rest[0].URL()+"/healthz", nil).want(t, "healthz", 200, "ok")
		ready := ask(client, rest[0].URL()+"/readyz", nil)
		if ready.want(t, "readyz", 503, "not ready"); ready.took > 0 || ready.header[wire.LeaderHeader] != nil {
			t.Errorf("readyz took %v, and has %v", ready.took, ready.header)
		}
		ask(client, rest[0].URL()+weirv1.ClusterClusterStatusProcedure, text("{}"), "Content-Type", "application/json").want(t, "the status", 200, "no leader")
	})
}

func TestWhatWentToAFrozenLeaderEndsWithAnUnknownOutcome(t *testing.T) {
	onCluster(t, func(t *testing.T, c *nodetest.Cluster) {
		leader := c.Start()
		follower := c.Others(leader)[0]
		var requests sync.WaitGroup
		for version := 1; version <= 2; version++ {
			stalled, more := io.Pipe()
			defer func() { _ = more.Close() }()
			for path, body := range map[string]io.Reader{longPoll: text(""), messages: io.MultiReader(text("half"), stalled)} {
				client := c.HTTP(version)
				requests.Go(func() {
					a := ask(client, follower.URL()+path, body)
					if a.want(t, path, 504, "outcome_unknown"); a.took > 4*time.Second {
						t.Errorf("%s over HTTP/%d took %v", path, version, a.took)
					}
				})
			}
			time.AfterFunc(4*time.Second, func() { _ = more.Close() })
		}
		time.Sleep(time.Second)
		leader.CutOff()
		requests.Wait()
	})
}

func TestAFollowerBoundsWhatItRelays(t *testing.T) {
	onCluster(t, func(t *testing.T, c *nodetest.Cluster) {
		for _, m := range c.Members[1:] {
			m.Config.Server.Limits.Streams = 1
		}
		if c.Start() != c.Members[0] {
			t.Fatal("the founder does not lead")
		}
		follower, client := c.Members[1], c.HTTP(1)
		mq := c.Client("", c.Members[0])
		must(mq.Publish(t.Context(), "large", weir.Message{Body: make([]byte, 2<<20)}))
		for what, request := range map[string]string{
			"stalls in a small body": "POST " + messages + " HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nhalf",
			"stalls in a large body": "POST " + messages + " HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999\r\n\r\nhalf",
			"does not read":          "POST /v1/topics/large/subscriptions/s/receive HTTP/1.1\r\nHost: localhost\r\n\r\n",
		} {
			conn := must(c.Dial(t.Context(), "tcp", follower.Address))
			must(io.WriteString(conn, request))
			time.Sleep(time.Second)
			ask(client, follower.URL()+messages, text("x")).want(t, "beside one that "+what, 503, "its limit")
			time.Sleep(45 * time.Second)
			ask(client, follower.URL()+messages, text("x")).want(t, "after one that "+what, 200, "id")
			_ = conn.Close()
		}
	})
}

func TestARollingRestartShowsClientsNoError(t *testing.T) {
	onCluster(t, func(t *testing.T, c *nodetest.Cluster) {
		var prepared atomic.Int32
		for _, m := range c.Members {
			m.Config.Prepare = func(ctx context.Context, mq *weir.Client) error {
				prepared.Add(1)
				return mq.SetTopic(ctx, "orders", weir.TopicConfig{Subscriptions: []string{"billing"}})
			}
		}
		c.Start()
		var published atomic.Int64
		var done atomic.Bool
		var load sync.WaitGroup
		for _, mq := range []*weir.Client{c.Client("", c.Members...), c.Client("", c.Members[1])} {
			load.Go(func() {
				for ; !done.Load(); time.Sleep(20 * time.Millisecond) {
					_, err := mq.Publish(t.Context(), "orders", weir.Message{})
					_, statsErr := mq.Stats(t.Context(), "orders", "billing")
					if published.Add(1); err != nil || statsErr != nil {
						t.Error(err, statsErr)
					}
				}
			})
		}
		for range 3 {
			leader := c.Settle()
			for _, m := range []*nodetest.Member{c.Others(leader)[0], leader} {
				time.Sleep(300 * time.Millisecond)
				began := time.Now()
				m.Stop()
				if c.Settle(); time.Since(began) > 900*time.Millisecond {
					t.Errorf("it took %v, as an election does", time.Since(began))
				}
				m.Start()
				c.Settle()
			}
		}
		done.Store(true)
		load.Wait()
		if got := must(c.Settle().Client().Stats(t.Context(), "orders", "billing")).Ready; got != published.Load() || prepared.Load() < 4 {
			t.Errorf("%d of %d are stored, and %d terms were prepared", got, published.Load(), prepared.Load())
		}
	})
}

func TestNodesThatStopInTurnDoNotWaitForEachOther(t *testing.T) {
	onCluster(t, func(t *testing.T, c *nodetest.Cluster) {
		leader := c.Start()
		for _, m := range append(c.Others(leader), leader) {
			if err := m.Member().Resign(t.Context()); err != nil {
				t.Error(err)
			}
			synctest.Wait()
		}
	})
}

func TestARemovedNodeServesNobody(t *testing.T) {
	onCluster(t, func(t *testing.T, c *nodetest.Cluster) {
		leader := c.Start()
		removed, client := c.Others(leader)[0], c.HTTP(1)
		must(removed.Member().ChangeCluster(t.Context(), &weirv1.ChangeClusterRequest{Change: &weirv1.ChangeClusterRequest_Remove{Remove: removed.Address}}))
		time.Sleep(time.Second)
		ask(client, removed.URL()+messages, text("x")).want(t, "a publish", 503, "weir cluster add")
		ask(client, removed.URL()+"/readyz", nil).want(t, "readyz", 503, "not ready")
	})
}

func TestAMQPKeepsItsConnectionAndItsRightsThroughAFailover(t *testing.T) {
	onCluster(t, func(t *testing.T, c *nodetest.Cluster) {
		const password = "shop-0123456789abcdef"
		ports := map[*nodetest.Member]*faultnet.Memory{}
		for _, m := range c.Members {
			m.Config.Server.Tokens = []server.Token{{Name: "shop", Secret: password, Publish: []string{"orders"}, Consume: []string{"orders"}}}
			ports[m] = &faultnet.Memory{}
			m.Start()
			m.ServeAMQP([]net.Listener{ports[m].Listen()}, nil)
		}
		leader := c.Settle()
		follower := c.Others(leader)[0]
		conn := must(amqp091.DialConfig("amqp://shop:"+password+"@localhost/", amqp091.Config{
			Dial: func(network, address string) (net.Conn, error) {
				return ports[follower].Dial(t.Context(), network, address)
			},
		}))
		defer func() { _ = conn.Close() }()
		ch := must(conn.Channel())
		must(ch.QueueDeclare("orders", true, false, false, false, nil))
		if err := ch.Confirm(false); err != nil {
			t.Fatal(err)
		}
		must(leader.Client().Publish(t.Context(), "payroll", weir.Message{}))
		leader.Kill()
		if !must(ch.PublishWithDeferredConfirm("", "orders", false, false, amqp091.Publishing{Body: []byte("x")})).Wait() {
			t.Error("the publish was not confirmed")
		}
		if d, ok, err := ch.Get("orders", false); !ok || err != nil || d.Ack(false) != nil {
			t.Errorf("a get gave %v, %v", ok, err)
		}
		if _, _, err := ch.Get("payroll", true); err == nil || !strings.Contains(err.Error(), "ACCESS_REFUSED") {
			t.Errorf("a get from another's queue gave %v", err)
		}
	})
}

package server_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/grpcreflect/v2"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/disk"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
	"github.com/weirmq/weir/server"
)

func publishOf(topic string, size int) *weirv1.PublishRequest {
	return &weirv1.PublishRequest{Topic: topic, Messages: []*weirv1.Message{{Body: make([]byte, size)}}}
}

func TestEveryProtocolGetsItsOwnRefusals(t *testing.T) {
	run(t, server.Config{Tokens: []server.Token{{Name: "shop", Secret: secret, Publish: []string{"orders"}}}}, func(r *rig) {
		for _, protocol := range []connecthttp.Option{connecthttp.WithGRPC(), connecthttp.WithGRPCWeb(), connecthttp.WithProtoJSON(), connecthttp.WithSendCodec("proto")} {
			rpc := r.rpc(protocol)
			queue := weirv1.NewQueueClient(rpc)
			_, err := queue.Publish(r.Context(), publishOf("orders", 1))
			if r.wantErr(err, weir.ErrDenied); connect.CodeOf(err) != connect.CodeUnauthenticated {
				r.Errorf("with no token: got %v", err)
			}
			ctx, call := connect.NewClientContext(r.Context())
			call.RequestHeader().Set("Authorization", "Bearer "+secret)
			r.ok(errOf(queue.Publish(ctx, publishOf("orders", 1))))
			r.wantErr(errOf(queue.Publish(ctx, publishOf("payments", 1))), weir.ErrDenied)
			r.wantErr(errOf(weirv1.NewAdminClient(rpc).Delete(ctx, &weirv1.DeleteRequest{Topic: "orders"})), weir.ErrDenied)
		}

		r.wantAnswer(r.post("orders", 1), "401", `"code":"unauthenticated"`, "Bearer")
		r.wantAnswer(r.do(1, "GET", "/v1/stats", nil, "Authorization", "Bearer "+secret), "403", `"code":"denied"`)

		r.wantErr(errOf(r.dial("")), weir.ErrDenied)
		r.wantErr(errOf(r.dial(secret+"0")), weir.ErrDenied)
		c := must(r.dial(secret))
		r.ok(errOf(c.Publish(r.Context(), "orders", weir.Message{})))
		r.wantErr(errOf(c.Publish(r.Context(), "payments", weir.Message{})), weir.ErrDenied)
		r.wantErr(errOf(c.Receive(r.Context(), "orders", "s", 1)), weir.ErrDenied)
	})
}

func TestScalingNeedsTheRightToReadOrConsume(t *testing.T) {
	orders := []string{"orders"}
	const allowed, denied = `"replicas":0`, `"code":"denied"`
	for _, test := range []struct {
		token server.Token
		want  string
	}{
		{server.Token{Read: orders}, allowed}, {server.Token{Consume: orders}, allowed},
		{server.Token{Publish: orders}, denied}, {server.Token{Read: []string{"payments"}}, denied},
	} {
		test.token.Name, test.token.Secret = "scaler", secret
		run(t, server.Config{Tokens: []server.Token{test.token}}, func(r *rig) {
			const path = "/v1/topics/orders/subscriptions/billing/scale"
			r.ok(r.mq.SetSubscription(r.Context(), "orders", "billing", weir.SubscriptionConfig{}))
			r.wantAnswer(r.do(1, "GET", path, nil), "401")
			r.wantAnswer(r.do(1, "GET", path, nil, "Authorization", "Bearer "+secret), test.want)
		})
	}
}

func TestWithoutTokensWebPagesAreRefused(t *testing.T) {
	run(t, server.Config{}, func(r *rig) {
		r.wantAnswer(r.do(1, "GET", "/v1/stats", nil), "200")
		r.wantAnswer(r.do(1, "GET", "/v1/stats", nil, "Host", "rebound.example"), "403", "rebound.example")
		r.wantAnswer(r.do(1, "GET", "/weir.v1.Admin/Describe?encoding=json&message={}", nil, "Sec-Fetch-Site", "cross-site"), "403", "permission_denied")
	})
}

func TestProbesAreOpenToAll(t *testing.T) {
	for _, cfg := range []server.Config{{}, {Tokens: []server.Token{{Name: "a", Secret: secret}}}} {
		run(t, cfg, func(r *rig) {
			probe := func(path string) string { return r.do(1, "GET", path, nil, "Host", "pod.example") }
			r.wantAnswer(probe("/readyz"), "200")
			r.ok(r.mq.Close())
			r.wantAnswer(probe("/readyz"), "503")
			r.wantAnswer(probe("/healthz"), "200")
		})
	}
}

func TestNotReadyAfterAStorageFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := disk.NewMem(1 << 30)
		mq := bridge.NewClient(must(broker.Open(broker.Options{FS: fs, Dir: "data"})))
		defer func() { _ = mq.Close() }()
		srv := must(server.New(mq, server.Config{Logger: quiet}))
		defer func() { _ = srv.Shutdown(context.Background()) }()
		if err := srv.Ready(t.Context()); err != nil {
			t.Fatal(err)
		}
		fs.SetHook(func(op disk.Op) error {
			if op.Kind == disk.OpSync {
				return errors.New("the disk has failed")
			}
			return nil
		})
		if _, err := mq.Publish(t.Context(), "t", weir.Message{}); err == nil || srv.Ready(t.Context()) == nil {
			t.Errorf("the publish gave %v, and the server is still ready", err)
		}
	})
}

func TestUnknownJSONFieldIsRefused(t *testing.T) {
	run(t, server.Config{}, func(r *rig) {
		got := r.do(1, "POST", weirv1.AdminDeleteProcedure, strings.NewReader(`{"topic":"t","sub_name":"s"}`), "Content-Type", "application/json")
		r.wantAnswer(got, "400", "sub_name", "weir.v1.Error")
		r.wantAnswer(r.do(1, "GET", `/weir.v1.Admin/Describe?encoding=json&message={}`, nil), "200")
	})
}

func TestReflection(t *testing.T) {
	run(t, server.Config{}, func(r *rig) {
		stream := grpcreflect.NewClient(r.rpc()).NewStream(r.Context())
		defer func() { _ = stream.Close() }()
		if services := must(stream.ListServices()); !slices.Contains(services, weirv1.QueueName) || len(must(stream.FileContainingSymbol(weirv1.LinkName))) == 0 {
			r.Errorf("got the services %v", services)
		}
	})
}

func TestTokenNeverShowsItsSecret(t *testing.T) {
	cfg := server.Config{Tokens: []server.Token{{Name: "shop", Secret: secret}}}
	var out bytes.Buffer
	fmt.Fprintf(&out, "%v %+v %#v %v", cfg, cfg, cfg, &cfg.Tokens[0])
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "config", cfg)
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "token", cfg.Tokens[0])
	if text := out.String(); strings.Contains(text, secret) || strings.Count(text, "shop") != 6 {
		t.Errorf("got %s", text)
	}
}

func TestBadConfig(t *testing.T) {
	run(t, server.Config{}, func(r *rig) {
		for _, cfg := range []server.Config{
			{Tokens: []server.Token{{Name: "a"}}},
			{Hosts: []string{""}},
			{Hosts: []string{"http://queue.internal"}},
			{Limits: server.Limits{Connections: -1}},
			{Limits: server.Limits{Streams: -1}},
			{Limits: server.Limits{MemoryBytes: 128}},
			{Limits: server.Limits{RequestBytes: 1 << 40}},
		} {
			if _, err := server.New(r.mq, cfg); !errors.Is(err, weir.ErrInvalid) {
				r.Errorf("%+v: got %v, want ErrInvalid", cfg, err)
			}
		}
		r.wantErr(errOf(server.New(nil, server.Config{})), weir.ErrInvalid)
	})
}

func TestEmptyNameIsRefusedAndNotRedirected(t *testing.T) {
	run(t, server.Config{}, func(r *rig) {
		r.wantAnswer(r.post("", 1), "400", "the topic name is empty")
	})
}

func TestASingleServerSaysThatItIsInNoCluster(t *testing.T) {
	run(t, server.Config{}, func(r *rig) {
		got := r.do(1, "POST", "/weir.v1.Cluster/ClusterStatus", strings.NewReader("{}"), "Content-Type", "application/json")
		r.wantAnswer(got, "400", "not part of a cluster")
	})
}

package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/grpcreflect/v2"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/guard"
	"github.com/weirmq/weir/internal/httpapi"
	"github.com/weirmq/weir/internal/unary"
	"github.com/weirmq/weir/internal/wire"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// routes is the whole API, as far as grants allow. Nil allows all of it.
func (s *Server) routes(grants *access.Grants) http.Handler {
	calls, sessions, cluster := s.calls, s.sessions, clusterOf(s.broker)
	if grants != nil {
		calls, sessions, cluster = access.Restrict(calls, grants), access.Restrict(sessions, grants), access.RestrictCluster(cluster, grants)
	}
	queue := unary.New(s.budget, always(calls))
	rpc := connect.NewServer(intercept)
	weirv1.RegisterAdminHandler(rpc, calls.Admin())
	weirv1.RegisterQueueHandler(rpc, queue)
	weirv1.RegisterLinkHandler(rpc, s.hub.Handler(always(sessions)))
	weirv1.RegisterClusterHandler(rpc, cluster)
	grpcreflect.Register(rpc)

	mux := http.NewServeMux()
	connecthttp.Mount(mux, rpc,
		connecthttp.WithCodecs(guard.Codecs()...),
		connecthttp.WithCompressors(),   // None: it is slow, and hides a request's size.
		connecthttp.WithReadMaxBytes(0), // The bounds refuse sooner, and say more.
	)
	all := httpapi.Mount(mux, queue, always(calls))

	bounded := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := s.bounds.Serve(w, r, all); err != nil {
			httpapi.Refuse(w, r, err)
		}
	})
	// The watch is outside the bounds, so that a wait for memory is not taken for the client's silence.
	watched := s.hub.Watch(bounded)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == weirv1.LinkSessionProcedure {
			watched.ServeHTTP(w, r)
		} else {
			bounded(w, r)
		}
	})
}

func always(b api.Broker) func(context.Context) api.Broker {
	return func(context.Context) api.Broker { return b }
}

// intercept gives every failure its weirv1.Error, and lets streams be idle.
func intercept(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		stream = patientStream{stream, ctx, spec.StreamType == connect.StreamTypeBidi}
		return wire.ToRPC(undecodable(next(ctx, spec, stream)))
	}
}

// undecodable turns Connect's complaint about a request into ours, and leaves other errors alone.
func undecodable(err error) error {
	own, ok := errors.AsType[*connect.Error](err)
	switch {
	case !ok || own.Code() != connect.CodeInvalidArgument || len(own.Details()) > 0:
		return err
	case errors.Is(err, guard.ErrIntricate):
		return guard.ErrIntricate
	}
	return fmt.Errorf("%w: %s", api.ErrInvalid, own.Message())
}

// A patientStream does its waiting before Connect's Receive, which would hold a
// pooled buffer of up to 8 MiB all the while.
type patientStream struct {
	connect.ServerStream
	ctx      context.Context
	streamed bool
}

func (s patientStream) Receive(msg any) error {
	guard.AwaitMessage(s.ctx, s.streamed)
	return s.ServerStream.Receive(msg)
}

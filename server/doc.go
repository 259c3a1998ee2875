// Package server serves a [weir.Client] over the network: to the Go client in
// package remote, to gRPC, gRPC-Web and Connect clients, and as plain HTTP.
//
// A [Server] is an http.Handler. [Listen] runs it, or any handler that contains
// it, with fitting timeouts and limits:
//
//	srv, err := server.New(mq, server.Config{})
//	l, err := server.Listen("127.0.0.1:7420", nil, srv, server.Config{})
//
// To stop, call [Server.Shutdown], then [Listener.Shutdown], then close mq.
//
// # Who is served
//
// Each request is judged by itself, so the rules hold on a program's own
// listener too. With no [Config.Tokens], only programs on the same machine are
// served, and not the web pages that its browser has open. With tokens, every
// call needs one, and from another machine it needs TLS too. /healthz and
// /readyz are open to all.
//
// # Mounting
//
// The routes are /v1/, /openapi.yaml, /healthz, /readyz, and the services
// weir.v1.Admin, weir.v1.Queue, weir.v1.Link, weir.v1.Cluster and gRPC
// reflection. Mount the Server at "/".
//
// gRPC needs HTTP/2, and package remote either that or a
// connection that can be hijacked. Their streams last, so an http.Server of your
// own must have no ReadTimeout or WriteTimeout.
package server

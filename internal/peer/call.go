package peer

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"
)

// maxCallBytes bounds a request, and an answer.
const maxCallBytes = 64 << 20

// Call gives request to the Receiver at address, and returns its answer. Only ctx ends the wait for a node that is frozen.
func (n *Network) Call(ctx context.Context, address string, request []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, (&url.URL{Scheme: "http", Host: address}).String(), bytes.NewReader(request))
	if err != nil {
		return nil, err
	}
	res, err := n.caller.RoundTrip(req)
	if err != nil {
		n.caller.CloseIdleConnections() // They may have gone silent too.
		return nil, err
	}
	defer func() { _ = res.Body.Close() }()
	if res.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the node at %s answered %s", address, res.Status)
	}
	return readBody(res.Body, res.ContentLength)
}

func readBody(body io.Reader, size int64) ([]byte, error) {
	if size < 0 || size > maxCallBytes {
		return nil, fmt.Errorf("a call between nodes has %d bytes; the limit is %d", size, maxCallBytes)
	}
	b := make([]byte, size)
	_, err := io.ReadFull(body, b)
	return b, err
}

// serveCalls returns once the Network is closed, and r has given its last answer.
func (n *Network) serveCalls(r Receiver) {
	var answering sync.WaitGroup
	defer answering.Wait()
	s := &http.Server{
		IdleTimeout: 2 * idleConnLife, // The caller closes first, so that no call meets a closing connection.
		ErrorLog:    slog.NewLogLogger(n.cfg.Logger.Handler(), slog.LevelError),
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				answering.Add(1)
			case http.StateClosed:
				answering.Done()
			}
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			request, err := readBody(req.Body, req.ContentLength)
			if err != nil {
				w.WriteHeader(http.StatusBadRequest)
				return
			}
			answer := r.Answer(req.Context(), request)
			w.Header().Set("Content-Length", strconv.Itoa(len(answer)))
			_, _ = w.Write(answer) // The caller sees a failure for itself.
		}),
	}
	_ = s.Serve(n.lanes[calls]) // It fails only by Close.
}

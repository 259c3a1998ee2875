package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/httpapi"
	"github.com/weirmq/weir/internal/roster/rostertest"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// A madeUpNode has a view for each answer, and keeps the last. It serves nothing but those.
type madeUpNode struct {
	self string

	mu    sync.Mutex
	views []string
}

func (n *madeUpNode) next() *weirv1.ClusterView {
	n.mu.Lock()
	defer n.mu.Unlock()
	view := rostertest.View(n.self, n.views[0])
	n.views = n.views[min(1, len(n.views)-1):]
	return view
}

func (n *madeUpNode) ClusterStatus(context.Context, *weirv1.ClusterStatusRequest) (*weirv1.ClusterStatusResponse, error) {
	return &weirv1.ClusterStatusResponse{Cluster: n.next()}, nil
}

func (n *madeUpNode) ChangeCluster(_ context.Context, req *weirv1.ChangeClusterRequest) (*weirv1.ChangeClusterResponse, error) {
	if req.GetChange() == nil {
		return nil, errors.New("no change")
	}
	return &weirv1.ChangeClusterResponse{Cluster: n.next()}, nil
}

// nodesCommand is "nodes VIEWS...", which sets $WEIR_SERVER to a made-up node for each
// argument. That is views in the letters of rostertest, with commas between them.
func nodesCommand(ts *testscript.TestScript, _ bool, args []string) {
	var urls []string
	for i, views := range args {
		rpc, mux := connect.NewServer(), http.NewServeMux()
		weirv1.RegisterClusterHandler(rpc, &madeUpNode{self: fmt.Sprintf("%c:1", 'a'+i), views: strings.Split(views, ",")})
		connecthttp.Mount(mux, rpc)
		mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { httpapi.WriteError(w, api.ErrUnavailable) })
		web := httptest.NewServer(mux)
		ts.Defer(web.Close)
		urls = append(urls, web.URL)
	}
	ts.Setenv("WEIR_SERVER", strings.Join(urls, ","))
}

package server

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"github.com/weirmq/weir/internal/access"
	"github.com/weirmq/weir/internal/api"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

var errNoCluster = fmt.Errorf("%w: this server is not part of a cluster; weir serve --cluster starts one that is", api.ErrInvalid)

// clusterOf returns the Cluster service, which only the broker of a cluster's node has.
func clusterOf(b api.Broker) weirv1.ClusterHandler {
	if c, ok := b.(weirv1.ClusterHandler); ok {
		return c
	}
	return noCluster{}
}

type noCluster struct{}

func (noCluster) ClusterStatus(context.Context, *weirv1.ClusterStatusRequest) (*weirv1.ClusterStatusResponse, error) {
	return nil, errNoCluster
}

func (noCluster) ChangeCluster(context.Context, *weirv1.ChangeClusterRequest) (*weirv1.ChangeClusterResponse, error) {
	return nil, errNoCluster
}

// maxVouchers is far more than the tokens of any cluster.
const maxVouchers = 1024

// vouchedAPIs has the API as the clients of other nodes see it.
type vouchedAPIs struct {
	mu   sync.Mutex
	apis map[access.Voucher]http.Handler
}

func (s *Server) vouchedAPI(v access.Voucher) (http.Handler, error) {
	s.vouched.mu.Lock()
	defer s.vouched.mu.Unlock()
	if h := s.vouched.apis[v]; h != nil {
		return h, nil
	}
	grants, err := v.Grants()
	if err != nil {
		return nil, err
	}
	if s.vouched.apis == nil || len(s.vouched.apis) == maxVouchers {
		s.vouched.apis = map[access.Voucher]http.Handler{}
	}
	h := s.routes(grants)
	s.vouched.apis[v] = h
	return h, nil
}

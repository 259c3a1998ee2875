package access

import (
	"context"

	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// RestrictCluster shows the cluster to a token that may describe the broker, and lets only an admin of everything change it.
func RestrictCluster(next weirv1.ClusterHandler, g *Grants) weirv1.ClusterHandler {
	return cluster{next, g}
}

type cluster struct {
	next weirv1.ClusterHandler
	*Grants
}

func (c cluster) ClusterStatus(ctx context.Context, req *weirv1.ClusterStatusRequest) (*weirv1.ClusterStatusResponse, error) {
	return unless(ctx, c.needAny(), c.next.ClusterStatus, req)
}

func (c cluster) ChangeCluster(ctx context.Context, req *weirv1.ChangeClusterRequest) (*weirv1.ChangeClusterResponse, error) {
	return unless(ctx, c.needAll(), c.next.ChangeCluster, req)
}

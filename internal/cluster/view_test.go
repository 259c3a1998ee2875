package cluster_test

import (
	"testing"
	"time"

	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

func TestAViewHasRecentLeaderChangesAndDiskSizes(t *testing.T) {
	inCluster(t, func(r *rig) {
		for range 2 {
			r.must(r.change(r.leader(), &weirv1.ChangeClusterRequest{Change: &weirv1.ChangeClusterRequest_HandOver{}}))
			time.Sleep(time.Second)
		}
		for _, address := range r.addresses {
			v := r.view(address)
			if v.GetLeaderChanges() != 2 {
				r.Errorf("%s counts %d", address, v.GetLeaderChanges())
			}
			for _, n := range v.GetNodes() {
				if n.GetDiskTotalBytes() <= n.GetDiskFreeBytes() {
					r.Errorf("%s sees %v", address, n)
				}
			}
		}
		r.stop(b, c)
		time.Sleep(10 * time.Minute)
		if n := r.view(a).GetLeaderChanges(); n != 0 {
			r.Errorf("it still counts %d", n)
		}
	})
}

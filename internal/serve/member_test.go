package serve

import (
	"bytes"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/config"
	"github.com/weirmq/weir/internal/secret"
	"github.com/weirmq/weir/remote"
)

func TestOneTokenAndCertificateReachEveryNodeOfACluster(t *testing.T) {
	t.Parallel()
	const clusterSecret = "the secret of the test"
	sockets, addresses := []net.Listener{loopback(), loopback(), loopback()}, []string{}
	for _, socket := range sockets {
		addresses = append(addresses, socket.Addr().String())
	}
	var nodes []running
	for _, socket := range sockets {
		cfg := config.Config{Data: filepath.Join(t.TempDir(), "data"), Cluster: addresses, ClusterSecret: clusterSecret}
		nodes = append(nodes, start(t, cfg, exposedSocket{socket}))
	}
	accesses := []Access{<-nodes[0].ready, <-nodes[1].ready, <-nodes[2].ready}
	token, trust := must(secret.ReadFile(accesses[0].TokenFile)), trusting(accesses[0].CAFile, "")
	for _, a := range accesses {
		if err := publish(t, a.URL, remote.Token(token), trust); err != nil {
			t.Error(err)
		}
		if !bytes.Equal(must(os.ReadFile(a.CAFile)), must(os.ReadFile(accesses[0].CAFile))) {
			t.Errorf("%s differs", a.CAFile)
		}
	}
	for _, n := range nodes {
		if log := n.stop(); strings.Contains(log, token) || strings.Contains(log, clusterSecret) || strings.Contains(log, "level=ERROR") {
			t.Errorf("the log is:\n%s", log)
		}
	}
}

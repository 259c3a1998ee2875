package peer

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

var weirCluster = &Program{tool: "weirserver", cluster: true, commands: func(s *Server) (cmds []*exec.Cmd, _ error) {
	for node := range Nodes {
		cmd := s.weirServe(filepath.Base(s.NodeDir(node)), s.NodeDir(node), "--listen", s.NodeAddr(node), "--cluster", s.Addr())
		cmd.Env = append(cmd.Env, "WEIR_CLUSTER_SECRET=the secret of a benchmark's cluster")
		cmds = append(cmds, cmd)
	}
	return cmds, nil
}}

// WeirNode is a client of the Cluster service of the node at addr.
func WeirNode(addr string) weirv1.ClusterClient {
	return weirv1.NewClusterClient(connect.NewClient(connecthttp.NewTransport(http.DefaultClient, "http://"+addr)))
}

// Votes says whether a node counts towards a majority.
func Votes(n *weirv1.Node) bool {
	return n.GetRole() == weirv1.Node_ROLE_LEADER || n.GetRole() == weirv1.Node_ROLE_FOLLOWER
}

// dialWeirCluster fails until every node votes, though two would serve.
func dialWeirCluster(addrs string) (Queue, error) {
	first, _, _ := strings.Cut(addrs, ",")
	res, err := WeirNode(first).ClusterStatus(context.Background(), &weirv1.ClusterStatusRequest{})
	if err != nil {
		return nil, err
	}
	if nodes := res.GetCluster().GetNodes(); len(nodes) < Nodes || slices.ContainsFunc(nodes, func(n *weirv1.Node) bool { return !Votes(n) }) {
		return nil, fmt.Errorf("the cluster is not whole: %v", res)
	}
	return dialWeir(addrs)
}

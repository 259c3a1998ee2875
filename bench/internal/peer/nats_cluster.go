package peer

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Each server's name is its address, with a sign for the dots that a name may not have.
var natsCluster = &Program{path: "bin/nats-server", onPath: true, cluster: true, commands: func(s *Server) (cmds []*exec.Cmd, err error) {
	var routes []string
	for node := range Nodes {
		routes = append(routes, fmt.Sprintf("%q", "nats://"+s.NodeAddr(Nodes+node)))
	}
	for node := range Nodes {
		file := fmt.Sprintf("nats%d.conf", node)
		err = errors.Join(err, s.writeFile(file, fmt.Sprintf(
			"server_name: %q\nlisten: %s\njetstream { store_dir: %q, sync_interval: always }\ncluster { name: bench, listen: %s, routes: [%s] }\n",
			strings.ReplaceAll(s.NodeAddr(node), ".", "_"), s.NodeAddr(node), s.NodeDir(node), s.NodeAddr(Nodes+node), strings.Join(routes, ", "))))
		cmds = append(cmds, exec.Command(s.bin, "-c", file))
	}
	return cmds, err
}}

// dialNATSCluster has one server lead both the stream and the consumer, and connects to that one, so that nothing takes a detour.
func dialNATSCluster(addrs string) (Queue, error) {
	if err := askNATSAccount(addrs); err != nil {
		return nil, err
	}
	q := &natsQueue{batching: natsAtomic, replicas: Nodes} // With replicas too, no other way is as fast.
	leader, err := "", q.open(addrs, []nats.Option{nats.NoReconnect()})
	if err == nil {
		leader, err = q.soleLeader()
	}
	if err = errors.Join(err, q.Close()); err != nil {
		return nil, err
	}
	return q, q.open(strings.ReplaceAll(leader, "_", "."), []nats.Option{nats.NoReconnect()})
}

// askNATSAccount fails quickly while the servers have no leader, when any other request would wait for its timeout.
func askNATSAccount(addrs string) error {
	conn, err := nats.Connect(addrs)
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(200*time.Millisecond))
	if err == nil {
		_, err = js.AccountInfo(context.Background())
	}
	return err
}

// soleLeader fails, and asks the consumer to move, unless the stream's leader leads that too.
func (q *natsQueue) soleLeader() (string, error) {
	stream, err := q.sub.Stream(context.Background(), Topic)
	if err != nil {
		return "", err
	}
	consumer, err := q.consumer.Info(context.Background())
	if err != nil {
		return "", err
	}
	group := stream.CachedInfo().Cluster
	if len(group.Replicas) != Nodes-1 {
		return "", fmt.Errorf("the stream has %d followers", len(group.Replicas))
	}
	if consumer.Cluster.Leader == group.Leader {
		return group.Leader, nil
	}
	_, err = q.sub.Conn().Request("$JS.API.CONSUMER.LEADER.STEPDOWN."+Topic+"."+Subscription, fmt.Appendf(nil, `{"placement":{"preferred":%q}}`, group.Leader), time.Second)
	time.Sleep(500 * time.Millisecond)
	return "", errors.Join(errors.New("the stream and the consumer have different leaders"), err)
}

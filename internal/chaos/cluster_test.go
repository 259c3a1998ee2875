//go:build storm && linux

package chaos

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"golang.org/x/sys/unix"

	"github.com/weirmq/weir"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
	"github.com/weirmq/weir/remote"
)

// patience is how long the test waits for what should take a few seconds, before it calls it a hang.
const patience = time.Minute

// A cluster is three processes, and the network between them.
type cluster struct {
	*testing.T
	network
	began  time.Time
	binary string
	log    *os.File // Of the nodes, the clients and the faults together.
	nodes  []*node
}

type node struct {
	party
	address, listen string // As the others reach it, and behind that.
	dir             string
	pid             atomic.Int64 // Zero while it is down.
	process         *exec.Cmd
}

func startCluster(t *testing.T) *cluster {
	dir := t.TempDir()
	c := &cluster{T: t, began: time.Now(), binary: filepath.Join(dir, "weir")}
	if out, err := exec.Command("go", "build", "-o", c.binary, "../../cmd/weir").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	var err error
	c.log, err = os.OpenFile(filepath.Join(t.ArtifactDir(), "cluster.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	c.must(err)
	t.Cleanup(c.reviewLog)

	var fronts []net.Listener
	for p := range party(nodes) {
		front, back := listen(t, p), listen(t, p)
		c.must(back.Close()) // It only chose the port.
		fronts = append(fronts, front)
		c.nodes = append(c.nodes, &node{party: p, address: front.Addr().String(), listen: back.Addr().String(), dir: filepath.Join(dir, fmt.Sprint(p))})
	}
	for i, n := range c.nodes {
		c.front(t, fronts[i], n, c.nodes)
		t.Cleanup(func() { c.kill(n) })
	}
	c.mend()
	c.awaitWhole()
	return c
}

func (c *cluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *cluster) now() time.Duration { return time.Since(c.began) }

func (c *cluster) note(format string, args ...any) {
	slog.New(slog.NewTextHandler(c.log, nil)).Info("TEST: "+fmt.Sprintf(format, args...), "at", c.now().Seconds())
}

// reviewLog fails the test for an error that a node has logged, since no fault here damages a disk.
func (c *cluster) reviewLog() {
	c.must(c.log.Close())
	text, err := os.ReadFile(c.log.Name())
	c.must(err)
	for line := range strings.Lines(string(text)) {
		if strings.Contains(line, "level=ERROR") || strings.HasPrefix(line, "panic:") {
			c.Errorf("the log has: %s", line)
		}
	}
	if c.Failed() {
		c.Logf("the log ends:\n%s", text[max(0, len(text)-4096):])
	}
}

func list(prefix string, nodes []*node) string {
	var addresses []string
	for _, n := range nodes {
		addresses = append(addresses, prefix+n.address)
	}
	return strings.Join(addresses, ",")
}

func (c *cluster) start(n *node) {
	n.process = exec.Command(c.binary, "serve", "--data", n.dir, "--listen", n.listen, "--cluster", list("", c.nodes))
	n.process.Env = append(os.Environ(), "WEIR_CLUSTER_SECRET=the secret of a cluster under test")
	n.process.Stderr, n.process.SysProcAttr = c.log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	c.must(n.process.Start())
	n.pid.Store(int64(n.process.Process.Pid))
}

// end signals the nodes together, and waits until they are gone.
func (c *cluster) end(signal syscall.Signal, want string, nodes ...*node) {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return n.process == nil })
	for _, n := range nodes {
		c.must(n.process.Process.Signal(signal))
	}
	for _, n := range nodes {
		_ = n.process.Wait() // The state says it all.
		if got := n.process.ProcessState.String(); got != want {
			c.Errorf("%s ended with %s, not %s", n.address, got, want)
		}
		n.process = nil
		n.pid.Store(0)
	}
}

func (c *cluster) kill(nodes ...*node) { c.end(syscall.SIGKILL, "signal: killed", nodes...) }
func (c *cluster) stop(n *node)        { c.end(syscall.SIGTERM, "exit status 0", n) }

func (c *cluster) wipe(n *node) {
	c.kill(n)
	c.must(os.RemoveAll(n.dir))
}

// freeze returns once the node has stopped running.
func (c *cluster) freeze(n *node) {
	c.must(n.process.Process.Signal(syscall.SIGSTOP))
	c.must(unix.Waitid(unix.P_PID, n.process.Process.Pid, new(unix.Siginfo), unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil))
}

// mend undoes every fault.
func (c *cluster) mend() {
	c.heal()
	for _, n := range c.nodes {
		if n.process == nil {
			c.start(n)
		} else {
			c.must(n.process.Process.Signal(syscall.SIGCONT))
		}
	}
}

func (c *cluster) others(n *node) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(other *node) bool { return other == n })
}

func (c *cluster) await(what string, why func() error) {
	c.Helper()
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		if err := why(); err == nil {
			return
		} else if time.Since(began) > patience {
			c.Fatalf("waiting for %s: %v", what, err)
		}
	}
}

// awaitWhole returns the leader, once every node knows it, votes, and has nearly caught up.
func (c *cluster) awaitWhole() (leader *node) {
	c.Helper()
	c.await("a whole cluster", func() error {
		leader = nil
		for _, n := range c.nodes {
			v, err := c.view(n)
			if err != nil {
				return err
			}
			i := slices.IndexFunc(c.nodes, func(n *node) bool { return n.address == v.GetLeader() })
			if v.GetProblem() != "" || i < 0 || leader != nil && leader != c.nodes[i] || slices.ContainsFunc(v.GetNodes(), isBehind) {
				return fmt.Errorf("%s sees %v", n.address, v)
			}
			leader = c.nodes[i]
		}
		return nil
	})
	return leader
}

func isBehind(n *weirv1.Node) bool {
	votes := n.GetRole() == weirv1.Node_ROLE_LEADER || n.GetRole() == weirv1.Node_ROLE_FOLLOWER
	return !votes || !n.GetReachable() || n.GetLag().AsDuration() > time.Second
}

func (c *cluster) view(n *node) (*weirv1.ClusterView, error) {
	ctx, cancel := context.WithTimeout(c.Context(), patience)
	defer cancel()
	res, err := weirv1.NewClusterClient(connect.NewClient(connecthttp.NewTransport(http.DefaultClient, "http://"+n.listen))).ClusterStatus(ctx, &weirv1.ClusterStatusRequest{})
	return res.GetCluster(), err
}

// dial returns a client that knows only these nodes.
func (c *cluster) dial(nodes ...*node) *weir.Client {
	log := slog.New(slog.NewTextHandler(c.log, nil)).With("client_of", list("", nodes))
	mq, err := remote.Dial(c.Context(), list("http://", nodes), weir.Logger(log))
	c.must(err)
	c.Cleanup(func() { _ = mq.Close() })
	return mq
}

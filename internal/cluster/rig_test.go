package cluster_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/cluster"
	"github.com/weirmq/weir/internal/cluster/clustertest"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/logtest"
	"github.com/weirmq/weir/internal/salvage"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

const (
	dir           = "data"
	a, b, c, d, e = "a:1", "b:1", "c:1", "d:1", "e:1"
)

type rig struct {
	*testing.T
	net       clustertest.Network
	addresses []string
	machines  map[string]*machine
	published []string
	wrap      func(cluster.Network) cluster.Network
}

type machine struct {
	fs   *disk.Mem
	node *cluster.Node
	log  logtest.Buffer
}

func inRig(t *testing.T, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, addresses: []string{a, b, c}, machines: map[string]*machine{}}
		defer func() {
			for address, m := range r.machines {
				if m.node != nil {
					_ = m.node.Close() // A test may have meant it to fail.
				}
				if t.Failed() {
					t.Logf("%s:\n%s", address, m.log.String())
				}
			}
		}()
		test(r)
	})
}

func inCluster(t *testing.T, test func(r *rig)) {
	inRig(t, func(r *rig) {
		r.start(a, b, c)
		r.awaitVoters(3)
		test(r)
	})
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) machine(address string) *machine {
	if r.machines[address] == nil {
		r.machines[address] = &machine{fs: disk.NewMem(1 << 30)}
	}
	return r.machines[address]
}

func (m *machine) options() broker.Options {
	return broker.Options{FS: m.fs, Dir: dir, SegmentBytes: 64 << 10, RetainBytes: -1, Logger: slog.New(slog.NewTextHandler(&m.log, nil))}
}

func (r *rig) start(addresses ...string) {
	r.Helper()
	for _, address := range addresses {
		m := r.machine(address)
		network := r.net.From(address)
		if r.wrap != nil {
			network = r.wrap(network)
		}
		node, err := cluster.Open(cluster.Options{Options: m.options(), Addresses: r.addresses, Network: network})
		r.must(err)
		m.node = node
		r.net.Attach(address, node)
	}
}

func (r *rig) stop(addresses ...string) {
	r.Helper()
	for _, address := range addresses {
		r.net.Attach(address, nil)
		r.must(r.machines[address].node.Close())
		r.machines[address].node = nil
	}
}

// cutPower is for when nothing is under way.
func (r *rig) cutPower(addresses ...string) {
	synctest.Wait()
	images := map[string]*disk.Mem{}
	for _, address := range addresses {
		images[address] = r.machines[address].fs.PowerCut(0)
	}
	r.stop(addresses...)
	for address, image := range images {
		r.machines[address].fs = image
	}
}

// isolate cuts some nodes off from all others. With none, it mends the network.
func (r *rig) isolate(addresses ...string) {
	r.net.SetFate(func(from, to string) []time.Duration {
		if slices.Contains(addresses, from) != slices.Contains(addresses, to) {
			return nil
		}
		return []time.Duration{0}
	})
}

func (r *rig) await(what string, done func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("waited in vain for %s", what)
		}
	}
}

// leader waits for a node other than those given to serve.
func (r *rig) leader(not ...string) (leader string) {
	r.Helper()
	r.await("a leader", func() bool {
		for address, m := range r.machines {
			if m.node != nil && m.node.Role().Broker != nil && !slices.Contains(not, address) {
				leader = address
			}
		}
		return leader != ""
	})
	return leader
}

func (r *rig) followers() []string {
	leader := r.leader()
	return slices.DeleteFunc(slices.Clone(r.addresses), func(address string) bool { return address == leader })
}

func (r *rig) view(address string) *weirv1.ClusterView { return r.machines[address].node.View() }

func (r *rig) nodeAt(address string) *weirv1.Node {
	for _, n := range r.view(r.leader()).GetNodes() {
		if n.GetAddress() == address {
			return n
		}
	}
	return nil
}

// awaitVoters also waits for them to have applied all that is committed.
func (r *rig) awaitVoters(count int) {
	r.Helper()
	r.await(fmt.Sprint(count, " voters"), func() bool {
		v, ready := r.view(r.leader()), 0
		for _, n := range v.GetNodes() {
			m := r.machines[n.GetAddress()]
			if n.GetRole() <= weirv1.Node_ROLE_FOLLOWER && n.GetAppliedIndex() == v.GetCommitIndex() && m.node != nil && m.node.View().GetProblem() == "" {
				ready++
			}
		}
		return ready == count
	})
}

func (r *rig) awaitProblem(address, text string) {
	r.Helper()
	r.await(address+" to say "+text, func() bool { return strings.Contains(r.view(address).GetProblem(), text) })
}

func (r *rig) logged(address, text string) int {
	return strings.Count(r.machines[address].log.String(), text)
}

// with runs fn on a client of the term that a node is serving.
func (r *rig) with(address string, fn func(*weir.Client)) {
	mq := bridge.NewClient(r.machines[address].node.Role().Broker)
	defer func() { _ = mq.Close() }() // Its term may be over.
	fn(mq)
}

func (r *rig) publishTo(mq *weir.Client, count int) {
	r.Helper()
	for range count {
		name := fmt.Sprint("message ", len(r.published), ".")
		_, err := mq.Publish(r.Context(), "t", weir.Message{Body: []byte(name + strings.Repeat(" ", 4<<10))})
		r.must(err)
		r.published = append(r.published, name)
	}
}

func (r *rig) publish(count int, not ...string) {
	r.Helper()
	r.with(r.leader(not...), func(mq *weir.Client) { r.publishTo(mq, count) })
}

// takeFrom wants the next messages to be all that were published, and acks them.
func (r *rig) takeFrom(mq *weir.Client) {
	r.Helper()
	var got []string
	for {
		ctx, cancel := context.WithTimeout(r.Context(), 100*time.Millisecond)
		ds, err := mq.Receive(ctx, "t", "s", 100)
		if cancel(); ctx.Err() == context.DeadlineExceeded { //nolint:errorlint // It is the context's own.
			break
		}
		r.must(err)
		for _, d := range ds {
			got = append(got, strings.TrimSpace(string(d.Body)))
		}
		r.must(mq.Ack(r.Context(), ds...))
	}
	if !slices.Equal(got, r.published) {
		r.Fatalf("got %d messages, want %d: %q", len(got), len(r.published), got)
	}
	r.published = nil
}

// takeAt makes a node the leader, so that what is taken is from its own disk.
func (r *rig) takeAt(address string) {
	r.Helper()
	r.must(r.change(address, &weirv1.ChangeClusterRequest{Change: &weirv1.ChangeClusterRequest_HandOver{HandOver: address}}))
	r.await(address+" to lead", func() bool { return r.leader() == address })
	r.with(address, r.takeFrom)
}

func (r *rig) change(via string, req *weirv1.ChangeClusterRequest) error {
	_, err := r.machines[via].node.ChangeCluster(r.Context(), req)
	return err
}

func (r *rig) add(via, address string) error {
	return r.change(via, &weirv1.ChangeClusterRequest{Change: &weirv1.ChangeClusterRequest_Add{Add: address}})
}

func (r *rig) remove(via, address string) error {
	return r.change(via, &weirv1.ChangeClusterRequest{Change: &weirv1.ChangeClusterRequest_Remove{Remove: address}})
}

// alone opens a stopped machine's directory as a single node.
func (r *rig) alone(address string, fn func(*weir.Client)) {
	r.Helper()
	b, err := broker.Open(r.machine(address).options())
	r.must(err)
	mq := bridge.NewClient(b)
	defer func() { r.must(mq.Close()) }()
	fn(mq)
}

func (r *rig) checkSound(address string) {
	r.Helper()
	report, err := salvage.Check(r.Context(), salvage.Options{FS: r.machines[address].fs, Dir: dir}, disk.NewMem(1<<30), "scratch")
	if r.must(err); !report.Sound() {
		r.Fatalf("%s has faults: %+v", address, report.Faults)
	}
}

// Package cluster makes a broker one node of several that share a log through
// etcd's Raft. It holds no queue rule: every node applies the same entries with
// the same code, and the leader's broker serves as a single node's does.
//
// A Node lasts as long as the process. It finds or founds its cluster (enlist.go),
// opens the broker (life.go), and replaces its data with a copy of another node's
// when it must (copy.go). Each time the broker opens its files it gets a replica,
// which runs Raft on the commit log itself.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/backup"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/commitlog"
)

const (
	// MaxPacketBytes is the most that a Network must carry in one packet.
	MaxPacketBytes = commitlog.MaxPayloadBytes + 1<<20
	// maxMembers is far more than is of use: each one more costs every write.
	maxMembers  = 15
	defaultTick = 50 * time.Millisecond
)

// Periods and timeouts, in ticks.
const (
	heartbeatTicks = 2
	standingTicks  = 4
	// An election begins after one to two times this.
	electionTicks = 20
	// lapseTicks without a majority end a term. A consumer's keyed handlers stop
	// api.KeyedSilence later, which is before the next leader's api.KeyedWait is over.
	lapseTicks = 30
	// A node that has been silent for this long is unreachable.
	silenceTicks = 40
	// callTicks is how long a call to another node may take.
	callTicks = 200
)

// Network carries bytes between nodes, and authenticates them.
type Network interface {
	// Send never blocks. The packet is the Network's, and may be lost, late or repeated.
	Send(address string, packet []byte)
	// Signal is Send for a small packet that must not wait behind large ones.
	Signal(address string, packet []byte)
	// Call gives request to that node's Answer, and returns what that returned.
	Call(ctx context.Context, address string, request []byte) ([]byte, error)
}

// Options configure a Node.
type Options struct {
	broker.Options
	// Addresses are those of the nodes, this one too, as they reach each other.
	Addresses []string
	Network   Network
	// Tick is the unit of every period and timeout. Zero means 50 ms.
	Tick time.Duration
}

// Node is one member of a cluster.
type Node struct {
	opts     Options
	log      *slog.Logger
	process  uint64
	hadData  bool // From before any cluster.
	identity *identity
	incoming backup.Incoming
	roster   *roster
	lending  lending

	broker     atomic.Pointer[broker.Broker] // Of every term. Nil while the node has no log.
	replica    atomic.Pointer[replica]       // The broker's latest.
	resigned   atomic.Bool
	free, size atomic.Int64  // Bytes of disk, as last measured.
	challenge  atomic.Uint64 // Of its latest doubt.
	// nextWarning is when a stranger may next be logged, in Unix nanoseconds.
	nextWarning atomic.Int64

	endings chan error    // Why the broker must be closed.
	behind  chan struct{} // The leader's log begins after the end of this node's.

	closing context.Context
	close   context.CancelFunc
	done    chan struct{}
	err     error // Set before done is closed.
}

// CheckAddress refuses what is not a host and a port.
func CheckAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	number, _ := strconv.ParseUint(port, 10, 16)
	odd := func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`/\,@?#"`, r) }
	if err != nil || host == "" || number == 0 || port != strconv.FormatUint(number, 10) || len(address) > 260 || strings.ContainsFunc(address, odd) {
		return fmt.Errorf("%w: %q is not the address of a node, which is like 10.0.0.1:7420", api.ErrInvalid, address)
	}
	if net.ParseIP(host).IsUnspecified() {
		return fmt.Errorf("%w: other nodes cannot reach %s; give the machine's own name or address", api.ErrInvalid, address)
	}
	return nil
}

func checkAddresses(sorted []string) error {
	if len(sorted) == 0 || len(sorted) > maxMembers {
		return fmt.Errorf("%w: a cluster has from 1 to %d nodes, and %d are listed", api.ErrInvalid, maxMembers, len(sorted))
	}
	for i, address := range sorted {
		if err := CheckAddress(address); err != nil {
			return err
		}
		if i > 0 && address == sorted[i-1] {
			return fmt.Errorf("%w: the node %s is listed twice", api.ErrInvalid, address)
		}
	}
	return nil
}

// Open locks the directory and returns. All else goes on in the background.
func Open(opts Options) (*Node, error) {
	opts.Addresses = slices.Sorted(slices.Values(opts.Addresses))
	if err := checkAddresses(opts.Addresses); err != nil {
		return nil, err
	}
	opts.Tick, opts.Logger = cmp.Or(opts.Tick, defaultTick), cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	lock, err := broker.Lock(&opts.Options)
	if err != nil {
		return nil, err
	}
	n := &Node{
		opts: opts, log: opts.Logger, process: newID(), incoming: backup.Incoming{FS: opts.FS, Dir: opts.Dir}, roster: newRoster(opts.Tick),
		endings: make(chan error, 1), behind: make(chan struct{}, 1), done: make(chan struct{}),
	}
	if err := n.load(); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	n.closing, n.close = context.WithCancel(context.Background())
	go n.run(lock)
	return n, nil
}

func (n *Node) run(lock io.Closer) {
	var others sync.WaitGroup
	others.Go(func() { n.tellStanding(n.closing) })
	err := n.live(n.closing)
	n.close()
	others.Wait()
	n.err = errors.Join(err, lock.Close())
	n.roster.setProblem(cmp.Or(n.err, api.ErrClosed).Error())
	close(n.done)
}

// Done is closed once the node has stopped for good.
func (n *Node) Done() <-chan struct{} { return n.done }

// Err says why the node has stopped, unless it is running or was closed in good order.
func (n *Node) Err() error {
	select {
	case <-n.done:
		return n.err
	default:
		return nil
	}
}

// Close stops the node. It may be called twice.
func (n *Node) Close() error {
	n.close()
	<-n.done
	return n.err
}

func newID() uint64 { return rand.Uint64() | 1 }

func (n *Node) ticks(count int) time.Duration { return time.Duration(count) * n.opts.Tick }

// sleep reports whether ctx lasted.
func (n *Node) sleep(ctx context.Context, ticks int) bool {
	timer := time.NewTimer(n.ticks(ticks))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// offer does nothing if the channel is full.
func offer[T any](c chan<- T, value T) {
	select {
	case c <- value:
	default:
	}
}

// drain empties a channel of one.
func drain[T any](c <-chan T) {
	select {
	case <-c:
	default:
	}
}

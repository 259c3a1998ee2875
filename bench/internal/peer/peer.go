// Package peer drives weir and the queues that it is compared with, each tuned
// to do its best, through one interface.
package peer

import "strings"

// Queue is one durable queue, or one topic with one subscription. Publish and
// PublishBatch are called from many goroutines at once.
type Queue interface {
	// Publish returns once the peer has confirmed the message.
	Publish(body []byte) error
	// PublishBatch returns once the peer has confirmed every message.
	PublishBatch(bodies [][]byte) error
	// Consume calls handle for each message, possibly concurrently, and then
	// acknowledges it. stop returns once the peer has taken in every ack.
	Consume(handle func(body []byte)) (stop func() error, err error)
	Close() error
}

// What every driver is tuned for.
const (
	BatchSize = 256  // Messages in a PublishBatch.
	Window    = 4096 // The most messages unconfirmed, and the consumers' prefetch.
)

// The names that a Queue has on its peer.
const (
	Topic        = "bench"
	Subscription = "c"
)

// The peers that reports and workloads single out.
const (
	NameWeir        = "weir"
	NameSlowWeir    = "weir+1ms"
	NameRemote      = "weir-remote"
	NameMonitored   = "weir+monitor"
	NameBareRemote  = "weir-remote-bare"
	NameCluster     = "weir-cluster"
	NameNATSCluster = "nats-cluster"
	NameAMQP        = "weir-amqp"
	NameRabbit      = "rabbit-quorum"
	NameValkey      = "valkey"
	NameRaw         = "raw"
)

// Peer is a queue with its settings.
type Peer struct {
	Name string
	// Default says that it runs without being asked for, if it is installed.
	Default bool
	// Server is nil for a peer that runs in the benchmark's own process.
	Server *Program
	// Open creates or reopens the queue. It is given the server's address, or
	// else a folder. It is nil for the raw limit, which is no queue.
	Open func(at string) (Queue, error)
}

// All lists the peers in the order of a report's columns.
var All = []Peer{
	{Name: NameWeir, Default: true, Open: openWeir},
	{Name: NameSlowWeir, Open: openSlowWeir},
	{Name: NameRemote, Default: true, Server: weirServer(), Open: dialWeir},
	{Name: NameBareRemote, Server: weirServer("--no-monitor"), Open: dialWeir},
	{Name: NameAMQP, Default: true, Server: weirAMQPServer, Open: dialAMQP("quorum")},
	{Name: NameCluster, Server: weirCluster, Open: dialWeirCluster},
	{Name: NameValkey, Default: true, Server: valkeyServer, Open: openValkey},
	{Name: "nats-tcp-always", Default: true, Server: natsServer("always"), Open: dialNATS(natsAtomic)},
	{Name: "nats-tcp", Server: natsServer("2m"), Open: dialNATS(natsFast)}, // The server's default.
	{Name: NameNATSCluster, Server: natsCluster, Open: dialNATSCluster},
	{Name: NameRabbit, Default: true, Server: rabbitServer, Open: dialAMQP("quorum")},
	{Name: "rabbit-classic", Server: rabbitServer, Open: dialAMQP("classic")},
	{Name: NameRaw, Default: true},
	{Name: "null", Open: openNull},
}

// IsWeir says whether the peer's Queue is a [*Weir].
func (p Peer) IsWeir() bool {
	return p.Ours() && p.Name != NameAMQP
}

// IsCluster says whether the peer's server is several nodes.
func (p Peer) IsCluster() bool { return p.Server != nil && p.Server.cluster }

// Ours says whether the peer is weir, through any client.
func (p Peer) Ours() bool { return strings.HasPrefix(p.Name, NameWeir) }

// Installed returns why the peer cannot run here, or nil.
func (p Peer) Installed() error {
	if p.Server == nil {
		return nil
	}
	_, err := p.Server.find()
	return err
}

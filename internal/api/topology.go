package api

import "time"

const (
	// QueueSubscription is the subscription that makes a topic a queue.
	QueueSubscription = "default"
	// MaxArgumentBytes bounds the arguments of a declared queue, and those of a binding with its key.
	MaxArgumentBytes = 8 << 10
	// MaxTopologyBytes bounds all exchanges, declared queues and bindings: some 200,000 small ones.
	MaxTopologyBytes = 64 << 20
	// MaxRouters bounds the fronts that route by the topology.
	MaxRouters = 256
	// TopologyLease is how long a router may route by its copy, from when it began to ask for changes.
	TopologyLease = 3 * time.Second
	// RouterLife is how long a router may go unheard, while another is heard, before it is taken to be gone.
	RouterLife = 30 * time.Second
	// Instant is a TTL or a MaxAge that is time enough only for a consumer that is already waiting.
	Instant = time.Nanosecond
)

package wire

// UpgradeProtocol is what a client asks for in an HTTP/1.1 Upgrade of the route of
// Link.Session. The connection then carries that stream's own bytes, as the
// Connect protocol has them. net/http's HTTP/2 would more than double the time of a round trip.
const UpgradeProtocol = "weir-link/1"

// A node of a cluster puts these in its answers to a session and to ReadyPath. Each is a member's address.
const (
	NodeHeader   = "Weir-Node"   // The node that the client reached.
	LeaderHeader = "Weir-Leader" // Absent while it knows of none.
)

// ReadyPath answers anyone.
const ReadyPath = "/readyz"

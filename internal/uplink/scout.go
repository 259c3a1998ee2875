package uplink

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/wire"
)

// pollPeriod is the longest wait between two questions to a node while a leader is sought.
const pollPeriod = 200 * time.Millisecond

// A standing is a node's place in its cluster. The names are the cluster's own,
// and are only compared: the client goes to no address outside its list.
type standing struct {
	node   string // "" if it is no node of a cluster, or something in front of it does not say.
	leader string // "" if it knows of none.
}

func standingIn(h http.Header) standing {
	return standing{h.Get(wire.NodeHeader), h.Get(wire.LeaderHeader)}
}

func (s standing) leads() bool   { return s.node != "" && s.node == s.leader }
func (s standing) follows() bool { return s.leader != "" && s.node != s.leader }

// A sighting is what came of asking one server who leads.
type sighting struct {
	server *url.URL
	standing
	ready bool  // A leader that has been cut off names itself for a while, but is not.
	err   error // Nothing took the connection.
}

// scout asks every server who leads, over and over, until stop. Each has its own
// goroutine, so one that is frozen holds up no other.
func (b *Broker) scout(ctx context.Context) (_ <-chan sighting, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	sightings := make(chan sighting)
	var scouts sync.WaitGroup
	for _, server := range b.servers {
		scouts.Go(func() {
			c := b.newConn(server, true)
			defer c.breakOff(nil)
			for wait := minBackoff; ; wait = min(2*wait, pollPeriod) {
				s := c.askWhoLeads(ctx)
				if ctx.Err() != nil {
					return
				}
				select {
				case sightings <- s:
				case <-ctx.Done():
				}
				sleep(ctx, jitter(wait))
			}
		})
	}
	return sightings, func() { cancel(); scouts.Wait() }
}

// askWhoLeads sends no token. A server that is there but gives no answer to this
// has no standing, and a try at a session tells what is the matter with it.
func (c *conn) askWhoLeads(ctx context.Context) sighting {
	s := sighting{server: c.server}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.server.JoinPath(wire.ReadyPath).String(), nil)
	if err != nil {
		s.err = err
		return s
	}
	res, err := c.transport.RoundTrip(req)
	if neverSent(err) {
		s.err = err
	} else if err == nil {
		s.standing, s.ready = standingIn(res.Header), res.StatusCode == http.StatusOK
		_, _ = io.CopyN(io.Discard, res.Body, 4<<10) // So that the socket serves again.
		_ = res.Body.Close()
	}
	return s
}

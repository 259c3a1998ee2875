package uplink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/weirmq/weir/internal/api"
)

// headStart is how long a leader that has been named gets to speak for itself,
// and how long a try at a session runs before news of a better way may end it.
const headStart = 200 * time.Millisecond

var (
	errNoAnswer = errors.New("it did not answer")
	errNoLeader = errors.New("it knows of no leader")
	errStray    = errors.New("it is not a node of a cluster, though others in the list are; start it with --cluster, or take it out of the list")
)

// A search opens a session with the leader: directly if it is in the list, and
// otherwise through a follower. It makes one try at a time, since a client's later
// session ends its earlier one, and goes on asking who leads meanwhile.
type search struct {
	broker *Broker
	began  time.Time
	seen   map[*url.URL]sighting // The latest.
	failed map[*url.URL]error    // Why the latest try there did.
	named  map[string]time.Time  // When each leader was first heard of.
	try    *try                  // Nil while none is under way.
}

// A try is at opening a session.
type try struct {
	sighting
	began  time.Time
	cancel context.CancelFunc
	done   chan struct{}

	conn    *conn
	failure error
}

// findLeader is connect, for several servers.
func (b *Broker) findLeader(ctx context.Context) (*conn, error) {
	s := &search{broker: b, began: time.Now(), seen: map[*url.URL]sighting{}, failed: map[*url.URL]error{}, named: map[string]time.Time{}}
	sightings, stop := b.scout(ctx)
	defer stop()
	defer s.abandon()
	for {
		var tried <-chan struct{}
		if s.try != nil {
			tried = s.try.done
		}
		select {
		case seen := <-sightings:
			s.consider(ctx, seen)
		case <-tried:
			if c, err := s.conclude(); c != nil || err != nil {
				return c, err
			}
		case <-ctx.Done():
			return nil, s.failure()
		}
	}
}

// consider begins a try where a sighting calls for one.
func (s *search) consider(ctx context.Context, seen sighting) {
	s.seen[seen.server] = seen
	if seen.err != nil || seen.node != "" && seen.leader == "" || !seen.leads() && !s.mayProxy(seen.leader) {
		return
	}
	if s.try != nil && (!s.try.yieldsTo(seen) || s.failed[seen.server] != nil && !seen.leads()) {
		return
	}
	s.abandon()
	t := &try{sighting: seen, began: time.Now(), done: make(chan struct{})}
	ctx, t.cancel = context.WithCancel(ctx)
	s.try = t
	go func() {
		defer close(t.done)
		t.conn, t.failure = s.broker.connectTo(ctx, t.server)
	}()
}

// yieldsTo reports whether a sighting shows a better way than the one being tried.
func (t *try) yieldsTo(seen sighting) bool {
	if seen.leader == "" || seen.leader == t.leader && (t.leads() || !seen.leads()) {
		return false
	}
	if seen.ready != t.ready {
		return seen.ready
	}
	return time.Since(t.began) >= headStart
}

// mayProxy reports whether it is time to stop waiting for a leader to turn up in the list.
func (s *search) mayProxy(leader string) bool {
	s.named[leader] = cmp.Or(s.named[leader], time.Now())
	if time.Since(s.named[leader]) >= headStart {
		return true
	}
	for server, seen := range s.seen {
		if s.failed[server] == nil && seen.node != "" && (seen.node == leader || leader == "") {
			return false
		}
	}
	return len(s.seen) == len(s.broker.servers)
}

func (s *search) abandon() {
	if t := s.try; t != nil {
		s.try = nil
		t.cancel()
		if <-t.done; t.conn != nil {
			t.conn.breakOff(errMoved)
		}
	}
}

// conclude is for a try that has ended. It returns nothing if the search goes on.
func (s *search) conclude() (*conn, error) {
	t := s.try
	if t.conn != nil && t.conn.follows() && !s.mayProxy(t.conn.leader) { // The leader changed on the way.
		s.abandon()
		return nil, nil
	}
	if t.conn != nil && t.conn.node == "" && s.sawNode() { // It would confirm what the cluster never gets.
		s.abandon()
		s.failed[t.server] = errStray
		return nil, nil
	}
	s.try = nil
	t.cancel()
	if c := t.conn; c != nil {
		c.detour = c.follows() && !s.allAnswered()
		return c, nil
	}
	s.failed[t.server] = t.failure
	if t.leads() && errors.Is(t.failure, api.ErrDenied) || isMisconfigured(t.failure) && s.hopeless() {
		return nil, t.failure
	}
	return nil, nil
}

func (s *search) sawNode() bool {
	for _, seen := range s.seen {
		if seen.node != "" {
			return true
		}
	}
	return false
}

func (s *search) allAnswered() bool {
	for _, server := range s.broker.servers {
		if seen, ok := s.seen[server]; !ok || seen.err != nil {
			return false
		}
	}
	return true
}

// hopeless reports whether the client's settings are wrong for every server that is there.
func (s *search) hopeless() bool {
	for server, seen := range s.seen {
		if seen.err == nil && !isMisconfigured(s.failed[server]) {
			return false
		}
	}
	return len(s.seen) == len(s.broker.servers) || time.Since(s.began) >= quietAfter
}

// failure says what is the matter with each server. It matches no sentinel, since no one of them speaks for all.
func (s *search) failure() error {
	var each []string
	for _, server := range s.broker.servers {
		seen := s.seen[server]
		cause := cmp.Or(seen.err, s.failed[server], errNoAnswer)
		if seen.node != "" && seen.leader == "" {
			cause = errNoLeader
		}
		each = append(each, fmt.Sprintf("%s: %v", server.Host, cause))
	}
	return errors.New(strings.Join(each, "; "))
}

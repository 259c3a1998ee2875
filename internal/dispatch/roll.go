package dispatch

import (
	"github.com/weirmq/weir/internal/api"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// roll is what this term has heard from the routers that route by the topology.
type roll struct {
	words map[string]Word // By run.
	// Some router has been heard all the time from since to last. Silence at other times may be the broker's own.
	since, last int64
}

// Word is the last that was heard from a router.
type Word struct {
	At      int64  // An uptime.
	Changes uint64 // How many of the topology's its copy has.
	// Heard is false if the router has said nothing in this term. It may have a lease from the one before.
	Heard bool
}

// LeaseEnd is an uptime by which the router has stopped trusting its copy.
func (w Word) LeaseEnd() int64 { return w.At + int64(api.TopologyLease) }

// LastWord is a router's.
func (d *Dispatcher) LastWord(n *weirv1.Router) Word {
	if w, ok := d.roll.words[n.GetRun()]; ok {
		return w
	}
	return Word{At: d.began}
}

// Hear notes a word from a router, and returns those that have been silent for api.RouterLife.
func (d *Dispatcher) Hear(n *weirv1.Router, changes uint64) (gone []*weirv1.Router) {
	r, now := &d.roll, d.uptime()
	if d.q.Router(n.GetName()).GetRun() != n.GetRun() {
		return nil
	}
	if r.words == nil || now-r.last > int64(api.TopologyLease) {
		r.since = now
	}
	words := map[string]Word{}
	for other := range d.q.Routers() {
		w, known := r.words[other.GetRun()]
		if !known { // It may have only just joined.
			w.At = now
		}
		if words[other.GetRun()] = w; now-max(w.At, r.since) >= int64(api.RouterLife) {
			gone = append(gone, other)
		}
	}
	words[n.GetRun()] = Word{At: now, Changes: changes, Heard: true}
	r.words, r.last = words, now
	return gone
}

package workload

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weirmq/weir/bench/internal/peer"
	"github.com/weirmq/weir/bench/internal/profile"
)

// Spec describes a trial to the process that runs it.
type Spec struct {
	Workload, Peer string
	Dir            string  // A folder of the trial's own.
	Scale          float64 // Multiplies counts and durations.
	// Crash asks for the stage that precedes the measurement and ends in kill -9.
	Crash bool
	// Profile, if set, begins the names of a CPU and a heap profile.
	Profile string
	// Spawned is the time just before this process was started.
	Spawned time.Time
}

// Run runs a trial, which should have the process to itself.
func Run(spec Spec) (Metrics, error) {
	wi := slices.IndexFunc(All, func(w Workload) bool { return w.Name == spec.Workload })
	pi := slices.IndexFunc(peer.All, func(p peer.Peer) bool { return p.Name == spec.Peer })
	if wi < 0 || pi < 0 {
		return nil, fmt.Errorf("there is no workload %q or no peer %q", spec.Workload, spec.Peer)
	}
	return run(spec, All[wi], peer.All[pi])
}

func run(spec Spec, w Workload, p peer.Peer) (_ Metrics, err error) {
	t := newTrial(spec, w, p)
	if p.Name == peer.NameRaw && w.rawGroup == 0 {
		return rawOpenLoop(t)
	}
	if p.Name == peer.NameRaw {
		return rawLimit(t, w.rawGroup)
	}
	if p.Server != nil {
		if t.server, err = p.Server.NewServer(spec.Dir); err != nil {
			return nil, err
		}
		t.server.Profile = spec.Profile
		defer t.server.Kill()
	}
	stopProfile, err := profile.Start(spec.Profile)
	if err != nil {
		return nil, err
	}
	if err := t.open(); err != nil {
		return nil, err
	}
	if spec.Crash {
		return nil, w.crash(t)
	}
	m, err := w.run(t)
	if err = errors.Join(err, stopProfile()); err != nil {
		return nil, err // With no Close, which may hang on what went wrong.
	}
	if p.IsCluster() {
		t.fail(t.addNodeMemory(m))
	}
	m["messages"], m["duplicates"] = float64(t.sent), float64(t.duplicates.Load())
	return m, errors.Join(t.failure(), t.q.Close())
}

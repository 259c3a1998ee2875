package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/cluster/peerpb"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/logpb"
)

// A setback is why a node cannot be a member yet. It tries again.
type setback struct{ error }

func setbackf(format string, args ...any) error { return setback{fmt.Errorf(format, args...)} }

// enlistment is a node's tries at getting a log.
type enlistment struct {
	*Node
	id     uint64
	damage error // Why it has none, if that is why.
	copier copier
	began  time.Time
}

// enlist returns once the node has founded a cluster, or has joined one under a new ID and installed a copy of its data.
func (n *Node) enlist(ctx context.Context, damage error) error {
	e := enlistment{Node: n, id: newID(), damage: damage, copier: copier{Node: n}, began: time.Now()}
	n.roster.become(n.identity.Cluster, e.id, n.identity.exists)
	n.roster.setProblem("this node is looking for the others")
	for tries := 0; ; tries++ {
		err := e.try(ctx)
		if _, again := errors.AsType[setback](err); !again || ctx.Err() != nil {
			return err
		}
		// Nodes seldom start in the same moment, and that is not worth a warning.
		if e.damage != nil {
			err = fmt.Errorf("%w; it must be rebuilt, since: %w", err, e.damage)
		}
		if changed := n.roster.setProblem(err.Error()); tries == quietTries || tries > quietTries && changed {
			n.log.Warn("weir is not a member of a cluster yet, and keeps trying", "cause", err)
		}
		n.sleep(ctx, min(1+tries/quietTries, electionTicks/2))
	}
}

const (
	quietTries = 20
	// listenTicks is how long a node waits to be spoken to by a cluster that its list leaves out, before it founds one.
	listenTicks = 3 * standingTicks
)

// survey is the answers to asking at every known address.
type survey struct {
	self   string
	others map[string]*peerpb.Who
	silent []error
}

func (e *enlistment) survey(ctx context.Context) survey {
	addresses := slices.Compact(slices.Sorted(slices.Values(slices.Concat(e.opts.Addresses, e.roster.read().contacts))))
	answers, errs := make([]*peerpb.Response, len(addresses)), make([]error, len(addresses))
	var asking sync.WaitGroup
	for i, address := range addresses {
		asking.Go(func() { answers[i], errs[i] = e.call(ctx, address, electionTicks, &peerpb.Request{Ask: &peerpb.Ask{}}) })
	}
	asking.Wait()
	s := survey{others: map[string]*peerpb.Who{}}
	for i, address := range addresses {
		switch who := answers[i].GetWho(); {
		case errs[i] != nil:
			s.silent = append(s.silent, errs[i])
		case who.GetProcess() != e.process:
			s.others[address] = who
		case s.self == "" || slices.Contains(e.opts.Addresses, address):
			s.self = address
		}
	}
	return s
}

func (e *enlistment) try(ctx context.Context) error {
	listened := time.Since(e.began) >= e.ticks(listenTicks)
	s := e.survey(ctx)
	if s.self == "" {
		return setbackf("none of the addresses %s reaches this node; list it in --cluster as the others reach it%s", strings.Join(e.opts.Addresses, ", "), s.silence())
	}
	e.roster.update(func(f *facts) { f.self = s.self })
	cluster, enlisted := e.identity.Cluster, e.identity.exists
	var leader string
	var sources []string
	for _, address := range slices.Sorted(maps.Keys(s.others)) {
		who := s.others[address]
		if enlisted = enlisted || who.GetEnlisted(); !who.GetHasLog() {
			continue
		}
		if cluster == 0 {
			cluster = who.GetCluster()
		}
		if who.GetCluster() == cluster {
			sources = append(sources, address)
			if who.GetLeader() == address || leader == "" {
				leader = who.GetLeader()
			}
		} else if e.identity.Cluster == 0 {
			return setbackf("%s and %s belong to different clusters; list the nodes of one in --cluster", sources[0], address)
		}
	}
	e.roster.become(cluster, e.id, e.identity.exists || len(sources) > 0)
	switch {
	case !enlisted:
		return e.found(s, listened)
	case e.hadData && !e.identity.exists && len(sources) > 0 && leader == "":
		return setbackf("%s has data of its own, and %s belongs to a cluster that has no leader; to found a new cluster with this data, "+
			"start the other nodes with empty directories", e.opts.Dir, sources[0])
	case e.hadData && !e.identity.exists && len(sources) > 0:
		return fmt.Errorf("%w: %s has data of its own, and %s is in a cluster that is serving; to join that, move this directory aside", api.ErrInvalid, e.opts.Dir, sources[0])
	case len(sources) == 0 && len(s.silent) == 0 && e.damage != nil:
		return setbackf("no other node has the cluster's data, so run weir cluster detach and weir repair")
	case len(sources) == 0:
		return setbackf("no node that has this cluster's data answers%s", s.silence())
	case leader == "":
		return setbackf("the cluster has no leader to let this node join")
	}
	return e.join(ctx, s.self, leader, sources)
}

func (s survey) silence() string {
	if len(s.silent) == 0 {
		return ""
	}
	return fmt.Sprintf(" (%v)", s.silent[0])
}

// found begins a cluster if this node is the one to. Every node must answer, or one
// that is away might have a cluster already, or data that should be the cluster's.
func (e *enlistment) found(s survey, listened bool) error {
	if len(s.silent) > 0 {
		return setbackf("a new cluster needs all its nodes running%s", s.silence())
	}
	var withData []string
	processes := map[uint64]bool{}
	for _, address := range e.opts.Addresses {
		who, other := s.others[address]
		switch {
		case !other && address != s.self, other && processes[who.GetProcess()]:
			return fmt.Errorf("%w: --cluster lists one node under two addresses, of which %s is one", api.ErrInvalid, address)
		case other && !slices.Equal(who.GetAddresses(), e.opts.Addresses):
			return setbackf("%s was started with --cluster %s; a new cluster needs the same list on every node", address, strings.Join(who.GetAddresses(), ","))
		case who.GetHasData() || !other && e.hadData:
			withData = append(withData, address)
		}
		processes[who.GetProcess()] = true
	}
	if len(withData) > 1 {
		return setbackf("%s each have data, and a cluster can begin with that of only one; start the others with empty directories", strings.Join(withData, " and "))
	}
	if founder := append(withData, e.opts.Addresses[0])[0]; founder != s.self || !listened {
		return setbackf("%s has yet to found the cluster", founder)
	}
	members := &logpb.Members{Cluster: newID(), Version: 1}
	for _, address := range e.opts.Addresses {
		members.Members = append(members.Members, &logpb.Member{Address: address})
	}
	members.At(s.self).Id, members.At(s.self).Voter = e.id, true
	// A node that was serving alone is no worse off for going on.
	if len(members.GetMembers()) > 1 && !e.hadData {
		members.AwaitedVoters = uint32(len(members.GetMembers())/2 + 1)
	}
	e.log.Info("weir is founding a cluster", "cluster", hex(members.GetCluster()), "nodes", e.opts.Addresses, "with_data", e.hadData)
	return e.identity.store(datadir.Node{Cluster: members.GetCluster(), ID: e.id, Founding: members})
}

func (e *enlistment) join(ctx context.Context, self, leader string, sources []string) error {
	res, err := e.call(ctx, leader, callTicks, &peerpb.Request{Join: &peerpb.Join{Address: self, Id: e.id}})
	if err != nil {
		return setback{err}
	}
	if err := e.identity.renounce(); err != nil {
		return err
	}
	e.roster.update(func(f *facts) {
		f.contacts, f.problem = res.GetAdmitted().GetAddresses(), "this node is copying the cluster's data"
	})
	if _, err := e.copier.fetch(ctx, leader, sources, 0); err != nil {
		return setback{err}
	}
	cluster := e.roster.read().cluster
	e.log.Info("weir has copied the cluster's data, and votes once it has caught up", "cluster", hex(cluster))
	return e.identity.install(datadir.Node{Cluster: cluster, ID: e.id})
}

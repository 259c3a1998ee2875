package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/api"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

var episodes = []struct {
	name   string
	weight int
	stage  func(*site)
}{
	{"a trap", 7, (*site).layTrap},
	{"a partition", 2, (*site).partition},
	{"a one-way partition", 1, (*site).partitionOneWay},
	{"links cut at random", 2, (*site).cutLinks},
	{"a power cut of all nodes", 1, (*site).blackOut},
	{"a clock step", 2, (*site).stepClock},
	{"a handover", 1, (*site).handOver},
	{"a graceful restart", 2, (*site).restart},
	{"a node left behind", 2, (*site).leaveBehind},
	{"a node replaced by a new one", 1, (*site).replace},
	{"a node removed and added again", 1, (*site).readmit},
	{"a wiped node", 1, (*site).wipe},
	{"a flipped bit", 3, (*site).flipAnywhere},
	{"a flipped bit in the last write", 1, (*site).flipLastWrite},
}

// episode brings on one fault. Half of them are not mended before the next comes.
func (s *site) episode(n int) {
	var choices []int
	for i, e := range episodes {
		choices = append(choices, slices.Repeat([]int{i}, e.weight)...)
	}
	e := episodes[pick(s.dice, choices...)]
	s.note("episode %d: %s", n, e.name)
	s.count("episodes of " + e.name)
	s.storm()
	e.stage(s)
	if s.pause(5 * time.Second); s.dice.oneIn(2) && s.heal() && s.dice.oneIn(2) {
		s.compare(s.anyone())
	}
}

// storm adds the faults that go with any other.
func (s *site) storm() {
	s.locked(func() { s.stormy = true })
	if s.dice.oneIn(2) {
		s.setWeather(s.newWeather())
	}
}

func (s *site) anyone() *machine { return pick(s.dice, s.members...) }

// victim favours the leader.
func (s *site) victim() *machine {
	m, leads := s.anyone(), s.dice.oneIn(3)
	if p, _, _ := s.leader(); p != nil && leads {
		return p.machine
	}
	return m
}

func (s *site) allBut(m *machine) []*machine {
	return slices.DeleteFunc(slices.Clone(s.members), func(other *machine) bool { return other == m })
}

func (s *site) layTrap() {
	m := s.victim()
	s.locked(func() { s.setTrap(s.dice, m, workingTargets) })
}

// trapCopy is for a machine that is about to copy the data.
func (s *site) trapCopy(m *machine) {
	if !s.dice.oneIn(4) {
		s.locked(func() { s.setTrap(s.dice, m, copyingTargets) })
	}
}

func (s *site) partition() { s.setWeather(s.isolating(s.newWeather(), s.victim(), true, true)) }

func (s *site) partitionOneWay() {
	deaf := s.dice.oneIn(2)
	s.setWeather(s.isolating(s.newWeather(), s.victim(), deaf, !deaf))
}

func (s *site) cutLinks() {
	for range 1 + s.dice.IntN(3) {
		w := s.newWeather()
		for range 1 + s.dice.IntN(4) {
			from := s.anyone()
			w.cut[link{from.address, pick(s.dice, s.allBut(from)...).address}] = true
		}
		s.setWeather(w)
		s.pause(3 * time.Second)
	}
}

func (s *site) blackOut() {
	s.halt(cutPower, s.members...)
	for _, i := range s.dice.Perm(len(s.members)) {
		s.pause(pick(s.dice, 0, time.Second, 8*time.Second))
		s.start(s.members[i])
	}
}

func (s *site) stepClock() {
	m, by := s.victim(), pick(s.dice, -time.Hour, -time.Second, time.Second, time.Hour, farAhead)
	s.locked(func() {
		s.noteClocks()
		s.note("the clock of %s steps by %v", m.address, m.clock.step(by))
		s.noteClocks()
	})
}

func (s *site) restart() {
	m := s.victim()
	s.halt(closeCleanly, m)
	s.pause(2 * time.Second)
	s.start(m)
}

// leaveBehind has the others run short of disk, so that they keep no log for a node that is away.
func (s *site) leaveBehind() {
	m := s.anyone()
	if !s.heal() {
		return
	}
	if s.dice.oneIn(2) {
		s.halt(pick(s.dice, cutPower, killProcess, closeCleanly), m)
	} else {
		s.setWeather(s.isolating(s.newWeather(), m, true, true))
	}
	time.Sleep(3 * time.Second)
	for _, other := range s.allBut(m) {
		fillDisk(s.diskOf(other), s.capacity/40)
	}
	time.Sleep(3 * time.Second)
	for _, other := range s.allBut(m) {
		clearDisk(s.diskOf(other))
	}
	s.setWeather(s.newWeather())
	s.storm()
	s.trapCopy(m)
	s.start(m)
}

// change asks any node, as weir cluster does.
func (s *site) change(req *weirv1.ChangeClusterRequest) (err error) {
	node := s.nodeOn(s.anyone())
	if node == nil {
		return api.ErrUnavailable
	}
	s.within("ChangeCluster", func() { _, err = node.ChangeCluster(context.Background(), req) })
	s.note("the change %v gives %v", req, err)
	return err
}

// insist repeats a change until it is made, and mends all faults if the first try fails.
func (s *site) insist(req *weirv1.ChangeClusterRequest) {
	s.await(fmt.Sprint("the change ", req), func() string {
		if err := s.change(req); err != nil && (req.GetRemove() == "" || !errors.Is(err, api.ErrNotFound)) {
			s.mend()
			time.Sleep(time.Second)
			return err.Error()
		}
		return ""
	})
}

func (s *site) handOver() {
	heir := pick(s.dice, "", s.anyone().address)
	if s.change(&weirv1.ChangeClusterRequest{Change: &weirv1.ChangeClusterRequest_HandOver{HandOver: heir}}) == nil {
		s.count("handovers made")
	}
}

func (s *site) add(m *machine) {
	s.insist(&weirv1.ChangeClusterRequest{Change: &weirv1.ChangeClusterRequest_Add{Add: m.address}})
}

func (s *site) remove(m *machine) {
	m.id = ""
	s.insist(&weirv1.ChangeClusterRequest{Change: &weirv1.ChangeClusterRequest_Remove{Remove: m.address}})
}

func (s *site) replace() {
	if !s.heal() {
		return
	}
	old, m := s.victim(), s.newMachine()
	s.locked(func() { s.members = append(s.members, m); s.noteClocks() })
	s.storm()
	s.trapCopy(m)
	s.start(m)
	s.add(m)
	if s.pause(4 * time.Second); !s.heal() {
		return
	}
	s.storm()
	s.layTrap()
	s.remove(old)
	s.pause(3 * time.Second)
	s.halt(killProcess, old)
	s.locked(func() {
		if s.members = s.allBut(old); s.wounded == old {
			s.wounded = nil
		}
	})
}

// readmit leaves two voters for a while, which is too few for one to be wounded.
func (s *site) readmit() {
	if !s.closeWound() {
		return
	}
	m := s.victim()
	if s.storm(); s.dice.oneIn(2) {
		s.setWeather(s.isolating(s.newWeather(), m, true, true))
	}
	s.remove(m)
	s.pause(3 * time.Second)
	s.trapCopy(m)
	s.add(m)
}

// mend ends every fault but a wound.
func (s *site) mend() {
	s.setWeather(weather{delay: time.Millisecond})
	s.locked(func() {
		close(s.calm)
		s.calm, s.stormy = make(chan struct{}), false
		for _, m := range s.members {
			if m.trap = nil; m.process != nil {
				m.process.broken = false
			}
		}
	})
	for _, m := range s.members {
		clearDisk(s.diskOf(m))
	}
	s.start(s.members...)
}

// heal mends, and waits for the cluster to make every member a voter that has caught up.
func (s *site) heal() bool {
	s.mend()
	var goal uint64
	ids := map[string]string{}
	healed := s.await("the cluster to heal", func() string {
		leader, _, _ := s.leader()
		if leader == nil {
			return "no node serves"
		}
		v := leader.node.View()
		if len(v.GetNodes()) != len(s.members) {
			return fmt.Sprint("the leader has ", v)
		}
		if goal == 0 {
			goal = v.GetCommitIndex()
		}
		for _, n := range v.GetNodes() {
			ids[n.GetAddress()] = n.GetId()
		}
		for _, m := range s.members {
			if why := s.lacks(m, v, goal); why != "" {
				return m.address + why
			}
		}
		return ""
	})
	if !healed {
		return false
	}
	s.note("the cluster has healed")
	for _, m := range s.members {
		switch id := ids[m.address]; {
		case m.id == id || m.id == "":
		case m != s.wounded:
			s.failf("%s has a new ID for no reason", m.address)
		default:
			s.count("wounds closed by a rebuild")
			s.locked(func() { s.wounded = nil })
		}
		m.id = ids[m.address]
	}
	return true
}

// lacks says how a machine falls short of a follower of the leader with this view.
func (s *site) lacks(m *machine, leaders *weirv1.ClusterView, commit uint64) string {
	node := s.nodeOn(m)
	if node == nil {
		return " is down"
	}
	v := node.View()
	sameVoter := func(a, b *weirv1.Node) bool {
		return a.GetId() == b.GetId() && a.GetRole() <= weirv1.Node_ROLE_FOLLOWER && a.GetRole() == b.GetRole()
	}
	if v.GetProblem() != "" || v.GetTerm() != leaders.GetTerm() || v.GetCommitIndex() < commit || !slices.EqualFunc(v.GetNodes(), leaders.GetNodes(), sameVoter) {
		return fmt.Sprintf(" has %v, and the leader %v", v, leaders)
	}
	return ""
}

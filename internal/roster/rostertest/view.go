// Package rostertest makes up views of a cluster, for tests.
package rostertest

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// View has a node for each letter, at a:1, b:1 and so on, and is the view of the one at self.
//
//	L  the leader        x  a voter, silent for 90 s     c  a learner, a quarter through its copy
//	f  a follower        s  a follower, 30 s behind      a  added, and awaited
//	d  a follower whose disk is 99% full
func View(self, letters string) *weirv1.ClusterView {
	v := &weirv1.ClusterView{Id: "c1", Self: self, Term: 7, CommitIndex: 5000, Problem: "there is no leader"}
	for i, letter := range letters {
		n := &weirv1.Node{
			Address: string(rune('a'+i)) + ":1", Role: weirv1.Node_ROLE_FOLLOWER, Reachable: true, SilentFor: durationpb.New(0),
			AppliedIndex: 5000, DiskFreeBytes: 60 << 30, DiskTotalBytes: 100 << 30,
		}
		switch letter {
		case 'L':
			n.Role, v.Leader, v.Problem = weirv1.Node_ROLE_LEADER, n.Address, ""
		case 'x':
			n.Reachable, n.SilentFor = false, durationpb.New(90*time.Second)
		case 's':
			n.AppliedIndex, n.LagEntries, n.Lag = 3800, 1200, durationpb.New(30*time.Second)
		case 'c':
			n.Role, n.AppliedIndex, n.LagEntries, n.CopiedBytes, n.CopyTotalBytes = weirv1.Node_ROLE_LEARNER, 0, 5000, 1<<30, 4<<30
		case 'a':
			n = &weirv1.Node{Address: n.Address, Role: weirv1.Node_ROLE_AWAITED}
		case 'd':
			n.DiskFreeBytes = 1 << 30
		}
		v.Nodes = append(v.Nodes, n)
	}
	return v
}

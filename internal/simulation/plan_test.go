package simulation

import (
	"fmt"
	"strings"
	"time"

	"github.com/weirmq/weir/internal/disk"
)

// ending is how a life ends.
type ending string

const (
	cutPower     ending = "power cut"
	killProcess  ending = "kill"
	closeCleanly ending = "close"
)

// plan is all that will befall one life.
type plan struct {
	// The ending comes at the call that end picks, or else when the work is done.
	ending ending
	end    *trigger
	// closes has the work followed by Close, with the ending still to come.
	closes bool

	workload
	// The longest that a sync takes.
	logLatency, indexLatency time.Duration

	fail        *trigger
	failForGood bool
	// fill has someone else take all the free space but slack. They give it back
	// after fillFor, or if that is 0, in the next life that does not begin full.
	fill       *trigger
	slack      int64
	fillFor    time.Duration
	beginsFull bool
	step       *trigger
	stepBy     time.Duration
}

func (p plan) String() string {
	s := fmt.Sprintf("%s at %v, or after %v at a pace of %v", p.ending, p.end, p.duration, p.pace)
	if p.closes {
		s += " and Close"
	}
	if p.beginsFull {
		s += "; the disk is not cleared first"
	}
	return s
}

// planLife plans the life that follows last, which is the zero plan for the first.
func (w *world) planLife(last plan) plan {
	d := w.dice
	p := plan{
		ending:       cutPower,
		end:          newTrigger(d),
		closes:       d.oneIn(4),
		workload:     workload{pace: pick(d, 2*time.Millisecond, 30*time.Millisecond, 300*time.Millisecond, time.Second, 10*time.Second)},
		logLatency:   pick(d, 0, time.Millisecond, 2*time.Millisecond),
		indexLatency: pick(d, 0, time.Millisecond, 100*time.Millisecond),
	}
	p.asyncOnly, p.duration = d.oneIn(8), d.upTo(10*p.pace)
	if d.oneIn(6) {
		p.step, p.stepBy = newTrigger(d), pick(d, -time.Hour, -time.Second, time.Second, time.Hour, farAhead)
	}
	switch {
	case w.onlyCuts:
		return p
	case last.ending == "" && d.oneIn(3):
		// Only the first life makes directories.
		p.ending, p.end = killProcess, early(d, target{kind: disk.OpSyncDir}, 4)
		return p
	case last.ending == killProcess && last.end.fired() && last.end.kind == disk.OpSync && d.oneIn(2):
		// What the kill left unsynced is at risk until the same file is next synced.
		p.end = early(d, last.end.target, 2)
		return p
	}
	p.beginsFull = d.oneIn(2)
	switch d.IntN(8) {
	case 0, 1:
		// Just before a sync is when a kill leaves the most for a power cut to take.
		if p.ending = killProcess; d.oneIn(2) {
			p.end = aim(d, pick(d, syncs...), 0)
		}
	case 2, 3:
		// With no power cut to follow, the next life meets a page cache that lies.
		p.fail, p.failForGood, p.end = newTrigger(d), d.oneIn(3), nil
		if p.ending = pick(d, cutPower, killProcess, closeCleanly); d.oneIn(2) {
			p.fail = aim(d, pick(d, syncs...), 0)
		}
	case 4:
		p.fill, p.slack, p.fillFor = newTrigger(d), pick[int64](d, 0, 0, 500, 20<<10), pick(d, 0, p.duration/3)
	}
	return p
}

// trigger picks a call to the disk: the one that comes some calls after the nth match.
type trigger struct {
	target
	nth, after int
	// inRecovery counts from the start of Open, and not from its end.
	inRecovery bool

	seen, since int
}

// target is a class of calls. Picking the class first gives rare calls their share of the faults.
type target struct {
	kind disk.Kind // Empty for any.
	path string    // A part of it.
	// About how many there are in a recovery, and in the rest of a life.
	recovering, working int
}

func (t target) matches(op disk.Op) bool {
	return (t.kind == "" || t.kind == op.Kind) && strings.Contains(op.Path, t.path)
}

var syncs = []target{
	{disk.OpSync, ".seg", 3, 40},
	{disk.OpSync, "manifest", 4, 12},
	{disk.OpSyncDir, "log", 2, 6},
	{disk.OpSyncDir, "index", 2, 4},
}

var targets = append([]target{
	{"", "", 70, 300},
	{"", "", 70, 300},
	{disk.OpWrite, ".seg", 2, 40},
	{disk.OpCreate, ".seg", 1, 5},
	{disk.OpRemove, ".seg", 1, 3},
	{disk.OpWrite, "manifest", 3, 12},
	{disk.OpRename, "", 2, 2},
	{"", "index", 20, 25},
	{"", ".sst", 6, 12},
}, syncs...)

func newTrigger(d dice) *trigger { return aim(d, pick(d, targets...), pick(d, 0, 0, 0, 1, 1, 2, 3, 6)) }

func aim(d dice, at target, after int) *trigger {
	t := &trigger{target: at, after: after, inRecovery: d.oneIn(3)}
	if t.nth = 1 + d.IntN(t.working); t.inRecovery {
		t.nth = 1 + d.IntN(t.recovering)
	}
	return t
}

// early picks one of the first few calls of a class, from the start of Open.
func early(d dice, at target, few int) *trigger {
	return &trigger{target: at, nth: 1 + d.IntN(few), inRecovery: true}
}

func (t *trigger) fired() bool { return t != nil && t.seen == t.nth && t.since >= t.after }

// fires counts a call, and reports whether it is the one. A nil trigger never fires.
func (t *trigger) fires(op disk.Op, recovering bool) bool {
	switch {
	case t == nil || recovering && !t.inRecovery:
		return false
	case t.seen == t.nth:
		t.since++
	case t.matches(op):
		t.seen++
	}
	return t.seen == t.nth && t.since == t.after
}

func (t *trigger) String() string {
	if t == nil {
		return "no call"
	}
	return fmt.Sprintf("call %d+%d of [%s *%s*]", t.nth, t.after, t.kind, t.path)
}

package simulation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/cluster"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
)

// machine is an address, a disk and a clock. It starts its process again whenever that ends, unless it is halted.
type machine struct {
	address string
	clock   clock
	// id is the node's as of the last healing, or empty if it has cause to take another.
	id string

	// Guarded by world.mu.
	fs      *disk.Mem
	process *process // Nil while there is none.
	halted  bool
	trap    *trap
}

// process is one run of a node. Like a life it ends as a ghost, whose packets go nowhere.
type process struct {
	*machine
	site *site
	disk *disk.Mem
	dead chan struct{}
	// The longest that a sync takes.
	logLatency, indexLatency time.Duration

	// Guarded by world.mu.
	node   *cluster.Node // Nil until Open returns.
	ghost  bool
	spoilt bool // A call has been failed.
	broken bool // Every call fails.
}

func (s *site) newMachine() *machine {
	s.built++
	m := &machine{address: fmt.Sprintf("%c:1", 'a'+s.built-1), fs: disk.NewMem(s.capacity), halted: true}
	s.locked(func() { m.clock.set(s.clock.offset) })
	return m
}

func (s *site) running() (all []*process) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.members {
		if m.process != nil && m.process.node != nil {
			all = append(all, m.process)
		}
	}
	return all
}

func (s *site) nodeOn(m *machine) (node *cluster.Node) {
	s.locked(func() {
		if m.process != nil {
			node = m.process.node
		}
	})
	return node
}

func (s *site) diskOf(m *machine) (fs *disk.Mem) {
	s.locked(func() { fs = m.fs })
	return fs
}

func (s *site) start(machines ...*machine) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range machines {
		m.halted = false
		s.boot(m)
	}
}

// halt ends the machines' processes in one moment, or closes them in turn. They stay down until start.
func (s *site) halt(how ending, machines ...*machine) {
	for _, m := range machines {
		if node := s.nodeOn(m); node != nil && how == closeCleanly {
			s.within("Close", func() {
				_ = node.Resign(context.Background()) // The heir may be cut off.
				_ = node.Close()                      // The process vets that.
			})
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range machines {
		m.halted = true
		s.end(m, how, "no call")
	}
}

// boot needs world.mu.
func (s *site) boot(m *machine) {
	if m.halted || m.process != nil {
		return
	}
	d := s.luck
	p := &process{
		machine: m, site: s, disk: m.fs, dead: make(chan struct{}),
		logLatency: pick(d, 0, time.Millisecond, 20*time.Millisecond), indexLatency: pick(d, 0, time.Millisecond, 20*time.Millisecond),
	}
	s.note("%s starts", m.address)
	if m.process = p; s.stormy && m.trap == nil && d.oneIn(3) {
		s.setTrap(d, m, startingTargets)
	}
	opts := cluster.Options{Options: s.opts, Addresses: []string{m.address}, Network: port{s.net.From(m.address), p}}
	for _, other := range s.members {
		if other != m {
			opts.Addresses = append(opts.Addresses, other.address)
		}
	}
	opts.FS, opts.Now, opts.Logger = p.disk, m.clock.now, slog.New(slog.NewTextHandler(p, nil))
	p.disk.SetHook(p.hook)
	s.processes.Go(func() { p.run(opts) })
}

func (p *process) run(opts cluster.Options) {
	s := p.site
	node, err := cluster.Open(opts)
	if err == nil {
		p.believe(func() {
			p.node = node
			s.net.Attach(p.address, node)
		})
		select {
		case <-node.Done():
		case <-p.dead:
		}
		s.within("Close", func() { err = node.Close() })
	}
	s.vetOn(p, p.address+" has stopped", err)
	p.believe(func() {
		if err == nil {
			s.end(p.machine, closeCleanly, "no call")
		} else {
			s.end(p.machine, pick(s.luck, cutPower, killProcess), fmt.Sprintf("the error %q", err))
		}
	})
}

// end leaves a machine the disk that an ending would. It needs world.mu.
func (s *site) end(m *machine, how ending, at string) {
	p := m.process
	if p != nil {
		p.ghost, m.process = true, nil
		s.net.Attach(m.address, nil)
		close(p.dead)
		s.note("%s: %s at %s", m.address, how, at)
		time.AfterFunc(s.luck.upTo(pick(s.luck, 10*time.Millisecond, 3*time.Second)), func() { s.locked(func() { s.boot(m) }) })
	}
	if how == cutPower {
		m.fs = m.fs.PowerCut(s.luck.Uint64())
	} else {
		m.fs = m.fs.Clone()
	}
	if p != nil && how != closeCleanly {
		s.count(fmt.Sprint(how, "s of a node ", p.phase(at)))
	}
}

// phase says what a process was doing when it ended.
func (p *process) phase(at string) string {
	switch id, err := datadir.ReadNode(p.fs, dataDir); {
	case err == nil && id.Installing:
		return "that was installing a copy"
	case strings.Contains(at, datadir.IncomingSuffix):
		return "that was copying"
	case p.node == nil || len(p.node.View().GetNodes()) == 0:
		return "that was recovering or joining"
	}
	return "at work"
}

func (p *process) believe(learn func()) {
	p.site.locked(func() {
		if !p.ghost {
			learn()
		}
	})
}

func (p *process) isGhost() bool { return p.ghost }

func (p *process) disks() (all []*disk.Mem) {
	for _, m := range p.site.members {
		all = append(all, m.fs)
	}
	return all
}

func (p *process) excuses(err error) bool {
	says := func(cause error) bool { return strings.Contains(err.Error(), cause.Error()) }
	// Damage is for the node to mend, and neither stops it nor reaches a client.
	return !says(api.ErrCorrupt) && (p.spoilt || errors.Is(err, api.ErrUnavailable) || errors.Is(err, context.Canceled) || says(disk.ErrNoSpace))
}

// milestones are counted when a node logs them.
var milestones = map[string]string{
	"found its data damaged":           "nodes found their data damaged",
	"had acknowledged":                 "nodes found that they had forgotten entries",
	"has copied the cluster's data, a": "copies made to join",
	`has copied the cluster's data" `:  "copies made to catch up",
	"this_node=true":                   "leaders elected",
	"torn tail":                        "torn tails cut",
	"reopening its files":              "brokers reopened",
}

// Write takes a line of the node's log.
func (p *process) Write(line []byte) (int, error) {
	s := p.site
	_, text, _ := strings.Cut(strings.TrimSpace(string(line)), " msg=")
	if strings.Contains(text, recoveredPanic) {
		s.failf("%s logged a panic: %s", p.address, text)
	}
	p.believe(func() {
		s.note("    %s %s", p.address, text)
		for words, milestone := range milestones {
			if strings.Contains(text, words) {
				s.count(milestone)
			}
		}
		if strings.Contains(text, "found its data damaged") && s.wounded != p.machine {
			s.failf("%s found damage, though none was done to it", p.address)
		}
	})
	return len(line), nil
}

// mishap is what a trap does.
type mishap string

const (
	cutOne      mishap = "a power cut"
	cutAll      mishap = "a power cut of all nodes"
	killOne     mishap = "a kill"
	failCall    mishap = "a failed call"
	failForGood mishap = "a disk that fails for good"
	hangCall    mishap = "a hanging call"
	fillUp      mishap = "a full disk"
)

// trap is a mishap that waits for a call to a machine's disk, even one by its next process.
type trap struct {
	*trigger
	mishap mishap
}

var (
	nodeFile       = target{path: dataDir + "/" + datadir.NodeName, working: 8}
	workingTargets = append([]target{nodeFile, {kind: disk.OpSyncDir, working: 6}}, targets...)
	copyingTargets = []target{
		nodeFile,
		{path: datadir.IncomingSuffix, working: 300},
		{path: datadir.LogName + datadir.IncomingSuffix, working: 60},
		{kind: disk.OpSync, path: datadir.IncomingSuffix, working: 12},
		{kind: disk.OpSyncDir, working: 25},
		{kind: disk.OpRemove, working: 20},
		{kind: disk.OpRename, path: nodeFile.path, working: 3},
		{kind: disk.OpRename, path: logDir, working: 2},
		{kind: disk.OpRename, path: datadir.SettingsName, working: 2},
	}
	startingTargets = slices.Concat(copyingTargets, syncs, []target{{working: 20}, {working: 100}, {working: 100}})
)

// setTrap needs world.mu.
func (s *site) setTrap(d dice, m *machine, among []target) {
	at := pick(d, among...)
	m.trap = &trap{
		&trigger{target: at, nth: 1 + d.IntN(at.working), after: pick(d, 0, 0, 1, 1, 2, 3, 6)},
		pick(d, cutOne, cutOne, cutAll, cutAll, killOne, killOne, failCall, failForGood, hangCall, fillUp),
	}
	s.note("%s will meet %s at %v", m.address, m.trap.mishap, m.trap.trigger)
}

func (p *process) hook(op disk.Op) error {
	if op.Path == otherFile {
		return nil
	}
	s, syncing := p.site, op.Kind == disk.OpSync || op.Kind == disk.OpSyncDir
	if syncing {
		var latency time.Duration
		limit := p.logLatency
		if strings.Contains(op.Path, datadir.IndexName) {
			limit = p.indexLatency
		}
		p.believe(func() { latency = s.luck.upTo(limit) })
		time.Sleep(latency)
	}
	var sprung mishap
	p.believe(func() { sprung = p.spring(op, syncing) })
	switch sprung {
	case fillUp:
		fillDisk(p.disk, 0)
	case hangCall:
		p.hang()
	default:
	}
	err := error(syscall.EIO)
	p.believe(func() {
		if sprung != failCall && !p.broken || !p.mayFail(op) {
			err = nil
		}
	})
	return err
}

// mayFail keeps damage to one machine: a segment that cannot be read is as good as lost.
func (p *process) mayFail(op disk.Op) bool {
	reads := op.Kind == disk.OpRead || op.Kind == disk.OpOpen
	return !reads || !strings.HasSuffix(op.Path, ".seg") || p.site.wounded == p.machine
}

// spring counts a call, and returns the mishap that it meets, if any. It needs world.mu.
func (p *process) spring(op disk.Op, syncing bool) mishap {
	s, t := p.site, p.trap
	// Virtual time would stand still if a call hung under one of Pebble's mutexes.
	canHang := syncing || op.Kind == disk.OpWrite && !strings.Contains(op.Path, datadir.IndexName)
	if t == nil || !t.fired() && !t.fires(op, false) || t.mishap == hangCall && !canHang || t.mishap == failCall && !p.mayFail(op) {
		return ""
	}
	p.trap = nil
	s.count("at a call: " + string(t.mishap))
	s.note("%s meets %s at %v", p.address, t.mishap, op)
	switch t.mishap {
	case cutOne:
		s.end(p.machine, cutPower, op.String())
	case killOne:
		s.end(p.machine, killProcess, op.String())
	case cutAll:
		s.end(p.machine, cutPower, op.String())
		for _, m := range s.members {
			s.end(m, cutPower, "the same moment")
		}
	case failCall, failForGood:
		p.spoilt, p.broken = true, p.broken || t.mishap == failForGood
	default:
	}
	return t.mishap
}

func (p *process) hang() {
	var calm <-chan struct{}
	var lasts time.Duration
	p.believe(func() { calm, lasts = p.site.calm, p.site.luck.upTo(8*time.Second) })
	select {
	case <-time.After(lasts):
	case <-calm:
	case <-p.dead:
	}
}

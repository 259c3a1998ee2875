package simulation

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"path"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/datadir"
	"github.com/weirmq/weir/internal/disk"
	"github.com/weirmq/weir/internal/entry"
	"github.com/weirmq/weir/internal/index"
	"github.com/weirmq/weir/internal/logpb"
	"github.com/weirmq/weir/internal/payload"
	"github.com/weirmq/weir/internal/queue"
	"github.com/weirmq/weir/internal/salvage"
)

// verify is weir check.
func verify(fs *disk.Mem) error {
	if _, err := datadir.ReadNode(fs, dataDir); err != nil {
		return err
	}
	report, err := salvage.Check(context.Background(), salvage.Options{FS: fs, Dir: dataDir}, disk.NewMem(roomy), "scratch")
	if err != nil {
		return err
	}
	for _, f := range report.Faults {
		if !f.Harmless {
			return fmt.Errorf("%s %s", f.File, f.Problem)
		}
	}
	return nil
}

func (s *site) compareAll() {
	s.await("the nodes to reach one entry", func() string {
		if s.compare(s.members...) < len(s.members) {
			return "they stay apart"
		}
		return ""
	})
}

// compare requires that the nodes with no wound have the same state as of an entry that all have
// committed, and that some of them verify. It returns how many had not got past that entry.
func (s *site) compare(toVerify ...*machine) (compared int) {
	upTo, images := uint64(math.MaxUint64), map[*machine]*disk.Mem{}
	for _, p := range s.running() {
		if p.machine != s.wounded {
			upTo = min(upTo, p.node.View().GetCommitIndex())
			images[p.machine] = p.disk.Clone()
		}
	}
	if upTo == 0 { // One is reopening its files.
		return 0
	}
	for _, m := range toVerify {
		if fs := images[m]; fs != nil {
			s.count("directories checked")
			if err := verify(fs.Clone()); err != nil {
				s.failf("%s is not sound: %v", m.address, err)
			}
		}
	}
	var first contents
	var firstAt string
	for m, fs := range images {
		switch got, err := contentsOf(fs, upTo); {
		case err != nil:
			s.failf("reading %s as of entry %d: %v", m.address, upTo, err)
		case got == nil:
			continue
		case first == nil:
			first, firstAt = got, m.address
		default:
			s.count("pairs of replicas compared")
			if key := first.differsAt(got); key != "" {
				s.failf("at entry %d, %q is %q on %s and %q on %s", upTo, key, first[key], firstAt, got[key], m.address)
			}
		}
		compared++
	}
	return compared
}

// contents is a node's replicated rows and its payloads.
type contents map[string]string

func (c contents) differsAt(o contents) string {
	for _, pair := range [][2]contents{{c, o}, {o, c}} {
		for key, value := range pair[0] {
			if other, ok := pair[1][key]; !ok || other != value {
				return key
			}
		}
	}
	return ""
}

// replica is a copy of a node's files, open.
type replica struct {
	log      *commitlog.Log
	store    datadir.Store
	payloads *payload.Map
	q        *queue.Queue
	contents contents
}

// contentsOf replays a node's log from its own last checkpoint up to an entry. It returns nil if the checkpoint is later.
func contentsOf(fs *disk.Mem, upTo uint64) (_ contents, err error) {
	r := &replica{}
	if r.log, err = commitlog.Open(fs, logDir, commitlog.Options{}); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.log.Close(false)) }()
	if r.store.Store, err = index.Open(fs, path.Join(dataDir, datadir.IndexName), index.Options{}); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.store.Close()) }()
	err = datadir.Guard(func() error {
		if err := r.replay(upTo); err != nil || r.q.Index() > upTo {
			return err
		} else if r.q.Index() < upTo {
			return fmt.Errorf("its log ends at entry %d", r.q.Index())
		}
		r.contents = contents{}
		if err := r.readPayloads(); err != nil {
			return err
		}
		// Where rows of delayed messages end depends on when each node flushed
		// them. What they mean shows in the other rows, once all have fallen due.
		if lastDue := r.readRows("row "); lastDue != 0 {
			err = r.tickAt(lastDue)
			r.readRows("later, row ")
		}
		return err
	})
	return r.contents, err
}

func (r *replica) replay(upTo uint64) error {
	_, covered, _ := r.store.Covered()
	r.payloads = payload.Open(r.store)
	r.q = queue.Open(r.store, r.payloads)
	entries := commitlog.Undecided{
		Read: func(at commitlog.Position) (commitlog.Frame, error) { return r.log.ReadFrame(at, nil) },
		Visit: func(f *commitlog.Frame) error {
			if f.Index > upTo {
				return nil
			}
			r.payloads.BeginEntry(f.At, entry.HeaderOf(f.Payload()).FirstID)
			defer r.payloads.EndEntry()
			_, err := r.q.Apply(f.Term, f.Index, f.Payload())
			return err
		},
	}
	if _, err := r.log.Recover(covered, entries.Add); err != nil {
		return err
	}
	return entries.Flush()
}

// readRows leaves out those of delayed messages, and returns when the last of these is due.
func (r *replica) readRows(label string) (lastDue int64) {
	const delays = 'w'
	r.q.Flush()
	r.store.Scan([]byte{'a'}, []byte{'z' + 1}, func(key, value []byte) bool {
		if key[0] == delays {
			lastDue = int64(binary.BigEndian.Uint64(key[1:]))
		} else {
			r.contents[label+string(key)] = string(value)
		}
		return true
	})
	return lastDue
}

func (r *replica) tickAt(wall int64) error {
	var b entry.Builder
	b.Begin(nil, r.q.LastID()+1)
	if err := b.Control(&logpb.Control{Command: &logpb.Control_Tick{Tick: &logpb.Tick{RetainBytes: math.MaxInt64}}}); err != nil {
		return err
	}
	_, err := r.q.Apply(r.q.Term(), r.q.Index()+1, b.Seal(wall, r.q.Now()[queue.Uptime], 0))
	return err
}

func (r *replica) readPayloads() (err error) {
	var places []payload.Place
	for t := range r.q.Topics() {
		for lane := range queue.Lane(queue.Lanes) {
			for page, stored, ok := r.q.Next(t, nil, lane.Start(), queue.Stored); ok; page, stored, ok = r.q.Next(t, nil, (page + 1).Pos(0), queue.Stored) {
				for i := range stored.All() {
					slot := r.q.Slots(t, page)[i]
					places = append(places, r.payloads.Locate(slot.ID, slot.Offset, slot.Size))
				}
			}
		}
	}
	readErr := (&payload.Reader{Log: r.log}).Read(places, func(i int, record api.Record, damage error) {
		r.contents[fmt.Sprint("message ", places[i].ID)], err = string(record), errors.Join(err, damage)
	})
	return errors.Join(readErr, err)
}

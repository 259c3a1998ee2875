package simulation

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/broker"
	"github.com/weirmq/weir/internal/disk"
)

// fullDisk is one way for a disk to fill.
type fullDisk struct {
	floor   int64 // Options.DiskFloor.
	byOther bool  // Someone else takes the last byte, and never gives it back.
	half    bool  // weir's backlog stops at half of the volume.
	restart string
}

func (c fullDisk) String() string {
	return fmt.Sprintf("floor=%d,other=%t,half=%t,restart=%s", c.floor, c.byOther, c.half, c.restart)
}

func fullDisks(restarts ...string) (cases []fullDisk) {
	for _, restart := range restarts {
		cases = append(cases,
			fullDisk{restart: restart},
			fullDisk{restart: restart, floor: -1},
			fullDisk{restart: restart, byOther: true},
			fullDisk{restart: restart, byOther: true, half: true})
	}
	return cases
}

func TestFullDiskDrainsAndResumes(t *testing.T) {
	for _, c := range fullDisks("none", "close", "cut") {
		t.Run(c.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fs := disk.NewMem(4 << 20)
				c.run(newRig(t, broker.Options{FS: fs, DiskFloor: c.floor}), func() { fillDisk(fs, 0) })
			})
		})
	}
}

// run fills the disk, restarts, drains and publishes again.
func (c fullDisk) run(r *rig, takeTheRest func()) {
	const perBatch, size, refuseAfter = 20, 1000, time.Second
	// The consumer is attached throughout, though it reads nothing until the disk is full.
	s := r.attach()
	r.must(s.Send(api.Control{Window: api.Window{Messages: 1, Bytes: 1}}))
	space, err := r.opts.FS.Space(r.opts.Dir)
	r.must(err)

	var want []string
	fill := func(limit int64) {
		for int64(len(want)*size) < limit {
			ms, bodies := numbered(len(want), perBatch, size)
			err := r.tryPublish(refuseAfter, ms...).Err
			if errors.Is(err, api.ErrFull) && !errors.Is(err, api.ErrOutcomeUnknown) {
				return
			}
			r.must(err)
			want = append(want, bodies...)
		}
		if limit == space.Total {
			r.Fatal("the disk never filled")
		}
	}
	if c.half {
		fill(space.Total / 2)
	} else {
		fill(space.Total)
	}
	if c.byOther {
		takeTheRest()
		fill(space.Total)
	}
	if int64(len(want)*size) < space.Total/3 {
		r.Fatalf("only %d bytes went onto a disk of %d", len(want)*size, space.Total)
	}

	switch c.restart {
	case "close":
		r.must(r.broker.Close())
		r.open(r.opts.FS)
		s = r.attach()
	case "cut":
		r.open(r.opts.FS.(*disk.Mem).PowerCut(2))
		s = r.attach()
	default:
		r.must(s.Send(api.Control{Window: api.Window{Messages: 500, Bytes: 1 << 20}}))
	}
	r.wantBacklog(s, want...)

	// As much again as a quarter of the volume fits, so the space is really back.
	want = nil
	for int64(len(want)*size) < space.Total/4 {
		ms, bodies := numbered(len(want), perBatch, size)
		r.publish(ms...)
		want = append(want, bodies...)
	}
	r.wantBacklog(r.attach(), want...)
	r.must(r.broker.Close())
}

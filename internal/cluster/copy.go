package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/cluster/peerpb"
	"github.com/weirmq/weir/internal/commitlog"
	"github.com/weirmq/weir/internal/disk"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

const (
	// pageTries is how often a page is asked for before its copy is begun again.
	pageTries = 5
	// loyaltyTicks is how long a source that has gone away in the middle of a copy is waited for.
	loyaltyTicks = 400
	// searchTicks is how long the leader may take to look through its log.
	searchTicks = 12_000
	// maxBackoffTicks is the longest wait after copies that this node could not store.
	maxBackoffTicks = 6000
)

// catchUp copies the cluster's data when the leader's log no longer reaches back to this node's.
// The node goes on voting meanwhile, with the log that it has.
func (n *Node) catchUp(ctx context.Context, copied chan<- lastEntry) {
	c := copier{Node: n}
	for leftovers := true; n.sleep(ctx, standingTicks); {
		f := n.roster.read()
		select {
		case <-n.behind:
		default:
			if h, _ := n.roster.from(f.leader); leftovers && f.leader != 0 && (f.leader == f.id || h.GetHasLog() && f.commit >= h.GetCommitIndex()) {
				leftovers = n.incoming.Discard() != nil
			}
			continue
		}
		if f.leaderAt == "" || f.leaderAt == f.self {
			continue
		}
		leftovers = true
		switch last, err := c.fetch(ctx, f.leaderAt, nil, max(f.commit, 1)); {
		case ctx.Err() != nil:
		case err != nil:
			n.log.Warn("weir is too far behind its leader's log, could not copy the data instead, and will try again", "error", err)
			n.sleep(ctx, electionTicks)
		case last != (lastEntry{}):
			copied <- last
			return
		}
	}
}

// copier fetches a copy of another node's data. A try goes on from the segments that the last one stored.
type copier struct {
	*Node
	source  string
	failure error     // The source's, in the last try.
	worked  time.Time // When it last sent a page.
	backoff int       // Ticks.
}

// choose keeps to one source for as long as there is hope of it, since no other has the same segments.
func (c *copier) choose(leader string, others []string) string {
	switch i := slices.Index(others, c.source); {
	case i >= 0 && c.failure == nil, !errors.Is(c.failure, api.ErrCorrupt) && time.Since(c.worked) < c.ticks(loyaltyTicks):
	case i >= 0 && c.source == leader:
		c.source = others[(i+1)%len(others)]
	default:
		c.source = leader
	}
	return c.source
}

// fetch leaves a verified copy ready to install, and returns its last entry. That is
// zero if the leader finds that its log does reach back to commit.
func (c *copier) fetch(ctx context.Context, leader string, others []string, commit uint64) (last lastEntry, err error) {
	if c.backoff > 0 && !c.sleep(ctx, c.backoff) {
		return last, ctx.Err()
	}
	held, err := c.incoming.Resume()
	if err != nil {
		return last, c.explain(err)
	}
	source := c.choose(leader, others)
	begin := &peerpb.BeginCopy{Id: c.roster.read().id, CommitIndex: commit}
	for _, e := range held {
		begin.Held = append(begin.Held, &peerpb.Segment{Number: e.Number, Salt: e.Salt, Side: e.Side, End: e.End})
	}
	patience := callTicks
	if commit != 0 {
		patience = searchTicks
	}
	res, err := c.call(ctx, source, patience, &peerpb.Request{BeginCopy: begin})
	if c.failure = err; err != nil || res.GetCopy().GetSession() == 0 {
		return last, err
	}
	c.log.Info("weir is copying the cluster's data", "from", source, "segments_held", len(held))
	defer c.roster.setProgress(0, 0)
	if err = c.receive(ctx, res.GetCopy().GetSession(), held); err == nil {
		err = c.incoming.Verify(ctx)
	}
	switch {
	case c.failure != nil:
		return last, fmt.Errorf("copying from %s: %w", source, err)
	case err != nil:
		return last, c.explain(err)
	}
	return lastEntry{res.GetCopy().GetTerm(), res.GetCopy().GetIndex()}, nil
}

// explain is for a failure on this node. It deletes a copy that is damaged, or that has filled the disk.
func (c *copier) explain(err error) error {
	c.backoff = min(max(2*c.backoff, electionTicks), maxBackoffTicks)
	switch {
	case errors.Is(err, disk.ErrNoSpace):
		return errors.Join(fmt.Errorf("%s has no room for a copy of the cluster's data; free some space, or start this node with an empty directory", c.opts.Dir), c.incoming.Discard())
	case errors.Is(err, api.ErrCorrupt):
		return errors.Join(err, c.incoming.Discard())
	}
	return fmt.Errorf("storing a copy of the cluster's data: %w", err)
}

// receive stores each page while the next is on its way.
func (c *copier) receive(ctx context.Context, session uint64, held []commitlog.Extent) error {
	reading, stop := context.WithCancel(ctx)
	r, w := io.Pipe()
	done := make(chan error, 1)
	go func() {
		err := c.readPages(reading, session, w)
		if reading.Err() != nil || errors.Is(err, io.ErrClosedPipe) {
			err = nil
		}
		done <- err
		_ = w.CloseWithError(err) // It cannot fail.
	}()
	err := c.incoming.Receive(ctx, held, r)
	stop()
	_ = r.Close() // It cannot fail.
	c.failure = <-done
	// If this is lost, the source ends the session by itself.
	_, _ = c.call(ctx, c.source, electionTicks, &peerpb.Request{EndCopy: &weirv1.EndBackupRequest{Session: session}})
	return cmp.Or(c.failure, ctx.Err(), err)
}

func (c *copier) readPages(ctx context.Context, session uint64, w io.Writer) error {
	for offset, tries := uint64(0), 0; ; {
		res, err := c.call(ctx, c.source, callTicks, &peerpb.Request{ReadCopy: &weirv1.ReadBackupRequest{Session: session, Offset: offset}})
		if tries++; isUnreachable(err) && tries < pageTries && c.sleep(ctx, tries*heartbeatTicks) {
			continue
		} else if err != nil {
			return err
		}
		page := res.GetPage()
		c.worked = time.Now()
		c.roster.setProgress(page.GetDone(), max(page.GetTotal(), 1))
		if _, err := w.Write(page.GetData()); err != nil || page.GetLast() {
			return err
		}
		offset, tries = offset+uint64(len(page.GetData())), 0
	}
}

package simulation

import (
	"context"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/disk"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

const (
	// drainRounds is how many seconds a backlog may take to drain, and then the log to shrink.
	drainRounds = 120
	// largestEntry bounds a Txn, and so a segment that was made to fit one.
	largestEntry = 64 << 10
)

var draining = workload{pace: 20 * time.Millisecond}

// drain is the last shift: all that is owed is delivered, and the disk is given back.
func (l *shift) drain() {
	for _, s := range l.subs {
		if s.seeking {
			l.seek(l.dice, s)
		}
		d := l.dice.fork()
		l.clients.Go(func() { l.consume(d, s, true) })
	}
	for _, t := range l.topics {
		l.setTopic(t, -1)
	}
	var left *weirv1.Topic
	if !l.eventually(func() bool { left = l.drainSome(); return left == nil }) {
		l.failf("the queue does not drain: %v", left)
	}
	l.stop()
	l.within("a client's call", l.clients.Wait)
	l.resting, l.stop = context.WithCancel(context.Background())
	if !l.audit() {
		l.failf("the last audit was refused")
	}
	// There remain the active segment and the next.
	limit := l.opts.SegmentBytes + max(l.opts.SegmentBytes, largestEntry)
	var disks []*disk.Mem
	l.locked(func() { disks = l.host.disks() })
	for i, fs := range disks {
		if !l.eventually(func() bool { n, bytes := segmentsOn(fs); return n <= 2 && bytes <= limit }) {
			_, bytes := segmentsOn(fs)
			l.failf("everything is finished, and the log on disk %d still has %d bytes in %v", i+1, bytes, segmentPaths(fs))
		}
	}
}

func (l *shift) eventually(holds func() bool) bool {
	for range drainRounds {
		if holds() {
			return true
		}
		if !l.sleep(time.Second) {
			break
		}
	}
	return false
}

// drainSome fills a gap in some Seq and redrives the dead. It returns a topic that is not empty yet, if any.
func (l *shift) drainSome() *weirv1.Topic {
	gaps := false
	if l.locked(func() { gaps = len(l.unsent) > 0 }); gaps {
		l.send(l.dice, func(b *batch) {
			for _, spec := range l.unsent {
				l.add(b, api.Message{Key: spec.Key, Seq: spec.Seq}, 0, orders)
			}
			l.unsent = nil
		})
	}
	described, err := l.broker.Admin().Describe(context.Background(), &weirv1.DescribeRequest{})
	if l.vet("Describe", err); err != nil || gaps {
		return &weirv1.Topic{Name: orders}
	}
	var left *weirv1.Topic
	for _, t := range l.topics {
		got := named(described.GetTopics(), t.name)
		for _, s := range t.subs {
			if named(got.GetSubscriptions(), s.name).GetDead() > 0 {
				l.revive(s, weirv1.Action_ACTION_REDRIVE)
			}
		}
		if got.GetMessages() != 0 || got.GetBytes() != 0 || slices.ContainsFunc(got.GetSubscriptions(), holdsAny) {
			left = got
		}
	}
	return left
}

func holdsAny(s *weirv1.Subscription) bool {
	return s.GetReady()|s.GetInFlight()|s.GetDelayed()|s.GetRetrying()|s.GetBlocked()|s.GetDead() != 0
}

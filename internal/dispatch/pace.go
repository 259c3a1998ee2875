package dispatch

import (
	"slices"
	"time"

	"github.com/weirmq/weir/internal/queue"
)

// paceSlack is how far a late timer may be caught up on. It is also the largest burst.
const paceSlack = float64(20 * time.Millisecond)

// pacer spaces hand-outs at a subscription's Rate.
type pacer struct {
	next     int64 // The uptime from which another may go.
	fraction float64
}

func gapAt(rate float64) float64 { return min(float64(time.Second)/rate, float64(queue.Never/4)) }

// retune keeps a slow rate's long wait from outlasting a change to a faster one.
func (p *pacer) retune(now int64, rate float64) {
	if rate > 0 {
		p.next = min(p.next, now+int64(gapAt(rate)))
	}
}

func (p *pacer) take(now int64, rate float64) {
	gap := gapAt(rate)
	slack := int64(paceSlack)
	if gap > paceSlack {
		slack = 0
	}
	p.fraction += gap
	p.next = max(p.next, now-slack) + int64(p.fraction)
	p.fraction -= float64(int64(p.fraction))
}

// Forwarded stops a subscription that forwarded into a full topic until that has
// room, unless the topic is itself waiting on this one, which would never end.
func (d *Dispatcher) Forwarded(o queue.Route) {
	if o.Source.Deleted || !d.full(o.Target) || d.waitsOn(o.Target, o.Source.Topic, map[*queue.Topic]bool{}) {
		return
	}
	if s := d.state(o.Source); !slices.Contains(s.heldBy, o.Target) {
		s.heldBy = append(s.heldBy, o.Target)
		d.holding[o.Target] = append(d.holding[o.Target], s)
	}
}

// full reports whether forwards to a topic must stop. On a full disk they go on
// whenever the topic has drained, since it may be their source that fills it.
func (d *Dispatcher) full(t *queue.Topic) bool {
	return !t.Deleted && (t.Over(1, 1) && !t.Settings.DropOldest || d.diskFull && t.Messages > 0)
}

// SetDiskFull says whether the free space is down to its floor.
func (d *Dispatcher) SetDiskFull(full bool) {
	if d.diskFull && !full {
		for t := range d.holding {
			d.TopicChanged(t)
		}
	}
	d.diskFull = full
}

// AwaitsDisk reports whether a subscription may be held back for lack of free space.
func (d *Dispatcher) AwaitsDisk() bool { return d.diskFull && len(d.holding) > 0 }

func (d *Dispatcher) waitsOn(t, source *queue.Topic, seen map[*queue.Topic]bool) bool {
	if t == source || seen[t] {
		return t == source
	}
	seen[t] = true
	return slices.ContainsFunc(d.byTopic[t], func(s *sub) bool {
		return slices.ContainsFunc(s.heldBy, func(next *queue.Topic) bool { return d.waitsOn(next, source, seen) })
	})
}

func (s *sub) heldBack() bool {
	s.heldBy = slices.DeleteFunc(s.heldBy, func(t *queue.Topic) bool {
		free := !s.d.full(t)
		if free {
			removeFrom(s.d.holding, t, s)
		}
		return free
	})
	return len(s.heldBy) > 0
}

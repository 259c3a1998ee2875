package queue

import (
	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/entry"
)

// Outcome is what one command did.
type Outcome struct {
	// Err means that the command changed nothing.
	Err        error
	Duplicates []api.Duplicate
	// Repeat is the first answer to a stamped transaction that was stored before.
	Repeat *Receipt
	// Missed lists the settles of messages that were already finished or removed.
	Missed []Ref
	// Refused lists the acks that became failures, because a forward was refused.
	Refused []api.Refusal
	// Forwarded lists where forwards went, with some repeats.
	Forwarded []Route
	// Changed counts the messages that a Change acted on.
	Changed int64
	// Created lists the subscriptions that a Set made.
	Created []*Sub
}

// Ref names a message within a subscription.
type Ref struct {
	Sub uint64
	Pos Pos
}

// Route says that a subscription forwarded to a topic.
type Route struct {
	Source *Sub
	Target *Topic
}

// Apply runs one committed entry. It returns an outcome for each command, valid
// until the next call. An error means that the entry is malformed, and that the
// Queue must not be used again.
func (q *Queue) Apply(term, index uint64, payload []byte) ([]Outcome, error) {
	d := &q.decoder
	d.Reset(payload)
	q.term, q.index, q.jitter = term, index, d.Jitter
	if d.Header != entry.Blank {
		q.now = q.now.Advance(d.Time, d.Uptime)
	}
	clear(q.outcomes)
	q.outcomes = q.outcomes[:0]
	for c := d.Next(); c != nil; c = d.Next() {
		q.outcomes = append(q.outcomes, Outcome{})
		out := &q.outcomes[len(q.outcomes)-1]
		if c.Control != nil {
			out.Err = q.control(c.Control, out)
		} else {
			out.Err = q.txn(c, out)
		}
	}
	q.lastID = max(q.lastID+1, d.NextID) - 1
	for _, t := range q.touched {
		q.logFinished(t)
		t.touched = false
		q.observer.TopicChanged(t)
	}
	clear(q.touched)
	q.touched = q.touched[:0]
	q.Trim()
	return q.outcomes, d.Err()
}

func (q *Queue) txn(c *entry.Command, out *Outcome) error {
	stamped := c.Stamp.Producer != 0 && len(c.Publishes) > 0 && len(c.Publishes[0].Topics) > 0
	if stamped {
		var err error
		if out.Repeat, err = q.Recall(q.topics[string(c.Publishes[0].Topics[0])], c.Stamp); out.Repeat != nil || err != nil {
			return err
		}
	}
	if err := q.checkPublishes(c.Publishes); err != nil {
		return err
	}
	for i := range c.Publishes {
		q.publish(&c.Publishes[i], c.Publishes[0].FirstID, &out.Duplicates)
	}
	if stamped && q.topics[string(c.Publishes[0].Topics[0])] != nil { // An Existing publish may have passed it over.
		q.remember(c, out.Duplicates)
	}
	q.ack(c.Acks, out)
	for i := range c.Settles {
		q.settle(&c.Settles[i], out)
	}
	return nil
}

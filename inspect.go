package weir

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/weirmq/weir/internal/api"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// StoredMessage is a message as the broker holds it.
type StoredMessage struct {
	Message
	ID        ID
	Published time.Time
	Due       time.Time // Zero unless it was delayed.
	Expires   time.Time // Zero unless it has a TTL.
	// Standings has one entry for the selector's subscription, or else one for
	// each, in order of name. A topic with no subscription has one with no name.
	Standings []Standing
	// Damage says why the Message could not be read. It is empty for an intact one.
	Damage string
}

// Standing is a message's story in one subscription. Attempts and Failures are
// forgotten once it is finished.
type Standing struct {
	Subscription string
	State        State
	Attempts     int       // How many are used.
	Failures     []Failure // The last few, oldest first.
	// Reason and Died say why and since when it is dead.
	Reason DeadReason
	Died   time.Time
	// RetryAt is when a retrying message comes back.
	RetryAt time.Time
	// AwaitsSeq or AwaitsID is what a blocked message waits for. With neither, it
	// is behind its key.
	AwaitsSeq uint64
	AwaitsID  ID
	// Consumer names who has a message that is in flight.
	Consumer string
}

// Failure is one failed attempt.
type Failure struct {
	Time  time.Time
	Error string
}

// Peek lists the messages that sel picks, without taking them: highest priority
// first, then oldest first, and those still delayed last. It reads a page at a
// time, so it suits a backlog of any size. An error is the last thing that it yields.
func (c *Client) Peek(ctx context.Context, sel Selector) iter.Seq2[StoredMessage, error] {
	return func(yield func(StoredMessage, error) bool) {
		selector, err := sel.toProto()
		if err != nil {
			yield(StoredMessage{}, err)
			return
		}
		// Pages start small, for the caller who wants only the first few.
		const firstPage, largestPage = 100, 1000
		req := &weirv1.ListMessagesRequest{Selector: selector, Limit: firstPage}
		for {
			page, err := c.broker.Admin().ListMessages(ctx, req)
			if err != nil {
				yield(StoredMessage{}, err)
				return
			}
			if !yieldStored(page.GetMessages(), yield) || len(page.GetCursor()) == 0 {
				return
			}
			req = &weirv1.ListMessagesRequest{Selector: selector, Limit: largestPage, Cursor: page.GetCursor()}
		}
	}
}

// DeadLetters is [Client.Peek] at dead letters alone, whatever sel.States says.
// [SubscriptionInfo] counts them by reason.
func (c *Client) DeadLetters(ctx context.Context, sel Selector) iter.Seq2[StoredMessage, error] {
	return c.Peek(ctx, sel.only(StateDead))
}

// Count returns how many messages [Client.Peek] would list. It scans them;
// [Client.Stats] does not.
func (c *Client) Count(ctx context.Context, sel Selector) (int64, error) {
	if !sel.matchesFinished() { // The broker can then count without reading bodies.
		return c.change(ctx, sel, &weirv1.ChangeMessagesRequest{Action: weirv1.Action_ACTION_CANCEL, DryRun: true})
	}
	var n int64
	for _, err := range c.Peek(ctx, sel) {
		if err != nil {
			return 0, err
		}
		n++
	}
	return n, nil
}

// Trace returns one message with its story in each subscription, or
// [ErrNotFound] if it is no longer stored. To trace a key, [Client.Peek] at it.
func (c *Client) Trace(ctx context.Context, topic string, id ID) (StoredMessage, error) {
	for m, err := range c.Peek(ctx, Selector{Topic: topic, IDs: []ID{id}}) {
		return m, err
	}
	return StoredMessage{}, fmt.Errorf("%w: topic %q holds no message %v", ErrNotFound, topic, id)
}

// Tail follows the messages that fall due in a topic from this call on, without
// taking or holding them. They have no Standings. It ends with no error when ctx
// does; any other error is the last thing that it yields.
func (c *Client) Tail(ctx context.Context, topic string) iter.Seq2[StoredMessage, error] {
	var page *weirv1.TailResponse
	next := func() (err error) {
		page, err = c.broker.Admin().Tail(ctx, &weirv1.TailRequest{Topic: topic, Cursor: page.GetCursor()})
		return err
	}
	err := checkNames(topic)
	if err == nil {
		err = next()
	}
	return func(yield func(StoredMessage, error) bool) {
		for err == nil {
			if err = next(); err == nil && !yieldStored(page.GetMessages(), yield) {
				return
			}
		}
		if ctx.Err() == nil {
			yield(StoredMessage{}, err)
		}
	}
}

// LastSeq returns the highest Seq published with a key, or 0, so that a producer
// that restarts can carry on from it.
func (c *Client) LastSeq(ctx context.Context, topic, key string) (uint64, error) {
	if err := checkKey(topic, key); err != nil {
		return 0, err
	}
	resp, err := c.broker.Admin().LastSeq(ctx, &weirv1.LastSeqRequest{Topic: topic, Key: []byte(key)})
	return resp.GetSeq(), err
}

func checkKey(topic, key string) error {
	if key == "" {
		return fmt.Errorf("%w: the key is empty", ErrInvalid)
	}
	_, err := Selector{Topic: topic, Key: key}.toProto()
	return err
}

func yieldStored(page []*weirv1.StoredMessage, yield func(StoredMessage, error) bool) bool {
	for _, m := range page {
		if !yield(storedMessageOf(m), nil) {
			return false
		}
	}
	return true
}

func storedMessageOf(p *weirv1.StoredMessage) StoredMessage {
	m := StoredMessage{
		ID: ID(p.GetId()), Published: timeOf(p.GetPublished()), Due: timeOf(p.GetDue()),
		Expires: timeOf(p.GetExpires()), Damage: p.GetDamage(),
	}
	if m.Damage == "" {
		if err := m.decode(api.Record(p.GetRecord())); err != nil {
			m.Damage = err.Error()
		}
	}
	for _, s := range p.GetStandings() {
		m.Standings = append(m.Standings, standingOf(s))
	}
	return m
}

func standingOf(p *weirv1.Standing) Standing {
	s := Standing{
		Subscription: p.GetSubscription(), State: states.name(p.GetState()), Attempts: int(p.GetAttempts()),
		Reason: deadReasons.name(p.GetReason()), Died: timeOf(p.GetDied()), RetryAt: timeOf(p.GetRetryAt()),
		AwaitsSeq: p.GetAwaitsSeq(), AwaitsID: ID(p.GetAwaitsId()), Consumer: p.GetConsumer(),
	}
	for _, f := range p.GetFailures() {
		s.Failures = append(s.Failures, Failure{Time: timeOf(f.GetTime()), Error: f.GetError()})
	}
	return s
}

package model

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/api"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// draft is a publish that has not been stored yet.
type draft struct {
	topics   []*topic
	messages []*message
}

func (r *run) newDraft() draft {
	d := draft{topics: []*topic{pick(r, r.topics)}}
	if other := pick(r, r.topics); other != d.topics[0] && r.chance(30) {
		d.topics = append(d.topics, other)
	}
	count := 1 + r.rand.IntN(2)*r.rand.IntN(6)
	if r.sometimes("pages", 10) && len(d.topics[0].messages) < 300 {
		count = 100 + r.rand.IntN(200)
	}
	// A large batch shares its times, or the model would stop for each message.
	delay, ttl := r.duration(3*time.Second), r.duration(5*time.Second)
	for range count {
		if count < 100 && r.chance(50) {
			delay, ttl = r.duration(3*time.Second), r.duration(5*time.Second)
		}
		d.messages = append(d.messages, r.newMessage(d.topics, delay, ttl, count < 100))
	}
	return d
}

func (r *run) newMessage(topics []*topic, delay, ttl time.Duration, large bool) *message {
	r.serial++
	msg := &message{serial: r.serial, due: r.now}
	msg.Body = fmt.Append(nil, r.serial)
	if large && r.chance(40) {
		msg.Body = bytes.Repeat(msg.Body, r.rand.IntN(5000))
	}
	if r.chance(10) {
		msg.Headers = map[string]string{"serial": fmt.Sprint(r.serial)}
	}
	if r.sometimes("priority", 40) {
		msg.Priority = pick(r, []int{1, 5, api.MaxPriority})
	}
	if r.sometimes("delay", 25) {
		msg.due += delay
		if early := time.Duration(r.rand.IntN(1000)) * time.Microsecond; r.chance(50) {
			msg.Delay = delay - early
		} else {
			msg.At = r.start.Add(msg.due - early)
		}
	}
	if r.sometimes("ttl", 30) {
		msg.TTL = pick(r, []time.Duration{ttl, ttl, ttl, -1})
	}
	if r.sometimes("keys", 70) {
		msg.Key = pick(r, []string{"j", "k", "k", "l"})
	}
	if r.sometimes("seq", 35) {
		msg.Key = pick(r, []string{"k", "q"})
		msg.Seq = r.nextSeq(topics[0], msg.Key)
	}
	if t := topics[0]; len(topics) == 1 {
		for len(t.ids) > 0 && r.sometimes("after", 20) {
			id := pick(r, t.ids[max(len(t.ids)-8, 0):])
			if on := t.message(id); msg.Seq == 0 || !t.awaitsLaterSeq(on, msg) {
				msg.After = append(msg.After, id)
			}
		}
		if r.sometimes("dedup", 30) {
			msg.DedupID = fmt.Sprint("d", r.rand.IntN(6))
		}
	}
	msg.size = int64(len(api.AppendRecord(nil, &msg.Message)) - api.RecordOverhead)
	return msg
}

// awaitsLaterSeq reports whether on is, or comes After, a later number of msg's key.
func (t *topic) awaitsLaterSeq(on, msg *message) bool {
	return on != nil && (on.Key == msg.Key && on.Seq > msg.Seq ||
		slices.ContainsFunc(on.After, func(id uint64) bool { return t.awaitsLaterSeq(t.message(id), msg) }))
}

// nextSeq mostly gives a key's next number, but also skips ahead and repeats.
func (r *run) nextSeq(t *topic, key string) uint64 {
	n := number{t.name + key, 1}
	for r.sent[n] {
		n.seq++
	}
	if r.chance(40) {
		n.seq = max(n.seq+uint64(r.rand.IntN(5)), 2) - 1
	}
	r.sent[n] = true
	return n.seq
}

func (d draft) encode() api.Publish {
	p := api.Publish{Count: len(d.messages)}
	for _, t := range d.topics {
		p.Topics = append(p.Topics, t.name)
	}
	for _, msg := range d.messages {
		p.Records = api.AppendRecord(p.Records, &msg.Message)
	}
	return p
}

func (d draft) String() string {
	text := fmt.Sprint(d.encode().Topics)
	for _, msg := range d.messages {
		text += " " + msg.String()
		for _, field := range []struct {
			set  bool
			text string
		}{
			{msg.Key != "", "key=" + msg.Key}, {msg.Seq != 0, fmt.Sprint("seq=", msg.Seq)}, {msg.Priority != 0, fmt.Sprint("priority=", msg.Priority)},
			{msg.Delay != 0 || !msg.At.IsZero(), fmt.Sprint("due=", msg.due)}, {msg.TTL != 0, fmt.Sprint("ttl=", msg.TTL)},
			{msg.DedupID != "", "dedup=" + msg.DedupID}, {msg.After != nil, fmt.Sprint("after=", msg.After)},
		} {
			if field.set {
				text += "," + field.text
			}
		}
	}
	return text
}

func (r *run) submit(txn *api.Txn) api.Result {
	results := make(chan api.Result, 1)
	r.broker.Submit(r.t.Context(), txn, func(res api.Result) { results <- res })
	return <-results
}

// first returns the message that msg repeats, or nil.
func (r *run) first(t *topic, msg *message) *message {
	if first := t.firsts[msg.DedupID]; first != nil && r.now < first.published+t.DedupWindow {
		return first
	}
	return nil
}

// fits reports whether there is room for messages in every one of the draft's topics.
// Repeats within one batch may be charged for, unless lenient.
func (r *run) fits(d draft, messages []*message, lenient bool) bool {
	return !slices.ContainsFunc(d.topics, func(t *topic) bool {
		seen := map[string]bool{}
		fresh := filter(messages, func(msg *message) bool {
			repeat := seen[msg.DedupID] && lenient
			seen[msg.DedupID] = msg.DedupID != ""
			return r.first(t, msg) == nil && !repeat
		})
		return len(fresh) > 0 && !t.DropOldest && t.exceeds(fresh...)
	})
}

func (r *run) publish() {
	d := r.newDraft()
	txn := &api.Txn{Publishes: []api.Publish{d.encode()}, Divisible: r.sometimes("caps", 30)}
	res := r.submit(txn)
	r.logf("publish %v (divisible: %v): %d from ID %d, %v", d, txn.Divisible, res.Stored, res.FirstID, res.Err)
	if res.Err != nil && !errors.Is(res.Err, api.ErrFull) {
		r.fail("publish: %v", res.Err)
	}
	refused := d.messages
	if txn.Divisible {
		refused = refused[:min(res.Stored+1, len(refused))]
	}
	if res.Stored < len(d.messages) && r.fits(d, refused, false) || !r.fits(d, d.messages[:res.Stored], true) {
		r.fail("the publish stored %d of %d messages, against its caps", res.Stored, len(d.messages))
	}
	if d.messages = d.messages[:res.Stored]; res.Stored > 0 && res.FirstID <= r.lastID {
		r.fail("ID %d follows %d", res.FirstID, r.lastID)
	}
	r.step(func() {
		if res.Stored == 0 {
			return
		}
		if want := r.storeDraft(d, res.FirstID); !slices.Equal(res.Duplicates, want) {
			r.fail("the duplicates are %v, want %v", res.Duplicates, want)
		}
	})
	r.compareLastSeq(d.topics[0])
}

func (r *run) storeDraft(d draft, firstID uint64) (duplicates []api.Duplicate) {
	for _, t := range d.topics {
		for i, msg := range d.messages {
			if first := r.first(t, msg); first != nil {
				duplicates = append(duplicates, api.Duplicate{Index: i, ID: first.id})
				continue
			}
			own := *msg
			own.id = firstID + uint64(i)
			r.store(t, &own)
		}
		r.dropOldest(t)
	}
	r.lastID, r.lastPublish = firstID+uint64(len(d.messages))-1, r.now
	return duplicates
}

func (r *run) compareLastSeq(t *topic) {
	res, err := r.broker.Admin().LastSeq(r.t.Context(), &weirv1.LastSeqRequest{Topic: t.name, Key: []byte("k")})
	r.must(err)
	equal(r, t.name, "the last Seq of k", res.GetSeq(), t.lastSeq["k"])
}

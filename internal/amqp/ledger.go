package amqp

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/weirmq/weir/internal/api"
)

// held is a delivery that the client has yet to settle.
type held struct {
	api.Lease
	tag     uint64
	by      *consumer     // Nil if it came by basic.get.
	due     time.Duration // From when the connection began.
	attempt int32
	verdict api.SettleKind // Given in an open transaction.
	struck  bool
	drops   bool // Its queue keeps nothing that an AMQP consumer rejects.
}

func (h *held) addTo(txn *api.Txn, kind api.SettleKind) {
	if kind == api.Reject && h.drops {
		kind = api.Ack
	}
	switch kind {
	case api.Ack:
		txn.Acks = append(txn.Acks, h.Lease)
	case api.Reject:
		txn.Settles = append(txn.Settles, api.Settle{Lease: h.Lease, Kind: kind, Attempt: h.attempt, Error: "its AMQP consumer rejected it"})
	default:
		txn.Settles = append(txn.Settles, api.Settle{Lease: h.Lease, Kind: kind, Attempt: h.attempt})
	}
}

// ledger is a channel's deliveries, in order of tag.
type ledger struct {
	entries []held
	lastTag uint64
	// Of the entries that are not struck.
	consumed, fetched int
}

func (l *ledger) nextTag() uint64 {
	l.lastTag++
	return l.lastTag
}

func (l *ledger) add(h held) {
	l.entries = append(l.entries, h)
	l.count(&h, +1)
}

func (l *ledger) count(h *held, n int) {
	if h.by == nil {
		l.fetched += n
	} else {
		l.consumed += n
		h.by.holding += n
	}
}

// strike takes an entry out. Call tidy once the loop is over.
func (l *ledger) strike(h *held) {
	l.count(h, -1)
	h.struck, h.by = true, nil
}

func (l *ledger) tidy() {
	for len(l.entries) > 0 && l.entries[0].struck {
		l.entries = l.entries[1:]
	}
	if len(l.entries) > 2*(l.consumed+l.fetched) {
		l.entries = slices.DeleteFunc(l.entries, func(h held) bool { return h.struck })
	}
}

// pick returns the entries that a settle may name, struck ones among them. It fails if the tag is not unsettled.
func (l *ledger) pick(tag uint64, multiple bool) ([]held, bool) {
	if multiple && tag == 0 {
		return l.entries, true
	}
	i, found := 0, len(l.entries) > 0 && l.entries[0].tag == tag
	if !found {
		i, found = slices.BinarySearchFunc(l.entries, tag, func(h held, tag uint64) int { return cmp.Compare(h.tag, tag) })
	}
	switch {
	case !found || l.entries[i].struck || l.entries[i].verdict != 0:
		return nil, false
	case multiple:
		return l.entries[:i+1], true
	default:
		return l.entries[i : i+1], true
	}
}

func (l *ledger) all() iter.Seq[*held] {
	return func(yield func(*held) bool) {
		for i := range l.entries {
			if h := &l.entries[i]; !h.struck && !yield(h) {
				return
			}
		}
	}
}

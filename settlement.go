package weir

import "github.com/weirmq/weir/internal/api"

// A settlement gathers the outcomes of deliveries into one Txn.
type settlement struct {
	txn  api.Txn
	load load // Of forwards and error texts.
}

func (s *settlement) len() int { return len(s.txn.Acks) + len(s.txn.Settles) }

// fits reports whether s would be within the limits of a batch with more in it.
func (s *settlement) fits(more load) bool {
	return s.len() == 0 || s.load.plus(more).plus(load{messages: s.len()}).check() == nil
}

func (s *settlement) ack(h *held) { s.txn.Acks = append(s.txn.Acks, h.lease) }

// ackMarked acks a delivery with its forwards.
func (s *settlement) ackMarked(h *held, m *marked) {
	if len(m.forwards) == 0 {
		s.ack(h)
		return
	}
	s.txn.Settles = append(s.txn.Settles, api.Settle{Lease: h.lease, Kind: api.Ack, Attempt: h.attempt, Forwards: m.forwards})
	s.load = s.load.plus(m.load)
}

func (s *settlement) add(h *held, v *verdict) {
	s.txn.Settles = append(s.txn.Settles, api.Settle{Lease: h.lease, Kind: v.kind, Attempt: h.attempt, Wait: v.wait, Error: v.text})
	s.load.bytes += len(v.text)
}

func (s *settlement) reset() {
	clear(s.txn.Settles)
	*s = settlement{txn: api.Txn{Acks: s.txn.Acks[:0], Settles: s.txn.Settles[:0]}}
}

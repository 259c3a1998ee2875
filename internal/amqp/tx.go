package amqp

import (
	"cmp"
	"context"

	"github.com/weirmq/weir/internal/amqp/frame"
	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/budget"
)

// transaction is what a channel has done since its last commit. Its settles are marked in the ledger.
type transaction struct {
	bundle
	returns frame.Writer
	hoard   budget.Hoard
}

var errNoTx = frame.PreconditionFailed.Errorf("channel is not transactional")

func (ch *channel) selectTx(r *frame.Reader) error {
	if err := r.Err(); err != nil {
		return err
	}
	if ch.confirms.on {
		return frame.PreconditionFailed.Errorf("cannot switch from confirm to tx mode")
	}
	ch.tx = cmp.Or(ch.tx, &transaction{})
	return ch.answer(false, frame.TxSelectOk, nil)
}

func (ch *channel) publishInTx(m *message, encoded *api.Message, returned bool) error {
	const nameBytes, messageBytes = 32, 128
	tx := ch.tx
	before := len(tx.records) + len(tx.returns.Bytes)
	if tx.add(&ch.route, encoded, m.priority()); returned {
		ch.writeReturn(&tx.returns, m)
	}
	added := len(tx.records) + len(tx.returns.Bytes) - before
	if !tx.hoard.Grow(ch.server.Budget, added+messageBytes+nameBytes*len(ch.route.topics)) {
		return frame.PreconditionFailed.Errorf("the server has no room for so much in open transactions; commit more often, or raise --max-client-memory")
	}
	return nil
}

// commit stores the publishes and settles as one Txn, or none of them. As on RabbitMQ, a settle for a deleted queue does no harm.
func (ch *channel) commit(r *frame.Reader) error {
	if r.Err() != nil || ch.tx == nil {
		return cmp.Or(r.Err(), errNoTx)
	}
	s := &submission{Txn: api.Txn{Publishes: ch.tx.seal(), Strict: true}}
	ch.mu.Lock()
	for h := range ch.ledger.all() {
		if h.verdict != 0 {
			h.addTo(&s.Txn, h.verdict)
			ch.rejected = ch.rejected || h.verdict == api.Reject
		}
	}
	ch.mu.Unlock()
	// A connection that closes requeues what it holds, so the publishes must not be stored after that.
	answers := make(chan api.Result, 1)
	ch.submitUntil(ch.ctx, s, func(r api.Result) { answers <- r })
	result := <-answers
	if result.Err != nil {
		return cmp.Or(context.Cause(ch.ctx), result.Err)
	}
	ch.mu.Lock()
	for h := range ch.ledger.all() {
		if h.verdict != 0 {
			ch.strike(h)
		}
	}
	ch.ledger.tidy()
	ch.out.Bytes = append(ch.out.Bytes, ch.tx.returns.Bytes...)
	ch.mu.Unlock()
	ch.abandonTx()
	ch.closeRetired()
	return ch.answer(false, frame.TxCommitOk, nil)
}

func (ch *channel) rollBack(r *frame.Reader) error {
	if r.Err() != nil || ch.tx == nil {
		return cmp.Or(r.Err(), errNoTx)
	}
	ch.abandonTx()
	return ch.answer(false, frame.TxRollbackOk, nil)
}

// abandonTx starts the transaction afresh, if there is one. What it settled is unacknowledged again.
func (ch *channel) abandonTx() {
	if ch.tx == nil {
		return
	}
	ch.tx.hoard.Release()
	ch.tx = &transaction{}
	ch.mu.Lock()
	defer ch.mu.Unlock()
	for h := range ch.ledger.all() {
		h.verdict = 0
	}
}

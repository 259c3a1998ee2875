package wire

import (
	"fmt"
	"time"

	"github.com/weirmq/weir/internal/api"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// EncodeTxn fills in what a Txn publishes and settles. out then shares its records.
func EncodeTxn(out *weirv1.Txn, txn *api.Txn) {
	out.Publishes, out.Acks = encodePublishes(txn.Publishes), PackLeases(txn.Acks)
	out.Divisible, out.Lazy, out.Strict = txn.Divisible, txn.Lazy, txn.Strict
	for i := range txn.Settles {
		s := &txn.Settles[i]
		out.Settles = append(out.Settles, &weirv1.Settle{
			Lease: FormatLease(s.Lease, s.Attempt), Kind: weirv1.Settle_Kind(s.Kind), Wait: duration(s.Wait),
			Error: s.Error, Forwards: encodePublishes(s.Forwards),
		})
	}
}

func encodePublishes(ps []api.Publish) (out []*weirv1.Publish) {
	for i := range ps {
		out = append(out, &weirv1.Publish{Topics: ps[i].Topics, Count: int64(ps[i].Count), Records: ps[i].Records, Existing: ps[i].Existing})
	}
	return out
}

// DecodeTxn checks a Txn, and fills in txn but for its producer and its hooks.
func DecodeTxn(txn *api.Txn, in *weirv1.Txn) (err error) {
	txn.Divisible, txn.Lazy, txn.Waited = in.GetDivisible(), in.GetLazy(), time.Duration(in.GetWaited())
	txn.Strict = in.GetStrict()
	txn.Stamp = api.Stamp{Number: in.GetNumber(), Floor: in.GetFloor(), Repeat: in.GetRepeat()}
	var load Load
	if txn.Publishes, err = load.publishes(txn.Publishes, in.GetPublishes()); err != nil {
		return err
	}
	if txn.Acks, err = UnpackLeases(in.GetAcks()); err != nil {
		return err
	}
	for _, s := range in.GetSettles() {
		settle, err := ParseLease(s.GetLease())
		if err != nil {
			return err
		}
		if s.GetKind() < 0 || s.GetKind() > weirv1.Settle_KIND_REQUEUE {
			return fmt.Errorf("%w: the settle of message %d is of no known kind", api.ErrInvalid, settle.ID)
		}
		settle.Kind, settle.Wait, settle.Error = max(api.SettleKind(s.GetKind()), api.Ack), s.GetWait().AsDuration(), api.ErrorText(s.GetError())
		if settle.Forwards, err = load.publishes(nil, s.GetForwards()); err != nil {
			return err
		}
		txn.Settles = append(txn.Settles, settle)
	}
	return nil
}

func (l *Load) publishes(out []api.Publish, in []*weirv1.Publish) (_ []api.Publish, err error) {
	for _, one := range in {
		p := api.Publish{Topics: one.GetTopics(), Count: int(one.GetCount()), Records: one.GetRecords()}
		switch {
		case len(one.GetMessages()) == 0:
			err = l.records(&p)
		case p.Count != 0 || len(p.Records) > 0:
			err = fmt.Errorf("%w: a publish has both messages and records; choose one", api.ErrInvalid)
		default:
			p, err = l.Publish(p.Topics, one.GetMessages())
		}
		if err != nil {
			return nil, err
		}
		p.Existing = one.GetExisting()
		out = append(out, p)
	}
	return out, nil
}

// EncodeResult fills in the answer to a Txn.
func EncodeResult(out *weirv1.Result, r *api.Result) {
	out.Error, out.Stored, out.FirstId = EncodeError(r.Err), int64(r.Stored), r.FirstID
	for _, d := range r.Duplicates {
		out.Duplicates = append(out.Duplicates, &weirv1.Duplicate{Index: int64(d.Index), Id: d.ID})
	}
	for _, refusal := range r.Refused {
		out.Refused = append(out.Refused, &weirv1.Refusal{Id: refusal.ID, Error: EncodeError(refusal.Err)})
	}
}

// DecodeResult is the reverse of EncodeResult.
func DecodeResult(in *weirv1.Result) api.Result {
	r := api.Result{Err: DecodeError(in.GetError()), Stored: int(in.GetStored()), FirstID: in.GetFirstId()}
	for _, d := range in.GetDuplicates() {
		r.Duplicates = append(r.Duplicates, api.Duplicate{Index: int(d.GetIndex()), ID: d.GetId()})
	}
	for _, refusal := range in.GetRefused() {
		r.Refused = append(r.Refused, api.Refusal{ID: refusal.GetId(), Err: DecodeError(refusal.GetError())})
	}
	return r
}

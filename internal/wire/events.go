package wire

import (
	"fmt"
	"time"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/codec"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// A packed delivery is its lease, the rise of its publish time, and a byte of
// flags that say what else follows.
const (
	startsBatch = 1 << iota
	hasAttempt  // And the error before it.
	hasExpiry   // As the time left, since the two clocks may differ.
	inDoubt
)

// EncodeEvents fills in news for a consumer. Packed records are appended to out's.
func EncodeEvents(out *weirv1.Events, events *api.Events, packed bool) error {
	out.Lease, out.Tuning, out.Inquiry = duration(events.Lease), events.Tuning, events.Inquiry
	for _, r := range events.Revoked {
		out.Revoked = append(out.Revoked, &weirv1.Revoked{Id: r.ID, Lease: FormatLease(r.Lease, 0), Cancelled: r.Cause == api.RevokedCancelled})
	}
	if packed {
		pack(out, events.Deliveries)
		return nil
	}
	for i := range events.Deliveries {
		d, err := Delivery(&events.Deliveries[i])
		if err != nil {
			return err
		}
		out.Deliveries = append(out.Deliveries, d)
	}
	return nil
}

func pack(out *weirv1.Events, ds []api.Delivery) {
	w := leaseWriter{Writer: out.GetPacked()}
	var published, now int64
	for i := range ds {
		d := &ds[i]
		w.lease(&d.Lease)
		w.Int(d.Published - published)
		published = d.Published
		flagsAt := len(w.Writer)
		if w.Byte(0); d.StartsBatch {
			w.Writer[flagsAt] |= startsBatch
		}
		if d.InDoubt {
			w.Writer[flagsAt] |= inDoubt
		}
		if d.Attempt != 1 || d.LastError != "" {
			w.Writer[flagsAt] |= hasAttempt
			w.Int(int64(d.Attempt))
			w.String(d.LastError)
		}
		if d.Expires != 0 {
			if now == 0 {
				now = time.Now().UnixNano()
			}
			w.Writer[flagsAt] |= hasExpiry
			w.Int(d.Expires - now)
		}
		out.Records = append(out.Records, d.Record...)
	}
	out.Packed = w.Writer
}

// DecodeEvents reads packed news into events, whose slices it reuses. The records stay in in's memory.
func DecodeEvents(events *api.Events, in *weirv1.Events, arrived time.Time) error {
	*events = api.Events{Deliveries: events.Deliveries[:0], Lease: in.GetLease().AsDuration(), Tuning: in.GetTuning(), Inquiry: in.GetInquiry()}
	for _, r := range in.GetRevoked() {
		settle, err := ParseLease(r.GetLease())
		if err != nil {
			return err
		}
		revoked := api.Revoked{Lease: settle.Lease}
		if r.GetCancelled() {
			revoked.Cause = api.RevokedCancelled
		}
		events.Revoked = append(events.Revoked, revoked)
	}
	r, records := leaseReader{Reader: codec.NewReader(in.GetPacked())}, in.GetRecords()
	for published := int64(0); r.Len() > 0; {
		d := api.Delivery{Lease: r.lease(), Attempt: 1}
		published += r.Int()
		flags := r.Byte()
		d.Published, d.StartsBatch, d.InDoubt = published, flags&startsBatch != 0, flags&inDoubt != 0
		if flags&hasAttempt != 0 {
			d.Attempt, d.LastError = int32(r.Int()), string(r.Bytes())
		}
		if flags&hasExpiry != 0 {
			d.Expires = arrived.UnixNano() + r.Int()
		}
		var err error
		if d.Record, records, err = api.NextRecord(records); err != nil || r.Failed() || !d.Record.Intact(d.ID) {
			return fmt.Errorf("%w: message %d was damaged on its way from the server", api.ErrCorrupt, d.ID)
		}
		events.Deliveries = append(events.Deliveries, d)
	}
	return nil
}

// defaultWindowBytes is for a window that gives only its messages.
const defaultWindowBytes = 8 << 20

// EncodeWindow is nil for the zero Window, which changes nothing.
func EncodeWindow(w api.Window) *weirv1.Window {
	if w == (api.Window{}) {
		return nil
	}
	return &weirv1.Window{Messages: int64(w.Messages), Bytes: int64(w.Bytes)}
}

// DecodeWindow brings a window within the limits.
func DecodeWindow(w *weirv1.Window) api.Window {
	if w == nil {
		return api.Window{}
	}
	out := api.Window{Messages: int(min(max(w.GetMessages(), 0), api.MaxHeld)), Bytes: int(min(w.GetBytes(), 1<<30))}
	if out.Bytes <= 0 {
		out.Bytes = defaultWindowBytes
	}
	return out
}

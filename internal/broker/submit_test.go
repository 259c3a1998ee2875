package broker

import (
	"errors"
	"testing"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/disk"
)

func TestTheLongestRunOfAcksCanBeReplayed(t *testing.T) {
	fs := disk.NewMem(1 << 30)
	b := mustOpen(t, Options{FS: fs})
	const n = api.MaxBatchMessages + 1
	mustPublish(t, b, "t", api.Message{})
	lease := mustPull(t, b, "t", 1)[0].Lease
	// The leases go straight to the builder: a million real ones would only be slower.
	acks := make([]api.Lease, n)
	for i := range acks {
		acks[i] = api.Lease{Sub: lease.Sub, Pos: lease.Pos + uint64(i)}
	}
	_, err := ask(t.Context(), b, func(e *engine, reply func(bool, error)) {
		e.openEntry()
		e.builder.Txn(nil, acks, nil)
		e.added(waiter{}, true, false)
		reply(true, nil)
	})
	must(t, err)
	describe(t, b, "t")
	if got := describe(t, mustOpen(t, Options{FS: fs.Clone()}), "t").GetMessages(); got != 0 {
		t.Fatalf("%d messages are left after the replay, want 0", got)
	}
}

func TestAnotherBrokersLeaseFinishesNothing(t *testing.T) {
	ours, theirs := mustOpen(t, Options{}), mustOpen(t, Options{})
	mustPublish(t, ours, "t", api.Message{})
	mustPublish(t, theirs, "t", api.Message{})
	own, foreign := mustPull(t, ours, "t", 1)[0].Lease, mustPull(t, theirs, "t", 1)[0].Lease
	foreign.ID = own.ID + 1 // They may have been published in the same millisecond.
	r := submit(t, ours, &api.Txn{Acks: []api.Lease{foreign}})
	if len(r.Refused) != 1 || !errors.Is(r.Refused[0].Err, api.ErrLeaseLost) || describe(t, ours, "t").GetMessages() != 1 {
		t.Fatalf("got %+v, want a lost lease and the message unfinished", r)
	}
}

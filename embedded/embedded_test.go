package embedded_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"testing"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
)

var quiet = weir.Logger(slog.New(slog.DiscardHandler))

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func ExampleOpen() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "weir"))
	defer func() { _ = os.RemoveAll(dir) }()

	mq := must(embedded.Open(dir))
	must(mq.Publish(ctx, "orders", weir.Message{Body: []byte("2 teapots")}))
	_, err := embedded.Open(dir)
	fmt.Println("locked:", errors.Is(err, weir.ErrLocked), "closed:", mq.Close())

	mq = must(embedded.Open(dir))
	fmt.Printf("%s\n", must(mq.Receive(ctx, "orders", "billing", 1))[0].Body)
	fmt.Println("closed:", mq.Close())
	// Output:
	// locked: true closed: <nil>
	// 2 teapots
	// closed: <nil>
}

func TestOptionsBoundAMemoryBroker(t *testing.T) {
	if _, err := embedded.OpenMemory(embedded.MemorySize(1000)); !errors.Is(err, weir.ErrInvalid) {
		t.Errorf("a tiny MemorySize: got %v, want ErrInvalid", err)
	}
	const body = 32 << 10
	fill := func(opts ...weir.Option) (bytes int) {
		mq := must(embedded.OpenMemory(append(opts, quiet, nil)...))
		defer func() { _ = mq.Close() }()
		err := mq.SetTopic(t.Context(), "t", weir.TopicConfig{FullWait: -1})
		for ; err == nil && bytes < 64<<20; bytes += body {
			_, err = mq.Publish(t.Context(), "t", weir.Message{Body: make([]byte, body)})
		}
		if !errors.Is(err, weir.ErrFull) {
			t.Errorf("filling: got %v, want ErrFull", err)
		}
		return bytes
	}
	if got := fill(embedded.MemorySize(4 << 20)); got < 1<<20 || got > 4<<20 {
		t.Errorf("the least MemorySize, 4 MiB, took %d bytes", got)
	}
	if got := fill(embedded.MemorySize(16<<20), embedded.DiskFloor(12<<20)); got < 1<<20 || got > 4<<20 {
		t.Errorf("16 MiB with a floor of 12 took %d bytes", got)
	}
}

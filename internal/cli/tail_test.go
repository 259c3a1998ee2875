package cli

import (
	"bufio"
	"bytes"
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
)

// A script cannot be sure to start tail before a delay ends, so this runs on virtual time.
func TestTailFollowsDelayedMessagesToTheLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := context.Background()
		mq, err := embedded.OpenMemory()
		if err != nil {
			t.Fatal(err)
		}
		_, err = mq.PublishBatch(ctx, "t", []weir.Message{
			{Key: "k", Body: []byte("before")},
			{Key: "k", Body: []byte("first\x1b"), Delay: time.Second},
			{Key: "other", Body: []byte("unwanted"), Delay: 2 * time.Second},
			{Key: "k", Body: []byte("last"), Delay: 3 * time.Second},
		})
		if err != nil {
			t.Error(err)
		}
		var out bytes.Buffer
		a := &app{out: bufio.NewWriter(&out)}
		if err := a.tail(ctx, broker{Client: mq, exclusive: true}, weir.Selector{Topic: "t", Key: "k"}, 10); err != nil {
			t.Error(err)
		}
		if rows := strings.Split(out.String(), "\n"); len(rows) != 4 || !strings.HasSuffix(rows[1], `first\x1b`) || !strings.HasSuffix(rows[2], "last") {
			t.Errorf("it printed:\n%s", &out)
		}
		if err := mq.Close(); err != nil {
			t.Error(err)
		}
	})
}

package cluster_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/sample"
)

var regenerate = flag.Bool("regenerate", false, "write testdata/v1 again; only before the format is released")

func golden(address string) string { return filepath.Join("testdata/v1", address[:1]) }

// The directories are as a power cut left them. The founder's has an entry that a later one
// replaced, and each ends in one that was not known to be committed.
func TestFormatVersion1(t *testing.T) {
	const messages = 4
	if *regenerate {
		writeGolden(t, messages)
	}
	for _, address := range []string{a, b, c} {
		inRig(t, func(r *rig) {
			for _, address := range r.addresses {
				r.machine(address).fs = sample.Load(t, golden(address))
				r.checkSound(address)
			}
			r.start(a, b, c)
			r.awaitVoters(3)
			for i := range messages {
				r.published = append(r.published, fmt.Sprint("message ", i, "."))
			}
			r.takeAt(address)
			r.wantCopies(0)
		})
	}
}

func writeGolden(t *testing.T, messages int) {
	inCluster(t, func(r *rig) {
		r.publish(1)
		time.Sleep(time.Minute)
		r.with(a, func(mq *weir.Client) {
			r.isolate(a)
			_, _ = mq.Publish(r.Context(), "t", weir.Message{Body: []byte("replaced")}) // It reaches no other node.
		})
		r.leader(a)
		r.isolate()
		r.awaitVoters(3)
		r.publish(messages - 1)
		r.cutPower(a, b, c)
		r.must(os.RemoveAll("testdata/v1"))
		for address, m := range r.machines {
			sample.Save(t, m.fs, golden(address))
		}
	})
}

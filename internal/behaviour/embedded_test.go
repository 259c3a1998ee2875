package behaviour

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/embedded"
)

// The rules in this file are for package embedded alone, so they open their own brokers.

var quiet = weir.Logger(slog.New(slog.DiscardHandler))

func runEmbedded(t *testing.T, open func() (*weir.Client, error), test func(q *queue)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		h := newHarness(t)
		var err error
		h.Client, err = open()
		h.must(err)
		test(h.declare("orders", "billing"))
	})
}

func TestADirectoryIsLockedByAnySpellingOfItsPath(t *testing.T) {
	parent := t.TempDir()
	dir := filepath.Join(parent, "data")
	runEmbedded(t, func() (*weir.Client, error) { return embedded.Open(dir, quiet) }, func(q *queue) {
		const slash = string(filepath.Separator)
		spellings := []string{dir, dir + slash, dir + slash + ".." + slash + "data"}
		if link := filepath.Join(parent, "link"); os.Symlink(dir, link) == nil { // Windows may not allow one.
			spellings = append(spellings, link)
		}
		here, err := os.Getwd()
		q.must(err)
		if relative, err := filepath.Rel(here, dir); err == nil { // There is none across drives.
			spellings = append(spellings, relative)
		}
		for _, path := range spellings {
			_, err := embedded.Open(path, quiet)
			q.wantErr(err, weir.ErrLocked)
			q.wantText(err.Error(), filepath.Base(path))
		}
	})
}

func TestOpenMayWaitForTheLock(t *testing.T) {
	dir := t.TempDir()
	runEmbedded(t, func() (*weir.Client, error) { return embedded.Open(dir, quiet) }, func(q *queue) {
		q.publish("a")
		began := time.Now()
		q.wantErr(errOf(embedded.Open(dir, quiet, embedded.LockWait(3*time.Second))), weir.ErrLocked)
		q.wantBetween("the wait", time.Since(began), 3*time.Second, 4*time.Second)

		var next *weir.Client
		opening := q.start(func() (err error) {
			next, err = embedded.Open(dir, quiet, embedded.LockWait(time.Minute))
			return err
		})
		opening.wantWaiting()
		q.must(q.Close())
		sleep(time.Second)
		opening.wantEnded()
		q.Client = next
		q.wantDrain("a")
	})
}

func TestABrokerInMemoryHasABoundedSize(t *testing.T) {
	const bound = 8 << 20
	runEmbedded(t, func() (*weir.Client, error) { return embedded.OpenMemory(quiet, embedded.MemorySize(bound)) }, func(q *queue) {
		for range 3 {
			stored := q.fillDisk()
			if bytes := len(stored) * filler; bytes < bound/4 || bytes > bound {
				q.t.Fatalf("it stored %d bytes in %d", bytes, bound)
			}
			q.wantDrain(stored...)
			sleep(swept)
		}
	})
}

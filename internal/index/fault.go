package index

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/weirmq/weir/internal/api"
)

var errClosed = fmt.Errorf("%w: index", api.ErrClosed)

// fault holds a store's first failure. Any goroutine may use it.
type fault struct {
	first    atomic.Pointer[failure]
	happened chan struct{}
}

type failure struct {
	err error
	at  time.Time
}

func newFault() *fault { return &fault{happened: make(chan struct{})} }

// set records err, unless it is nil or not the first.
func (f *fault) set(err error) {
	// Pebble does not announce all the damage that it meets.
	if err != nil && pebble.IsCorruptionError(err) && !errors.Is(err, api.ErrCorrupt) {
		err = corrupt("a table", err)
	}
	if err != nil && f.first.CompareAndSwap(nil, &failure{fmt.Errorf("index: %w", err), time.Now()}) {
		close(f.happened)
	}
}

func (f *fault) get() error {
	if first := f.first.Load(); first != nil {
		return first.err
	}
	return nil
}

// age returns the time since the failure, which must have happened.
func (f *fault) age() time.Duration { return time.Since(f.first.Load().at) }

// catch is deferred while Pebble opens, since it answers a manifest that
// contradicts itself with a panic.
func (f *fault) catch(dir string) {
	if r := recover(); r != nil {
		f.set(corrupt(dir, fmt.Errorf("%v", r)))
	}
}

func corrupt(path string, cause error) error {
	return fmt.Errorf("%w: %s: %w (run weir repair)", api.ErrCorrupt, path, cause)
}

// tableNumber finds the table in Pebble's report of one that is missing or has the wrong size.
var tableNumber = regexp.MustCompile(`\bL\d: (\d+): `)

// blamedFile returns the file that made Pebble refuse to open.
func blamedFile(dir string, err error) string {
	if match := tableNumber.FindStringSubmatch(err.Error()); match != nil {
		return filepath.Join(dir, match[1]+tableSuffix)
	}
	return filepath.Join(dir, catalogName)
}

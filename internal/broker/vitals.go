package broker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/commit"
	"github.com/weirmq/weir/internal/histogram"
	"github.com/weirmq/weir/internal/process"
	"github.com/weirmq/weir/internal/queue"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// An engine that has not answered for this long is taken to hang on its disk.
const hungAfter = 3 * time.Second

var errHung = fmt.Errorf("weir has not answered for %v; its disk may hang", hungAfter)

// vitals is how the engine as a whole fares.
type vitals struct {
	began       int64 // On the wall clock.
	publishTime histogram.Histogram
	writes      commit.Timing
}

// glance is read, but it waits for no write.
func glance[T any](ctx context.Context, b *Broker, fn func(*engine) (T, error)) (T, error) {
	patient, cancel := context.WithTimeout(ctx, hungAfter)
	defer cancel()
	value, err := ask(patient, b, func(e *engine, reply func(T, error)) { reply(fn(e)) })
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		err = errHung
	}
	return value, err
}

// describeBroker adds the broker's own state to the outcome of a description. A storage fault is then no error.
func (a admin) describeBroker(ctx context.Context, res *weirv1.DescribeResponse, err error) (*weirv1.DescribeResponse, error) {
	var d *weirv1.Broker
	if err == nil {
		d, err = glance(ctx, a.b, func(e *engine) (*weirv1.Broker, error) { return e.describeVitals(), nil })
	}
	opts := &a.b.opts
	switch {
	case err == nil:
	case ctx.Err() != nil, errors.Is(err, api.ErrNotFound), errors.Is(err, api.ErrInvalid), errors.Is(err, api.ErrClosed), errors.Is(err, api.ErrUnavailable):
		return nil, err
	default:
		now := time.Now
		if opts.Now != nil {
			now = opts.Now
		}
		res, d = &weirv1.DescribeResponse{Time: timestamp(now().UnixNano())}, &weirv1.Broker{Fault: strings.ToValidUTF8(err.Error(), "\uFFFD")}
		if !errors.Is(err, errHung) {
			describeDisk(d, opts)
		}
	}
	usage := process.Read()
	d.MemoryBytes, d.CpuSeconds, d.Processors = usage.MemoryBytes, usage.CPU.Seconds(), int64(usage.Processors)
	d.DiskFloorBytes = max(opts.DiskFloor, a.b.reserve.bytes)
	res.Broker = d
	return res, nil
}

func (e *engine) describeVitals() *weirv1.Broker {
	syncs, writingFor := e.writes.Read()
	d := &weirv1.Broker{
		Started: timestamp(e.began), PublishTime: e.publishTime.Proto(), SyncTime: syncs.Proto(), WritingFor: durationpb.New(writingFor),
	}
	describeDisk(d, &e.opts)
	for _, s := range e.log.Segments() {
		d.DiskUsedBytes += s.Bytes
	}
	return d
}

// describeDisk leaves the figures at zero if the disk cannot be measured.
func describeDisk(d *weirv1.Broker, opts *Options) {
	if space, err := opts.FS.Space(opts.Dir); err == nil {
		d.DiskTotalBytes, d.DiskFreeBytes = space.Total, space.Free
	}
}

// beginCounting forgets what the replay of the log, or an earlier term, has counted.
func (e *engine) beginCounting() {
	e.began, e.publishTime = e.now[queue.Wall], histogram.Histogram{}
	e.writes.Reset()
	for t := range e.q.Topics() {
		for _, s := range t.Subs {
			s.Died = 0
		}
	}
}

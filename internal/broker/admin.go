package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/weirmq/weir/internal/api"
	"github.com/weirmq/weir/internal/logpb"
	"github.com/weirmq/weir/internal/queue"
	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// unpinStep is the most DedupIDs that one entry unpins.
const unpinStep = 2048

// admin implements weirv1.AdminHandler. Its methods run on the caller's
// goroutine, and visit the engine for short steps.
type admin struct{ b *Broker }

// control commits a command. settled runs on the engine once it is applied; the
// call returns when the function that it gives reports true.
func control[T any](ctx context.Context, b *Broker, c *logpb.Control, settled func(*engine, *queue.Outcome) func() (T, bool)) (T, error) {
	if err := cmp.Or(ctx.Err(), api.CheckBatch(1, proto.Size(c))); err != nil {
		return *new(T), err
	}
	c = proto.CloneOf(c) // The caller may leave before the engine has read it.
	value, err := ask(ctx, b, func(e *engine, reply func(T, error)) {
		e.propose(c, func(out *queue.Outcome) {
			if out.Err != nil {
				reply(*new(T), out.Err)
				return
			}
			result := settled(e, out)
			e.await(ctx, func(err error) { reply(*new(T), cutShort(err)) }, func() bool {
				value, done := result()
				if done {
					reply(value, nil)
				}
				return done
			})
		})
	})
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		err = fmt.Errorf("%w: the change may still be made: %w", api.ErrOutcomeUnknown, err)
	}
	return value, err
}

// cutShort keeps the end of a term, or of the broker, from passing for the refusal of a change that has begun.
func cutShort(err error) error {
	if !errors.Is(err, api.ErrClosed) || errors.Is(err, api.ErrOutcomeUnknown) {
		return err
	}
	return fmt.Errorf("%w: the change was begun: %w", api.ErrOutcomeUnknown, err)
}

// commit is control for a command that has no more to it.
func (b *Broker) commit(ctx context.Context, c *logpb.Control) error {
	_, err := control(ctx, b, c, func(*engine, *queue.Outcome) func() (struct{}, bool) {
		return func() (struct{}, bool) { return struct{}{}, true }
	})
	return err
}

// announce waits for new subscriptions to find their start, and logs what each will get.
func announce[T any](e *engine, out *queue.Outcome) func() (*T, bool) {
	created := out.Created
	return func() (*T, bool) {
		if slices.ContainsFunc(created, func(s *queue.Sub) bool { return s.Sweeping() && !s.Deleted }) {
			return nil, false
		}
		for _, s := range created {
			if t := s.Topic; t.Published > 0 {
				e.opts.Logger.Info("weir made a subscription", "topic", t.Name, "subscription", s.Name,
					"messages", s.Open()+s.Blocked()+t.Delayed, "older_messages_gone", t.LostOlder())
			}
		}
		return new(T), true
	}
}

func (a admin) SetTopic(ctx context.Context, req *weirv1.SetTopicRequest) (*weirv1.SetTopicResponse, error) {
	err := api.CheckName("topic", req.GetTopic())
	for _, name := range req.GetSubscriptions() {
		err = cmp.Or(err, api.CheckName("subscription", name))
	}
	if err != nil {
		return nil, err
	}
	return control(ctx, a.b, &logpb.Control{Command: &logpb.Control_SetTopic{SetTopic: req}}, announce[weirv1.SetTopicResponse])
}

func checkNames(topic, subscription string) error {
	return cmp.Or(api.CheckName("topic", topic), api.CheckName("subscription", subscription))
}

func (a admin) SetSubscription(ctx context.Context, req *weirv1.SetSubscriptionRequest) (*weirv1.SetSubscriptionResponse, error) {
	if err := checkNames(req.GetTopic(), req.GetSubscription()); err != nil {
		return nil, err
	}
	if err := checkPush(req.GetSettings()); err != nil {
		return nil, err
	}
	return control(ctx, a.b, &logpb.Control{Command: &logpb.Control_SetSubscription{SetSubscription: req}}, announce[weirv1.SetSubscriptionResponse])
}

func (a admin) Delete(ctx context.Context, req *weirv1.DeleteRequest) (*weirv1.DeleteResponse, error) {
	if err := checkNames(req.GetTopic(), cmp.Or(req.GetSubscription(), "-")); err != nil {
		return nil, err
	}
	return control(ctx, a.b, &logpb.Control{Command: &logpb.Control_Delete{Delete: req}}, func(e *engine, _ *queue.Outcome) func() (*weirv1.DeleteResponse, bool) {
		// A topic's counts are right again once it has let go of what the subscription held.
		t := e.q.Topic(req.GetTopic())
		return func() (*weirv1.DeleteResponse, bool) {
			return &weirv1.DeleteResponse{}, t == nil || t.Deleted || !t.Walking()
		}
	})
}

func (a admin) Seek(ctx context.Context, req *weirv1.SeekRequest) (*weirv1.SeekResponse, error) {
	if err := checkNames(req.GetTopic(), req.GetSubscription()); err != nil {
		return nil, err
	}
	if req.GetDryRun() {
		return a.previewSeek(ctx, req.GetTopic(), req.GetSubscription(), queue.PointOf(req.GetTo()))
	}
	return control(ctx, a.b, &logpb.Control{Command: &logpb.Control_Seek{Seek: req}}, func(e *engine, _ *queue.Outcome) func() (*weirv1.SeekResponse, bool) {
		s, _ := e.q.FindSub(req.GetTopic(), req.GetSubscription())
		return func() (*weirv1.SeekResponse, bool) {
			if s == nil || s.Deleted {
				return &weirv1.SeekResponse{}, true
			}
			return &weirv1.SeekResponse{Reopened: s.Reopened, Skipped: s.Skipped}, !s.Sweeping()
		}
	})
}

func (a admin) previewSeek(ctx context.Context, topic, subscription string, to queue.Point) (*weirv1.SeekResponse, error) {
	res := &weirv1.SeekResponse{}
	var cursor queue.PageNo
	for {
		done, err := read(ctx, a.b, func(e *engine) (bool, error) {
			s, err := e.q.FindSub(topic, subscription)
			return err == nil && e.q.PreviewSeek(s, to, e.now[queue.Wall], &cursor, &res.Reopened, &res.Skipped), err
		})
		if err != nil {
			return nil, err
		}
		if done {
			return res, nil
		}
	}
}

func (a admin) LastSeq(ctx context.Context, req *weirv1.LastSeqRequest) (*weirv1.LastSeqResponse, error) {
	return read(ctx, a.b, func(e *engine) (*weirv1.LastSeqResponse, error) {
		t, err := e.q.FindTopic(req.GetTopic())
		if err != nil {
			return nil, err
		}
		return &weirv1.LastSeqResponse{Seq: e.q.LastSeq(t, req.GetKey())}, nil
	})
}

func (a admin) Unpin(ctx context.Context, req *weirv1.UnpinRequest) (*weirv1.UnpinResponse, error) {
	if err := api.CheckName("topic", req.GetTopic()); err != nil {
		return nil, err
	}
	for ids := range slices.Chunk(req.GetDedupIds(), unpinStep) {
		step := &weirv1.UnpinRequest{Topic: req.GetTopic(), DedupIds: ids}
		if err := a.b.commit(ctx, &logpb.Control{Command: &logpb.Control_Unpin{Unpin: step}}); err != nil {
			return nil, err
		}
	}
	return &weirv1.UnpinResponse{}, nil
}

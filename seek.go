package weir

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// Point is a place in a topic: where a new subscription starts, or where
// [Client.Seek] moves one. The zero Point is [FromOldest].
type Point struct {
	time time.Time
	id   ID
	end  bool
}

// FromOldest is the oldest message still stored, retained ones included.
func FromOldest() Point { return Point{} }

// FromTime is the messages that fell due at or after t.
func FromTime(t time.Time) Point { return Point{time: t} }

// FromID is the message with this ID, and those with later ones.
func FromID(id ID) Point { return Point{id: id} }

// FromNow is the end of the topic: only messages that fall due from now on.
func FromNow() Point { return Point{end: true} }

func (p Point) toProto() *weirv1.Point {
	switch {
	case p.end:
		return &weirv1.Point{At: &weirv1.Point_End{End: true}}
	case p.id != 0:
		return &weirv1.Point{At: &weirv1.Point_Id{Id: uint64(p.id)}}
	case !p.time.IsZero():
		return &weirv1.Point{At: &weirv1.Point_Time{Time: timestamppb.New(p.time)}}
	}
	return &weirv1.Point{}
}

// SeekResult counts what a seek changes.
type SeekResult struct {
	Reopened int64 // Finished messages that are delivered again.
	Skipped  int64 // Unfinished messages that are passed over.
}

// Seek makes a subscription's stored messages unfinished from a point on, and
// finished before it. Dead letters stay as they are, and so do messages that are
// still delayed.
func (c *Client) Seek(ctx context.Context, topic, subscription string, to Point) (SeekResult, error) {
	return c.seek(ctx, &weirv1.SeekRequest{Topic: topic, Subscription: subscription, To: to.toProto()})
}

// PreviewSeek counts what [Client.Seek] would change, and changes nothing.
func (c *Client) PreviewSeek(ctx context.Context, topic, subscription string, to Point) (SeekResult, error) {
	return c.seek(ctx, &weirv1.SeekRequest{Topic: topic, Subscription: subscription, To: to.toProto(), DryRun: true})
}

func (c *Client) seek(ctx context.Context, req *weirv1.SeekRequest) (SeekResult, error) {
	if err := checkNames(req.GetTopic(), req.GetSubscription()); err != nil {
		return SeekResult{}, err
	}
	resp, err := c.broker.Admin().Seek(ctx, req)
	return SeekResult{Reopened: resp.GetReopened(), Skipped: resp.GetSkipped()}, err
}

package access

import (
	"context"
	"net/url"
	"slices"

	"google.golang.org/protobuf/proto"

	weirv1 "github.com/weirmq/weir/proto/weir/v1"
)

// admin has a rule for each call. It does not embed next, so a call with no rule is refused.
type admin struct {
	weirv1.UnimplementedAdminHandler
	*Grants
	next weirv1.AdminHandler
}

// unless makes a call unless it is denied.
func unless[Req, Res any](ctx context.Context, denied error, call func(context.Context, Req) (*Res, error), req Req) (*Res, error) {
	if denied != nil {
		return nil, denied
	}
	return call(ctx, req)
}

func (a admin) SetTopic(ctx context.Context, req *weirv1.SetTopicRequest) (*weirv1.SetTopicResponse, error) {
	return unless(ctx, a.need(administer, req.GetTopic()), a.next.SetTopic, req)
}

// SetSubscription lets a consumer say where a new subscription starts, and no more.
func (a admin) SetSubscription(ctx context.Context, req *weirv1.SetSubscriptionRequest) (*weirv1.SetSubscriptionResponse, error) {
	startOnly := &weirv1.SetSubscriptionRequest{Topic: req.GetTopic(), Subscription: req.GetSubscription(), Start: req.GetStart()}
	if proto.Size(req.GetSettings()) == 0 {
		startOnly.Settings = req.GetSettings()
	}
	needed := administer
	if proto.Equal(req, startOnly) {
		needed = consume
	}
	return unless(ctx, a.need(needed, req.GetTopic()), a.next.SetSubscription, req)
}

// Describe shows the topics that the token may read or consume.
func (a admin) Describe(ctx context.Context, req *weirv1.DescribeRequest) (*weirv1.DescribeResponse, error) {
	hidden := func(topic string) bool { return !a.Sees(topic) }
	if topic := req.GetTopic(); topic != "" && hidden(topic) {
		return nil, a.need(read, topic)
	}
	res, err := unless(ctx, a.needAny(), a.next.Describe, req)
	if err != nil {
		return nil, err
	}
	res.Topics = slices.DeleteFunc(res.Topics, func(t *weirv1.Topic) bool { return hidden(t.GetName()) })
	if b := res.GetBroker(); b != nil && !a.SeesAll() {
		// These measure the traffic of other topics. What is left tells the doctor whether the broker holds this token's up.
		b.PublishTime, b.DiskUsedBytes, b.MemoryBytes = nil, 0, 0
	}
	for _, t := range res.Topics {
		for _, s := range t.GetSubscriptions() {
			s.FullTopics = slices.DeleteFunc(s.FullTopics, hidden)
		}
		if !a.has(administer, t.GetName()) {
			redactPushURLs(t)
		}
	}
	return res, nil
}

func redactPushURLs(t *weirv1.Topic) {
	for _, s := range t.GetSubscriptions() {
		if text := s.GetSettings().GetPushUrl(); text != "" {
			s.Settings.PushUrl = new(PushOrigin(text))
		}
	}
}

// PushOrigin is a push URL's scheme and host, since any other part may hold a secret.
func PushOrigin(pushURL string) string {
	u, err := url.Parse(pushURL)
	if err != nil || u.Host == "" {
		return ""
	}
	return u.Scheme + "://" + u.Host
}

func (a admin) Delete(ctx context.Context, req *weirv1.DeleteRequest) (*weirv1.DeleteResponse, error) {
	return unless(ctx, a.need(administer, req.GetTopic()), a.next.Delete, req)
}

func (a admin) Seek(ctx context.Context, req *weirv1.SeekRequest) (*weirv1.SeekResponse, error) {
	needed := administer
	if req.GetDryRun() {
		needed = read
	}
	return unless(ctx, a.need(needed, req.GetTopic()), a.next.Seek, req)
}

func (a admin) ListMessages(ctx context.Context, req *weirv1.ListMessagesRequest) (*weirv1.ListMessagesResponse, error) {
	return unless(ctx, a.need(read, req.GetSelector().GetTopic()), a.next.ListMessages, req)
}

// ChangeMessages lets a publisher withdraw messages that it can name, but not empty a topic.
func (a admin) ChangeMessages(ctx context.Context, req *weirv1.ChangeMessagesRequest) (*weirv1.ChangeMessagesResponse, error) {
	needed, sel := administer, req.GetSelector()
	switch {
	case req.GetDryRun():
		needed = read
	case req.GetAction() == weirv1.Action_ACTION_CANCEL && len(sel.GetIds())+len(sel.GetKey()) > 0:
		needed = publish
	}
	return unless(ctx, a.need(needed, sel.GetTopic()), a.next.ChangeMessages, req)
}

func (a admin) Tail(ctx context.Context, req *weirv1.TailRequest) (*weirv1.TailResponse, error) {
	return unless(ctx, a.need(read, req.GetTopic()), a.next.Tail, req)
}

func (a admin) LastSeq(ctx context.Context, req *weirv1.LastSeqRequest) (*weirv1.LastSeqResponse, error) {
	needed := publish
	if a.has(read, req.GetTopic()) {
		needed = read
	}
	return unless(ctx, a.need(needed, req.GetTopic()), a.next.LastSeq, req)
}

func (a admin) Unpin(ctx context.Context, req *weirv1.UnpinRequest) (*weirv1.UnpinResponse, error) {
	return unless(ctx, a.need(publish, req.GetTopic()), a.next.Unpin, req)
}

func (a admin) ListPushes(ctx context.Context, req *weirv1.ListPushesRequest) (*weirv1.ListPushesResponse, error) {
	return unless(ctx, a.needAll(), a.next.ListPushes, req)
}

func (a admin) BeginBackup(ctx context.Context, req *weirv1.BeginBackupRequest) (*weirv1.BeginBackupResponse, error) {
	return unless(ctx, a.needAll(), a.next.BeginBackup, req)
}

func (a admin) ReadBackup(ctx context.Context, req *weirv1.ReadBackupRequest) (*weirv1.ReadBackupResponse, error) {
	return unless(ctx, a.needAll(), a.next.ReadBackup, req)
}

func (a admin) EndBackup(ctx context.Context, req *weirv1.EndBackupRequest) (*weirv1.EndBackupResponse, error) {
	return unless(ctx, a.needAll(), a.next.EndBackup, req)
}

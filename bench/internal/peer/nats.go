package peer

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"
)

func natsServer(syncInterval string) *Program {
	return &Program{
		path:   "bin/nats-server",
		onPath: true,
		commands: func(s *Server) ([]*exec.Cmd, error) {
			conf := fmt.Sprintf("listen: %s\njetstream { store_dir: %q, sync_interval: %q }\n", s.Addr(), s.dir, syncInterval)
			return []*exec.Cmd{exec.Command(s.bin, "-c", "nats.conf")}, s.writeFile("nats.conf", conf)
		},
	}
}

// natsBatching is how PublishBatch publishes.
type natsBatching int

const (
	natsFast   natsBatching = iota
	natsAtomic              // The only way to make a server that always syncs share a sync among messages.
)

// natsQueue is a JetStream file stream and a durable pull consumer with explicit acks.
type natsQueue struct {
	batching natsBatching
	replicas int
	pub, sub jetstream.JetStream // A connection each.
	consumer jetstream.Consumer
}

func dialNATS(batching natsBatching, opts ...nats.Option) func(addr string) (Queue, error) {
	return func(addr string) (Queue, error) {
		q := &natsQueue{batching: batching}
		if err := q.open(addr, append(opts, nats.NoReconnect())); err != nil {
			return nil, errors.Join(err, q.Close())
		}
		return q, nil
	}
}

func (q *natsQueue) open(addr string, opts []nats.Option) error {
	for _, js := range []*jetstream.JetStream{&q.pub, &q.sub} {
		conn, err := nats.Connect(addr, opts...)
		if err != nil {
			return err
		}
		*js, err = jetstream.New(conn, jetstream.WithPublishAsyncMaxPending(2*Window), jetstream.WithDefaultTimeout(time.Minute))
		if err != nil {
			conn.Close()
			return err
		}
	}
	stream, err := q.sub.CreateStream(context.Background(), jetstream.StreamConfig{
		Name: Topic, Subjects: []string{Topic}, Storage: jetstream.FileStorage, Replicas: q.replicas,
		AllowBatchPublish: q.batching == natsFast, AllowAtomicPublish: q.batching == natsAtomic,
	})
	if err != nil {
		return err
	}
	q.consumer, err = stream.CreateOrUpdateConsumer(context.Background(), jetstream.ConsumerConfig{
		Durable: Subscription, AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: 2 * Window,
	})
	return err
}

func (q *natsQueue) Publish(body []byte) error {
	_, err := q.pub.Publish(context.Background(), Topic, body)
	return err
}

func (q *natsQueue) PublishBatch(bodies [][]byte) error {
	if q.batching == natsAtomic {
		return q.publishAtomic(bodies)
	}
	return q.publishFast(bodies)
}

func (q *natsQueue) publishFast(bodies [][]byte) error {
	p, err := jetstreamext.NewFastPublisher(q.pub, jetstreamext.FastPublishFlowControl{Flow: BatchSize, MaxOutstandingAcks: 2, AckTimeout: time.Minute})
	if err != nil {
		return err
	}
	last := len(bodies) - 1
	for _, b := range bodies[:last] {
		if _, err := p.Add(Topic, b); err != nil {
			return err
		}
	}
	_, err = p.Commit(context.Background(), Topic, bodies[last])
	return err
}

func (q *natsQueue) publishAtomic(bodies [][]byte) error {
	msgs := make([]*nats.Msg, len(bodies))
	for i, b := range bodies {
		msgs[i] = &nats.Msg{Subject: Topic, Data: b}
	}
	_, err := jetstreamext.PublishMsgBatch(context.Background(), q.pub, msgs, jetstreamext.BatchFlowControl{AckTimeout: time.Minute})
	return err
}

func (q *natsQueue) Consume(handle func([]byte)) (func() error, error) {
	cc, err := q.consumer.Consume(func(m jetstream.Msg) {
		handle(m.Data())
		_ = m.Ack() // A lost ack shows up in stop.
	}, jetstream.PullMaxMessages(Window))
	if err != nil {
		return nil, err
	}
	return func() error {
		defer cc.Stop()
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		for {
			if info, err := q.consumer.Info(ctx); err != nil || info.NumAckPending == 0 {
				return err
			}
			time.Sleep(time.Millisecond)
		}
	}, nil
}

func (q *natsQueue) Close() error {
	for _, js := range []jetstream.JetStream{q.pub, q.sub} {
		if js != nil {
			js.Conn().Close()
		}
	}
	return nil
}

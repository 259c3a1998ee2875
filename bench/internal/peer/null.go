package peer

import "bytes"

// nullQueue is a channel that stores nothing, to show the benchmark's own overhead.
type nullQueue chan []byte

// openNull makes room for the most that a workload gives a peer before it consumes.
func openNull(string) (Queue, error) { return make(nullQueue, 1_000_000), nil }

func (q nullQueue) Publish(body []byte) error { return q.PublishBatch([][]byte{body}) }

func (q nullQueue) PublishBatch(bodies [][]byte) error {
	for _, b := range bodies {
		q <- bytes.Clone(b)
	}
	return nil
}

func (q nullQueue) Consume(handle func([]byte)) (func() error, error) {
	go func() {
		for b := range q {
			handle(b)
		}
	}()
	return func() error { return nil }, nil
}

func (q nullQueue) Close() error {
	close(q)
	return nil
}

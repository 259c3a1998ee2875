//go:build nats

package peer

import (
	"errors"
	"time"

	natsd "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// NATS's server in this process. Merely linking it would add to weir's memory
// and restart figures, hence the build tag.
func init() {
	All = append(All,
		Peer{Name: "nats-embedded-always", Default: true, Open: embedNATS(natsAtomic, true)},
		Peer{Name: "nats-embedded", Open: embedNATS(natsFast, false)},
	)
}

type embeddedNATS struct {
	Queue
	server *natsd.Server
}

func embedNATS(batching natsBatching, syncAlways bool) func(dir string) (Queue, error) {
	return func(dir string) (Queue, error) {
		s, err := natsd.NewServer(&natsd.Options{
			DontListen: true, NoSigs: true, NoLog: true, JetStream: true, StoreDir: dir, SyncAlways: syncAlways,
		})
		if err != nil {
			return nil, err
		}
		s.Start()
		if !s.ReadyForConnections(10 * time.Second) {
			return nil, errors.New("the embedded server did not start")
		}
		q, err := dialNATS(batching, nats.InProcessServer(s))("")
		return embeddedNATS{q, s}, err
	}
}

func (q embeddedNATS) Close() error {
	err := q.Queue.Close()
	q.server.Shutdown()
	q.server.WaitForShutdown()
	return err
}

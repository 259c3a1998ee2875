package remote_test

import (
	"context"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/bridge"
	"github.com/weirmq/weir/internal/faultnet"
	"github.com/weirmq/weir/internal/uplink"
)

func TestDialGoesToTheLeaderWithoutWaitingForTheOthers(t *testing.T) {
	onCluster(t, func(m *mockCluster) {
		m.a.freeze()
		m.c.kill()
		began := time.Now()
		m.dial(" http://off.test:1 , " + allNodes + ",")
		m.wantSince("Dial", began, 0, 0)
		m.wantServedBy(m.b)
	})
}

func TestALeaderThatIsNotListedIsReachedThroughAFollower(t *testing.T) {
	onCluster(t, func(m *mockCluster) {
		began := time.Now()
		m.dial("http://a.test:1,http://c.test:1")
		m.wantSince("Dial", began, 0, 0)
		m.wantServedBy(m.a, m.c)

		m.dial("http://a.test:1,http://off.test:1")
		m.wantSince("Dial, with one that may be the leader", began, 0, 400*time.Millisecond)
		m.hold(m.mq)
		sessions := m.a.sessions.Load()
		sleep(time.Minute)
		m.wantServedBy(m.a)
		want(m.rig, "the sessions since", m.a.sessions.Load()-sessions, 0)
		want(m.rig, "that the leader was dialled", m.dialled[m.b.host()] || m.dialled[m.b.name()], false)
	})
}

func TestAClientLeavesAFollowerOnceItCanReachTheLeader(t *testing.T) {
	onCluster(t, func(m *mockCluster) {
		m.b.kill() // For clients only.
		m.dial(allNodes)
		m.wantServedBy(m.a, m.c)
		m.b.proxy = faultnet.NewProxy(m.b.front.Listen(), m.b.dialBack)
		sleep(12 * time.Second)
		m.wantServedBy(m.b)
	})
}

func TestPublishingResumesSoonAfterAnElection(t *testing.T) {
	for death, die := range map[string]func(*mockNode){"frozen": (*mockNode).freeze, "killed": (*mockNode).kill} {
		for _, c := range []struct {
			name, list string
			lag        time.Duration
		}{
			{"the next leader is listed", allNodes, 200 * time.Millisecond},
			{"it is not", "http://a.test:1,http://b.test:1", 600 * time.Millisecond},
		} {
			t.Run(death+"/"+c.name, func(t *testing.T) {
				onCluster(t, func(m *mockCluster) {
					m.dial(c.list)
					m.wantServedBy(m.b)
					m.b.frozen.Store(true) // The followers go on naming it, and what they pass on is not answered.
					die(m.b)
					publishing := m.beginPublish(m.ctx, weir.Message{})
					sleep(2 * time.Second)
					m.elect(m.c)
					elected := time.Now()
					m.must(<-publishing)
					m.wantSince("the publish", elected, 0, c.lag)
					want(m.rig, "published", m.info().Published, 2)
				})
			})
		}
	}
}

func TestOneAddressOfAClusterIsTriedOftenDuringAnElection(t *testing.T) {
	onCluster(t, func(m *mockCluster) {
		m.dial("http://a.test:1")
		m.term.Store(nil)
		m.a.proxy.Cut()
		publishing := m.beginPublish(m.ctx, weir.Message{})
		sleep(2 * time.Second)
		m.elect(m.c)
		elected := time.Now()
		m.must(<-publishing)
		m.wantSince("the publish", elected, 0, 200*time.Millisecond)
	})
}

func TestALeaderThatIsOnlySlowIsNotLeft(t *testing.T) {
	onCluster(t, func(m *mockCluster) {
		m.dial(allNodes)
		sessions := m.b.sessions.Load()
		m.b.proxy.Stall(faultnet.Down)
		sleep(2900 * time.Millisecond)
		m.b.proxy.Resume()
		m.wantServedBy(m.b)
		want(m.rig, "the sessions since", m.b.sessions.Load()-sessions, 0)
	})
}

// publishAsTheTermEnds sends publishes together, which are stored, though their leader cannot know it.
func (m *mockCluster) publishAsTheTermEnds(ctx context.Context, count int) (results []<-chan error) {
	m.gate.shut()
	for range count {
		results = append(results, m.beginPublish(ctx, weir.Message{}))
	}
	m.term.Swap(nil).doomed.Store(true)
	m.gate.open()
	sleep(time.Second)
	return results
}

func TestWritesUnderWayAsATermEndsAreStoredOnce(t *testing.T) {
	onCluster(t, func(m *mockCluster) {
		m.dial(allNodes)
		m.must(m.direct.SetTopic(m.ctx, topic, weir.TopicConfig{MaxMessages: 5, FullWait: -1, NoThrottle: true}))
		results := m.publishAsTheTermEnds(m.ctx, 5)
		m.elect(m.c)
		for _, result := range results {
			m.must(<-result)
		}
		want(m.rig, "published", m.info().Published, 5)
	})
}

func TestAWriteUnderWayAsATermEndsIsNeverSaidNotToBeStored(t *testing.T) {
	onCluster(t, func(m *mockCluster) {
		m.dial(allNodes)
		result := m.publishAsTheTermEnds(m.ctx, 1)[0]
		want(m.rig, "published", m.info().Published, 1)
		m.wantErr(<-result, weir.ErrUnavailable, weir.ErrOutcomeUnknown)
	})
}

func TestAChangeThatNeverLeftIsMadeOnTheNextLeader(t *testing.T) {
	onCluster(t, func(m *mockCluster) {
		m.dial(allNodes)
		m.b.freeze()
		publishing := m.beginPublish(m.ctx, weir.Message{})
		deleting := m.begin(func() error { return m.mq.DeleteTopic(m.ctx, topic) }) // It waits for the publish.
		m.elect(m.c)
		m.must(<-publishing)
		m.must(<-deleting)
	})
}

func TestDialSaysWhatIsTheMatterWithEachNode(t *testing.T) {
	onCluster(t, func(m *mockCluster) {
		began := time.Now()
		m.wantErr(m.tryDial(allNodes+",http://off.test:1", token+"x"), weir.ErrDenied)
		m.wantErr(m.tryDial("http://a.test:1,http://c.test:1", token+"x"), weir.ErrDenied)
		m.wantErr(m.tryDial(strings.ReplaceAll(allNodes, "http", "https"), token), weir.ErrInvalid)
		m.wantSince("refusals", began, 0, 100*time.Millisecond)

		m.term.Store(nil)
		m.b.freeze()
		m.c.kill()
		err := m.tryDial(allNodes, token)
		m.wantErr(err, weir.ErrUnavailable, context.DeadlineExceeded)
		for _, part := range []string{"a.test:1: it knows of no leader", "b.test:1: it did not answer", "c.test:1: dial tcp"} {
			if !strings.Contains(err.Error(), part) {
				m.Errorf("the error is %q, want it to say %q", err, part)
			}
		}
	})
}

func TestASingleServerAmongTheNodesIsNotUsedDuringAnElection(t *testing.T) {
	onCluster(t, func(m *mockCluster) {
		m.c.alone.Store(true)
		m.term.Store(nil)
		err := m.tryDial(allNodes, token)
		m.wantErr(err, weir.ErrUnavailable, context.DeadlineExceeded)
		if part := "c.test:1: it is not a node of a cluster"; err == nil || !strings.Contains(err.Error(), part) {
			m.Errorf("the error is %q, want it to say %q", err, part)
		}

		m.a.kill() // As after weir cluster detach.
		m.b.kill()
		m.dial(allNodes)
	})
}

func TestAListMayBeTheAddressesOfOneServer(t *testing.T) {
	run(t, func(r *rig) {
		r.mq = r.dialList("http://127.0.0.1:1,http://localhost:1", &r.front)
		r.proxy.Cut()
		r.must(<-r.beginPublish(r.ctx, weir.Message{}))
		want(r, "published", r.info().Published, 1)
	})
}

func TestAnUplinkThatIsToldOfANewLeaderGoesThereAtOnce(t *testing.T) {
	onCluster(t, func(m *mockCluster) {
		b, err := uplink.New(uplink.Config{URL: faultnet.URL, Token: token, Logger: quiet, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return m.term.Load().leader.front.Dial(ctx, "", "")
		}})
		m.must(err)
		m.mq = bridge.NewClient(b, weir.Logger(quiet))
		m.clients = append(m.clients, m.mq)
		sleep(time.Second)
		want(m.rig, "the sessions before any call", m.b.sessions.Load(), 0)
		m.wantServedBy(m.b)

		m.b.freeze()
		m.a.freeze()
		began, publishing := time.Now(), m.beginPublish(m.ctx, weir.Message{})
		for _, next := range []*mockNode{m.a, m.c} { // The first leaves a session, and the second a try at one.
			m.elect(next)
			b.Reconnect()
			synctest.Wait()
		}
		m.must(<-publishing)
		m.wantSince("the publish", began, 0, 0)
	})
}

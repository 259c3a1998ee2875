package cluster_test

import (
	"errors"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/internal/api"
)

const longestElection = 2100 * time.Millisecond

func TestLeaderThatHearsNothingIsReplacedAsSoonAsItGivesUp(t *testing.T) {
	inCluster(t, func(r *rig) {
		r.publish(1)
		r.net.SetFate(func(_, to string) []time.Duration {
			if to == a {
				return nil
			}
			return []time.Duration{0}
		})
		began := time.Now()
		if r.publish(1, a); time.Since(began) > 1700*time.Millisecond {
			r.Errorf("the next leader took %v", time.Since(began))
		}
	})
}

func TestFollowerThatRestartsElectsNoRivalToALeaderThatItHasJustAnswered(t *testing.T) {
	for range 10 { // The other's tries at an election fall at random.
		inCluster(t, func(r *rig) {
			r.net.SetFate(func(from, to string) []time.Duration {
				if from != c && to != c {
					return nil
				}
				return []time.Duration{0}
			})
			time.Sleep(5 * time.Second)
			r.stop(c)
			r.isolate(a)
			r.start(c)
			if time.Sleep(850 * time.Millisecond); r.view(b).GetLeader() != "" {
				r.Errorf("%s leads already", r.view(b).GetLeader())
			}
			r.leader(a)
		})
	}
}

func TestLeaderThatIsCutOffConfirmsNothing(t *testing.T) {
	inCluster(t, func(r *rig) {
		r.publish(3)
		old := r.leader()
		r.with(old, func(mq *weir.Client) {
			r.isolate(old)
			began := time.Now()
			_, err := mq.Publish(r.Context(), "t", weir.Message{Body: []byte("never")})
			if took := time.Since(began); !errors.Is(err, weir.ErrOutcomeUnknown) || !errors.Is(err, weir.ErrUnavailable) || took > 1600*time.Millisecond {
				r.Errorf("after %v it gave %v", took, err)
			}
			r.publish(3, old)
			if took := time.Since(began); took > 2*longestElection { // The vote may split.
				r.Errorf("the next leader took %v", took)
			}
			r.isolate()
			r.awaitVoters(3)

			// Its log now has a frame that a later one replaces.
			r.cutPower(old)
			r.checkSound(old)
			r.start(old)
			r.awaitVoters(3)
			r.takeAt(old)
			if _, err := mq.Publish(r.Context(), "t", weir.Message{}); !errors.Is(err, weir.ErrUnavailable) || errors.Is(err, weir.ErrOutcomeUnknown) {
				r.Errorf("the broker of an old term gave %v", err)
			}
		})
	})
}

func TestLeaderThatIsCutOffDoesNotSayThatANodeIsAMemberAlready(t *testing.T) {
	inCluster(t, func(r *rig) {
		r.isolate(a)
		if err := r.add(a, c); err == nil {
			r.Error("it cannot know whether the others have removed that node")
		}
	})
}

func TestConsumerOfALeaderThatClosesIsToldToTryAgain(t *testing.T) {
	inCluster(t, func(r *rig) {
		leader := r.leader()
		stream, err := r.machines[leader].node.Role().Broker.Attach(r.Context(), api.Consumer{Topic: "t", Subscription: "s"})
		r.must(err)
		r.stop(leader)
		if _, err := stream.Recv(r.Context()); !errors.Is(err, weir.ErrUnavailable) {
			r.Errorf("it got %v", err)
		}
	})
}

func TestLeaderThatIsCutOffHandsOutNothingThatTheNextHasFinished(t *testing.T) {
	for range 10 { // An election takes a random time.
		inCluster(t, func(r *rig) {
			old := r.leader()
			r.with(old, func(mq *weir.Client) {
				r.publishTo(mq, 1)
				r.takeFrom(mq) // A first consumer takes a commit.
				r.publishTo(mq, 1)
				r.isolate(old)
				r.with(r.leader(old), r.takeFrom)
				if ds, _ := mq.Receive(r.Context(), "t", "s", 1); len(ds) > 0 {
					r.Error("a message came back after its ack was confirmed")
				}
			})
		})
	}
}

func TestHandOutsGoOnOnceAnswersAreInTimeAgain(t *testing.T) {
	inCluster(t, func(r *rig) {
		r.with(r.leader(), func(mq *weir.Client) {
			r.publishTo(mq, 1)
			r.takeFrom(mq)
			r.publishTo(mq, 1)
			for _, delay := range []time.Duration{300 * time.Millisecond, 600 * time.Millisecond} { // By steps, which leave no long silence.
				r.net.SetFate(func(string, string) []time.Duration { return []time.Duration{delay} })
				time.Sleep(2 * time.Second)
			}
			time.AfterFunc(time.Second, func() { r.isolate() })
			began := time.Now()
			_, err := mq.Receive(r.Context(), "t", "s", 1)
			if took := time.Since(began); err != nil || took < time.Second || took > 1300*time.Millisecond {
				r.Errorf("after %v it gave %v", took, err)
			}
		})
	})
}

func TestConfirmWaitsForAMajority(t *testing.T) {
	inCluster(t, func(r *rig) {
		r.with(r.leader(), func(mq *weir.Client) {
			r.must(mq.SetTopic(r.Context(), "t", weir.TopicConfig{Async: true}))
			r.publishTo(mq, 3)
		})
		leader, followers := r.leader(), r.followers()
		r.cutPower(a, b, c)
		r.start(followers...)
		r.with(r.leader(leader), r.takeFrom)
	})
}

func TestRollingRestartHandsOverAndCopiesNothing(t *testing.T) {
	inCluster(t, func(r *rig) {
		for range 2 {
			for _, address := range r.addresses {
				r.publish(20)
				began := time.Now()
				r.must(r.machines[address].node.Resign(r.Context()))
				r.stop(address)
				r.publish(20)
				if took := time.Since(began); took > 100*time.Millisecond {
					r.Errorf("with %s away, publishing took %v to resume", address, took)
				}
				r.start(address)
				r.awaitVoters(3)
			}
		}
		r.takeAt(a)
		r.wantCopies(2)
	})
}

func TestHandoverWaitsAWhileForWhatIsInFlight(t *testing.T) {
	inCluster(t, func(r *rig) {
		r.publish(3)
		old := r.leader()
		r.with(old, func(mq *weir.Client) {
			held, err := mq.Receive(r.Context(), "t", "s", 2)
			r.must(err)
			resigned := make(chan error)
			go func() { resigned <- r.machines[old].node.Resign(r.Context()) }()
			time.Sleep(time.Second)
			r.publishTo(mq, 1)
			r.must(mq.Ack(r.Context(), held[0]))
			if ds, err := mq.Receive(r.Context(), "t", "s", 1); !errors.Is(err, weir.ErrUnavailable) {
				r.Errorf("a leader on its way out gave %d messages and %v", len(ds), err)
			}
			r.must(<-resigned)
		})
		r.published = r.published[1:]
		r.with(r.leader(old), r.takeFrom)
	})
}

func TestFollowerCatchesUpFromBeforeItsLeadersCheckpoint(t *testing.T) {
	inCluster(t, func(r *rig) {
		r.publish(5)
		r.stop(c)
		r.publish(100)
		r.with(r.leader(), r.takeFrom) // So that only the follower's need keeps the segments.
		r.publish(5)
		time.Sleep(time.Minute)
		r.stop(a, b)
		r.start(a, b, c)
		r.awaitVoters(3)
		r.takeAt(c)
		r.wantCopies(2)

		time.Sleep(time.Minute)
		for address, m := range r.machines {
			if names, _ := m.fs.List(dir + "/log"); len(names) > 4 {
				r.Errorf("%s still has %v", address, names)
			}
		}
	})
}

// A late packet makes a follower seem behind for a moment, which may be that of a checkpoint.
func TestIdleLeaderReclaimsAfterAFollowerHasSeemedBehind(t *testing.T) {
	inCluster(t, func(r *rig) {
		began := time.Now()
		r.net.SetFate(func(from, _ string) (delays []time.Duration) {
			if delays = []time.Duration{0}; from == c && time.Since(began) < 250*time.Millisecond {
				for at := time.Second; at < 10*time.Second; at += 400 * time.Millisecond {
					delays = append(delays, at+time.Millisecond)
				}
			}
			return delays
		})
		time.Sleep(time.Second)
		r.publish(100)
		r.with(a, r.takeFrom)
		time.Sleep(time.Minute)
		if names, _ := r.machines[a].fs.List(dir + "/log"); len(names) > 4 {
			r.Errorf("it still has %v", names)
		}
	})
}

// wantCopies counts the two that formed the cluster.
func (r *rig) wantCopies(want int) {
	r.Helper()
	got := 0
	for address := range r.machines {
		got += r.logged(address, "has copied")
	}
	if got != want {
		r.Errorf("the data was copied %d times, want %d", got, want)
	}
}

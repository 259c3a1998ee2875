package pool

import (
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weir/internal/pool/pooltest"
)

const ms = time.Millisecond

// ages are those of workers that are stuck, and of others that have just begun.
func ages(stuck, fresh int) []time.Duration {
	return append(slices.Repeat([]time.Duration{Interval}, stuck), make([]time.Duration, fresh)...)
}

func TestSizeFollowsTheMoment(t *testing.T) {
	cases := []struct {
		name       string
		size, jobs int
		took       time.Duration
		sample     Sample
		want       int
		again      time.Duration
	}{
		{name: "all stuck", size: 4, sample: Sample{Ages: ages(4, 0)}, want: 8},
		{name: "all stuck after quick jobs", size: 4, jobs: 100, sample: Sample{Ages: ages(4, 0)}, want: 8},
		{name: "busy with slow jobs", size: 4, jobs: 9, took: 400 * time.Microsecond, sample: Sample{Ages: ages(0, 4)}, want: 8},
		{name: "slow jobs with room", size: 4, jobs: 1, took: time.Second, sample: Sample{Ages: ages(2, 1)}, want: 4},
		{name: "at the limit", size: 16, jobs: 1, took: 10 * ms, sample: Sample{Ages: ages(16, 0)}, want: 16, again: 80 * ms},
		{name: "trivial jobs", size: 16, jobs: 5000, took: 100, sample: Sample{Ages: ages(0, 16)}, want: 1, again: Interval},
		{name: "quick jobs", size: 1, jobs: 50, took: 20 * time.Microsecond, sample: Sample{Ages: ages(0, 1)}, want: 2},
		{name: "quick jobs beside stuck ones", size: 16, jobs: 50, took: 20 * time.Microsecond, sample: Sample{Ages: ages(5, 1)}, want: 7},
		{name: "idle for a moment", size: 16, want: 16, again: shedAfter},
		{name: "idle for long", size: 16, sample: Sample{Elapsed: shedAfter}, want: 1},
		{name: "mostly idle for long", size: 16, sample: Sample{Elapsed: shedAfter, Ages: ages(3, 0)}, want: 6},
	}
	for _, tc := range cases {
		p := New(1, 100, 2)
		p.size = tc.size
		for range tc.jobs {
			p.Record(Job{Took: tc.took, Messages: 1})
		}
		if again := p.Observe(tc.sample); p.Size() != tc.want || again != tc.again {
			t.Errorf("%s: got size %d and a sample in %v, want %d and %v", tc.name, p.Size(), again, tc.want, tc.again)
		}
	}
}

func unlimited(latency time.Duration) pooltest.Downstream {
	return pooltest.Downstream{Latency: pooltest.Fixed(latency)}
}

func database(connections int) pooltest.Downstream {
	return pooltest.Downstream{Latency: pooltest.Fixed(50 * ms), Connections: connections}
}

// settled is a simulation that has had a backlog for a while.
func settled(d pooltest.Downstream) *simulation {
	s := simulate(d, 1)
	s.offer(endless)
	s.Run(pooltest.Settle)
	return s
}

func between[T int | float64](t *testing.T, what string, got, least, most T) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s: got %v, want %v to %v", what, got, least, most)
	}
}

func TestABurstOfSlowJobsGetsWorkersQuickly(t *testing.T) {
	idleAfter := map[string]func() *simulation{
		"nothing": func() *simulation { return simulate(unlimited(0), 1) },
		"a slow job": func() *simulation {
			s := simulate(unlimited(time.Second), 1)
			s.offer(1)
			s.Run(5 * time.Second)
			return s
		},
		"a limit, long ago": func() *simulation {
			s := settled(database(5))
			s.backlog = 0
			s.Run(forgetAfter + 5*time.Second)
			return s
		},
	}
	for name, idle := range idleAfter {
		s := idle()
		s.server.Become(unlimited(time.Minute))
		s.offer(1000)
		s.Run(5 * ms)
		between(t, name+": running after 5 ms", len(s.started), firstLimit, 2*firstLimit)
		s.Run(250 * ms)
		between(t, name+": running after 255 ms", len(s.started), 256, 256)
	}
}

func TestItShrinksWhenIdleAndRemembersTheLimit(t *testing.T) {
	s := settled(database(5))
	s.backlog = 0
	s.Run(3 * time.Second)
	between(t, "idle size", s.pool.Size(), 1, 1)

	s.largest = 0
	s.offer(endless)
	s.Run(5 * ms)
	between(t, "size in the next burst", s.pool.Size(), 4, 10)
	s.Run(time.Minute)
	between(t, "largest size", s.largest, 5, 15)
}

// arrive offers jobs at every tick, for good.
func (s *simulation) arrive(jobs int, tick time.Duration) {
	s.offer(jobs)
	s.After(tick, func() { s.arrive(jobs, tick) })
}

func TestItDoesNotGrowWithoutABacklog(t *testing.T) {
	for _, needed := range []int{1, 10, 50} {
		s := simulate(unlimited(50*ms), 1)
		s.arrive(1, 50*ms/time.Duration(needed))
		s.Run(2 * time.Minute)
		between(t, "backlog", s.backlog, 0, 0)
		between(t, "largest size", s.largest, needed, 2*needed+2)
	}
}

func TestRepeatedBurstsEarnWorkers(t *testing.T) {
	s := simulate(unlimited(50*ms), 1)
	s.arrive(200, 900*ms)
	s.Run(40*900*ms + 110*ms)
	between(t, "left of a burst after two jobs' time", s.backlog+len(s.started), 0, 0)
}

func TestHungJobsDoNotStopTheRest(t *testing.T) {
	for _, hung := range []int{1, 5, 12} {
		s := settled(database(5))
		left := hung
		s.call = func(done func(bool)) {
			if left--; left < 0 {
				s.server.Call(done)
			}
		}
		s.Run(10 * time.Second)
		rate, size := s.measure(time.Minute)
		between(t, "rate", rate, 90, 101)
		between(t, "workers besides the hung", size-float64(hung), 4.5, 10)
	}
}

func TestATrickleOfHungJobsCostsNoThroughput(t *testing.T) {
	s := settled(database(20))
	calls := 0
	s.call = func(done func(bool)) {
		if calls++; calls%200 == 0 {
			s.After(time.Minute, func() { done(false) })
		} else {
			s.server.Call(done)
		}
	}
	rate, _ := s.measure(3 * time.Minute)
	between(t, "rate", rate, 390, 401)
}

func TestAStallDoesNotCauseAStampede(t *testing.T) {
	s := settled(database(20))
	s.largest = 0
	s.server.Become(pooltest.Downstream{Latency: pooltest.Fixed(10 * time.Second), Connections: 20})
	s.Run(5 * time.Second)
	s.server.Become(database(20))
	s.Run(15 * time.Second)
	rate, _ := s.measure(30 * time.Second)
	between(t, "largest size", s.largest, 20, 100)
	between(t, "rate afterwards", rate, 360, 401)
}

func TestItShrinksInAnOutageAndRecovers(t *testing.T) {
	s := settled(unlimited(50 * ms))
	s.call = func(done func(bool)) { s.server.Call(func(bool) { done(false) }) }
	s.Run(30 * time.Second)
	between(t, "size in the outage", s.pool.Size(), 1, 2)
	s.call = s.server.Call
	s.Run(10 * time.Second)
	rate, _ := s.measure(10 * time.Second)
	between(t, "rate after it", rate, 0.9*5120, 5200)
}

func TestTrialsCauseFewRefusals(t *testing.T) {
	d := database(20)
	d.Refuses = true
	s := settled(d)
	s.succeeded, s.failed = 0, 0
	s.Run(5 * time.Minute)
	between(t, "share refused", float64(s.failed)/float64(s.succeeded), 0, 0.05)
}

func TestNewBoundsHoldAtOnce(t *testing.T) {
	s := settled(unlimited(50 * ms))
	s.pool.SetBounds(1, 4)
	between(t, "size under a lower bound", s.pool.Size(), 4, 4)
	s.Run(time.Minute)
	s.pool.SetBounds(30, 100)
	between(t, "size over a higher bound", s.pool.Size(), 30, 30)
	s.Run(3 * time.Second)
	between(t, "size soon after", s.pool.Size(), 70, 100)
}

func TestReport(t *testing.T) {
	light := simulate(unlimited(50*ms), 1)
	light.arrive(1, 10*ms)
	for name, tc := range map[string]struct {
		s    *simulation
		want Report
	}{
		"at its bound":      {settled(unlimited(50 * ms)), Report{256, 5120, 5120, Workers}},
		"behind a database": {settled(database(20)), Report{24, 400, 400, Downstream}},
		"with little to do": {light, Report{5, 100, 5120, Workers}},
	} {
		tc.s.Run(time.Second)
		tc.s.pool.Report()
		tc.s.Run(10 * time.Second)
		got, want := tc.s.pool.Report(), tc.want
		between(t, name+": busy", got.Busy, 0.8*want.Busy, 1.25*want.Busy)
		between(t, name+": rate", got.Rate, 0.95*want.Rate, 1.05*want.Rate)
		between(t, name+": capacity", got.Capacity, 0.95*want.Capacity, 1.05*want.Capacity)
		if got.Bottleneck != want.Bottleneck {
			t.Errorf("%s: got bottleneck %d, want %d", name, got.Bottleneck, want.Bottleneck)
		}
	}
}

func TestSlowUnevenJobsAreNoSignOfALimitDownstream(t *testing.T) {
	const pools, reports = 40, 20
	blamed := 0
	for seed := range pools {
		s := simulate(pooltest.Downstream{Latency: pooltest.Fixed(time.Duration(100+37*seed) * ms).Noisy(pooltest.Exponential)}, uint64(seed))
		s.pool = New(1, 2+seed%15, 2)
		s.offer(endless)
		s.Run(pooltest.Settle)
		for range reports {
			if s.Run(5 * time.Second); s.pool.Report().Bottleneck == Downstream {
				blamed++
			}
		}
	}
	between(t, "the share of reports that blame it", float64(blamed)/(pools*reports), 0, 0.01)
}

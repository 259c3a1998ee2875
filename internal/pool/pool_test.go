package pool

import (
	"testing"
	"time"
)

func TestPoolObserve(t *testing.T) {
	cases := []struct {
		name       string
		size, jobs int
		took       time.Duration
		sample     Sample
		want       int
		again      time.Duration
	}{
		{name: "all stuck", size: 4, sample: Sample{Busy: 4, Stuck: 4}, want: 8},
		{name: "all stuck after quick jobs", size: 4, jobs: 100, sample: Sample{Busy: 4, Stuck: 4}, want: 8},
		{name: "busy with slow jobs", size: 4, jobs: 9, took: 400 * time.Microsecond, sample: Sample{Busy: 4}, want: 8},
		{name: "slow jobs with room", size: 4, jobs: 1, took: time.Second, sample: Sample{Busy: 3, Stuck: 2}, want: 4},
		{name: "at the most", size: 100, sample: Sample{Busy: 100, Stuck: 100}, want: 100},
		{name: "trivial jobs", size: 16, jobs: 5000, took: 100, sample: Sample{Busy: 16}, want: 1, again: Interval},
		{name: "quick jobs", size: 1, jobs: 50, took: 20 * time.Microsecond, sample: Sample{Busy: 1}, want: 2},
		{name: "quick jobs beside stuck ones", size: 16, jobs: 50, took: 20 * time.Microsecond, sample: Sample{Busy: 6, Stuck: 5}, want: 7},
		{name: "idle for a moment", size: 16, want: 16, again: shedAfter},
		{name: "idle for long", size: 16, sample: Sample{Elapsed: shedAfter}, want: 1},
		{name: "mostly idle for long", size: 16, sample: Sample{Elapsed: shedAfter, Busy: 3, Stuck: 3}, want: 6},
	}
	for _, tc := range cases {
		p := New(1, 100, 2)
		p.size = tc.size
		for range tc.jobs {
			p.Record(tc.took)
		}
		if again := p.Observe(tc.sample); p.Size() != tc.want || again != tc.again {
			t.Errorf("%s: got size %d and a sample in %v, want %d and %v", tc.name, p.Size(), again, tc.want, tc.again)
		}
	}
}

func TestPrefetchFollowsTheWorkersSpeed(t *testing.T) {
	const workers, limit = 2, 1000
	var p Prefetch
	for _, step := range []struct {
		jobs        int
		took        time.Duration
		least, most int
	}{
		{0, 0, 0, 0},
		{3, time.Microsecond, 3, 3},
		{100_000, time.Microsecond, limit * 3 / 4, limit},
		{1000, time.Millisecond, 6, 10},
		{3, time.Second, 0, 0},
		{100_000, time.Microsecond, limit * 3 / 4, limit},
	} {
		for range step.jobs {
			p.Record(step.took)
			p.Adjust(workers, limit)
		}
		if p.Size() < step.least || p.Size() > step.most {
			t.Errorf("after %d jobs of %v: got %d, want %d to %d", step.jobs, step.took, p.Size(), step.least, step.most)
		}
	}
}

// Package pool sizes a consumer: how many workers it runs, and how much it
// fetches ahead for them. Its types are pure, with no clock or goroutine.
package pool

import "time"

const (
	// Interval is how often a Pool wants a Sample while jobs are being started.
	Interval = time.Millisecond
	// StuckAfter is how long a job runs before it counts in Sample.Stuck.
	StuckAfter = Interval / 2

	// Jobs this short cost less than handing them between two workers does.
	trivialJob = 2 * time.Microsecond
	// Jobs this short are not waiting for anything, so only CPUs make them faster.
	quickJob  = 50 * time.Microsecond
	shedAfter = time.Second
)

// Pool chooses how many workers may run. It doubles while every worker is held
// up, keeps to a few while jobs are quick, and sheds those that go unused.
type Pool struct {
	min, max, cpus int
	size           int

	jobs int // Finished since the last Sample, and the time that they took.
	work time.Duration

	peak    int // The most that were busy in the last watched of time.
	watched time.Duration
}

// Sample is the state of the workers at one moment.
type Sample struct {
	Elapsed time.Duration // Since the last one.
	Busy    int
	Stuck   int // Of the busy.
}

// New returns a Pool of the least size. procs is how many goroutines can run at once.
func New(minSize, maxSize, procs int) Pool {
	// One processor is left to the broker and to publishers.
	return Pool{min: minSize, max: maxSize, cpus: max(procs-1, 2), size: minSize}
}

// Size is how many workers may run now.
func (p *Pool) Size() int { return p.size }

// Record notes a finished job.
func (p *Pool) Record(took time.Duration) {
	p.jobs++
	p.work += took
}

// Observe adjusts Size. It returns how soon it wants the next Sample even if no
// job starts, or 0 if it has no need of one.
func (p *Pool) Observe(s Sample) (again time.Duration) {
	jobs := time.Duration(p.jobs)
	switch {
	case s.Stuck >= p.size:
		p.size *= 2
	case p.work < jobs*trivialJob:
		p.size = s.Stuck + 1
	case p.work < jobs*quickJob:
		p.size = s.Stuck + p.cpus
	case s.Busy >= p.size:
		p.size *= 2
	}
	p.jobs, p.work = 0, 0

	p.peak = max(p.peak, s.Busy)
	if p.watched += s.Elapsed; p.watched >= shedAfter {
		p.size = min(p.size, 2*p.peak)
		p.peak, p.watched = 0, 0
	}
	p.size = min(max(p.size, p.min), p.max)

	switch {
	case s.Busy >= p.size && p.size < p.max:
		return Interval
	case p.size > max(2*s.Busy, p.min):
		return shedAfter
	}
	return 0
}

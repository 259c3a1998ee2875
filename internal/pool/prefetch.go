package pool

import "time"

const (
	// horizon is how much work is fetched ahead for each worker.
	horizon = 4 * time.Millisecond
	// The mean time of a job is taken over about this much work, or this many jobs.
	memoryWork = 16 * horizon
	memoryJobs = 1 << 16
)

// Prefetch chooses how many jobs to hold beyond one for each worker: a few
// milliseconds' worth. It starts at none, and grows by no more than has been
// finished, so a few quick jobs do not claim a backlog. The zero value is ready.
type Prefetch struct {
	size, ceiling int
	jobs, work    float64 // The recent past; work is in nanoseconds.
}

// Size is how many jobs to hold ahead.
func (p *Prefetch) Size() int { return p.size }

// Record notes a finished job.
func (p *Prefetch) Record(took time.Duration) {
	p.ceiling++
	p.jobs++
	p.work += float64(took)
}

// Adjust sets Size for this many workers, to at most limit.
func (p *Prefetch) Adjust(workers, limit int) {
	if over := max(p.work/float64(memoryWork), p.jobs/memoryJobs); over > 1 {
		p.jobs, p.work = p.jobs/over, p.work/over
	}
	p.ceiling = min(p.ceiling, limit)
	if p.work > 0 {
		p.ceiling = int(min(float64(p.ceiling), float64(workers)*float64(horizon)*p.jobs/p.work))
	}
	// Every change is a message to the broker, so small ones are not made.
	if change := p.ceiling - p.size; 4*max(change, -change) > p.size || p.ceiling == limit {
		p.size = p.ceiling
	}
}

package cluster

import (
	"cmp"
	"slices"
	"time"
)

const timelineSamples = 1024

// timeline says about when each entry was committed: the more roughly, the longer ago.
type timeline []sample

type sample struct {
	index uint64
	at    time.Time
}

func (t *timeline) add(index uint64, at time.Time) {
	samples := *t
	if n := len(samples); n > 0 && samples[n-1].index >= index {
		return
	}
	if len(samples) == timelineSamples { // Every other one of the older half goes.
		const half = timelineSamples / 2
		for i := range half / 2 {
			samples[i] = samples[2*i]
		}
		samples = slices.Delete(samples, half/2, half)
	}
	samples = append(samples, sample{index, at})
	*t = samples
}

// age returns at least how long before now an entry was committed.
func (t timeline) age(index uint64, now time.Time) time.Duration {
	i, _ := slices.BinarySearchFunc(t, index, func(s sample, index uint64) int { return cmp.Compare(s.index, index) })
	if i == len(t) {
		return 0
	}
	return max(now.Sub(t[i].at), 0)
}

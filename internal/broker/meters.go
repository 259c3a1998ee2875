package broker

import (
	"time"

	"github.com/weirmq/weir/internal/queue"
)

const samplePeriod = int64(2 * time.Second)

// meters turns the totals of publishes and acks into rates. It samples only
// while entries are being applied, and for long enough after to read zero.
type meters struct {
	older, newer sample
	due          int64 // An uptime. At zero the first turn takes the first samples.
	quiet        int   // Samples since an entry was applied.
}

type sample struct {
	at     int64
	totals map[uint64]int64 // By the number of a topic or subscription.
}

func (m *meters) wake(now int64) {
	if m.due == queue.Never {
		m.older.at, m.newer.at, m.due = now, now, now+samplePeriod
	}
	m.quiet = 0
}

func (m *meters) sample(q *queue.Queue, now int64) {
	totals := make(map[uint64]int64, len(m.newer.totals))
	for t := range q.Topics() {
		totals[t.Number] = t.Published
		for _, s := range t.Subs {
			totals[s.Number] = s.Acked
		}
	}
	m.older, m.newer, m.due = m.newer, sample{now, totals}, now+samplePeriod
	if m.older.totals == nil {
		m.older = m.newer
	}
	if m.quiet++; m.quiet > 2 {
		m.due = queue.Never
	}
}

// rate is how fast a total has been rising, a second.
func (m *meters) rate(number uint64, total, now int64) float64 {
	return float64(total-m.older.totals[number]) / time.Duration(max(now-m.older.at, int64(time.Second))).Seconds()
}

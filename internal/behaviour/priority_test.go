package behaviour

import (
	"fmt"
	"slices"
	"testing"

	"github.com/weirmq/weir"
)

func TestPriorityIsStrictAndEqualsGoInOrder(t *testing.T) {
	run(t, func(q *queue) {
		var ms []weir.Message
		byPriority := make([][]string, 11)
		for i := range 3300 {
			p := i * 7 % 11
			name := fmt.Sprintf("p%d.%d", p, i)
			ms = append(ms, message(name, priority(p)))
			byPriority[10-p] = append(byPriority[10-p], name)
		}
		q.publishBatch(ms...)
		q.wantDrain(slices.Concat(byPriority...)...)
	})
}

func TestAnUrgentMessageOvertakesABacklogThatIsBeingDrained(t *testing.T) {
	run(t, func(q *queue) {
		q.publishAll(numbered("m", 20_000))
		q.ack(q.take("m0"))
		q.publish("high", priority(1))
		q.publish("highest", priority(10))
		q.take("highest")
		q.take("high")
		q.take("m1")
	})
}

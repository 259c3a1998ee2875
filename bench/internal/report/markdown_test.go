package report

import (
	"testing"

	"github.com/weirmq/weir/bench/internal/workload"
)

func TestMarkdown(t *testing.T) {
	var r Results
	add := func(name, peer string, rates ...float64) {
		for _, v := range rates {
			r.Add(name, peer, workload.Metrics{rate: v})
		}
	}
	add("w1", "weir", 9000, 1000, 9900)
	add("w1", "valkey", 6000)
	add("w1", "raw", 9000, 11000)
	add("w2", "weir", 5000)
	add("w2", "valkey", 1000)
	r.Fail("w2", "weir")
	add("w5", "weir", 4000)
	add("w5", "valkey", 1000)
	add("w5-keys", "weir", 2000)
	add("w5-delay", "weir", 900)

	const want = `
| Throughput and latency           |       weir | valkey |    raw | weir ÷ valkey | weir ÷ raw |                      target |    met |
|----------------------------------|-----------:|-------:|-------:|--------------:|-----------:|----------------------------:|-------:|
| w1: 1 waiting publisher, msg/s   |      9,000 |  6,000 | 10,000 |          1.5× |       0.9× | ≥ 1.8× valkey or ≥ 0.8× raw |    yes |
| w2: 64 waiting publishers, msg/s | **failed** |  1,000 |        |               |            |                 ≥ 3× valkey |        |
| w5: end to end, msg/s            |      4,000 |  1,000 |        |            4× |            |                 ≥ 5× valkey | **no** |

| w5 with a feature on, against plain w5 |  weir | weir ÷ valkey | weir ÷ plain |       target |    met |
|----------------------------------------|------:|--------------:|-------------:|-------------:|-------:|
| 10,000 random keys, msg/s              | 2,000 |            2× |         0.5× | ≥ 0.5× plain |    yes |
| Random delays of 1 to 2 s, msg/s       |   900 |          0.9× |       0.225× |  ≥ 1× valkey | **no** |
`
	if got := r.Markdown(); got != want {
		t.Errorf("got%s\nwant%s", got, want)
	}
}

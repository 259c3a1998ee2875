//go:build prometheus

package metrics

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir"
	"github.com/weirmq/weir/remote"
)

const adminSecret, readSecret = "admin-secret-of-the-test", "read-secret-of-the-test"

// launch runs a program until ctx ends, and returns its log.
func launch(ctx context.Context, t *testing.T, program string, args ...string) *bufio.Scanner {
	cmd := exec.CommandContext(ctx, program, args...)
	log, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return bufio.NewScanner(log)
}

// await reads a log up to a line, and then lets the rest go by.
func await(t *testing.T, log *bufio.Scanner, words string) string {
	var before []string
	for log.Scan() {
		if line := log.Text(); strings.Contains(line, words) {
			go func() {
				for log.Scan() {
					_, _ = io.Discard.Write(log.Bytes())
				}
			}()
			return line
		}
		before = append(before, log.Text())
	}
	t.Fatalf("it never said %q, but %q", words, before)
	return ""
}

func freeAddress(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, l.Close())
	return l.Addr().String()
}

// A workshop is a directory with weir built in it.
type workshop struct {
	*testing.T
	dir string
}

func newWorkshop(t *testing.T) workshop {
	dir := t.TempDir()
	if out, err := exec.Command("go", "build", "-o", dir, "../../cmd/weir").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return workshop{t, dir}
}

func (w workshop) path(name string) string { return filepath.Join(w.dir, name) }

func (w workshop) write(name, text string) string {
	must(w.T, os.WriteFile(w.path(name), []byte(text), 0o600))
	return w.path(name)
}

// prometheus starts one, and returns a func that waits for a query to have a result.
func (w workshop) prometheus(scrapeConfigs string) (want func(query string)) {
	t, prom := w.T, freeAddress(w.T)
	w.write("rules.yaml", strings.Replace(string(readFile(t, "deploy/prometheus/rules.yaml")), "interval: 15s", "interval: 500ms", 1))
	config := w.write("prometheus.yaml", "global: {scrape_interval: 500ms}\nrule_files: [rules.yaml]\nscrape_configs:"+scrapeConfigs)
	await(t, launch(t.Context(), t, "prometheus", "--web.listen-address", prom, "--storage.tsdb.path", w.path("tsdb"), "--config.file", config), "ready to receive web requests")
	variables := strings.NewReplacer("$__rate_interval", "1m", "$instance", ".*", "$topic", ".*", "$subscription", ".*", "$job", "weir")
	return func(query string) {
		t.Helper()
		for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
			res, err := http.PostForm("http://"+prom+"/api/v1/query", url.Values{"query": {variables.Replace(query)}})
			must(t, err)
			var answer struct {
				Error string
				Data  struct{ Result []json.RawMessage }
			}
			must(t, json.NewDecoder(res.Body).Decode(&answer))
			must(t, res.Body.Close())
			if len(answer.Data.Result) > 0 {
				return
			}
			if answer.Error != "" || time.Since(began) > 40*time.Second {
				t.Fatalf("%s has no result. %s", query, answer.Error)
			}
		}
	}
}

func TestARealPrometheusScrapesARealServer(t *testing.T) {
	w, ctx := newWorkshop(t), t.Context()
	tokens := fmt.Sprintf(`tokens: [{name: admin, secret: %s, admin: "*"}, {name: prometheus, secret: %s, read: "*"}]`, adminSecret, readSecret)
	ready := await(t, launch(ctx, t, w.path("weir"), "serve", "--data", w.path("data"), "--listen", "127.0.0.1:0", "--config", w.write("weir.yaml", tokens)), "weir is ready")
	_, server, _ := strings.Cut(ready, "url=http://")
	mq, err := remote.Dial(ctx, "http://"+server, remote.Token(adminSecret))
	must(t, err)
	defer func() { must(t, mq.Close()) }()
	stage(t, mq)

	want := w.prometheus(fmt.Sprintf(`
  - {job_name: weir, authorization: {credentials: %s}, static_configs: [{targets: [%q]}]}
  - {job_name: stranger, static_configs: [{targets: [%[2]q]}]}
`, readSecret, server))
	want(`up{job="weir"} == 1`)
	want(`up{job="stranger"} == 0`)
	want(fmt.Sprintf(`weir_backlog_messages{topic=%q,subscription="billing"} == 2`, oddName))

	ds, err := mq.Receive(ctx, oddName, "billing", 1)
	must(t, err)
	must(t, mq.Nack(ctx, ds[0], weir.Permanent(io.EOF)))
	want(fmt.Sprintf(`ALERTS{alertname="WeirDeadLetters",alertstate="firing",topic=%q}`, oddName))
	want(`weir_alerts_firing{rule="dead_letters"} == 1`)

	panels, _ := grafanaQueries(t, "weir")
	for _, query := range panels {
		want(query)
	}
}

func TestARealPrometheusScrapesARealCluster(t *testing.T) {
	w, nodes := newWorkshop(t), []string{freeAddress(t), freeAddress(t), freeAddress(t)}
	t.Setenv("WEIR_CLUSTER_SECRET", "the-cluster-secret-of-the-test-0123456789")
	var logs [3]*bufio.Scanner
	var kill [3]context.CancelFunc
	for i, node := range nodes {
		var ctx context.Context
		ctx, kill[i] = context.WithCancel(t.Context())
		logs[i] = launch(ctx, t, w.path("weir"), "serve", "--data", w.path(fmt.Sprint(i)), "--listen", node, "--cluster", strings.Join(nodes, ","))
	}
	for _, log := range logs {
		await(t, log, "weir is ready")
	}
	mq, err := remote.Dial(t.Context(), "http://"+nodes[0])
	must(t, err)
	stage(t, mq)
	must(t, mq.Close())

	want := w.prometheus(fmt.Sprintf(` [{job_name: weir, static_configs: [{targets: [%q, %q, %q]}]}]`, nodes[0], nodes[1], nodes[2]))
	const countedOnce = `sum(weir_cluster_is_leader) == 1 and sum(weir_all_messages{state="dead"}) == 1`
	want(`sum(weir_cluster_voters) == 9 and ` + countedOnce)
	panels, _ := grafanaQueries(t, "weir-cluster")
	for _, query := range panels {
		want(query)
	}
	kill[0]()
	want(fmt.Sprintf(`ALERTS{alertname="WeirNodeDown",node=%q} and on () (%s)`, nodes[0], countedOnce))
	kill[1]()
	want(fmt.Sprintf(`ALERTS{alertname="WeirNoLeader",instance=%q} and on () absent(weir_all_messages)`, nodes[2]))
}

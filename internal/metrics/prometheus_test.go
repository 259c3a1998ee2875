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

// launch runs a program until the test ends, and returns its log.
func launch(t *testing.T, program string, args ...string) *bufio.Scanner {
	cmd := exec.CommandContext(t.Context(), program, args...)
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

func TestARealPrometheusScrapesARealServer(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) string {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return filepath.Join(dir, name)
	}
	if out, err := exec.Command("go", "build", "-o", dir, "../../cmd/weir").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	tokens := fmt.Sprintf(`tokens: [{name: admin, secret: %s, admin: "*"}, {name: prometheus, secret: %s, read: "*"}]`, adminSecret, readSecret)
	ready := await(t, launch(t, filepath.Join(dir, "weir"), "serve", "--data", filepath.Join(dir, "data"), "--listen", "127.0.0.1:0", "--config", write("weir.yaml", tokens)), "weir is ready")
	_, server, _ := strings.Cut(ready, "url=http://")
	mq, err := remote.Dial(t.Context(), "http://"+server, remote.Token(adminSecret))
	must(t, err)
	defer func() { must(t, mq.Close()) }()
	stage(t, mq)

	write("rules.yaml", strings.Replace(string(readFile(t, "deploy/prometheus/rules.yaml")), "interval: 15s", "interval: 500ms", 1))
	prom := freeAddress(t)
	await(t, launch(t, "prometheus", "--web.listen-address", prom, "--storage.tsdb.path", filepath.Join(dir, "tsdb"), "--config.file", write("prometheus.yaml", fmt.Sprintf(`
global: {scrape_interval: 500ms}
rule_files: [rules.yaml]
scrape_configs:
  - {job_name: weir, authorization: {credentials: %s}, static_configs: [{targets: [%q]}]}
  - {job_name: stranger, static_configs: [{targets: [%[2]q]}]}
`, readSecret, server))), "ready to receive web requests")

	ctx, cancel := context.WithTimeout(t.Context(), 40*time.Second)
	defer cancel()
	// want waits for a query to have a result.
	want := func(query string) {
		t.Helper()
		for ; ; time.Sleep(100 * time.Millisecond) {
			res, err := http.PostForm("http://"+prom+"/api/v1/query", url.Values{"query": {query}})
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
			if answer.Error != "" || ctx.Err() != nil {
				t.Fatalf("%s has no result. %s", query, answer.Error)
			}
		}
	}
	want(`up{job="weir"} == 1`)
	want(`up{job="stranger"} == 0`)
	want(fmt.Sprintf(`weir_backlog_messages{topic=%q,subscription="billing"} == 2`, oddName))

	ds, err := mq.Receive(ctx, oddName, "billing", 1)
	must(t, err)
	must(t, mq.Nack(ctx, ds[0], weir.Permanent(io.EOF)))
	want(fmt.Sprintf(`ALERTS{alertname="WeirDeadLetters",alertstate="firing",topic=%q}`, oddName))
	want(`weir_alerts_firing{rule="dead_letters"} == 1`)

	panels, _ := grafanaQueries(t, "weir")
	variables := strings.NewReplacer("$__rate_interval", "1m", "$instance", ".*", "$topic", ".*", "$subscription", ".*")
	for _, query := range panels {
		want(variables.Replace(query))
	}
}

package metrics

import (
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/weirmq/weir/internal/alert"
)

func readFile(t *testing.T, path string) []byte {
	data, err := os.ReadFile("../../" + path)
	must(t, err)
	return data
}

type promRule struct {
	Alert, Expr string
	Labels      map[string]string
}

func promRules(t *testing.T) []promRule {
	var file struct{ Groups []struct{ Rules []promRule } }
	must(t, yaml.Unmarshal(readFile(t, "deploy/prometheus/rules.yaml"), &file))
	return file.Groups[0].Rules
}

// grafanaQueries returns those of the panels, and those that fill the variables.
func grafanaQueries(t *testing.T, name string) (panels, variables []string) {
	var board struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	must(t, json.Unmarshal(readFile(t, "deploy/grafana/"+name+".json"), &board))
	for _, p := range board.Panels {
		for _, target := range p.Targets {
			panels = append(panels, target.Expr)
		}
	}
	for _, v := range board.Templating.List {
		if v.Type == "query" {
			variables = append(variables, v.Query)
		}
	}
	return panels, variables
}

var (
	selector = regexp.MustCompile(`(weir_\w+)(?:\{(.*?)\})?`)
	matcher  = regexp.MustCompile(`(\w+)=(~?)(".*?")`)
)

func TestRulesAndPanelsAskForWhatExists(t *testing.T) {
	page := stagedPage(t) + nodePage(t, "Lff")
	var queries []string
	for _, board := range []string{"weir", "weir-cluster"} {
		panels, variables := grafanaQueries(t, board)
		queries = slices.Concat(queries, panels, variables)
	}
	for _, r := range promRules(t) {
		queries = append(queries, r.Expr)
	}
	for _, query := range queries {
		selectors := selector.FindAllStringSubmatch(query, -1)
		if len(selectors) == 0 {
			t.Errorf("%s has no metric of weir's", query)
		}
		for _, s := range selectors {
			series := strings.Join(append(linesWith(page, s[1]+"{"), linesWith(page, s[1]+" ")...), "\n")
			if series == "" {
				t.Errorf("%s: there is no %s", query, s[1])
			}
			for _, m := range matcher.FindAllStringSubmatch(s[2], -1) {
				want := m[1] + "="
				if m[2] == "" {
					want += m[3]
				}
				if m[1] != "instance" && m[1] != "job" && !strings.Contains(series, want) {
					t.Errorf("%s: no %s has %s", query, s[1], want)
				}
			}
		}
	}
}

func TestPrometheusHasEveryRuleAtItsSeverityAndWithATest(t *testing.T) {
	got, want, tests := map[alert.Rule]string{}, map[alert.Rule]string{}, string(readFile(t, "deploy/prometheus/rules_test.yaml"))
	for rule, severity := range alert.Severities() {
		want[rule] = severity.String()
	}
	for _, r := range promRules(t) {
		rule := alert.Rule(r.Labels["rule"])
		if got[rule] = r.Labels["severity"]; got[rule] != want[rule] || !strings.Contains(tests, "name: "+r.Alert+"\n") {
			t.Errorf("%s has the wrong severity, or no test", r.Alert)
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTheManualNamesEveryMetricAndRule(t *testing.T) {
	manual := string(readFile(t, "docs/monitoring.md"))
	for _, line := range linesWith(stagedPage(t)+nodePage(t, "Lff"), "# TYPE weir_") {
		if name := strings.TrimPrefix(strings.Fields(line)[2], "weir_"); !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("it lacks the metric %s", name)
		}
	}
	for rule, severity := range alert.Severities() {
		if !strings.Contains(manual, "| `"+string(rule)+"` | "+severity.String()+" |") {
			t.Errorf("it lacks the rule %s", rule)
		}
	}
}

package load_test

import (
	"strings"
	"testing"

	"github.com/weirmq/weir/internal/load/scenario"
	"github.com/weirmq/weir/internal/manual"
)

// Each block of the page goes on from the one before.
func TestTheManualsScenarioIsGood(t *testing.T) {
	all, err := scenario.Parse("docs/load.md", []byte(strings.Join(manual.Read(t, "docs/load.md").Blocks("yaml"), "")))
	if err != nil {
		t.Fatal(err)
	}
	s := all[0]
	if err := s.Check(t.Context()); err != nil || len(s.Phases) != 2 || len(s.Consumers[0].Events) != 3 {
		t.Errorf("got %+v, %v", s, err)
	}
}

package steps

import (
	"os"
	"regexp"
	"testing"

	"github.com/meshctl/meshctl/plan"
)

func TestEveryActionIsDeclaredAndWorded(t *testing.T) {
	source, err := os.ReadFile("../../plan/plan.go")
	if err != nil {
		t.Fatal(err)
	}
	names := regexp.MustCompile(`Action = "(.*)"`).FindAllStringSubmatch(string(source), -1)
	for _, name := range names {
		w := WordingOf(plan.Action(name[1]))
		if w.Verb == "" && w.Clause == nil && w.Line == nil {
			t.Errorf("%s has no wording", name[1])
		}
	}
	if len(names) != len(actions) {
		t.Errorf("%d names for %d declarations", len(names), len(actions))
	}
}

package plan

import (
	"os"
	"regexp"
	"testing"
)

func TestEveryActionEitherReadsOrHasVerbs(t *testing.T) {
	source, err := os.ReadFile("plan.go")
	if err != nil {
		t.Fatal(err)
	}
	names := regexp.MustCompile(`Action = "(.*)"`).FindAllStringSubmatch(string(source), -1)
	for _, name := range names {
		if _, listed := verbs[Action(name[1])]; listed != (Step{Action: Action(name[1])}).Writes() {
			t.Errorf("%s must be in exactly one of readOnly and verbs", name[1])
		}
	}
	if len(names) != len(verbs)+len(readOnly) {
		t.Errorf("%d actions, and rights for %d", len(names), len(verbs)+len(readOnly))
	}
}

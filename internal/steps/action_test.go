package steps

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/model"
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

func TestAStepIsDescribedByItsAction(t *testing.T) {
	shop := model.NamespaceRef("shop")
	for want, step := range map[string]plan.Step{
		"edit Namespace shop":            {Action: plan.Edit, Object: shop},
		"record the same in release a/b": {Action: plan.AmendRelease, Release: "a/b"},
		"keep the issuer":                {Action: plan.KeepState, Reason: "keep the issuer"},
		"unheard-of Namespace shop":      {Action: "unheard-of", Object: shop},
	} {
		if got := Describe(step); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOnlyWhatTakesMarksAwayIsAnEditThatARestoreCanUndoAlone(t *testing.T) {
	for action, want := range map[plan.Action]int{
		plan.RemoveMarks: 1, plan.RemoveWebhooks: 1, plan.Roll: 1, plan.Delete: 0, plan.Edit: 0, plan.Upgrade: 0,
	} {
		if got := len(Edits(&plan.Plan{Steps: []plan.Step{{Action: action}}})); got != want {
			t.Errorf("%s gives %d edits", action, got)
		}
	}
}

func TestADeploymentPrunesOnlyWhatItsStepShows(t *testing.T) {
	shown, changed := model.NamespaceRef("shown"), model.NamespaceRef("changed")
	d := deploying(plan.Upgrade).args(plan.Step{Changes: []plan.Change{
		{Action: "delete", Object: shown}, {Action: "update", Object: changed},
	}})
	if !slices.Equal(d.pruned, []model.Key{shown.Key()}) {
		t.Errorf("it would prune %v", d.pruned)
	}
}

func TestAnUnknownActionFails(t *testing.T) {
	if err := new(Run).Perform(t.Context(), plan.Step{Action: "unheard-of"}, nil); err == nil || !strings.Contains(err.Error(), "unheard-of") {
		t.Error(err)
	}
}

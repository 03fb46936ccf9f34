package verify

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

func TestAFreshPlanAgainstTheReviewedOne(t *testing.T) {
	secret := model.Target{Ref: apiobject.CoreRef("Secret", "a", "b"), UID: "1"}
	reviewed := &plan.Plan{Steps: []plan.Step{{ID: "known", Action: plan.Delete}}}
	for name, c := range map[string]struct {
		fresh    plan.Plan
		uncovers bool
		want     string
	}{
		"the same":  {fresh: *reviewed},
		"a nudge":   {fresh: plan.Plan{Steps: []plan.Step{{ID: "new", Action: plan.Nudge}}}},
		"a warning": {fresh: plan.Plan{Findings: model.Findings{{Code: model.Retired, Severity: model.Warning}}}},
		"a blocker": {
			plan.Plan{Findings: model.Findings{{Code: model.Retired, Severity: model.Blocker}}}, true, "error retired",
		},
		"a deletion": {
			plan.Plan{Steps: []plan.Step{{ID: "new", Action: plan.Delete}}, Affected: []model.Target{secret}}, true,
			"error stale-plan",
		},
	} {
		t.Run(name, func(t *testing.T) {
			sketch.ExpectFindings(t, Objections(reviewed, &c.fresh), c.want)
			sketch.ExpectFindings(t, Beyond(reviewed, []model.Key{secret.Key()}, &c.fresh), "")
			if Uncovers(reviewed, &c.fresh) != c.uncovers {
				t.Errorf("uncovers: want %t", c.uncovers)
			}
		})
	}
}

func TestWrittenWhileUnconverted(t *testing.T) {
	instance := sketch.Manifest(t, `{kind: K, metadata: {name: a, resourceVersion: "2"}}`)
	for saved, want := range map[string]string{"2": "", "1": "warning dead-conversion-webhook"} {
		sketch.ExpectFindings(t, WrittenWhileUnconverted(model.Ref{}, []*unstructured.Unstructured{instance},
			func(string) string { return saved }), want)
	}
}

func TestOnlyDoubtsAboutDryRunsAreDropped(t *testing.T) {
	ref := model.NamespaceRef("a")
	findings := model.Findings{
		{Code: model.Unverified, Object: ref, Related: []model.Ref{ref}}, {Code: model.Unverified, Object: ref},
	}
	if left := WithoutDryRunDoubts(findings, []model.DryRun{{Target: model.Target{Ref: ref}}}); len(left) != 1 ||
		left[0].Related != nil {
		t.Error(left)
	}
}

func TestCovered(t *testing.T) {
	inv := cleanup.NewInventory(sketch.Snapshot(t, "linkerd"))
	fresh := &plan.Plan{
		Steps: []plan.Step{
			{
				Action: plan.Roll, Object: model.Ref{
					APIVersion: "apps/v1", Kind: "Deployment", Namespace: "shop", Name: "rolled",
				},
			},
		},
	}
	fresh.Affected = model.Targets(inv.OfType(model.TypeDeployment))
	sketch.Expect(t, fmt.Sprint(Covered(inv, []string{"linkerd/linkerd-control-plane"}, fresh)),
		"rolled & linkerd-identity & no web & no tap")
}
